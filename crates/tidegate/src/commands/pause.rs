//! `pause` and `resume`. Both write one annotation on the workload, so they need no controller and no writable store.

use std::process::ExitCode;

use serde_json::json;
use tidegate_core::rule::{Context, MAX_PODS};
use tidegate_core::workload::{Pause, WorkloadId};
use tidegate_core::{Rule, Time};
use tidegate_store::{Error, Snapshot};

use crate::args::cluster::ClusterArgs;
use crate::args::consumer::ConsumerName;
use crate::args::output::{Output, OutputArgs};
use crate::args::store::StoreArgs;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tidegate pause mailer                       leaves its size alone
  tidegate pause search/indexer --replicas 0  drains it, and keeps it empty")]
pub struct PauseArgs {
    /// Hold it at this size, which may be below its min but not above its max [default: leave its size alone]
    #[arg(long, env = "TIDEGATE_REPLICAS", value_name = "PODS")]
    #[arg(value_parser = clap::value_parser!(u32).range(0..=i64::from(MAX_PODS)))]
    replicas: Option<u32>,
    #[command(flatten)]
    subject: Subject,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tidegate resume mailer")]
pub struct ResumeArgs {
    #[command(flatten)]
    subject: Subject,
}

#[derive(clap::Args)]
struct Subject {
    /// The consumer, as NAME or NAMESPACE/NAME
    name: ConsumerName,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl PauseArgs {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (workload, rule) = self.subject.find().await?;
        let pause = self.replicas.map_or(Pause::AtCurrentSize, Pause::At);
        self.subject.cluster.connect().await?.set_pause(&workload, Some(pause)).await?;
        if let Some((replicas, rule)) = self.replicas.zip(rule).filter(|(replicas, rule)| *replicas > rule.max) {
            let Rule { name, max, .. } = rule;
            terminal::remark(&format!(
                "warning: its max of {max} still holds; see `tidegate set {name} --max {replicas}`"
            ));
        }
        let size = self.replicas.map_or("its present size".to_owned(), |replicas| replicas.to_string());
        self.subject.report(&workload, Some(pause), &format!("is paused at {size} until `tidegate resume`"))
    }
}

impl ResumeArgs {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (workload, _) = self.subject.find().await?;
        let cluster = self.subject.cluster.connect().await?;
        let overrides = cluster.overrides(&workload).await?;
        if let Some(bounds) = overrides.bounds.filter(|bounds| bounds.until > Time::from(jiff::Timestamp::now())) {
            terminal::remark(&format!(
                "its bounds are overridden until {}; `tidegate set --for 0s` ends that",
                bounds.until
            ));
        }
        if overrides.pause.is_none() {
            return self.subject.report(&workload, None, "was not paused");
        }
        cluster.set_pause(&workload, None).await?;
        self.subject.report(&workload, None, "follows its rule again")
    }
}

impl Subject {
    /// The rules only say which workload is meant. A pause is for bad days, so it goes on without them.
    async fn find(&self) -> anyhow::Result<(WorkloadId, Option<Rule>)> {
        let context = Context::new(self.cluster.default_namespace());
        let rules = self.store.store()?.load(&context).await.unwrap_or_else(|error| {
            if !matches!(error, Error::NoFile { .. }) {
                terminal::remark(&format!("warning: taking the name for a Deployment's, without the rules: {error}"));
            }
            Snapshot::default()
        });
        if let Err(error) = self.name.find(&rules, &self.cluster, &context)
            && !rules.rules.consumers.is_empty()
        {
            terminal::remark(&format!("warning: {error}"));
        }
        let (workload, rule) = self.name.workload(&rules, &self.cluster, &context);
        Ok((workload, rule.cloned()))
    }

    fn report(&self, workload: &WorkloadId, pause: Option<Pause>, outcome: &str) -> anyhow::Result<ExitCode> {
        match self.output.output {
            Output::Text => terminal::print(&format!("{workload} {outcome}"))?,
            Output::Json => terminal::print_json(&json!({
                "namespace": workload.namespace,
                "kind": workload.target.kind,
                "name": workload.target.name,
                "paused": pause.is_some(),
                "replicas": if let Some(Pause::At(replicas)) = pause { Some(replicas) } else { None },
            }))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
