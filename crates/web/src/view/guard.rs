//! The guard as users see it: whether it holds, and the pods that it keeps until their tasks end.

use tidegate_core::Reason;
use tidegate_core::fleet::{ConsumerView, PodStatus, PodView};
use tidegate_core::guard::Retirement;
use tidegate_core::reason::GuardReason;

use crate::{Role, State, model};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Condition {
    On,
    Down,
    /// A check needs a pod, and a workload that can be seen.
    Unchecked,
    Observed,
}

impl Condition {
    /// `None` unless the rule has a guard.
    pub fn of(consumer: &ConsumerView<'_>, state: &State) -> Option<Self> {
        consumer.rule.guard?;
        let says_down = |reason: &Reason| matches!(reason, Reason::Guard(GuardReason::Down { .. }));
        Some(if consumer.observing || state.role == Role::DryRun {
            Self::Observed
        } else if consumer.decision.reasons.iter().any(says_down) {
            Self::Down
        } else if consumer.guarded && consumer.visible {
            Self::On
        } else {
            Self::Unchecked
        })
    }

    pub fn works(self) -> Option<bool> {
        match self {
            Self::On => Some(true),
            Self::Down => Some(false),
            Self::Unchecked | Self::Observed => None,
        }
    }
}

/// One for each of its pods that is leaving.
pub(crate) fn retirements(consumer: ConsumerView<'_>) -> impl Iterator<Item = Retirement> {
    consumer.pods().filter_map(|pod| retirement(&pod))
}

/// The record stays on a pod that is no longer kept.
fn retirement(pod: &PodView<'_>) -> Option<Retirement> {
    let is_kept = !pod.pod.terminating && !pod.pod.has_ended;
    if is_kept { pod.pod.notes.retirement.as_deref().copied() } else { None }
}

pub(super) fn summary(consumer: &ConsumerView<'_>, state: &State) -> Option<model::Guard> {
    let timeout_seconds = consumer.rule.guard?.timeout.as_secs_f64();
    let state = match Condition::of(consumer, state)? {
        Condition::On => "on",
        Condition::Down => "down",
        Condition::Unchecked => "unchecked",
        Condition::Observed => "observed",
    };
    Some(model::Guard { state: state.to_owned(), timeout_seconds })
}

pub(super) fn leaving(pod: &PodView<'_>) -> Option<model::Leaving> {
    let Retirement { cause, since, until } = retirement(pod)?;
    let progress = match (pod.status, pod.fenced) {
        (PodStatus::Busy | PodStatus::Idle, None) => "taking_tasks",
        (PodStatus::Busy, Some(_)) => "finishing",
        (PodStatus::Idle, Some(_)) => "idle",
        _ => "unknown",
    };
    Some(model::Leaving {
        cause: cause.name().to_owned(),
        since: since.timestamp(),
        deadline: until.timestamp(),
        progress: progress.to_owned(),
        detached: pod.pod.detached,
    })
}
