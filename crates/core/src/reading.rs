//! What sources are asked, and what they answer. A reading is a number or says why it is not; it is never a guess.

use std::collections::BTreeMap;
use std::time::Duration;

pub use tidegate_kinds::Abilities;

use crate::Name;
use crate::rule::{Empty, OffsetReset, QueueSelector};

/// One thing that a source is asked to measure.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Probe {
    Queue(QueueProbe),
    /// PromQL, the name of a SQL source's query, or a [`crate::rule::RateQuery`].
    Query(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueProbe {
    pub selector: QueueSelector,
    pub group: Option<Name>,
    pub offset_reset: Option<OffsetReset>,
    /// [`Depth::finished`] is worth its cost: a `wait` rule reads this queue, or one whose workers count no tasks.
    pub counters: bool,
}

impl Probe {
    pub fn queue(name: impl Into<Name>) -> Self {
        let selector = QueueSelector::Name(name.into());
        Self::Queue(QueueProbe { selector, group: None, offset_reset: None, counters: false })
    }
}

/// Whether a queue's name fits a rule's `pattern`. Every source matches through this.
pub fn matches_pattern(pattern: &str) -> impl Fn(&str) -> bool + use<> {
    let glob = wildmatch::WildMatch::new(pattern);
    move |queue| glob.matches(queue)
}

/// Readings that one source took together. It may cover only some of the source's probes.
#[derive(Clone, Debug, PartialEq)]
pub struct Sweep {
    pub source: Name,
    /// From now until these readings count as stale, unless a later sweep replaces them.
    pub fresh_for: Duration,
    pub readings: Vec<(Probe, Reading)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// Answers a queue that is asked for by name.
    Queue(Depth),
    /// Answers a pattern with every queue that fits it. If some could not be listed, answer `Unknown` instead.
    Matches(Vec<(Name, Result<Depth, Unknown>)>),
    /// Answers a query.
    Value(f64),
    Unknown(Unknown),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Depth {
    /// Messages that wait for a worker.
    pub ready: f64,
    /// Counting stopped at a limit, so more than `ready` may wait.
    pub cut_short: bool,
    pub in_flight: InFlight,
    /// Tasks due in the future, where the source can tell. They are then in neither `ready` nor `in_flight`.
    pub deferred: Option<f64>,
    pub partitions: Option<Partitions>,
    /// The source cannot see work arrive unless a pod runs, as with a Kafka group that has never committed.
    pub needs_a_pod: bool,
    /// A running total of messages that were acknowledged or committed. It may lag, and may start again from zero.
    pub finished: Option<f64>,
    /// The source's counts are approximate, and have not been zero for long. `in_flight` is the last work that it showed.
    pub unsettled: bool,
}

impl Depth {
    pub fn new(ready: f64, in_flight: f64) -> Self {
        Self { ready, in_flight: InFlight::Counted(in_flight), ..Self::default() }
    }

    /// One number that stands for all the work, such as a Prometheus value or Kafka lag.
    pub fn whole(work: f64) -> Self {
        Self { ready: work, in_flight: InFlight::Included, ..Self::default() }
    }

    pub fn ready_only(ready: f64) -> Self {
        Self { ready, in_flight: InFlight::Unseen, ..Self::default() }
    }
}

/// Messages that were delivered and not yet acknowledged.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum InFlight {
    Counted(f64),
    /// They are part of `ready`.
    Included,
    #[default]
    Unseen,
    /// Unseen for the moment. This many were counted last, and are taken to be there still, so that new work adds pods.
    LastSeen(u32),
}

/// A partition feeds one pod at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partitions {
    pub total: u32,
    pub with_work: u32,
}

impl Partitions {
    /// The most pods that can split the work. The group deals out its partitions with no regard to lag, so two that
    /// have work may share a pod until every partition has its own.
    pub(crate) fn useful_pods(self) -> u32 {
        if self.with_work > 1 { self.total.max(self.with_work) } else { 1 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unknown {
    pub kind: UnknownKind,
    /// The cause and its fix, for a person. It holds no secret.
    pub detail: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnknownKind {
    /// The source says that no such queue exists. A worker may yet declare it.
    Missing,
    /// The query ran and returned no row, NULL or no series. A rule may take that for zero.
    Empty,
    /// The query ran and returned NaN or infinity. A rule may take that for zero too.
    NotFinite,
    Failed,
}

impl Unknown {
    pub fn missing(detail: impl Into<Name>) -> Self {
        Self { kind: UnknownKind::Missing, detail: detail.into() }
    }

    pub fn empty(detail: impl Into<Name>) -> Self {
        Self { kind: UnknownKind::Empty, detail: detail.into() }
    }

    pub fn not_finite(detail: impl Into<Name>) -> Self {
        Self { kind: UnknownKind::NotFinite, detail: detail.into() }
    }

    pub fn failed(detail: impl Into<Name>) -> Self {
        Self { kind: UnknownKind::Failed, detail: detail.into() }
    }

    /// Whether a rule with this `empty` takes it for zero.
    pub fn is_zero_under(&self, empty: Empty) -> bool {
        match self.kind {
            UnknownKind::Empty => empty != Empty::Unknown,
            UnknownKind::NotFinite => empty == Empty::ZeroWithNan,
            UnknownKind::Missing | UnknownKind::Failed => false,
        }
    }
}

/// Something that works, but probably not as the user means it to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advice {
    /// Names the kind of finding, such as `near_match`. Part of `doctor`'s JSON.
    pub code: &'static str,
    pub queue: Option<Name>,
    pub text: String,
    pub fix: String,
}

/// The sources that the operator gave, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog(pub BTreeMap<Name, Abilities>);

impl Catalog {
    /// The source that a rule means: the one it names, else the only one, else `default`. It may not exist.
    pub fn resolve(&self, named: Option<&Name>) -> Name {
        let only = if self.0.len() == 1 { self.0.keys().next() } else { None };
        named.or(only).cloned().unwrap_or_else(|| "default".into())
    }
}
