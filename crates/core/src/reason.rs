//! Why a number is what it is.
//!
//! A reason is data, and becomes a sentence only when somebody reads it: ten thousand consumers are decided many times a
//! second. Its code is part of the public contract; its sentence is not.

mod drain;
mod guard;
mod health;
mod text;
mod wait;

use std::time::Duration;

pub use self::drain::DrainReason;
pub use self::guard::GuardReason;
pub use self::health::{HealthReason, Standstill};
pub use self::wait::{Estimates, Wait};
use crate::decision::Stage;
use crate::rule::AfterTimeout;
use crate::{Name, Time};

/// `pods` is always the count that the stage came to.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// No pass has been made since its rule was loaded.
    Undecided,
    /// `queue` is the one that asks for most.
    Work {
        pods: u32,
        work: f64,
        queue: Name,
        other_queues: u32,
    },
    Wait(Wait),
    Share {
        queue: Name,
        part: f64,
        work: f64,
    },
    Metric {
        pods: u32,
        name: Name,
        value: f64,
        unit: &'static str,
        target: f64,
    },
    /// CPU or memory asked for pods that have no work.
    NoWork,
    HotPartitions {
        pods: u32,
    },
    Unconfirmed {
        pods: u32,
    },
    BelowActivation {
        work: f64,
    },
    Unknown {
        what: &'static str,
        name: Name,
        cause: Name,
    },
    ReadyOnly {
        queue: Name,
    },
    CutShort {
        queue: Name,
    },
    Unsettled {
        queue: Name,
    },
    HeldUnknown {
        pods: u32,
    },
    OnUnknown {
        pods: u32,
        after: Duration,
    },
    KeepOne(KeepOne),
    Spare {
        pods: u32,
        spare: u32,
    },
    /// Pods for a burst that is expected `at` this time on the wall clock, or is arriving.
    Forecast {
        pods: u32,
        tasks: u32,
        at: Time,
        every: Duration,
    },
    UpWindow {
        pods: u32,
        window: Duration,
    },
    DownWindow {
        pods: u32,
        until: Time,
    },
    WarmingUp {
        pods: u32,
        until: Time,
    },
    Cooldown {
        pods: u32,
        until: Time,
    },
    Step {
        pods: u32,
        step: u32,
    },
    /// `until` is the end of the cooldown, once that has begun.
    Active {
        pods: u32,
        until: Option<Time>,
    },
    Inactive {
        pods: u32,
    },
    BrakeHold {
        pods: u32,
        name: Name,
        value: f64,
        limit: f64,
    },
    BrakeShed {
        pods: u32,
        name: Name,
        value: f64,
        limit: f64,
    },
    BrakeUnknown {
        name: Name,
        cause: Name,
    },
    Min {
        pods: u32,
    },
    Schedule {
        pods: u32,
    },
    Max {
        pods: u32,
    },
    Override {
        pods: u32,
        until: Time,
    },
    Partitions {
        pods: u32,
    },
    Paused {
        pods: u32,
    },
    PausedUntil {
        pods: u32,
        until: Time,
    },
    Budget {
        pods: u32,
        name: Name,
    },
    BudgetInUse {
        pods: u32,
        name: Name,
    },
    Lingering {
        pods: u32,
        lingering: u32,
    },
    /// It grows although those pods leave no room under `max`.
    BeyondMax {
        pods: u32,
    },
    Draining {
        leaving: u32,
        busy: u32,
    },
    Silent {
        pod: Name,
        cause: Name,
        others: u32,
    },
    Health(HealthReason),
    Drain(DrainReason),
    Guard(GuardReason),
    Rollout,
    ApiRestart {
        until: Time,
    },
    /// Kubernetes would remove this pod first, and it cannot be proved idle.
    NextPodBusy {
        pod: Name,
    },
    DrainTimeout {
        pod: Name,
        timeout: Duration,
        then: AfterTimeout,
    },
    WrongPodRemoved {
        pod: Name,
    },
    WriteFailed {
        cause: Name,
    },
    NoWorkload {
        cause: Name,
    },
    Observing,
    /// Another autoscaler scales the workload, as it does during a migration.
    Rival {
        rival: Name,
    },
    /// A second rule has the same target, so neither scales it.
    DuplicateRule {
        rival: Name,
    },
    OtherWriter {
        writer: Option<Name>,
    },
}

/// Why one pod stays although there is no work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeepOne {
    MissingQueue,
    DeferredTasks,
    NoCommit,
    RecentTasks,
}

impl Reason {
    pub fn code(&self) -> &'static str {
        self.class().0
    }

    pub fn stage(&self) -> Stage {
        self.class().1
    }

    /// Whether somebody should look at it. Sitting at `max` or in a budget is normal.
    pub fn is_trouble(&self) -> bool {
        match self {
            Self::Drain(reason) => return reason.is_trouble(),
            Self::Guard(reason) => return reason.is_trouble(),
            Self::Health(reason) => return reason.is_trouble(),
            _ => {}
        }
        matches!(
            self,
            Self::Unknown { .. }
                | Self::ReadyOnly { .. }
                | Self::CutShort { .. }
                | Self::OnUnknown { .. }
                | Self::BrakeUnknown { .. }
                | Self::Silent { .. }
                | Self::DrainTimeout { .. }
                | Self::WrongPodRemoved { .. }
                | Self::WriteFailed { .. }
                | Self::NoWorkload { .. }
                | Self::DuplicateRule { .. }
                | Self::OtherWriter { .. }
        )
    }

    fn class(&self) -> (&'static str, Stage) {
        match self {
            Self::Undecided => ("undecided", Stage::Demand),
            Self::Work { .. } => ("demand", Stage::Demand),
            Self::Wait(wait) => wait.class(),
            Self::Share { .. } => ("share", Stage::Demand),
            Self::Metric { .. } => ("metric", Stage::Demand),
            Self::NoWork => ("no_work", Stage::Demand),
            Self::HotPartitions { .. } => ("hot_partitions", Stage::Demand),
            Self::Unconfirmed { .. } => ("unconfirmed", Stage::Demand),
            Self::BelowActivation { .. } => ("activate_above", Stage::Demand),
            Self::Unknown { .. } => ("unknown", Stage::Demand),
            Self::ReadyOnly { .. } => ("ready_only", Stage::Demand),
            Self::CutShort { .. } => ("cut_short", Stage::Demand),
            Self::Unsettled { .. } => ("unsettled", Stage::Demand),
            Self::HeldUnknown { .. } => ("held_unknown", Stage::Demand),
            Self::OnUnknown { .. } => ("on_unknown", Stage::Demand),
            Self::KeepOne(KeepOne::RecentTasks) => ("keep_one", Stage::Windows),
            Self::KeepOne(_) => ("keep_one", Stage::Demand),
            Self::Spare { .. } => ("spare", Stage::Spare),
            Self::Forecast { .. } => ("forecast", Stage::Windows),
            Self::UpWindow { .. } => ("up_window", Stage::Windows),
            Self::DownWindow { .. } => ("down_window", Stage::Windows),
            Self::WarmingUp { .. } => ("warming_up", Stage::Windows),
            Self::Cooldown { .. } => ("cooldown", Stage::Windows),
            Self::Step { .. } => ("step", Stage::Windows),
            Self::Active { .. } => ("active", Stage::Windows),
            Self::Inactive { .. } => ("inactive", Stage::Windows),
            Self::BrakeHold { .. } => ("brake_hold", Stage::Brakes),
            Self::BrakeShed { .. } => ("brake_shed", Stage::Brakes),
            Self::BrakeUnknown { .. } => ("brake_unknown", Stage::Brakes),
            Self::Min { .. } => ("min", Stage::Bounds),
            Self::Schedule { .. } => ("schedule", Stage::Bounds),
            Self::Max { .. } => ("max", Stage::Bounds),
            Self::Override { .. } => ("override", Stage::Bounds),
            Self::Partitions { .. } => ("partitions", Stage::Bounds),
            Self::Paused { .. } | Self::PausedUntil { .. } => ("paused", Stage::Bounds),
            Self::Budget { .. } => ("budget", Stage::Budgets),
            Self::BudgetInUse { .. } => ("budget_in_use", Stage::Budgets),
            Self::Lingering { .. } => ("terminating", Stage::Drain),
            Self::BeyondMax { .. } => ("beyond_max", Stage::Drain),
            Self::Draining { .. } => ("draining", Stage::Drain),
            Self::Silent { .. } => ("worker_silent", Stage::Drain),
            Self::Drain(reason) => (reason.code(), Stage::Drain),
            Self::Guard(reason) => (reason.code(), Stage::Drain),
            Self::Health(reason) => reason.class(),
            Self::Rollout => ("rollout", Stage::Drain),
            Self::ApiRestart { .. } => ("api_restart", Stage::Drain),
            Self::NextPodBusy { .. } => ("next_pod_busy", Stage::Drain),
            Self::DrainTimeout { .. } => ("drain_timeout", Stage::Drain),
            Self::WrongPodRemoved { .. } => ("wrong_pod_removed", Stage::Drain),
            Self::WriteFailed { .. } => ("write_failed", Stage::Drain),
            Self::NoWorkload { .. } => ("no_workload", Stage::Drain),
            Self::Observing => ("observe", Stage::Drain),
            Self::Rival { .. } | Self::DuplicateRule { .. } => ("rival", Stage::Drain),
            Self::OtherWriter { .. } => ("other_writer", Stage::Drain),
        }
    }
}
