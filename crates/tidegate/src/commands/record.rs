use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use tidegate_sources::{Config, Settings};
use tidegate_workers::{Coverage, Recorder, Row};
use tokio::time::{Instant, sleep};

use crate::args::sources::SourceArgs;
use crate::{signals, terminal};

const TURN_EVENTS_ON: &str = "Workers send task events when started with -E, or after `celery control enable_events`.";
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_GAP: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(after_help = "\
Prints one `arrival,duration,queue` row for each task that ends, and never a task's name, arguments or result.
Workers must send task events: start them with -E, or run `celery control enable_events`. For true arrival times and
queues, also set task_send_sent_event = True wherever tasks are sent. Ctrl-C stops, and keeps what was recorded.

Example:
  tidegate record --source amqp://user:password@rabbitmq:5672// --for 24h > day.csv")]
pub struct Args {
    /// Stop after this long, such as 90s or 24h [default: at Ctrl-C]
    #[arg(long = "for", env = "TIDEGATE_FOR", value_name = "DURATION", value_parser = tidegate_formats::scalar::duration)]
    length: Option<Duration>,
    /// The source to listen to, if there are several brokers
    #[arg(long, env = "TIDEGATE_BROKER", value_name = "NAME")]
    broker: Option<String>,
    #[command(flatten)]
    sources: SourceArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let config = self.sources.load()?;
        let source = choose(&config, self.broker.as_deref())?;
        let stop = signals::stop_token()?;
        let mut recorder = Recorder::start(source).await?;
        terminal::print("arrival,duration,queue")?;
        terminal::remark(&format!("Recording task events from {}. Ctrl-C stops.", source.redacted_url()));
        tokio::select! {
            outcome = record(&mut recorder) => outcome?,
            () = sleep(self.length.unwrap_or(Duration::MAX)) => {}
            () = stop.cancelled() => {}
        }
        print(&recorder.finish())?;
        sum_up(recorder.coverage())
    }
}

fn choose<'a>(config: &'a Config, name: Option<&str>) -> anyhow::Result<&'a Settings> {
    let catalog = config.catalog();
    let brokers: Vec<&str> = catalog.0.iter().filter(|(_, can)| can.celery).map(|(name, _)| &**name).collect();
    let name = match (name, brokers.as_slice()) {
        (_, []) => bail!("no source is a Celery broker; give its RabbitMQ or Redis URL with --source"),
        (Some(name), _) | (None, &[name]) => name,
        (None, _) => "default",
    };
    let source = if brokers.contains(&name) { config.source(name) } else { None };
    source.with_context(|| format!("no broker is called `{name}`; pass --broker with one of: {}", brokers.join(", ")))
}

/// Ends only if the rows cannot be written.
async fn record(recorder: &mut Recorder) -> anyhow::Result<()> {
    let mut hint_at = Some(Instant::now() + PATIENCE);
    loop {
        match recorder.next().await {
            Ok(rows) => print(&rows)?,
            Err(error) => {
                terminal::remark(&format!("warning: {error}; the trace has a gap until it is back"));
                sleep(RETRY_GAP).await;
                while recorder.resume().await.is_err() {
                    sleep(RETRY_GAP).await;
                }
                terminal::remark("Recording again.");
            }
        }
        if hint_at.take_if(|at| *at <= Instant::now()).is_some() && recorder.coverage().events == 0 {
            terminal::remark(&format!("No task event has come yet. {TURN_EVENTS_ON}"));
        }
    }
}

fn print(rows: &[Row]) -> std::io::Result<()> {
    rows.iter().try_for_each(|row| terminal::print(&line(row)))
}

fn line(Row { arrival, duration, queue }: &Row) -> String {
    let queue = tidegate_formats::table::shielded(queue);
    let plain = queue.chars().all(|character| character.is_alphanumeric() || "-_./:@".contains(character));
    let queue = if plain { queue } else { format!("\"{}\"", queue.replace('"', "\"\"")) };
    format!("{arrival:.3},{:.3},{queue}", duration.as_secs_f64())
}

fn sum_up(coverage: Coverage) -> anyhow::Result<ExitCode> {
    let Coverage { rows, unannounced, guessed, unfinished, unreadable, overflow, .. } = coverage;
    let warnings = [
        (unannounced, "tasks timed from when a worker fetched them, not when sent (set task_send_sent_event = True)"),
        (guessed, "of those, tasks whose queue is a guess, because their worker has several or did not say"),
        (unfinished, "tasks left out, because they were not seen to end"),
        (unreadable, "messages that could not be read (event_serializer must be json)"),
        (overflow, "events passed over, because a million tasks were under way"),
    ];
    for (count, warning) in warnings.into_iter().filter(|(count, _)| *count > 0) {
        terminal::remark(&format!("warning: {warning}: {count}"));
    }
    if rows == 0 {
        bail!("no task was seen to run from start to end. {TURN_EVENTS_ON}");
    }
    terminal::remark(&format!("Tasks recorded: {rows}"));
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use tidegate_core::rule::QueueRule;
    use tidegate_core::{Rule, RuleSet};
    use tidegate_sim::Trace;

    use super::*;

    #[test]
    fn a_queue_name_stays_one_field() {
        let row = Row { arrival: jiff::Timestamp::UNIX_EPOCH, duration: RETRY_GAP, queue: "a,\"b\"".into() };
        assert_eq!(line(&row), r#"1970-01-01T00:00:00.000Z,1.000,"a,""b""""#);
    }

    #[test]
    fn a_spreadsheet_takes_a_queue_name_as_text_and_simulate_reads_it_back() {
        for queue in ["=1+1", "-x", "@sum", "'=1", "'plain", " a", "a\nb", "a;b"] {
            let row =
                line(&Row { arrival: jiff::Timestamp::UNIX_EPOCH, duration: Duration::ZERO, queue: queue.into() });
            let cell = row.splitn(3, ',').nth(2).unwrap().trim_start_matches('"');
            assert!(!cell.starts_with(['=', '+', '-', '@', ' ']), "{row}");
            let trace = Trace::read(format!("arrival,duration,queue\n{row}\n").as_bytes()).unwrap();
            let rule = Rule { queues: vec![QueueRule::named(queue, 1.0)], ..Rule::new("app", 0, 1) };
            assert_eq!(trace.within(&RuleSet { consumers: vec![rule], budgets: Vec::new() }).tasks(), 1, "{queue:?}");
        }
    }
}
