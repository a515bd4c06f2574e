use std::cmp::Reverse;
use std::process::ExitCode;
use std::time::Duration;

use tidegate_web::model::{Change, RuleChange};

use crate::args::consumer::ConsumerName;
use crate::args::output::{Output, OutputArgs};
use crate::args::server::ServerArgs;
use crate::args::values;
use crate::terminal;

const DEFAULT_LIMIT: u32 = 50;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tidegate history\n  tidegate history mailer --limit 200\n  tidegate history --since 2h"
)]
pub struct Args {
    /// Only this consumer, as NAME or NAMESPACE/NAME
    name: Option<ConsumerName>,
    /// Only the changes of this much time, such as 2h or 7d
    #[arg(long, env = "TIDEGATE_SINCE", value_name = "DURATION", value_parser = values::span)]
    since: Option<Duration>,
    /// Show at most this many changes, newest first [default: 50, or all with --since]
    #[arg(long, env = "TIDEGATE_LIMIT", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (namespace, name) = match self.name.as_ref().map(|given| self.server.locate(given)) {
            Some((namespace, name)) => (namespace, Some(name)),
            None => (self.server.namespace.as_deref(), None),
        };
        let most = self.limit.unwrap_or(if self.since.is_some() { u32::MAX } else { DEFAULT_LIMIT });
        let (limit, seconds) = (most.to_string(), self.since.map(|since| since.as_secs().to_string()));
        let filter =
            [("namespace", namespace), ("name", name), ("limit", Some(&limit)), ("seconds", seconds.as_deref())];
        let history = self.server.ask(async |api| api.history(&filter).await).await?;
        // A deleted consumer may have a history, but a misspelt one must not pass for a quiet one.
        let is_empty = history.changes.is_empty() && history.rule_changes.is_empty();
        if let (Some(given), true) = (&self.name, is_empty) {
            self.server.find(given).await?;
        }
        match self.output.output {
            Output::Json => terminal::print_json(&history)?,
            Output::Text if is_empty && self.since.is_some() => terminal::remark("Nothing was scaled in that time."),
            Output::Text if is_empty => terminal::remark("Nothing has been scaled yet."),
            Output::Text => {
                let of_rules = history.rule_changes.into_iter().map(|change| (change.time, rule_row(change)));
                let mut rows: Vec<_> =
                    history.changes.into_iter().map(|it| (it.time, row(it))).chain(of_rules).collect();
                rows.sort_by_key(|(time, _)| Reverse(*time));
                let rows = rows.into_iter().take(most as usize).map(|(_, row)| row);
                terminal::print_table(&["TIME", "NAMESPACE", "NAME", "PODS", "WHY"], rows)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn row(Change { time, namespace, name, from, to, observed, text, .. }: Change) -> Vec<String> {
    let mark = if observed { " (observed)" } else { "" };
    vec![format!("{time:.0}"), namespace, name, format!("{from} -> {to}{mark}"), text]
}

fn rule_row(RuleChange { time, namespace, name, text }: RuleChange) -> Vec<String> {
    vec![format!("{time:.0}"), namespace, name, "-".to_owned(), text]
}
