use std::io;
use std::process::ExitCode;
use std::time::Duration;

use tidegate_core::time::Brief;
use tidegate_web::model::{Consumer, ConsumerDetail, Leaving, Pod, Queue};

use crate::args::consumer::ConsumerName;
use crate::args::output::{Output, OutputArgs};
use crate::args::server::ServerArgs;
use crate::figures::{pods, replicas, work};
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tidegate explain mailer\n  tidegate explain search/indexer -o json")]
pub struct Args {
    /// The consumer, as NAME or NAMESPACE/NAME
    name: ConsumerName,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let found = self.server.find(&self.name).await?;
        let detail = self.server.ask(async |api| api.consumer(&found.namespace, &found.name).await).await?;
        match self.output.output {
            Output::Text => print(&detail)?,
            Output::Json => terminal::print_json(&detail)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print(detail: &ConsumerDetail) -> io::Result<()> {
    let ConsumerDetail { consumer, target, .. } = detail;
    let Consumer { namespace, name, min, max, .. } = consumer;
    terminal::print(&format!("{namespace}/{name} ({} {}, mode {})", target.kind, target.name, detail.mode))?;
    let current = replicas(consumer);
    let desired = pods(consumer.desired, consumer.visible);
    let work = work(consumer.work, consumer.known);
    terminal::print(&format!("Work {work}, pods {current}, wanted {desired}, min {min}, max {max}"))?;
    if let Some(guard) = &consumer.guard {
        let timeout = Duration::try_from_secs_f64(guard.timeout_seconds).unwrap_or_default();
        terminal::print(&format!("Guard {}, timeout {}", guard.state, Brief(timeout)))?;
    }
    if let Some(forecast) = &detail.forecast {
        terminal::print(&format!("Forecast: {}", forecast.text))?;
    }
    if detail.stale {
        terminal::print(&format!("! Tidegate is starting or has stalled; its last pass was at {:.0}", detail.time))?;
    }
    terminal::print_section(&["STAGE", "PODS", "WHY"], stage_rows(detail).into_iter())?;
    terminal::print_section(
        &["QUEUE", "SOURCE", "WAITING", "IN FLIGHT", "DUE LATER"],
        detail.queues.iter().map(queue_row),
    )?;
    let mut columns = vec!["POD", "STATE", "TASKS", "FENCED SINCE"];
    let shows_guard = consumer.guard.is_some();
    columns.extend(shows_guard.then_some("GUARDED"));
    if detail.pods.iter().any(|pod| pod.message.is_some()) {
        columns.push("MESSAGE");
    }
    terminal::print_section(&columns, detail.pods.iter().map(|pod| pod_row(pod, shows_guard)))?;
    let leaving: Vec<_> = detail.pods.iter().filter_map(leaving_row).collect();
    terminal::print_section(&["LEAVING POD", "CAUSE", "PROGRESS", "SINCE", "DEADLINE"], leaving.into_iter())
}

/// A row for each stage, and one more for each further reason that it gave.
fn stage_rows(detail: &ConsumerDetail) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for stage in &detail.stages {
        let reasons = detail.consumer.reasons.iter().filter(|reason| reason.stage == stage.name);
        let mut texts = reasons
            .map(|reason| format!("{}{} [{}]", if reason.trouble { "! " } else { "" }, reason.text, reason.code));
        rows.push(vec![
            stage.name.clone(),
            pods(stage.pods, detail.consumer.visible),
            texts.next().unwrap_or_default(),
        ]);
        rows.extend(texts.map(|text| vec![String::new(), String::new(), text]));
    }
    rows
}

fn queue_row(queue: &Queue) -> Vec<String> {
    let source = match &queue.group {
        Some(group) => format!("{}, group {group}", queue.source),
        None => queue.source.clone(),
    };
    let waiting = if queue.error.is_some() { "unknown".to_owned() } else { or_dash(queue.ready) };
    vec![queue.name.clone(), source, waiting, or_dash(queue.in_flight), or_dash(queue.deferred)]
}

fn pod_row(pod: &Pod, shows_guard: bool) -> Vec<String> {
    let fenced_since = or_dash(pod.fenced_since.map(|since| format!("{since:.0}")));
    let mut row = vec![pod.name.clone(), pod.state.clone(), or_dash(pod.tasks), fenced_since];
    if shows_guard {
        row.push(if pod.guarded { "yes" } else { "no" }.to_owned());
    }
    row.extend(pod.message.clone());
    row
}

fn leaving_row(pod: &Pod) -> Option<Vec<String>> {
    let Leaving { cause, progress, since, deadline, .. } = pod.leaving.as_ref()?;
    let (since, deadline) = (format!("{since:.0}"), format!("{deadline:.0}"));
    Some(vec![pod.name.clone(), cause.clone(), progress.replace('_', " "), since, deadline])
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
