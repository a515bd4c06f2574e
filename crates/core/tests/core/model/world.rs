//! One schedule: events in time order, each of which may be delayed, lost or repeated.

mod controller;
mod kubernetes;

use std::collections::BTreeMap;

use tidegate_core::action::{Outcome, Write};
use tidegate_core::rule::Target;
use tidegate_core::worker::{Call, Report, Silence};
use tidegate_core::workload::{Pod, Removal, Stage, Workload, WorkloadId};
use tidegate_core::{Fleet, Name, Time};

use super::cluster::Cluster;
use super::worker::Worker;

const STORM_ENDS: i64 = 25_000;
/// Long enough for stray writes to land, and for a once-fenced worker to be checked again.
const QUIET_BY: i64 = STORM_ENDS + 10_000;
const GIVE_UP_AT: i64 = STORM_ENDS + 180_000;
const MAX: u32 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Safeguard {
    /// Without it, workers are only asked: they go on taking tasks.
    Fence,
    /// Without it, a fenced worker is taken to be idle.
    Proof,
    ResourceVersions,
}

#[derive(Debug)]
enum Event {
    Decide,
    Restart,
    Trouble,
    Task,
    Reconcile,
    RollOn,
    Start(Name),
    Boot(Name, u32),
    ReportContainer(Name),
    SetStage(Name, Stage),
    Gone(Name),
    SeeWorkload(Workload),
    SeePods(Vec<Pod>),
    /// These carry the life of the controller that waits for them, if it still does.
    Command(Call, Option<(u32, i64)>),
    Reply(u32, Call, Result<Report, Silence>),
    Land(Write, Option<u32>),
    Outcome(u32, Write, Outcome),
}

pub struct World {
    rng: fastrand::Rng,
    without: Option<Safeguard>,
    now: i64,
    events: BTreeMap<(i64, u32), Event>,
    scheduled: u32,
    cluster: Cluster,
    workers: BTreeMap<Name, Worker>,
    has_drain_url: bool,
    wanted: u32,
    id: WorkloadId,
    fleet: Option<Fleet>,
    life: u32,
    next_decision: i64,
    seen: (Workload, Vec<Pod>),
    /// When the last update of the workload's watch, and of the pods', arrives.
    watches: [i64; 2],
    lowerings_in_flight: u32,
    rolled_out: bool,
    removed: u64,
    pub trace: Option<Vec<String>>,
}

impl World {
    pub fn new(seed: u64, without: Option<Safeguard>) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut cluster = Cluster::default();
        cluster.workload.replicas = MAX;
        cluster.workload.removal = if rng.u8(..4) == 0 { Removal::ByOrdinal { first: 0 } } else { Removal::ByCost };
        let mut world = Self {
            has_drain_url: rng.u8(..4) == 0,
            rng,
            without,
            now: 0,
            events: BTreeMap::new(),
            scheduled: 0,
            cluster,
            workers: BTreeMap::new(),
            wanted: MAX,
            id: WorkloadId { namespace: "default".into(), target: Target::deployment("app") },
            fleet: None,
            life: 0,
            next_decision: 0,
            seen: Default::default(),
            watches: [0; 2],
            lowerings_in_flight: 0,
            rolled_out: false,
            removed: 0,
            trace: None,
        };
        world.publish_workload();
        for (delay, event) in [(0, Event::Reconcile), (0, Event::Task), (3000, Event::Restart), (4000, Event::Trouble)]
        {
            world.after(delay, event);
        }
        world
    }

    /// Returns how many pods scale-in removed.
    pub fn run(&mut self) -> Result<u64, String> {
        while let Some(((at, _), event)) = self.events.pop_first() {
            self.now = at;
            if at > QUIET_BY && matches!(event, Event::Task) && self.has_settled() {
                return Ok(self.removed);
            }
            if at > GIVE_UP_AT {
                break;
            }
            if let Some(trace) = &mut self.trace {
                trace.push(format!("{at} {event:?}"));
            }
            self.handle(event).map_err(|fault| format!("at {at} ms, {fault}"))?;
        }
        Err(format!("never settled at {}: {:?} {:#?}", self.wanted, self.cluster.workload, self.cluster.pods))
    }

    fn has_settled(&self) -> bool {
        let is_free =
            |pod: &Pod| !pod.notes.leaving && (0..2).all(|queue| self.workers[&pod.uid].takes(queue, self.now));
        self.cluster.workload.replicas == self.wanted
            && self.cluster.workload.scale_in.is_none()
            && self.cluster.pods.len() == self.wanted as usize
            && self.cluster.pods.iter().all(is_free)
            && self.fleet.as_ref().is_some_and(|fleet| !fleet.has_fences())
    }

    fn after(&mut self, delay: i64, event: Event) {
        self.scheduled += 1;
        self.events.insert((self.now + delay, self.scheduled), event);
    }

    fn within(&mut self, delay: std::ops::Range<i64>, event: Event) {
        let delay = self.rng.i64(delay);
        self.after(delay, event);
    }

    fn mishap(&mut self, percent: u32) -> bool {
        self.now < STORM_ENDS && self.rng.u32(..100) < percent
    }

    fn lag(&mut self, worst: i64) -> i64 {
        if self.mishap(8) { self.rng.i64(1..worst) } else { self.rng.i64(1..20) }
    }

    fn time(&self) -> Time {
        Time::from_millis(self.now)
    }

    fn is_lowering(&mut self) -> bool {
        self.lowerings_in_flight > 0 || self.cluster.surplus_pod(&mut self.rng).is_some()
    }

    fn handle(&mut self, event: Event) -> Result<(), String> {
        let now = self.time();
        match event {
            Event::Decide if self.now == self.next_decision => self.decide(),
            Event::Decide => {}
            Event::Restart => self.start_controller(),
            Event::Trouble => self.make_trouble(),
            Event::Task => self.deliver_task(),
            Event::Reconcile => self.reconcile()?,
            Event::RollOn => self.roll_on(),
            Event::Start(uid) => self.start_container(&uid, 0),
            Event::Boot(uid, life) => self.boot(uid, life),
            Event::ReportContainer(uid) => {
                let container = format!("container-{}", self.workers[&uid].life).into();
                self.edit_pod(&uid, |pod| {
                    (pod.container, pod.stage) = (Some(container), pod.stage.max(Stage::Unready))
                });
            }
            Event::SetStage(uid, stage) => self.edit_pod(&uid, |pod| pod.stage = stage),
            Event::Gone(uid) => {
                self.cluster.pods.retain(|pod| pod.uid != uid);
                self.publish_pods();
            }
            Event::SeeWorkload(workload) => {
                self.seen.0 = workload;
                self.show_cluster();
            }
            Event::SeePods(pods) => {
                self.seen.1 = pods;
                self.show_cluster();
            }
            Event::Command(call, waiting) => self.command(call, waiting),
            Event::Land(write, waiting) => self.land(write, waiting)?,
            Event::Reply(life, call, reply) => self.tell(life, |fleet| fleet.record_reply(&call, reply, now)),
            Event::Outcome(life, write, outcome) => self.tell(life, |fleet| fleet.record_outcome(&write, outcome, now)),
        }
        Ok(())
    }
}
