//! The ways in which a workload loses pods when `replicas` is lowered: one module for each.

mod any_pod;
mod guarded;
mod replica_set;
mod stalled_rollout;
mod stateful_set;

use self::any_pod::AnyPod;
use self::guarded::Guarded;
use self::replica_set::ReplicaSet;
use self::stalled_rollout::StalledRollout;
use self::stateful_set::StatefulSet;
use super::fitness::Candidate;
use super::{Tracked, TrackedPod, Wait, guard};
use crate::time::Alarm;
use crate::workload::{Removal, Workload};

/// Which pods a lowering would take.
pub trait Lowering {
    /// Leaves the candidates to drain on the way to `target`. The error says why they are not enough to get there.
    fn propose(&self, candidates: &mut Vec<Candidate<'_>>, workload: &Workload, target: u32) -> Result<(), Wait>;

    /// How far `replicas` can fall towards `target` such that every pod that could be picked is safe to take.
    fn lowest_safe_count(&self, tracked: &Tracked, workload: &Workload, target: u32, alarm: &mut Alarm) -> u32;
}

/// What a workload's controller has still to do, as far as it shows.
pub trait Controller {
    /// This very pod is bound to be deleted.
    fn is_surplus(&self, _pod: &TrackedPod, _workload: &Workload) -> bool {
        false
    }

    /// It could still delete a pod that was surplus a moment ago.
    fn may_act_on_an_older_count(&self, _workload: &Workload) -> bool {
        false
    }

    /// Some pods are bound to be deleted, and it is not certain which.
    fn is_removing(&self, tracked: &Tracked, workload: &Workload) -> bool;

    /// The pod counts in the workload's status agree with our watch of its pods.
    fn counts_agree(&self, tracked: &Tracked, workload: &Workload) -> bool;
}

pub fn of(workload: &Workload) -> &'static dyn Controller {
    match workload.removal {
        Removal::ByCost => &ReplicaSet,
        Removal::ByOrdinal { .. } => &StatefulSet,
        Removal::Any => &AnyPod,
    }
}

pub fn for_lowering(tracked: &Tracked, workload: &Workload, alarm: &mut Alarm) -> Result<&'static dyn Lowering, Wait> {
    match workload.removal {
        Removal::ByCost if is_guarded(tracked, workload) && !is_rolling(tracked, workload) => Ok(&Guarded),
        Removal::ByCost if !is_rolling(tracked, workload) => Ok(&ReplicaSet),
        Removal::ByCost if stalled_rollout::has_stalled(tracked, workload, alarm) => Ok(&StalledRollout),
        Removal::ByCost => Err(Wait::Rollout),
        Removal::ByOrdinal { .. } => Ok(&StatefulSet),
        // Its scale need not give the selector by which its pods are found.
        Removal::Any if tracked.live_pods() == 0 => Err(Wait::PodsNotFound),
        Removal::Any => Ok(&AnyPod),
    }
}

/// The webhook keeps its ReplicaSets from taking a wrong pod.
pub fn is_guarded(tracked: &Tracked, workload: &Workload) -> bool {
    tracked.is_guard_working() && !guard::sets(workload).is_empty()
}

/// Deletion costs count only within one ReplicaSet, and a rollout spreads a change over several.
pub fn is_rolling(tracked: &Tracked, workload: &Workload) -> bool {
    let Some(first) = tracked.live().next() else { return false };
    // A template that is changed while the Deployment is paused gets no ReplicaSet.
    let is_paused = workload.rollout.as_ref().is_some_and(|rollout| rollout.paused);
    let has_other_sets = workload.rolling_out && (!is_paused || tracked.live_pods() < workload.replicas);
    workload.removal == Removal::ByCost
        && (has_other_sets || tracked.live().any(|pod| pod.pod.owner != first.pod.owner))
}

pub fn count(pods: usize) -> u32 {
    u32::try_from(pods).unwrap_or(u32::MAX)
}
