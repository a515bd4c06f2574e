//! All that the loop needs of the world. Every `next` and `changed` must be safe to cancel.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use tidegate_core::action::{Outcome, Write};
use tidegate_core::guard::{CheckOutcome, GuardCheck};
use tidegate_core::reading::{Probe, Sweep};
use tidegate_core::worker::{Call, Report, Silence};
use tidegate_core::workload::{Pod, PodUsage, Workload, WorkloadId};
use tidegate_core::{ConsumerId, Fleet, Name, Reason, RuleSet, Time};
use tokio::sync::mpsc;

use crate::{Change, Leader, SourceHealth, WallClock};

/// Its text holds no secret.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct Ports {
    pub rules: Box<dyn Rules>,
    /// `None` if the rule store keeps no history.
    pub history: Option<Box<dyn HistoryStore>>,
    pub sources: Arc<dyn Sources>,
    /// What the sources read.
    pub sweeps: mpsc::Receiver<Sweep>,
    pub watch: Box<dyn Watch>,
    pub writer: Arc<dyn Writer>,
    pub workers: Arc<dyn Workers>,
    /// `None` for a controller that runs alone.
    pub election: Option<Arc<dyn Election>>,
    pub wall_clock: WallClock,
}

#[async_trait]
pub trait Rules: Send {
    /// Waits until the rules or their problems change. A failure is one that waiting cannot mend, and ends the loop.
    async fn next(&mut self) -> Result<RuleUpdate, Failure>;
}

pub struct RuleUpdate {
    /// `None` while the store has never been read. The same `Arc` again means the same rules.
    pub rules: Option<Arc<RuleSet>>,
    pub problems: Vec<String>,
    /// The first of those for each consumer whose rule was not taken.
    pub rejected: BTreeMap<ConsumerId, String>,
    /// The store may have been read halfway through a change, so what it takes away has to last before it applies.
    pub may_be_partial: bool,
}

#[async_trait]
pub trait HistoryStore: Send + Sync {
    /// Takes changes oldest first.
    async fn append(&self, changes: Vec<Change>) -> Result<(), Failure>;

    async fn latest(&self, limit: usize) -> Result<Vec<Change>, Failure>;
}

/// An [`Archive`] has this many parts. Stored state depends on it, so it must never change.
pub const ARCHIVE_PARTS: usize = 32;

/// Where what is learned outlives a leader.
#[async_trait]
pub trait Archive: Send + Sync {
    /// For people, such as `the ConfigMap tidegate-learned-3`.
    fn name(&self, part: usize) -> String;

    async fn read(&self, part: usize) -> Result<Option<Vec<u8>>, Failure>;

    async fn write(&self, part: usize, bytes: Vec<u8>) -> Result<(), Failure>;

    /// Keeps a copy that later writes leave alone.
    async fn set_aside(&self, part: usize, bytes: Vec<u8>) -> Result<(), Failure>;
}

#[async_trait]
pub trait Sources: Send + Sync {
    /// Replaces all that is read.
    fn set_probes(&self, probes: BTreeMap<Name, Vec<Probe>>);

    fn health(&self) -> Vec<SourceHealth>;

    /// The unacknowledged messages that each client address holds, if the source can say.
    async fn unacknowledged_by_peer(&self, source: &str) -> Option<HashMap<IpAddr, u64>>;
}

#[async_trait]
pub trait Watch: Send {
    /// Replaces the wanted workloads, each with whether its pods' usage is needed. Every one is then reported anew.
    fn want(&mut self, workloads: Vec<(WorkloadId, bool)>);

    /// Replaces those of them that are to have [`Workload::replica_sets`].
    fn want_replica_sets(&mut self, _workloads: Vec<WorkloadId>) {}

    async fn next(&mut self) -> Vec<Observation>;
}

/// What the cluster shows. An `Err` says why it cannot be seen.
#[derive(Clone, Debug)]
pub enum Observation {
    /// A wanted workload; or one that is not, for as long as its pods carry notes.
    Workload(WorkloadId, Result<(Workload, Vec<Pod>), Name>),
    /// The workload does not exist, and these pods of it are left.
    Missing(WorkloadId, Vec<Pod>),
    Usage(WorkloadId, Result<Vec<PodUsage>, Name>),
    /// The API server seems to have restarted.
    Restart,
}

impl Observation {
    pub fn record(self, fleet: &mut Fleet, now: Time) {
        match self {
            Self::Workload(id, seen) => fleet.record_workload(&id, seen, now),
            Self::Missing(id, pods) => fleet.record_missing(&id, pods, now),
            Self::Usage(id, usage) => fleet.record_usage(&id, usage, now),
            Self::Restart => fleet.record_api_restart(now),
        }
    }
}

/// Sends nothing once the term in which it was asked is over.
#[async_trait]
pub trait Writer: Send + Sync {
    async fn write(&self, write: &Write) -> Outcome;

    /// Records a Warning Event on the workload, in the background.
    fn warn(&self, workload: &WorkloadId, trouble: &Reason);

    /// Records a Normal Event in the same way.
    fn inform(&self, _workload: &WorkloadId, _code: &str, _message: &str) {}

    /// Changes nothing, and has a deadline of its own.
    async fn check_guard(&self, _check: &GuardCheck) -> CheckOutcome {
        CheckOutcome::Inconclusive
    }

    /// Gives the Events that are not yet sent a moment, before the process ends.
    async fn flush(&self);
}

#[async_trait]
pub trait Workers: Send + Sync {
    /// Must check `term` beside each send that changes a worker.
    async fn call(&self, call: Call, term: Term) -> Result<Report, Silence>;
}

#[async_trait]
pub trait Election: Send + Sync {
    /// `None` unless leading at this very moment. A new number means that another replica may have led in between.
    fn term(&self) -> Option<u64>;

    fn holder(&self) -> Option<Leader>;

    /// Why this replica cannot take part, while that is so.
    fn problem(&self) -> Option<Name>;

    /// Waits until the term, the holder or the problem changes.
    async fn changed(&self);

    async fn resign(&self);
}

/// The term of leadership in which an action was decided.
#[derive(Clone)]
pub struct Term(Option<(Arc<dyn Election>, u64)>);

impl Term {
    /// Of a process that runs alone.
    pub fn endless() -> Self {
        Self(None)
    }

    pub(crate) fn of(election: Arc<dyn Election>, number: u64) -> Self {
        Self(Some((election, number)))
    }

    /// The answer holds only until the next wait, in which the process may be frozen for any time.
    pub fn is_current(&self) -> bool {
        self.0.as_ref().is_none_or(|(election, number)| election.term() == Some(*number))
    }
}
