//! The writes that only a leaving pod gets: the one that detaches it, and the one that removes it.

use std::time::Duration;

use super::AT_ONCE;
use crate::action::Means;
use crate::drain::{Goal, Plan, Tracked, TrackedPod, safety};
use crate::time::Alarm;

/// Making room must not hold a rollout or a drain up for longer.
const ROOM_AWAITED_FOR: Duration = Duration::from_secs(3);
/// A node drain that is still running tries again within this time.
const DRAIN_RETRIES_WITHIN: Duration = Duration::from_secs(15);

/// A ReplicaSet replaces a detached pod at once, so `replicas` is lowered first if a limit needs that.
pub fn should_detach(pod: &TrackedPod, is_making_room: bool, alarm: &mut Alarm) -> bool {
    let Some(due) = pod.exit.as_ref().and_then(|exit| exit.detach_due) else { return false };
    // The policy learns of the pod in the pass after the one in which it fell due.
    !alarm.waits_for(due + if is_making_room { ROOM_AWAITED_FOR } else { AT_ONCE })
}

/// How to remove the pod now, if it is to be.
pub fn removal(pod: &TrackedPod, goal: &Goal<'_>, plan: &mut Plan<'_>) -> Option<Means> {
    let (exit, alarm) = (pod.exit.as_ref()?, &mut plan.alarm);
    if pod.pod.has_ended {
        return Some(Means::Deletion);
    }
    // Nobody will prove it idle, so its worker gets the time to shut down by itself.
    if plan.leaving_for_good || (goal.workers.is_none() && pod.fence().is_none()) {
        return Some(Means::DeletionWithin(exit.record.until.since(alarm.on_wall_clock(alarm.now))));
    }
    if !safety::may_remove(pod, alarm) {
        return None;
    }
    // No webhook is asked about a pod that is terminating. A ReplicaSet whose late deletion so went through would wait
    // five minutes for news of a pod that is no longer its own, and create none meanwhile.
    if exit.may_be_counted && !exit.is_overdue(alarm) {
        return None;
    }
    if !exit.is_eviction() {
        return Some(Means::Deletion);
    }
    // `kubectl drain` evicts by name. If it missed this pod's end, it would go on to the one that replaces it.
    if exit.successor_takes_its_name && alarm.waits_for(pod.departure?.harmless_since? + DRAIN_RETRIES_WITHIN) {
        return None;
    }
    // The webhook would refuse our own eviction too.
    pod.pod.notes.guard.is_none().then_some(Means::Eviction)
}

/// Remembers a pod whose deadline has come before its proof.
pub fn note_timeouts(tracked: &mut Tracked, alarm: &mut Alarm) {
    if !tracked.has_touched_pods {
        return;
    }
    let Some(state) = tracked.guard.as_mut() else { return };
    for pod in &tracked.pods {
        let is_overdue = pod.exit.as_ref().is_some_and(|exit| exit.is_overdue(alarm));
        if is_overdue && !pod.contact.is_idle() && (pod.pod.has_ended || !safety::cannot_work(pod, alarm)) {
            state.timed_out = Some((pod.pod.name.clone(), alarm.now));
        }
    }
}
