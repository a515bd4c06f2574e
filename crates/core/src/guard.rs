//! What the guard keeps on a pod, and what the webhook makes of it. [`crate::drain`] does the rest.
//!
//! The webhook goes by the pod alone, so every replica can answer, and a pod is freed by changing it. The one
//! exception is a pod too new to have its mark: see [`awaits_its_mark`].

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::Alarm;
use crate::workload::{ContainerState, Pod, Stage};
use crate::{Name, Time};

/// The label `tidegate/guard`, with the annotation of the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuardMark {
    /// The rule's `guard.timeout`.
    pub timeout: Duration,
    /// [`Settings::installation`](crate::Settings::installation) of the Tidegate that guards it, if that said.
    pub by: Option<Name>,
}

/// `tidegate/leaving`: Kubernetes wants the pod gone, and it is kept until its tasks end. Times are on the wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retirement {
    pub cause: RetirementCause,
    pub since: Time,
    /// After this it goes, busy or not.
    pub until: Time,
}

impl Retirement {
    pub(crate) fn is_overdue(&self, alarm: &mut Alarm) -> bool {
        !alarm.waits_for(alarm.on_our_clock(self.until))
    }
}

/// Its serde form is a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RetirementCause {
    Rollout,
    Eviction,
    /// `replicas` was lowered before the pod was idle.
    Scale,
}

impl RetirementCause {
    pub const ALL: [Self; 3] = [Self::Rollout, Self::Eviction, Self::Scale];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rollout => "rollout",
            Self::Eviction => "eviction",
            Self::Scale => "scale",
        }
    }
}

impl fmt::Display for RetirementCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Who asks the API server to remove a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remover {
    ReplicaSet,
    StatefulSet,
    Eviction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    Refuse {
        /// To be written on the pod, so that the leader learns of the request.
        note: Option<Retirement>,
    },
}

/// Whether the pod may go now. An idle pod is refused too, because only a fence makes idleness last.
pub fn judge(pod: &Pod, remover: Remover, wall_clock: Time) -> Verdict {
    let Some(mark) = &pod.notes.guard else { return Verdict::Allow };
    let is_overdue = pod.notes.retirement.as_ref().is_some_and(|retirement| retirement.until <= wall_clock);
    // The ReplicaSet is acting on an old view, and would wait five minutes for news of a pod that is no longer its own.
    if remover == Remover::ReplicaSet && pod.detached {
        return Verdict::Refuse { note: None };
    }
    if pod.terminating || is_overdue || !may_hold_a_task(pod) {
        return Verdict::Allow;
    }
    let cause = match remover {
        // It names another pod each time that it tries, so the leader picks.
        Remover::ReplicaSet => None,
        Remover::StatefulSet => Some(RetirementCause::Rollout),
        Remover::Eviction => Some(RetirementCause::Eviction),
    };
    let note = match (cause, pod.notes.retirement.as_deref()) {
        (Some(cause), None) => Some(Retirement { cause, since: wall_clock, until: wall_clock + mark.timeout }),
        // A rollout may be undone, or wait for a successor. The node is drained all the same.
        (Some(cause @ RetirementCause::Eviction), Some(noted)) if noted.cause != cause && !pod.detached => {
            Some(Retirement { cause, ..*noted })
        }
        _ => None,
    };
    Verdict::Refuse { note }
}

/// Longer than a failover, and than the minute without a leader after which the guard opens.
pub const MARKED_WITHIN: Duration = Duration::from_mins(2);

/// Whether a pod of a guarded workload must stay although it has no mark. A rollout that is undone deletes its new pods
/// within seconds, and the leader may be changing or throttled just then. A pod that was freed has other notes.
pub fn awaits_its_mark(pod: &Pod, created: Time, wall_clock: Time) -> bool {
    let is_new = wall_clock < created + MARKED_WITHIN;
    is_new && pod.notes.is_empty() && !pod.terminating && may_hold_a_task(pod)
}

/// A container that is being created counts: it starts even if its pod is deleted first.
fn may_hold_a_task(pod: &Pod) -> bool {
    let is_stuck = |state: &ContainerState| matches!(state, ContainerState::Stuck(_));
    let are_all_stuck = !pod.containers.is_empty() && pod.containers.iter().all(|it| is_stuck(&it.state));
    pod.stage != Stage::Unscheduled && !pod.has_ended && !are_all_stuck
}

/// A dry run of this guarded pod's eviction and deletion, which must both reach the webhook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuardCheck {
    pub namespace: Name,
    pub pod: Name,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckOutcome {
    Works,
    /// With the cause and its fix.
    Broken(Name),
    /// The pod had gone or lost its label, or the API server did not answer.
    Inconclusive,
}
