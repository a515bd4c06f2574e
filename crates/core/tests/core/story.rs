//! A fleet on a fake clock, in a cluster that does at once what it is told and whose workers always answer.

mod replica_sets;

use std::collections::BTreeMap;
use std::time::Duration;

use tidegate_core::action::{Change, Means, Outcome, Write};
use tidegate_core::guard::CheckOutcome;
use tidegate_core::learned::Learned;
use tidegate_core::reading::{Catalog, Depth, Probe, QueueProbe, Reading, Sweep, Unknown};
use tidegate_core::rule::{
    Budget, Empty, Measure, MetricKind, MetricRule, Query, QueueRule, QueueSelector, Target, Workers,
};
use tidegate_core::worker::{Call, Report, Request, Silence, Subscription};
use tidegate_core::workload::{Pod, Removal, Stage, Workload, WorkloadId};
use tidegate_core::{Action, ConsumerId, Decision, Fleet, Name, Rule, RuleSet, Run, Settings, Step, Time};

/// A consumer of the queue of its own name, at threshold 1, with no scale-down window.
pub fn rule(name: &str, min: u32, max: u32) -> Rule {
    let mut rule = Rule { queues: vec![QueueRule::named(name, 1.0)], ..Rule::new(name, min, max) };
    rule.scale_down.window = Some(Duration::ZERO);
    rule
}

pub fn celery(name: &str, min: u32, max: u32) -> Rule {
    Rule { workers: Some(Workers::Celery { source: None, nodes: Vec::new() }), ..rule(name, min, max) }
}

pub fn query(text: &str) -> Query {
    Query { source: None, text: text.into(), empty: Empty::Unknown }
}

pub fn metric(name: &str, threshold: f64) -> MetricRule {
    MetricRule { name: name.into(), measure: Measure::Query { query: query(name), kind: MetricKind::Total, threshold } }
}

pub fn pattern(glob: &str) -> Probe {
    let selector = QueueSelector::Pattern(glob.into());
    Probe::Queue(QueueProbe { selector, group: None, offset_reset: None, counters: false })
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn consumer_id(name: &str) -> ConsumerId {
    ConsumerId { namespace: "default".into(), name: name.into() }
}

pub fn workload_id(name: &str) -> WorkloadId {
    WorkloadId { namespace: "default".into(), target: Target::deployment(name) }
}

#[derive(Clone, Default)]
pub struct Worker {
    pub pod: Pod,
    pub node: Name,
    pub report: Report,
    pub fenced: bool,
    pub silent: bool,
}

#[derive(Default)]
pub struct App {
    pub workload: Workload,
    pub workers: Vec<Worker>,
    /// Deleted pods stay, as terminating, until the story removes them.
    pub slow_to_stop: bool,
    pub refuses_evictions: bool,
    pub refuses_detaching: bool,
    pub has_stalled_sets: bool,
    /// The workers of pods that are created from now on never answer.
    pub starts_silent: bool,
    created: u32,
}

pub struct Story {
    pub fleet: Fleet,
    pub now: Time,
    pub apps: BTreeMap<Name, App>,
    pub readings: BTreeMap<Probe, Reading>,
    pub writes: Vec<Write>,
    pub calls: Vec<Call>,
    /// What a check of the webhook finds, if one is served.
    pub webhook: Option<CheckOutcome>,
    pub guard_checks: usize,
    rules: RuleSet,
    versions: u32,
}

impl Story {
    /// Every workload starts at zero, and every named queue empty.
    pub fn new(consumers: impl Into<Vec<Rule>>) -> Self {
        Self::with_budgets(consumers, &[])
    }

    pub fn with_budgets(consumers: impl Into<Vec<Rule>>, budgets: &[(&str, u32)]) -> Self {
        let budgets = budgets.iter().map(|&(name, limit)| Budget { name: name.into(), limit }).collect();
        let rules = RuleSet { consumers: consumers.into(), budgets };
        let named = rules.consumers.iter().flat_map(|rule| &rule.queues).filter_map(|queue| match &queue.selector {
            QueueSelector::Name(name) => Some((Probe::queue(name.clone()), Reading::Queue(Depth::new(0.0, 0.0)))),
            QueueSelector::Pattern(_) => None,
        });
        let mut story = Self {
            fleet: Fleet::new(Settings::new("default", Catalog::default())),
            now: Time::from_millis(1_800_000_000_000),
            apps: rules.consumers.iter().map(|rule| (rule.name.clone(), App::default())).collect(),
            readings: named.collect(),
            writes: Vec::new(),
            calls: Vec::new(),
            webhook: None,
            guard_checks: 0,
            rules,
            versions: 0,
        };
        story.restart(Run::Live);
        story
    }

    /// A new controller, which remembers nothing.
    pub fn restart(&mut self, run: Run) -> &mut Self {
        self.fleet = Fleet::new(Settings {
            run,
            serves_guard: self.webhook.is_some(),
            ..Settings::new("default", Catalog::default())
        });
        self.edit_rules(|_| {})
    }

    pub fn restore(&mut self, learned: Vec<(ConsumerId, Learned)>) -> &mut Self {
        self.fleet.record_wall_clock(self.now, self.now);
        learned.into_iter().for_each(|(id, learned)| self.fleet.restore(id, learned));
        self
    }

    pub fn edit_rules(&mut self, edit: impl FnOnce(&mut RuleSet)) -> &mut Self {
        edit(&mut self.rules);
        self.fleet.set_rules(self.rules.clone());
        self
    }

    pub fn app(&mut self, name: &str) -> &mut App {
        self.apps.get_mut(name).unwrap()
    }

    /// Somebody else sets `replicas`.
    pub fn resize(&mut self, name: &str, replicas: u32) -> &mut Self {
        self.app(name).resize(name, replicas);
        self
    }

    pub fn read(&mut self, probe: Probe, reading: Reading) -> &mut Self {
        self.readings.insert(probe, reading);
        self
    }

    pub fn depth(&mut self, queue: &str, depth: Depth) -> &mut Self {
        self.read(Probe::queue(queue), Reading::Queue(depth))
    }

    pub fn ready(&mut self, queue: &str, messages: u32) -> &mut Self {
        self.depth(queue, Depth::new(messages.into(), 0.0))
    }

    pub fn fail(&mut self, queue: &str) -> &mut Self {
        self.read(Probe::queue(queue), Reading::Unknown(Unknown::failed("the broker is down")))
    }

    pub fn value(&mut self, query: &str, value: f64) -> &mut Self {
        self.read(Probe::Query(query.into()), Reading::Value(value))
    }

    /// Decides until nothing more happens at this moment.
    pub fn settle(&mut self) -> &mut Self {
        for _ in 0..100 {
            if !self.pass() {
                return self;
            }
        }
        panic!("never settled: {:?}", self.writes.last());
    }

    /// Settles now, and then after each second.
    pub fn wait(&mut self, seconds: u64) -> &mut Self {
        self.settle();
        for _ in 0..seconds {
            self.now = self.now + secs(1);
            self.settle();
        }
        self
    }

    /// One decision, carried out. Returns whether it asked for anything.
    pub fn pass(&mut self) -> bool {
        let readings = self.readings.clone().into_iter().collect();
        self.fleet.record_sweep(Sweep { source: "default".into(), fresh_for: secs(5), readings }, self.now);
        for (name, app) in &mut self.apps {
            app.run_replica_sets(name);
            let pods = app.workers.iter().map(|worker| worker.pod.clone()).collect();
            self.fleet.record_workload(&workload_id(name), Ok((app.workload.clone(), pods)), self.now);
        }
        let Step { actions, guard_checks, .. } = self.fleet.decide(self.now);
        let acted = !actions.is_empty() || !guard_checks.is_empty();
        for check in &guard_checks {
            self.guard_checks += 1;
            self.fleet.record_guard_check(check, self.webhook.clone().unwrap(), self.now);
        }
        for action in actions {
            match action {
                Action::Write(write) => self.write(write),
                Action::Call(call) => self.call(call),
            }
        }
        acted
    }

    fn write(&mut self, write: Write) {
        self.versions += 1;
        let (version, name) = (self.versions.to_string().into(), &write.workload.target.name);
        let app = self.app(name);
        match &write.change {
            Change::Detach { .. } if app.refuses_detaching => {
                return self.fleet.record_outcome(&write, Outcome::Failed("a policy forbids it".into()), self.now);
            }
            Change::Detach { pod, notes, .. } => {
                let pod = &mut app.worker(pod).pod;
                pod.detached = true;
                pod.owner = "deployment".into();
                (pod.notes, pod.version) = (notes.clone(), version);
            }
            Change::Remove { by: Means::Eviction, .. } if app.refuses_evictions => {
                return self.fleet.record_outcome(
                    &write,
                    Outcome::Postponed("its budget allows none".into()),
                    self.now,
                );
            }
            Change::Remove { pod, .. } => app.workers.retain(|worker| worker.pod.name != *pod),
            Change::Annotate { pod, notes, .. } => {
                let pod = &mut app.worker(pod).pod;
                (pod.notes, pod.version) = (notes.clone(), version);
            }
            Change::RecordScaleIn(count) => (app.workload.scale_in, app.workload.version) = (*count, version),
            Change::Scale { to, .. } => app.resize(name, *to),
        }
        self.fleet.record_outcome(&write, Outcome::Done, self.now);
        self.writes.push(write);
    }

    fn call(&mut self, call: Call) {
        // It may have been removed in the same pass.
        let workers = &mut self.app(&call.workload.target.name).workers;
        let Some(worker) = workers.iter_mut().find(|worker| worker.pod.name == call.pod) else { return };
        let reply = if worker.silent {
            Err(Silence("it did not answer".into()))
        } else {
            worker.fenced =
                matches!(call.request, Request::Fence(_)) || (worker.fenced && call.request == Request::Inspect);
            let queue = Subscription { node: worker.node.clone(), queue: "tasks".into(), binding: None };
            Ok(Report { intake: (!worker.fenced).then_some(queue).into_iter().collect(), ..worker.report.clone() })
        };
        self.fleet.record_reply(&call, reply, self.now);
        self.calls.push(call);
    }

    pub fn replicas(&self, name: &str) -> u32 {
        self.apps[name].workload.replicas
    }

    pub fn decision(&self, name: &str) -> &Decision {
        self.fleet.consumer(&consumer_id(name)).unwrap().decision
    }

    pub fn codes(&self, name: &str) -> Vec<&'static str> {
        self.decision(name).reasons.iter().map(|reason| reason.code()).collect()
    }

    /// The numbers of the pods that `which` holds for.
    pub fn pods(&self, name: &str, which: fn(&Worker) -> bool) -> Vec<u32> {
        self.apps[name].workers.iter().filter(|worker| which(worker)).map(Worker::number).collect()
    }
}

impl Worker {
    fn number(&self) -> u32 {
        self.pod.name.rsplit('-').next().unwrap().parse().unwrap()
    }
}

impl App {
    pub fn worker(&mut self, pod: &str) -> &mut Worker {
        self.workers.iter_mut().find(|worker| *worker.pod.name == *pod).unwrap()
    }

    fn resize(&mut self, name: &str, replicas: u32) {
        self.workload.replicas = replicas;
        self.workload.version = format!("{}.{replicas}", self.workload.version).into();
        if self.workload.replica_sets.is_some() {
            return self.share_out(replicas);
        }
        let by_cost = self.workload.removal == Removal::ByCost;
        let mut live: Vec<_> = self.workers.iter_mut().filter(|worker| !worker.pod.terminating).collect();
        live.sort_by_key(|it| {
            (by_cost.then_some((it.pod.stage, !it.pod.notes.leaving)), std::cmp::Reverse(it.number()))
        });
        let count = live.len() as u32;
        live.iter_mut().take(count.saturating_sub(replicas) as usize).for_each(|worker| worker.pod.terminating = true);
        self.workers.retain(|worker| self.slow_to_stop || !worker.pod.terminating);
        for _ in count..replicas {
            self.create(name, Name::default());
        }
    }

    fn create(&mut self, name: &str, owner: Name) {
        let name: Name = format!("{name}-{}", self.created).into();
        self.created += 1;
        let container = Some("first".into());
        let pod = Pod { uid: name.clone(), name, owner, stage: Stage::Ready, container, ..Pod::default() };
        self.workers.push(Worker { pod, silent: self.starts_silent, ..Worker::default() });
    }
}
