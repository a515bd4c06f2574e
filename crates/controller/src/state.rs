//! What the controller shares with its servers.

pub(crate) mod history;
pub mod timeline;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tidegate_core::workload::WorkloadId;
use tidegate_core::{ConsumerId, Fleet, Name, Time};
use tokio::time::Instant;

use self::history::{Change, History};
use self::timeline::{Point, Timeline};

/// The loop turns at least once a second, so this much silence is not mere load.
const STALLED_AFTER: Duration = Duration::from_secs(30);

pub struct Shared {
    state: Mutex<State>,
    /// Apart from the state, so that the guard's webhook never waits for a pass.
    workloads_to_mark: Mutex<HashSet<WorkloadId>>,
}

impl Shared {
    pub fn new(fleet: Fleet) -> Arc<Self> {
        let state = State {
            fleet,
            problems: Vec::new(),
            rejected: BTreeMap::new(),
            sources: Vec::new(),
            archive: ArchiveHealth::default(),
            role: Role::Sole,
            ready: false,
            now: Time::default(),
            wall_clock_lead: 0,
            last_pass: Instant::now(),
            history: History::default(),
            timeline: Timeline::default(),
            records: HashMap::new(),
        };
        Arc::new(Self { state: Mutex::new(state), workloads_to_mark: Mutex::default() })
    }

    /// Whether the leader gives this workload's pods the guard's mark, as of at most a second ago.
    pub fn marks_pods_of(&self, workload: &WorkloadId) -> bool {
        self.workloads_to_mark.lock().unwrap_or_else(PoisonError::into_inner).contains(workload)
    }

    pub(crate) fn publish_workloads_to_mark(&self, fleet: &Fleet) {
        let workloads = fleet.workloads_to_mark().cloned().collect();
        *self.workloads_to_mark.lock().unwrap_or_else(PoisonError::into_inner) = workloads;
    }

    /// For pages, which only read. Must not be held across an await.
    pub fn read(&self) -> impl Deref<Target = State> + '_ {
        self.lock()
    }

    /// For the loop. Must not be held across an await.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        // Poisoning is harmless: handlers only read, so one that panics leaves the state consistent.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct State {
    pub fleet: Fleet,
    /// What is wrong with the rules or their store.
    pub problems: Vec<String>,
    /// The first of those for each consumer whose rule was not taken.
    pub rejected: BTreeMap<ConsumerId, String>,
    pub sources: Vec<SourceHealth>,
    pub archive: ArchiveHealth,
    pub role: Role,
    /// For `/readyz`. A follower must be ready too, or a rollout would never finish.
    pub ready: bool,
    /// The controller's time at its latest pass. It never jumps, so show it through [`State::on_wall_clock`].
    pub now: Time,
    /// How many milliseconds the wall clock is ahead of `now`.
    wall_clock_lead: i64,
    pub last_pass: Instant,
    pub history: History,
    /// Of the whole fleet.
    pub timeline: Timeline,
    pub records: HashMap<ConsumerId, Record>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// There is no election.
    Sole,
    DryRun,
    Leader {
        identity: String,
    },
    Follower(Option<Leader>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    pub identity: String,
    /// Where it listens, such as `http://10.1.2.3:8640`.
    pub address: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceHealth {
    pub name: Name,
    pub kind: &'static str,
    /// Why it cannot be read now. It holds no secret.
    pub error: Option<Name>,
    pub last_success: Option<Time>,
    /// How long the latest good sweep took.
    pub sweep_cost: Duration,
    /// Of a source that bills for them, at the present pace.
    pub requests_per_month: Option<u64>,
    pub sweeps: u64,
    pub failures: u64,
}

/// How the keeping of what is learned goes. Each entry is of one part of the archive.
#[derive(Debug, Default)]
pub struct ArchiveHealth {
    pub(crate) is_loading: bool,
    /// Requests that fail now.
    pub(crate) failures: BTreeMap<usize, String>,
    /// What was lost in this term.
    pub(crate) notes: BTreeMap<usize, String>,
}

impl ArchiveHealth {
    /// Failures nearly always share their cause, so the first stands for all.
    pub fn problems(&self) -> impl Iterator<Item = &String> {
        self.failures.values().take(1).chain(self.notes.values())
    }
}

/// One consumer's past, which goes when its rule goes.
#[derive(Default)]
pub struct Record {
    pub timeline: Timeline,
    pub scale_ups: u64,
    pub scale_downs: u64,
}

impl State {
    /// Call after every turn of the loop, on followers too, and at least once a second.
    pub fn passed(&mut self, now: Time) {
        let is_new_second = timeline::second(now) > timeline::second(self.now);
        self.now = now;
        self.last_pass = Instant::now();
        if is_new_second {
            self.sample();
        }
    }

    /// The wall clock reads `wall` at the controller's time `now`.
    pub fn record_wall_clock(&mut self, wall: Time, now: Time) {
        self.wall_clock_lead = wall.as_millis().saturating_sub(now.as_millis());
        self.fleet.record_wall_clock(wall, now);
    }

    /// What the wall clock reads at one of the controller's times.
    pub fn on_wall_clock(&self, time: Time) -> Time {
        Time::from_millis(time.as_millis().saturating_add(self.wall_clock_lead))
    }

    /// The same for a second of a timeline.
    pub fn second_on_wall_clock(&self, second: u32) -> u32 {
        timeline::second(self.on_wall_clock(Time::from_millis(i64::from(second) * 1_000)))
    }

    /// Notes a change that this process has just made, or would have made.
    pub fn record_change(&mut self, change: Change) {
        if !change.is_observed() && !change.is_of_rule() {
            let record = self.records.entry(change.consumer.clone()).or_default();
            if change.to > change.from {
                record.scale_ups += 1;
            } else {
                record.scale_downs += 1;
            }
        }
        self.history.push(change);
    }

    /// Takes changes from the store, in any order. Call it at the start, and on each election won.
    pub fn load_history(&mut self, stored: impl IntoIterator<Item = Change>) {
        self.history.merge(stored);
    }

    pub fn is_stalled(&self) -> bool {
        self.last_pass.elapsed() > STALLED_AFTER
    }

    pub fn decides(&self) -> bool {
        !matches!(self.role, Role::Follower(_))
    }

    fn sample(&mut self) {
        if !self.decides() {
            // Another replica's term would otherwise show as a flat line.
            self.timeline = Timeline::default();
            self.records = HashMap::new();
            return;
        }
        let (mut count, mut work, mut all_pods) = (0, None, None::<(u32, u32)>);
        for consumer in self.fleet.consumers() {
            let decision = consumer.decision;
            let known_work = decision.known.then_some(decision.work);
            let pods = consumer.visible.then_some((decision.current, decision.desired));
            let point = Point::new(self.now, known_work, pods);
            self.records.entry(consumer.id.clone()).or_default().timeline.record(point);
            count += 1;
            if decision.known || decision.work > 0.0 {
                *work.get_or_insert(0.0) += decision.work;
            }
            if let Some((current, desired)) = pods {
                let sum = all_pods.get_or_insert_default();
                *sum = (sum.0.saturating_add(current), sum.1.saturating_add(desired));
            }
        }
        if count > 0 || !self.records.is_empty() {
            let mut point = Point::new(self.now, work, all_pods);
            point.is_partial |= self.fleet.consumers().any(|consumer| !consumer.decision.known);
            self.timeline.record(point);
        }
        if self.records.len() > count {
            self.records.retain(|id, _| self.fleet.consumer(id).is_some());
        }
    }
}
