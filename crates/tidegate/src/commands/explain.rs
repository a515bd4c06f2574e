use std::io;
use std::process::ExitCode;

use anyhow::bail;
use tidegate_web::model::{Consumer, ConsumerDetail, Pod, Queue};

use super::status::{section, work};
use crate::args::output::{Output, OutputArgs};
use crate::args::server::ServerArgs;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tidegate explain mailer\n  tidegate explain search/indexer -o json")]
pub struct Args {
    /// The consumer, as NAME or NAMESPACE/NAME
    name: String,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let found = find(&self.server, &self.name).await?;
        let detail = self.server.ask(async |api| api.consumer(&found.namespace, &found.name).await).await?;
        match self.output.output {
            Output::Text => print(&detail)?,
            Output::Json => terminal::print_json(&detail)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The one consumer that `given` means.
pub(super) async fn find(server: &ServerArgs, given: &str) -> anyhow::Result<Consumer> {
    let (namespace, name) = server.locate(given);
    let filter = [("namespace", namespace), ("name", Some(name))];
    let named = server.ask(async |api| api.consumers(&filter).await).await?.consumers;
    let full_name = |consumer: &Consumer| format!("{}/{}", consumer.namespace, consumer.name);
    match <[_; 1]>::try_from(named) {
        Ok([only]) => Ok(only),
        Err(none) if none.is_empty() => {
            let all = server.ask(async |api| api.consumers(&[]).await).await?.consumers;
            let likeness = all.iter().map(|consumer| (strsim::jaro_winkler(&consumer.name, name), consumer));
            let nearest = likeness.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
            let place = namespace.map(|namespace| format!(" in the namespace {namespace}")).unwrap_or_default();
            match nearest {
                Some((_, near)) => bail!("there is no consumer {name}{place}; did you mean {}?", full_name(near)),
                None => bail!("there is no consumer {name}{place}; `tidegate status` lists them"),
            }
        }
        Err(several) => {
            let choices: Vec<_> = several.iter().map(full_name).collect();
            bail!("several namespaces have a consumer {name}; say which: {}", choices.join(", "))
        }
    }
}

fn print(detail: &ConsumerDetail) -> io::Result<()> {
    let ConsumerDetail { consumer, target, .. } = detail;
    let Consumer { namespace, name, current, desired, min, max, .. } = consumer;
    terminal::print(&format!("{namespace}/{name} ({} {}, mode {})", target.kind, target.name, detail.mode))?;
    terminal::print(&format!("Work {}, pods {current}, wanted {desired}, min {min}, max {max}", work(consumer)))?;
    if detail.stale {
        terminal::print(&format!("! Tidegate is starting or has stalled; its last pass was at {:.0}", detail.time))?;
    }
    section(&["STAGE", "PODS", "WHY"], stage_rows(detail).into_iter())?;
    section(&["QUEUE", "SOURCE", "WAITING", "IN FLIGHT", "DUE LATER"], detail.queues.iter().map(queue_row))?;
    section(&["POD", "STATE", "TASKS", "FENCED SINCE"], detail.pods.iter().map(pod_row))
}

/// A row for each stage, and one more for each further reason that it gave.
fn stage_rows(detail: &ConsumerDetail) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for stage in &detail.stages {
        let reasons = detail.consumer.reasons.iter().filter(|reason| reason.stage == stage.name);
        let mut texts = reasons
            .map(|reason| format!("{}{} [{}]", if reason.trouble { "! " } else { "" }, reason.text, reason.code));
        rows.push(vec![stage.name.clone(), stage.pods.to_string(), texts.next().unwrap_or_default()]);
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

fn pod_row(pod: &Pod) -> Vec<String> {
    let fenced_since = or_dash(pod.fenced_since.map(|since| format!("{since:.0}")));
    vec![pod.name.clone(), pod.state.clone(), or_dash(pod.tasks), fenced_since]
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
