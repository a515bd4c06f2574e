use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context as _;
use tidegate_core::usage::KEPT_FOR;
use tidegate_web::model::Report;
use tidegate_web::report;

use crate::args::consumer::ConsumerName;
use crate::args::output::{Output, OutputArgs};
use crate::args::server::ServerArgs;
use crate::args::values;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tidegate report
  tidegate report --since 30d --pod-hour-price 0.04 --html report.html
  tidegate report mailer -o json")]
pub struct Args {
    /// Only this consumer, as NAME or NAMESPACE/NAME
    name: Option<ConsumerName>,
    /// How far back to go, up to 90d
    #[arg(long, env = "TIDEGATE_SINCE", value_name = "DURATION", default_value = "7d", value_parser = span)]
    since: Duration,
    /// What one pod costs an hour, in any currency
    #[arg(long, env = "TIDEGATE_POD_HOUR_PRICE", value_name = "PRICE", value_parser = values::price)]
    pod_hour_price: Option<f64>,
    /// Also write the report as a page that needs no other file
    #[arg(long, env = "TIDEGATE_HTML", value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let only = match &self.name {
            Some(given) => Some(self.server.find(given).await?),
            None => None,
        };
        let (seconds, price) = (self.since.as_secs().to_string(), self.pod_hour_price.map(|price| price.to_string()));
        let filter = [
            ("namespace", only.as_ref().map(|only| &*only.namespace).or(self.server.namespace.as_deref())),
            ("name", only.as_ref().map(|only| &*only.name)),
            ("seconds", Some(&seconds)),
            ("pod_hour_price", price.as_deref()),
        ];
        let report = self.server.ask(async |api| api.report(&filter).await).await?;
        // The page comes first, so that it is written even if standard output is a closed pipe.
        if let Some(path) = &self.html {
            fs::write(path, report::page(&report)?).with_context(|| format!("cannot write {}", path.display()))?;
        }
        match self.output.output {
            Output::Json => terminal::print_json(&report)?,
            Output::Text => print(&report)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print(report: &Report) -> std::io::Result<()> {
    terminal::print(&report.headline)?;
    let header: Vec<_> = report::header(report).into_iter().map(str::to_uppercase).collect();
    terminal::print_section(&header.iter().map(String::as_str).collect::<Vec<_>>(), report::rows(report).into_iter())?;
    report.notes.iter().try_for_each(|note| terminal::print(&format!("\n{note}")))
}

fn span(text: &str) -> Result<Duration, String> {
    let span = values::span(text)?;
    if span > KEPT_FOR { Err("history is kept for 90 days; use 90d or less".into()) } else { Ok(span) }
}
