mod fences;
mod handover;
mod leaving;

use std::process::ExitCode;

use anyhow::bail;
use reqwest::StatusCode;
use tidegate_cluster::{ApiError, Cluster, TargetError};
use tidegate_controller::ports::ARCHIVE_PARTS;
use tidegate_core::rule::{Context, Mode};
use tidegate_core::workload::WorkloadId;
use tidegate_core::{Fleet, Name, RuleSet, Run};
use tidegate_store::Snapshot;

use self::handover::{Plan, Plans, ReleaseOutcome, hand_over, preview};
use crate::args::consumer::ConsumerName;
use crate::args::fleet::{FleetArgs, Setup};
use crate::args::values;
use crate::{ports, survey, terminal};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
#[command(after_help = "Stop the controller first, and give the same sources and rules as to it.

Examples:
  tidegate release indexer --source amqp://user:password@rabbitmq:5672//
  tidegate release --all --at-least 1 --config tidegate.yaml")]
pub struct Args {
    /// The consumer: NAME or NAMESPACE/NAME
    #[arg(group = "which")]
    name: Option<ConsumerName>,
    /// Every consumer, and every workload that still carries an annotation of Tidegate's
    #[arg(long, env = "TIDEGATE_ALL", group = "which", value_parser = values::switch())]
    all: bool,
    /// Raise what has fewer pods than this, since nothing else will wake it; but never above its max
    #[arg(long, env = "TIDEGATE_AT_LEAST", value_name = "PODS", default_value_t = 0, value_parser = values::pods())]
    at_least: u32,
    /// First stop the controller: scale the Deployment of this name to zero, and take the Lease of this name from it.
    /// Further names, after commas, are more of its Deployments
    #[arg(long, env = "TIDEGATE_STOP", value_name = "NAME", value_parser = values::kubernetes_name)]
    #[arg(value_delimiter = ',')]
    stop: Vec<Name>,
    /// With --stop: if all went well, also delete that controller's reports and what it has learned
    #[arg(long, env = "TIDEGATE_FORGET", value_parser = values::switch())]
    forget: bool,
    /// Say what would be released, and which pods are leaving, but change nothing and stop no controller
    #[arg(long, env = "TIDEGATE_DRY_RUN", value_parser = values::switch())]
    dry_run: bool,
    #[command(flatten)]
    fleet: FleetArgs,
}

/// Nothing else would delete them: a replica makes them, and not the chart.
async fn forget(cluster: &Cluster, controller: &str) -> Result<(), ApiError> {
    for part in 0..ARCHIVE_PARTS {
        cluster.delete_config_map(&ports::config_map_name(controller, part)).await?;
    }
    Ok(())
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        // TIDEGATE_ALL=false satisfies clap's group.
        if self.name.is_none() && !self.all {
            return Err(terminal::wrong_usage("name a consumer, or give --all"));
        }
        if self.forget && self.stop.is_empty() {
            return Err(terminal::wrong_usage("--forget needs --stop, which names the controller"));
        }
        let setup = self.fleet.setup(Run::Live).await?;
        survey::reach(&setup.cluster).await?;
        let to_stop = if self.dry_run { None } else { self.stop.split_first() };
        let Some((controller, others)) = to_stop else { return self.release(&setup).await };
        for other in others {
            setup.cluster.stop_controller(other).await?;
        }
        let lease = setup.cluster.take_over(controller).await?;
        let outcome = self.release(&setup).await;
        lease.resign().await;
        if let Err(error) = setup.cluster.delete_lease(controller).await {
            terminal::remark(&format!("note: the Lease {controller} stays, and does no harm: {error}"));
        }
        if self.forget
            && outcome.as_ref().is_ok_and(|code| *code == ExitCode::SUCCESS)
            && let Err(error) = forget(&setup.cluster, controller).await
        {
            terminal::remark(&format!("note: the ConfigMaps with its reports stay, and do no harm: {error}"));
        }
        outcome
    }

    async fn release(&self, setup: &Setup) -> anyhow::Result<ExitCode> {
        let (mut lines, mut failed) = (Vec::new(), false);
        let plans = self.plans(setup).await?;
        let outcomes = if self.dry_run { preview(setup, plans).await } else { hand_over(setup, plans).await? };
        for (id, outcome) in outcomes {
            match self.conclude(&setup.cluster, &id, outcome).await {
                Ok(said) => lines.extend(said),
                Err(cause) => {
                    terminal::remark(&format!("error: cannot release {id}: {cause}"));
                    failed = true;
                }
            }
        }
        if lines.is_empty() && !failed {
            lines.push("nothing to release".to_owned());
        }
        // Printed last, so that a closed pipe cannot stop the release halfway.
        lines.iter().try_for_each(|line| terminal::print(line))?;
        Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    async fn conclude(
        &self,
        cluster: &Cluster,
        id: &WorkloadId,
        outcome: ReleaseOutcome,
    ) -> anyhow::Result<Vec<String>> {
        match outcome {
            ReleaseOutcome::Free { replicas, pods, leaving } => {
                if !self.dry_run {
                    cluster.clear_marks(id, &pods).await?;
                }
                let done = if self.dry_run { "would release" } else { "released" };
                let mut lines = vec![format!("{done} {id}, with replicas at {replicas}")];
                lines.extend(leaving.iter().map(|line| format!("  {line}")));
                Ok(lines)
            }
            ReleaseOutcome::Unseen(cause) if self.all && is_gone_or_forbidden(cluster, id).await => {
                Ok(vec![format!("skipped {id}: {cause}")])
            }
            ReleaseOutcome::Unseen(cause) => bail!("{cause}"),
            ReleaseOutcome::Stuck(cause) => bail!(cause),
        }
    }

    async fn plans(&self, setup: &Setup) -> anyhow::Result<Plans> {
        // Fences are undone from their records alone, so this must work when the rules or their sources are gone.
        let context = Context { catalog: None, ..setup.context.clone() };
        let rules = setup.store.load(&context).await.unwrap_or_else(|error| {
            terminal::remark(&format!("warning: going on without the rules: {error}"));
            Snapshot::default()
        });
        let mut fleet = Fleet::new(setup.settings.clone());
        fleet.set_rules(RuleSet::clone(&rules.rules));
        let workloads = match &self.name {
            Some(name) => [name.workload(&rules, &self.fleet.cluster, &context).0].into(),
            None => {
                let mut all = setup.cluster.marked_workloads(&context.namespaces).await?;
                all.extend(fleet.consumers().map(|consumer| consumer.workload.clone()));
                all
            }
        };
        Ok(workloads.into_iter().map(|id| (id.clone(), self.plan(&id, &fleet, setup))).collect())
    }

    fn plan(&self, id: &WorkloadId, fleet: &Fleet, setup: &Setup) -> Plan {
        let Some(rule) = fleet.consumer_of(id).map(|consumer| consumer.rule) else {
            return Plan { floor: self.at_least, source: None };
        };
        let floor = if rule.mode == Mode::Observe { 0 } else { self.at_least.min(rule.max) };
        Plan { floor, source: Some(fences::source_of(rule, &setup.settings.sources)) }
    }
}

/// Such a workload leaves nothing to release. One that only a failed watch hides may still have fenced pods.
async fn is_gone_or_forbidden(cluster: &Cluster, id: &WorkloadId) -> bool {
    match cluster.overrides(id).await {
        Err(TargetError::Api(error)) => matches!(error, ApiError::Refused { status: StatusCode::FORBIDDEN, .. }),
        answer => answer.is_err(),
    }
}
