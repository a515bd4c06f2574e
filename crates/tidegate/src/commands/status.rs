use std::io;
use std::process::ExitCode;

use serde::Serialize;
use tidegate_web::model::{Consumer, Source, Status};

use crate::args::output::{Output, OutputArgs};
use crate::args::server::ServerArgs;
use crate::figures::{pods, replicas, work};
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tidegate status\n  tidegate status --server http://tidegate.jobs:8640 -o json")]
pub struct Args {
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    status: Status,
    consumers: Vec<Consumer>,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let filter = [("namespace", self.server.namespace.as_deref())];
        let (status, list) =
            self.server.ask(async |api| tokio::try_join!(api.status(), api.consumers(&filter))).await?;
        let report = Report { status, consumers: list.consumers };
        match self.output.output {
            Output::Text => report.print()?,
            Output::Json => terminal::print_json(&report)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Report {
    fn print(&self) -> io::Result<()> {
        let status = &self.status;
        terminal::print(&headline(status))?;
        for problem in status.problems.iter().chain(&status.learned_state_problems) {
            terminal::print(&format!("! {}", problem.text))?;
        }
        let shows_guard = self.consumers.iter().any(|consumer| consumer.guard.is_some());
        let mut columns = vec!["NAMESPACE", "NAME", "WORK", "PODS", "WANTED", "MIN", "MAX"];
        columns.extend(shows_guard.then_some("GUARD"));
        columns.push("WHY");
        terminal::print_section(&columns, self.consumers.iter().map(|consumer| consumer_row(consumer, shows_guard)))?;
        terminal::print_section(&["SOURCE", "KIND", "STATE"], status.sources.iter().map(source_row))?;
        let budgets = status.budgets.iter();
        let budgets = budgets.map(|budget| {
            vec![budget.name.clone(), budget.used.to_string(), budget.wanted.to_string(), budget.limit.to_string()]
        });
        terminal::print_section(&["BUDGET", "USED", "WANTED", "LIMIT"], budgets)
    }
}

fn headline(status: &Status) -> String {
    let totals = &status.totals;
    let consumers = terminal::counted(totals.consumers, "consumer");
    let mut line = format!("Tidegate {}: {consumers}, {} in trouble", status.version, totals.trouble);
    if let Some(leader) = &status.leader {
        line += &format!("; {leader} leads");
    }
    if status.dry_run {
        line += "; dry run, nothing is written";
    }
    if status.stalled {
        line += &format!("\n! the control loop has stalled; this is how things stood at {:.0}", status.time);
    } else if !status.ready {
        line += "; still starting";
    }
    line
}

fn consumer_row(consumer: &Consumer, shows_guard: bool) -> Vec<String> {
    let reasons = consumer.reasons.iter().filter(|reason| reason.trouble == consumer.trouble);
    let why = reasons.map(|reason| reason.text.as_str()).collect::<Vec<_>>().join("; ");
    let mut row = vec![consumer.namespace.clone(), consumer.name.clone(), work(consumer.work, consumer.known)];
    row.extend([replicas(consumer), pods(consumer.desired, consumer.visible)]);
    row.extend([consumer.min, consumer.max].map(|bound| bound.to_string()));
    if shows_guard {
        row.push(consumer.guard.as_ref().map_or("-", |guard| &guard.state).to_owned());
    }
    row.push(if consumer.trouble { format!("! {why}") } else { why });
    row
}

fn source_row(source: &Source) -> Vec<String> {
    let state = match (&source.error, source.last_read) {
        (Some(error), _) => format!("! {error}"),
        (None, Some(_)) => format!("healthy, read in {} ms", (source.sweep_seconds * 1_000.0).ceil()),
        (None, None) => "not read yet".to_owned(),
    };
    let bill =
        source.requests_per_month.map(|requests| format!("; {:.1} million requests a month", requests as f64 / 1e6));
    vec![source.name.clone(), source.kind.clone(), state + &bill.unwrap_or_default()]
}
