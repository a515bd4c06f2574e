//! What users ask for: one [`Rule`] for each consumer, and the budgets that they share.

mod check;
mod flaw;
mod rate;
mod sources;
mod values;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

pub use tidegate_kinds::{Port, WorkerAbilities, Workers};

pub use self::check::{Context, MAX_PODS};
pub use self::flaw::{Flaw, closest, did_you_mean};
pub use self::rate::{Rate, RateQuery};
use crate::Name;
use crate::reading::matches_pattern;

const DEFAULT_DOWN_WINDOW: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleSet {
    pub consumers: Vec<Rule>,
    pub budgets: Vec<Budget>,
}

/// A limit that several consumers share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Budget {
    pub name: Name,
    pub limit: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConsumerId {
    pub namespace: Name,
    pub name: Name,
}

impl fmt::Display for ConsumerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// One consumer's rule, as it was written: what the user left out is `None` or its default.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub name: Name,
    pub namespace: Option<Name>,
    /// The Deployment of the consumer's name, when not given.
    pub target: Option<Target>,
    pub min: u32,
    pub max: u32,
    pub workers: Option<Workers>,
    /// `container` under `workers`. By default, the first of [`Pod::containers`](crate::workload::Pod::containers).
    pub worker_container: Option<Name>,
    pub queues: Vec<QueueRule>,
    pub combine: Combine,
    /// 95% of tasks should start within this. Takes the place of the queues' thresholds.
    pub wait: Option<Duration>,
    /// Learn the bursts that recur, and have pods ready for them.
    pub forecast: bool,
    pub metrics: Vec<MetricRule>,
    pub brakes: Vec<Brake>,
    pub spare: u32,
    pub activate_above: f64,
    pub active: Option<Active>,
    pub rounding: Option<Rounding>,
    pub scale_up: Pace,
    pub scale_down: Pace,
    pub drain: Drain,
    pub protect_after: Option<Duration>,
    pub guard: Option<Guard>,
    pub on_unknown: Option<OnUnknown>,
    pub schedules: Vec<Schedule>,
    /// Units of each budget that one pod takes.
    pub uses: BTreeMap<Name, u32>,
    pub priority: i32,
    pub weight: f64,
    pub mode: Mode,
}

impl Rule {
    /// A rule with every optional key at its default. It still needs a queue, a metric or a schedule.
    pub fn new(name: impl Into<Name>, min: u32, max: u32) -> Self {
        Self {
            name: name.into(),
            namespace: None,
            target: None,
            min,
            max,
            workers: None,
            worker_container: None,
            queues: Vec::new(),
            combine: Combine::default(),
            wait: None,
            forecast: false,
            metrics: Vec::new(),
            brakes: Vec::new(),
            spare: 0,
            activate_above: 0.0,
            active: None,
            rounding: None,
            scale_up: Pace::default(),
            scale_down: Pace::default(),
            drain: Drain::default(),
            protect_after: None,
            guard: None,
            on_unknown: None,
            schedules: Vec::new(),
            uses: BTreeMap::new(),
            priority: 0,
            weight: 1.0,
            mode: Mode::default(),
        }
    }

    pub fn id(&self, default_namespace: &Name) -> ConsumerId {
        ConsumerId { namespace: self.namespace.as_ref().unwrap_or(default_namespace).clone(), name: self.name.clone() }
    }

    /// Its workers keep a total of their tasks, which is better than any that a source has.
    pub(crate) fn has_counting_workers(&self) -> bool {
        self.workers.as_ref().is_some_and(|workers| workers.abilities().counts_tasks)
    }

    pub fn up_window(&self) -> Duration {
        self.scale_up.window.unwrap_or_default()
    }

    pub fn down_window(&self) -> Duration {
        self.scale_down.window.unwrap_or(match (self.wait, &self.workers) {
            (None, _) => DEFAULT_DOWN_WINDOW,
            // A wait goal leaves time to start a pod again, so no lull has to be ridden out. The window only outlasts
            // one round of questions to the workers, or else the lag of a broker's count of running tasks.
            (Some(_), Some(_)) => Duration::from_secs(1),
            (Some(_), None) => Duration::from_secs(10),
        })
    }

    /// How often a brake gives up a pod. The short window of `wait` would not let its reading recover.
    pub fn shed_period(&self) -> Duration {
        self.scale_down.window.unwrap_or(DEFAULT_DOWN_WINDOW)
    }
}

/// A workload with a `/scale` subresource, in the consumer's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    pub api_version: Name,
    pub kind: Name,
    pub name: Name,
}

impl Target {
    pub fn deployment(name: impl Into<Name>) -> Self {
        Self { api_version: "apps/v1".into(), kind: "Deployment".into(), name: name.into() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueueRule {
    pub selector: QueueSelector,
    /// Globs for the queues that a pattern leaves out.
    pub exclude: Vec<Name>,
    pub source: Option<Name>,
    /// Work that one pod should hold. Absent only under `wait`.
    pub threshold: Option<f64>,
    pub kind: MetricKind,
    pub share: f64,
    pub count: Count,
    /// The consumer group, on Kafka and Redis streams.
    pub group: Option<Name>,
    pub offset_reset: Option<OffsetReset>,
    pub empty: Empty,
}

impl QueueRule {
    pub fn named(name: impl Into<Name>, threshold: f64) -> Self {
        Self {
            selector: QueueSelector::Name(name.into()),
            exclude: Vec::new(),
            source: None,
            threshold: Some(threshold),
            kind: MetricKind::default(),
            share: 1.0,
            count: Count::default(),
            group: None,
            offset_reset: None,
            empty: Empty::default(),
        }
    }

    /// Whether a queue's name is one that this entry means.
    pub fn selects(&self) -> impl Fn(&str) -> bool + use<'_> {
        let pattern = match &self.selector {
            QueueSelector::Name(_) => None,
            QueueSelector::Pattern(pattern) => Some(matches_pattern(pattern)),
        };
        let is_excluded = self.excludes();
        move |queue| match &pattern {
            Some(fits) => fits(queue) && !is_excluded(queue),
            None => matches!(&self.selector, QueueSelector::Name(name) if **name == *queue),
        }
    }

    pub(crate) fn excludes(&self) -> impl Fn(&str) -> bool + use<> {
        let globs: Vec<_> = self.exclude.iter().map(|glob| matches_pattern(glob)).collect();
        move |queue| globs.iter().any(|fits| fits(queue))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QueueSelector {
    Name(Name),
    /// A glob: `*` is any run of characters, and `?` is one.
    Pattern(Name),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Count {
    /// Waiting messages and those being worked on.
    #[default]
    All,
    Ready,
}

/// Where a Kafka group with no usable commit starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OffsetReset {
    Earliest,
    Latest,
}

/// What a query that returns nothing means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Empty {
    #[default]
    Unknown,
    Zero,
    /// Zero, and so is NaN or infinity from Prometheus.
    ZeroWithNan,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Combine {
    #[default]
    Sum,
    Max,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rounding {
    #[default]
    Up,
    Down,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MetricRule {
    pub name: Name,
    pub measure: Measure,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Measure {
    Query { query: Query, kind: MetricKind, threshold: f64 },
    Resource { target: ResourceTarget, container: Option<Name> },
}

/// PromQL, the name of a query that the operator gave a SQL source, or a [`RateQuery`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    pub source: Option<Name>,
    pub text: Name,
    pub empty: Empty,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MetricKind {
    /// Pods = value / threshold.
    #[default]
    Total,
    /// Pods = pods x value / threshold.
    Level,
}

/// What one pod should use on average. Percentages are of its requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResourceTarget {
    CpuPercent(f64),
    CpuCores(f64),
    MemoryPercent(f64),
    MemoryBytes(u64),
}

impl ResourceTarget {
    pub fn is_cpu(self) -> bool {
        matches!(self, Self::CpuPercent(_) | Self::CpuCores(_))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Brake {
    pub name: Name,
    pub query: Query,
    pub hold_above: Option<f64>,
    pub shed_above: Option<f64>,
}

/// A consumer is active while its work is above `activate_above` or a schedule runs, and for `cooldown` after that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Active {
    /// The fewest pods in that time. Outside it, under `min: 0`, lesser work, CPU and memory keep none.
    pub min: u32,
    pub cooldown: Duration,
}

/// How fast a consumer may change in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pace {
    pub window: Option<Duration>,
    pub cooldown: Duration,
    pub step: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Drain {
    pub timeout: Option<Duration>,
    pub then: AfterTimeout,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AfterTimeout {
    #[default]
    Hold,
    Unfence,
    Remove,
}

/// Keeps busy pods through rollouts, evictions and changes of `replicas`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    /// How long a pod is kept once Kubernetes wants it gone.
    pub timeout: Duration,
}

impl Default for Guard {
    fn default() -> Self {
        Self { timeout: Duration::from_hours(24) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OnUnknown {
    pub replicas: u32,
    pub after: Duration,
}

/// Raises `min` for part of the day. When `to` is not after `from`, it runs into the next day.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// The days on which it starts, Monday first.
    pub days: [bool; 7],
    pub from: TimeOfDay,
    pub to: TimeOfDay,
    pub zone: jiff::tz::TimeZone,
    pub min: u32,
}

/// Minutes since midnight on the wall clock, up to 24:00.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimeOfDay(pub u16);

impl fmt::Display for TimeOfDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}:{:02}", self.0 / 60, self.0 % 60)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Scale,
    /// Decide and report, but write nothing.
    Observe,
}
