use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::time::Duration;

use tidegate_cluster::{Leadership, Update, Watch};
use tidegate_core::action::{Change, Outcome, Write};
use tidegate_core::rule::{Context, Mode};
use tidegate_core::workload::{Pod, Workload, WorkloadId};
use tidegate_core::{Fleet, Name, RuleSet, Run};
use tidegate_store::Snapshot;
use tidegate_workers::Caller;
use tokio::time::{sleep, timeout};

use crate::args::consumer::ConsumerName;
use crate::args::fleet::{FleetArgs, Setup};
use crate::clock::Clock;
use crate::effects::{self, Effects};
use crate::{survey, terminal};

const UNFENCED_WITHIN: Duration = Duration::from_secs(30);
const WOKEN_WITHIN: Duration = Duration::from_secs(30);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(250);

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
    #[arg(long, env = "TIDEGATE_ALL", group = "which")]
    all: bool,
    /// Raise what has fewer pods than this, since nothing else will wake it
    #[arg(long, env = "TIDEGATE_AT_LEAST", value_name = "PODS", default_value_t = 0)]
    at_least: u32,
    /// First stop the controller: scale the Deployment of this name to zero, and take the Lease of this name from it
    #[arg(long, env = "TIDEGATE_STOP", value_name = "NAME")]
    stop: Option<Name>,
    #[command(flatten)]
    fleet: FleetArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let setup = self.fleet.setup(Run::Live).await?;
        survey::reach(&setup.cluster).await?;
        let Some(controller) = &self.stop else { return self.release(&setup).await };
        let lease = setup.cluster.take_over(controller).await?;
        let outcome = self.release(&setup).await;
        lease.resign().await;
        outcome
    }

    async fn release(&self, setup: &Setup) -> anyhow::Result<ExitCode> {
        let (ours, only_observed) = self.workloads(setup).await?;
        let mut release = Release::new(setup, &ours);
        timeout(UNFENCED_WITHIN, release.lift_fences()).await.unwrap_or(Ok(()))?;
        let still_fenced: BTreeSet<_> = release.fleet.workloads().map(|(id, _)| id.clone()).collect();
        let _ = timeout(WOKEN_WITHIN, release.wake(self.at_least, &only_observed)).await;

        let mut failed = false;
        for id in &ours {
            let outcome = match release.seen.get(id) {
                None => Err("the cluster did not show it in time".to_owned()),
                // With --all, a rule whose workload is gone leaves nothing to release.
                Some(Err(cause)) if self.all => Ok(format!("skipped {id}: {cause}")),
                Some(Err(cause)) => Err(cause.to_string()),
                Some(Ok((_, pods))) if still_fenced.contains(id) => Err(why_still_fenced(pods, &release.last_failure)),
                Some(Ok((workload, _))) if workload.replicas < self.at_least && !only_observed.contains(id) => {
                    Err(format!("it is still at {} pods: {}", workload.replicas, release.last_failure))
                }
                Some(Ok((workload, pods))) => match setup.cluster.clear_marks(id, pods).await {
                    Ok(()) => Ok(format!("released {id}, with replicas at {}", workload.replicas)),
                    Err(error) => Err(error.to_string()),
                },
            };
            failed |= outcome.is_err();
            match outcome {
                Ok(done) => terminal::print(&done)?,
                Err(cause) => terminal::remark(&format!("error: cannot release {id}: {cause}")),
            }
        }
        if ours.is_empty() {
            terminal::print("nothing to release")?;
        }
        release.effects.writer().flush().await;
        Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    /// The workloads to release, and those among them that Tidegate never scaled.
    async fn workloads(&self, setup: &Setup) -> anyhow::Result<(BTreeSet<WorkloadId>, BTreeSet<WorkloadId>)> {
        // Fences are undone from their records alone, so this must work when the rules or their sources are gone.
        let context = Context { catalog: None, ..setup.context.clone() };
        let rules = setup.store.load(&context).await.unwrap_or_else(|error| {
            terminal::remark(&format!("warning: going on without the rules: {error}"));
            Snapshot::default()
        });
        if let Some(name) = &self.name {
            return Ok(([name.workload(&rules, self.fleet.cluster(), &context).0].into(), BTreeSet::new()));
        }
        let mut fleet = Fleet::new(setup.settings.clone());
        fleet.set_rules(RuleSet::clone(&rules.rules));
        let mut all = setup.cluster.marked_workloads(&context.namespaces).await?;
        all.extend(fleet.consumers().map(|consumer| consumer.workload.clone()));
        let observed = fleet.consumers().filter(|consumer| consumer.rule.mode == Mode::Observe);
        Ok((all, observed.map(|consumer| consumer.workload.clone()).collect()))
    }
}

fn why_still_fenced(pods: &[Pod], last_failure: &str) -> String {
    let fenced: Vec<_> = pods.iter().filter(|pod| pod.notes.fence.is_some()).map(|pod| &*pod.name).collect();
    format!("{last_failure}; run this again, or restart the pods that may still be fenced: {}", fenced.join(", "))
}

/// A fleet with no rules, which therefore undoes all that it finds, exactly as a controller would.
struct Release {
    fleet: Fleet,
    watch: Watch,
    effects: Effects,
    clock: Clock,
    seen: BTreeMap<WorkloadId, Result<(Workload, Vec<Pod>), Name>>,
    wanted: BTreeSet<WorkloadId>,
    last_failure: Name,
}

impl Release {
    fn new(setup: &Setup, workloads: &BTreeSet<WorkloadId>) -> Self {
        let mut fleet = Fleet::new(setup.settings.clone());
        workloads.iter().for_each(|id| fleet.release(id.clone()));
        let mut watch = setup.cluster.watch(&setup.context.namespaces);
        watch.want(workloads.iter().map(|id| (id.clone(), false)));
        let effects = Effects::new(setup.cluster.writer(Leadership::sole()), Caller::new(&setup.sources), None);
        let (seen, wanted) = (BTreeMap::new(), workloads.clone());
        Self { fleet, watch, effects, clock: Clock::start(), seen, wanted, last_failure: "it took too long".into() }
    }

    async fn lift_fences(&mut self) -> anyhow::Result<()> {
        loop {
            let step = self.fleet.decide(self.clock.now());
            self.effects.start(step.actions, &self.fleet);
            if self.fleet.workloads().len() == 0 {
                return Ok(());
            }
            tokio::select! {
                updates = self.watch.next() => self.see(updates),
                finished = self.effects.next() => {
                    let finished = finished?;
                    self.last_failure = finished.failure().unwrap_or(&self.last_failure).clone();
                    finished.record(&mut self.fleet, self.clock.now());
                }
                () = sleep(LOOK_AGAIN_AFTER) => {}
            }
        }
    }

    async fn wake(&mut self, at_least: u32, except: &BTreeSet<WorkloadId>) {
        loop {
            let writes = self.seen.iter().filter(|(id, _)| !except.contains(id)).filter_map(|(id, seen)| {
                let (workload, _) = seen.as_ref().ok().filter(|(workload, _)| workload.replicas < at_least)?;
                let why = format!("raised to {at_least} by `tidegate release`");
                let change = Change::Scale { from: workload.replicas, to: at_least, why, order_by: None };
                Some(Write { workload: id.clone(), version: workload.version.clone(), change })
            });
            let writer = self.effects.writer();
            let outcomes = futures::future::join_all(writes.map(async |write| writer.write(&write).await)).await;
            if outcomes.is_empty() {
                return;
            }
            for outcome in outcomes {
                if let Outcome::Failed(cause) = outcome {
                    self.last_failure = cause;
                }
            }
            sleep(LOOK_AGAIN_AFTER).await;
            if let Ok(updates) = timeout(LOOK_AGAIN_AFTER, self.watch.next()).await {
                self.see(updates);
            }
        }
    }

    fn see(&mut self, updates: Vec<Update>) {
        for update in updates {
            if let Update::Workload(id, seen) = &update
                && self.wanted.contains(id)
            {
                self.seen.insert(id.clone(), seen.clone());
            }
            effects::record_update(update, &mut self.fleet, self.clock.now());
        }
    }
}
