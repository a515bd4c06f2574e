//! One schedule: events in time order, each of which may be delayed, lost or repeated.

use std::collections::BTreeMap;
use std::time::Duration;

use tidegate_core::action::{Change, Outcome, Write};
use tidegate_core::reading::{Catalog, Depth, Probe, Reading, Sweep};
use tidegate_core::rule::{Port, Target, Workers};
use tidegate_core::worker::{Call, Report, Silence};
use tidegate_core::workload::{Pod, Removal, Stage, Workload, WorkloadId};
use tidegate_core::{Action, Fleet, Name, RuleSet, Settings, Time};

use super::cluster::Cluster;
use super::worker::Worker;
use crate::story;

const STORM_ENDS: i64 = 25_000;
/// Long enough for stray writes to land, and for a once-fenced worker to be checked again.
const QUIET_BY: i64 = STORM_ENDS + 10_000;
const GIVE_UP_AT: i64 = STORM_ENDS + 180_000;
const CALL_DEADLINE: i64 = 4_000;
const MAX: u32 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sabotage {
    /// Workers are only asked: they go on taking tasks.
    NoFence,
    /// A fenced worker is taken to be idle.
    NoProof,
    NoResourceVersions,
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
    sabotage: Option<Sabotage>,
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
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut cluster = Cluster::default();
        cluster.workload.replicas = MAX;
        cluster.workload.removal = if rng.u8(..4) == 0 { Removal::ByOrdinal { first: 0 } } else { Removal::ByCost };
        let mut world = Self {
            has_drain_url: rng.u8(..4) == 0,
            rng,
            sabotage,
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

/// The controller, and the network between it and everything else.
impl World {
    fn start_controller(&mut self) {
        let mut rule = story::rule("app", 0, MAX);
        rule.queues[0].threshold = Some(1e6);
        rule.metrics = vec![story::metric("wanted", 1.0)];
        rule.scale_down.window = Some(Duration::from_secs(self.rng.u64(..2)));
        rule.workers = Some(match self.has_drain_url {
            true => Workers::Http { port: Port::Number(80), path: "/drain".into() },
            false => Workers::Celery { source: None, nodes: Vec::new() },
        });
        let mut fleet = Fleet::new(Settings::new("default", Catalog::default()));
        fleet.set_rules(RuleSet { consumers: vec![rule], budgets: Vec::new() });
        self.fleet = Some(fleet);
        self.show_cluster();
        self.show_demand();
    }

    fn tell(&mut self, life: u32, input: impl FnOnce(&mut Fleet)) {
        if let Some(fleet) = self.fleet.as_mut().filter(|_| life == self.life) {
            input(fleet);
            self.decide_at(self.now + 2);
        }
    }

    fn decide_at(&mut self, at: i64) {
        if at < self.next_decision || self.next_decision <= self.now {
            self.next_decision = at;
            self.after(at - self.now, Event::Decide);
        }
    }

    fn show_cluster(&mut self) {
        let (id, seen, now) = (self.id.clone(), self.seen.clone(), self.time());
        self.tell(self.life, |fleet| fleet.record_workload(&id, Ok(seen), now));
    }

    fn show_demand(&mut self) {
        let waiting = f64::from(self.wanted.min(self.rng.u32(..2)));
        let readings = vec![
            (Probe::Query("wanted".into()), Reading::Value(self.wanted.into())),
            (Probe::queue("app"), Reading::Queue(Depth::new(waiting, 0.0))),
        ];
        let (sweep, now) =
            (Sweep { source: "default".into(), fresh_for: Duration::from_secs(999), readings }, self.time());
        self.tell(self.life, |fleet| fleet.record_sweep(sweep, now));
    }

    fn decide(&mut self) {
        let now = self.time();
        let Some(step) = self.fleet.as_mut().map(|fleet| fleet.decide(now)) else { return };
        for action in step.actions {
            let is_write = matches!(action, Action::Write(_));
            match action {
                Action::Call(call) => self.send_call(call),
                Action::Write(write) => self.send_write(write),
            }
            if self.mishap(if is_write { 3 } else { 1 }) && (is_write || self.mishap(20)) {
                (self.fleet, self.life) = (None, self.life + 1);
                return self.within(0..2000, Event::Restart);
            }
        }
        self.decide_at(step.wake_at.min(step.ask_at).as_millis().min(GIVE_UP_AT + 1).max(self.now + 1));
    }

    fn fall_silent(&mut self, life: u32, call: Call, deadline: i64) {
        self.after(deadline - self.now, Event::Reply(life, call, Err(Silence("no answer".into()))));
    }

    fn send_call(&mut self, call: Call) {
        let (delay, deadline) = (self.lag(CALL_DEADLINE + 900), self.now + CALL_DEADLINE);
        let lost = self.mishap(2);
        if lost || delay >= CALL_DEADLINE {
            self.fall_silent(self.life, call.clone(), deadline);
        }
        if !lost {
            self.after(delay, Event::Command(call, (delay < CALL_DEADLINE).then_some((self.life, deadline))));
        }
    }

    fn command(&mut self, call: Call, waiting: Option<(u32, i64)>) {
        let (delay, lost) = (self.lag(CALL_DEADLINE), self.mishap(2));
        let worker = self.workers.get_mut(&call.uid).filter(|worker| worker.up);
        let report = worker.map(|worker| {
            worker.heard_at = worker.heard_at.max(self.now + delay);
            worker.obey(&call.request, self.has_drain_url, self.sabotage, self.now)
        });
        let Some((life, deadline)) = waiting else { return };
        let Some(report) = report.filter(|_| !lost && self.now + delay < deadline) else {
            return self.fall_silent(life, call, deadline);
        };
        if self.mishap(5) {
            self.within(delay + 1..delay + 8000, Event::Reply(life, call.clone(), Ok(report.clone())));
        }
        self.after(delay, Event::Reply(life, call, Ok(report)));
    }

    fn send_write(&mut self, write: Write) {
        let (timed_out, lost) = (self.mishap(6), self.mishap(30));
        if timed_out {
            self.within(1..3000, Event::Outcome(self.life, write.clone(), Outcome::Failed("no answer".into())));
        }
        if !(timed_out && lost) {
            self.lowerings_in_flight += u32::from(is_lowering(&write));
            let delay = if timed_out { self.rng.i64(1..5000) } else { self.lag(1000) };
            self.after(delay, Event::Land(write, (!timed_out).then_some(self.life)));
        }
    }

    fn land(&mut self, write: Write, waiting: Option<u32>) -> Result<(), String> {
        self.lowerings_in_flight -= u32::from(is_lowering(&write));
        let outcome = self.cluster.apply(&write, self.sabotage != Some(Sabotage::NoResourceVersions));
        match write.change {
            _ if outcome != Outcome::Done => {}
            Change::Annotate { .. } => self.publish_pods(),
            Change::Scale { from, to, .. } if to > from && !self.rolled_out && self.sabotage.is_none() => {
                let going = self.cluster.pods.iter().filter(|pod| pod.terminating && self.workers[&pod.uid].up).count();
                if to as usize + going > MAX as usize && self.cluster.workload.removal == Removal::ByCost {
                    return Err(format!("grown to {to} beside {going} terminating pods"));
                }
                self.publish_workload();
            }
            _ => self.publish_workload(),
        }
        if let Some(life) = waiting {
            let delay = self.lag(1000);
            self.after(delay, Event::Outcome(life, write, outcome));
        }
        Ok(())
    }

    fn publish_workload(&mut self) {
        self.watches[0] = self.watches[0].max(self.now + self.lag(1000));
        self.after(self.watches[0] - self.now, Event::SeeWorkload(self.cluster.workload.clone()));
        let delay = self.lag(500);
        self.after(delay, Event::Reconcile);
    }

    fn publish_pods(&mut self) {
        self.watches[1] = self.watches[1].max(self.now + self.lag(1000));
        self.after(self.watches[1] - self.now, Event::SeePods(self.cluster.pods.clone()));
        let delay = self.lag(500);
        self.after(delay, Event::Reconcile);
    }
}

fn is_lowering(write: &Write) -> bool {
    matches!(write.change, Change::Scale { from, to, .. } if to < from)
}

/// Kubernetes, the workers, and what befalls them.
impl World {
    fn edit_pod(&mut self, uid: &Name, edit: impl FnOnce(&mut Pod)) {
        self.cluster.edit_pod(uid, edit);
        self.publish_pods();
    }

    fn reconcile(&mut self) -> Result<(), String> {
        while let Some(uid) = self.cluster.surplus_pod(&mut self.rng) {
            if self.workers[&uid].is_busy(self.now) {
                return Err(format!("pod {uid} was removed while busy"));
            }
            self.removed += 1;
            self.delete(uid);
        }
        while let Some(uid) = self.cluster.create_pod() {
            self.workers.insert(uid.clone(), Worker::default());
            self.publish_pods();
            self.within(50..800, Event::Start(uid));
        }
        let live = self.cluster.live().count() as u32;
        let counted = if self.cluster.workload.removal == Removal::ByCost { live } else { 0 };
        if self.cluster.workload.unobserved || self.cluster.workload.counted_pods != counted {
            self.cluster.edit_workload(|it| (it.unobserved, it.counted_pods) = (false, counted));
            self.publish_workload();
        }
        Ok(())
    }

    fn delete(&mut self, uid: Name) {
        self.edit_pod(&uid, |pod| pod.terminating = true);
        self.within(100..3000, Event::Gone(uid));
    }

    /// The kubelet reports the new container after `reported_in`.
    fn start_container(&mut self, uid: &Name, reported_in: i64) {
        let old = &self.workers[uid];
        let (life, heard_at) = (old.life + 1, old.heard_at);
        self.workers.insert(uid.clone(), Worker { life, heard_at, ..Worker::default() });
        self.after(reported_in, Event::ReportContainer(uid.clone()));
        self.within(reported_in + 1..reported_in + 900, Event::SetStage(uid.clone(), Stage::Ready));
        self.within(2000..3000, Event::Boot(uid.clone(), life));
    }

    fn boot(&mut self, uid: Name, life: u32) {
        if self.is_lowering() || self.now < self.workers[&uid].heard_at + 1000 {
            return self.after(300, Event::Boot(uid, life));
        }
        self.workers.entry(uid).and_modify(|worker| worker.up |= worker.life == life);
    }

    fn any_running_pod(&mut self) -> Option<Name> {
        let running: Vec<_> =
            self.cluster.live().filter(|pod| pod.container.is_some()).map(|pod| pod.uid.clone()).collect();
        self.rng.choice(running)
    }

    fn deliver_task(&mut self) {
        self.within(20..600, Event::Task);
        let (queue, now) = (self.rng.usize(..2), self.now);
        let length = if self.rng.u8(..6) == 0 { self.rng.i64(3000..15_000) } else { self.rng.i64(10..1000) };
        let Some(uid) = self.any_running_pod().filter(|_| self.wanted > 0 || now < STORM_ENDS) else { return };
        self.workers.entry(uid).and_modify(|worker| {
            if worker.takes(queue, now) && !worker.is_busy(now) {
                worker.busy_until = now + length;
            }
        });
    }

    fn make_trouble(&mut self) {
        if self.now < STORM_ENDS - 1500 {
            self.within(1..1500, Event::Trouble);
        }
        match (self.rng.u8(..40), self.any_running_pod()) {
            (0..3, Some(uid)) => {
                let reported_in = self.rng.i64(0..5000);
                self.start_container(&uid, reported_in);
            }
            (3..6, Some(uid)) if !self.is_lowering() => {
                // A change of readiness moves the workload's version, and its counts give a lagging pod watch away.
                self.edit_pod(&uid, |pod| pod.stage = Stage::Unready);
                self.watches[0] = self.watches[0].max(self.watches[1]);
                self.cluster.edit_workload(|_| {});
                self.publish_workload();
                self.within(500..8000, Event::SetStage(uid, Stage::Ready));
            }
            (6, _) if self.cluster.workload.removal == Removal::ByCost && !self.is_lowering() => {
                (self.cluster.owner, self.rolled_out) = (self.cluster.next_version(), true);
                self.cluster.edit_workload(|it| it.rolling_out = true);
                self.publish_workload();
                self.within(1..1500, Event::RollOn);
            }
            (7..10, _) => {
                for worker in self.workers.values_mut() {
                    worker.cancelled = [0, 1].map(|queue| worker.cancelled[queue] || worker.readded[queue]);
                }
            }
            (10..14, Some(uid)) => self.edit_pod(&uid, |_| {}),
            (14..18, _) => {
                self.cluster.edit_workload(|_| {});
                self.publish_workload();
            }
            _ => {
                self.wanted = self.rng.u32(..=MAX);
                self.show_demand();
            }
        }
    }

    fn roll_on(&mut self) {
        let old = self.cluster.live().find(|pod| pod.owner != self.cluster.owner).map(|pod| pod.uid.clone());
        if let Some(uid) = old {
            self.delete(uid);
            self.within(1..1500, Event::RollOn);
        } else {
            self.cluster.edit_workload(|it| it.rolling_out = false);
            self.publish_workload();
        }
    }
}
