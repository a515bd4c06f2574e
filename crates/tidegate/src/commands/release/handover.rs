//! Hands workloads back with a fleet that has no rules, and so undoes all that it finds, exactly as a controller would.

use std::collections::BTreeMap;
use std::time::Duration;

use tidegate_cluster::{Leadership, Update, Watch};
use tidegate_core::action::{Change, Outcome, Write};
use tidegate_core::workload::{Pod, Workload, WorkloadId};
use tidegate_core::{Fleet, Name};
use tidegate_workers::Caller;
use tokio::time::{sleep, timeout};

use crate::args::fleet::Setup;
use crate::clock::Clock;
use crate::effects::{self, Effects};

const UNFENCED_WITHIN: Duration = Duration::from_secs(30);
const WOKEN_WITHIN: Duration = Duration::from_secs(30);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(250);

/// Each workload to hand back, with the fewest pods that it may be left with.
pub type Floors = BTreeMap<WorkloadId, u32>;

/// How far one workload got.
pub enum Fate {
    Free { replicas: u32, pods: Vec<Pod> },
    Unseen(Name),
    Stuck(String),
}

pub async fn hand_over(setup: &Setup, floors: Floors) -> anyhow::Result<Vec<(WorkloadId, Fate)>> {
    let mut handover = Handover::new(setup, floors);
    // What is not done in time shows in each workload's fate.
    timeout(UNFENCED_WITHIN, handover.lift_fences()).await.unwrap_or(Ok(()))?;
    let _ = timeout(WOKEN_WITHIN, handover.wake()).await;
    handover.effects.writer().flush().await;
    Ok(handover.floors.iter().map(|(id, floor)| (id.clone(), handover.fate(id, *floor))).collect())
}

struct Handover {
    fleet: Fleet,
    watch: Watch,
    effects: Effects,
    clock: Clock,
    seen: BTreeMap<WorkloadId, Result<(Workload, Vec<Pod>), Name>>,
    floors: Floors,
    last_failure: Name,
}

impl Handover {
    fn new(setup: &Setup, floors: Floors) -> Self {
        let mut fleet = Fleet::new(setup.settings.clone());
        floors.keys().for_each(|id| fleet.release(id.clone()));
        let mut watch = setup.cluster.watch(&setup.context.namespaces);
        watch.want(floors.keys().map(|id| (id.clone(), false)));
        let effects = Effects::new(setup.cluster.writer(Leadership::sole()), Caller::new(&setup.sources), None);
        let (seen, last_failure) = (BTreeMap::new(), "it took too long".into());
        Self { fleet, watch, effects, clock: Clock::start(), seen, floors, last_failure }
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

    async fn wake(&mut self) {
        loop {
            let writes = self.floors.iter().filter_map(|(id, &floor)| {
                let (workload, _) =
                    self.seen.get(id)?.as_ref().ok().filter(|(workload, _)| workload.replicas < floor)?;
                let why = format!("raised to {floor} by `tidegate release`");
                let change = Change::Scale { from: workload.replicas, to: floor, why, order_by: None };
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

    fn fate(&self, id: &WorkloadId, floor: u32) -> Fate {
        let cause = &self.last_failure;
        match self.seen.get(id) {
            None => Fate::Stuck("the cluster did not show it in time".to_owned()),
            Some(Err(cause)) => Fate::Unseen(cause.clone()),
            Some(Ok((_, pods))) if self.fleet.workloads().any(|(unfinished, _)| unfinished == id) => {
                let fenced: Vec<_> =
                    pods.iter().filter(|pod| pod.notes.fence.is_some()).map(|pod| &*pod.name).collect();
                let fix = "run this again, or restart the pods that may still be fenced";
                Fate::Stuck(format!("{cause}; {fix}: {}", fenced.join(", ")))
            }
            Some(Ok((workload, _))) if workload.replicas < floor => {
                Fate::Stuck(format!("it is still at {} pods: {cause}", workload.replicas))
            }
            Some(Ok((workload, pods))) => Fate::Free { replicas: workload.replicas, pods: pods.clone() },
        }
    }

    fn see(&mut self, updates: Vec<Update>) {
        for update in updates {
            if let Update::Workload(id, seen) = &update
                && self.floors.contains_key(id)
            {
                self.seen.insert(id.clone(), seen.clone());
            }
            effects::record_update(update, &mut self.fleet, self.clock.now());
        }
    }
}
