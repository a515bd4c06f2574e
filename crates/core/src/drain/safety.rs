//! Why scale-in interrupts no task. Every check that the argument needs is in this file.
//!
//! ```text
//!   Serving <─────────────────────────────────────────────┐
//!      │  a cause picks it                                │ its mark is removed,
//!      v                                                  │ and then its fence
//!   Chosen ────────────────────────────────┐              │
//!      │  its queues are recorded          │              │
//!      v                                   │              │
//!   Fenced ────────────────────────────────┤              │
//!      │  no intake, and then no task      ├────────> Restoring
//!      v                                   │ wanted       ^
//!   Proved ────────────────────────────────┤ again        │
//!      │  the lowest deletion cost         │              │ the count is withdrawn,
//!      v                                   │              │ and the controller
//!   Marked ────────────────────────────────┘              │ has caught up
//!      │  the new count is recorded                       │
//!      v                                                  │
//!   Condemned ────────────────────────────────────────────┘
//!      │  `replicas` is lowered, and Kubernetes deletes it
//!      v
//!   Terminating
//! ```
//!
//! Kubernetes deletes pods some time after `replicas` is lowered, by what its controller sees then. So:
//!
//! 1. **Only a harmless pod is marked** ([`is_harmless`]). Its workers are fenced and have then shown no task, or it has
//!    no worker and is not about to have one. A pod that is starting is neither, and so has to answer first.
//! 2. **`replicas` is lowered only so far that every pod that Kubernetes could pick is marked and harmless**
//!    ([`is_safe_to_take`]). Which pods it could pick is the business of [`super::removal`].
//! 3. **It is lowered only while we and the controller see the same pods, and every proof is fresh** ([`may_choose`],
//!    [`may_lower`]).
//! 4. **A marked pod stays fenced for as long as a lowering could take it** ([`is_condemned`]). The count is recorded on
//!    the workload before it is written, and every write is conditional on a resourceVersion. So withdrawing the record
//!    stops a lowering that is still on its way, even a dead leader's. One that has landed cannot be stopped, and is
//!    not undone either ([`may_raise`]): it ends when the controller shows that it has acted, however long that takes.
//! 5. **Only an unmarked pod is unfenced** ([`may_unfence`]), so Kubernetes never prefers a pod that takes work.
//!
//! Under the guard, the webhook refuses Kubernetes any pod that has the guard's mark. A pod that Kubernetes wants gone
//! goes from Chosen to Proved like any other, and then straight to Terminating, because we remove it ourselves. So:
//!
//! 6. **A pod loses the guard's mark only while it is harmless**, and has it back before it is unfenced.
//! 7. **We remove only a harmless pod, on a fresh proof** ([`may_remove`]). The write is conditional on the pod's
//!    version, and its record is seen to be lifted before it is unfenced. That stops a removal that is on its way.
//! 8. **2 and 3 are waived only for guarded pods** ([`is_guarded`], [`may_lower_unproved`]), **and only just after the
//!    webhook was seen to answer** ([`may_rely_on_guard`]).
//!
//! A fence that cannot be lifted has no way to Restoring. If such a pod is wanted again it stays Fenced or Proved, and:
//!
//! 9. **We delete it as in 7, and only while no lowering is on its way** ([`may_replace`]). That would take the new pod
//!    while it starts.

use std::time::Duration;

use super::pod::Activity;
use super::{Phase, Tracked, TrackedPod, Wait, Webhook, guard, removal};
use crate::Time;
use crate::time::Alarm;
use crate::workload::{Removal, Workload};

/// A container that restarts takes work again, and the kubelet reports it late. So the last proof must be younger than
/// a worker's start-up.
const PROOF_FRESH_FOR: Duration = Duration::from_millis(750);
/// A scheduler binds a pod, or says why it cannot, within moments. After this, no scheduler is taken to be running.
const SCHEDULED_WITHIN: Duration = Duration::from_secs(5);
/// Kubernetes's controllers back off for up to a minute before they watch again, and once more before they list.
pub const CACHES_RECOVER_WITHIN: Duration = Duration::from_secs(120);

pub fn phase(pod: &TrackedPod, is_condemned: bool, alarm: &mut Alarm) -> Phase {
    if pod.pod.notes.unknown_fence.is_some() {
        Phase::Foreign
    } else if pod.pod.terminating {
        Phase::Terminating
    } else if is_condemned {
        Phase::Condemned
    } else if pod.departure.is_none() {
        if pod.may_be_fenced() { Phase::Restoring } else { Phase::Serving }
    } else if is_harmless(pod, alarm) {
        if pod.pod.notes.leaving { Phase::Marked } else { Phase::Proved }
    } else if pod.fence().is_some() {
        Phase::Fenced
    } else {
        Phase::Chosen
    }
}

/// Removing it would interrupt nothing that the rule does not allow.
pub fn is_harmless(pod: &TrackedPod, alarm: &mut Alarm) -> bool {
    let is_forced = pod.departure.is_some_and(|departure| departure.is_forced);
    let is_proved = pod.fence().is_some() && pod.contact.has_proof();
    is_forced || is_proved || cannot_work(pod, alarm)
}

/// It has no worker, and is not about to have one.
pub fn cannot_work(pod: &TrackedPod, alarm: &mut Alarm) -> bool {
    match pod.activity() {
        Activity::Unscheduled => pod.pod.unschedulable.is_some() || !alarm.waits_for(pod.first_seen + SCHEDULED_WITHIN),
        // Which container is the worker may be a guess, so a pod in which another runs must also fail to answer.
        Activity::Stuck => !pod.can_be_asked() || (pod.report().is_none() && pod.silence().is_some()),
        Activity::Ended => pod.pod.has_ended,
        Activity::Starting | Activity::Running => false,
    }
}

/// Kubernetes will delete it before any unmarked pod of its stage, and that would interrupt no task.
pub fn is_safe_to_take(pod: &TrackedPod, alarm: &mut Alarm) -> bool {
    matches!(pod.phase, Phase::Marked | Phase::Condemned)
        && pod.pod.notes.leaving
        && is_harmless(pod, alarm)
        && !alarm.waits_for(pod.contact.in_doubt_until)
        && !pod.is_mark_in_doubt(alarm)
}

/// Whether the recorded count may be written now.
pub fn may_lower(tracked: &Tracked, workload: &Workload, alarm: &mut Alarm) -> Result<(), Wait> {
    // Recording the count raises a Deployment's generation, so this shows that its controller runs.
    if workload.unobserved {
        return Err(Wait::Controller);
    }
    let recovers_at = tracked.progress.caches_recover_at();
    if goes_by_cost_alone(tracked, workload) && alarm.waits_for(recovers_at) {
        return Err(Wait::ControllerCaches { until: recovers_at });
    }
    if !removal::of(workload).counts_agree(tracked, workload) || tracked.progress.has_unseen_loss(alarm) {
        return Err(Wait::Watch);
    }
    if !tracked.live().filter(|pod| pod.pod.notes.leaving).all(|pod| is_fresh(pod, alarm.now)) {
        return Err(Wait::FreshProofs);
    }
    Ok(())
}

/// Its proof is recent, or it needs none.
fn is_fresh(pod: &TrackedPod, now: Time) -> bool {
    let rests_on_a_proof = pod.runs() && pod.departure.is_some_and(|departure| !departure.is_forced);
    !rests_on_a_proof || pod.contact.answer_within(PROOF_FRESH_FOR, now).is_some()
}

/// Nothing but the deletion costs in its controller's cache keeps a lowering from a busy pod.
fn goes_by_cost_alone(tracked: &Tracked, workload: &Workload) -> bool {
    workload.removal == Removal::ByCost && !removal::is_guarded(tracked, workload)
}

/// Whether we may delete or evict a leaving pod now.
pub fn may_remove(pod: &TrackedPod, alarm: &mut Alarm) -> bool {
    pod.is_retiring() && pod.pod.notes.retirement.is_some() && is_freshly_harmless(pod, alarm)
}

/// Whether we may delete a pod now that cannot be unfenced.
pub fn may_replace(pod: &TrackedPod, tracked: &Tracked, workload: &Workload, alarm: &mut Alarm) -> bool {
    pod.is_being_replaced()
        && is_freshly_harmless(pod, alarm)
        && has_caught_up(tracked, workload)
        && !tracked.progress.may_have_lowered()
        && tracked.writing.is_free(&workload.version, alarm)
}

fn is_freshly_harmless(pod: &TrackedPod, alarm: &mut Alarm) -> bool {
    is_harmless(pod, alarm) && is_fresh(pod, alarm.now) && !alarm.waits_for(pod.contact.in_doubt_until)
}

/// The webhook would refuse its removal.
pub fn is_guarded(pod: &TrackedPod, alarm: &mut Alarm) -> bool {
    pod.pod.notes.guard.is_some() && !pod.may_be_marked(alarm)
}

/// Whether `replicas` may fall with no pod proved. A pod that is just being created has no mark, and would go first.
/// One may be, in place of a pod that we have detached or removed, before the watch shows either.
pub fn may_lower_unproved(tracked: &Tracked, workload: &Workload, alarm: &mut Alarm) -> Result<(), Wait> {
    if workload.unobserved {
        return Err(Wait::Controller);
    }
    let wanted: u32 = guard::sets(workload).iter().map(|set| set.wanted).sum();
    // The sets may not show our own last raise yet.
    let wanted = if workload.recreates { wanted } else { wanted.max(workload.replicas) };
    let some_are_unseen = workload.counted_pods > tracked.live_pods() || tracked.progress.has_unseen_loss(alarm);
    let some_are_awaited = wanted > tracked.live_pods() && workload.refusal.is_none();
    let is_safe =
        |pod: &TrackedPod| is_guarded(pod, alarm) || (is_harmless(pod, alarm) && !pod.is_mark_in_doubt(alarm));
    let all_are_safe = tracked.live().all(is_safe);
    if some_are_unseen || some_are_awaited || !all_are_safe { Err(Wait::GuardMarks) } else { Ok(()) }
}

/// The last check of any lowering. The webhook fails open, so it has to have answered a moment ago.
pub fn may_rely_on_guard(
    tracked: &Tracked,
    workload: &Workload,
    webhook: &Webhook,
    alarm: &mut Alarm,
) -> Result<(), Wait> {
    let relies_on_it = removal::is_guarded(tracked, workload) && !tracked.live().all(|pod| is_harmless(pod, alarm));
    if relies_on_it && !webhook.may_be_relied_on(&tracked.id.namespace, alarm) { Err(Wait::GuardCheck) } else { Ok(()) }
}

/// Whether a scale-in may begin, or go on fencing pods.
pub fn may_choose(
    tracked: &Tracked,
    workload: &Workload,
    restart: Option<Time>,
    alarm: &mut Alarm,
) -> Result<(), Wait> {
    // A restart of the API server can leave the controller's cache of pods without our marks, and nothing shows that.
    let until = restart.map_or(Time::default(), |restart| restart + CACHES_RECOVER_WITHIN);
    if goes_by_cost_alone(tracked, workload) && alarm.waits_for(until) {
        return Err(Wait::ApiRestart { until });
    }
    // A pod that is created now would be the first to be deleted, while it starts.
    let missing = workload.replicas.saturating_sub(tracked.live_pods());
    let is_refused = workload.refusal.is_some() || (!workload.reports_refusals && tracked.progress.is_still(alarm));
    if missing > 0 && !is_refused && !removal::is_rolling(tracked, workload) {
        return Err(Wait::PodsAwaited(missing));
    }
    Ok(())
}

/// A lowering that we, or an earlier leader, sent could still take this pod.
pub fn is_condemned(pod: &TrackedPod, tracked: &Tracked, alarm: &mut Alarm) -> bool {
    if !pod.pod.notes.leaving {
        return false;
    }
    let Some(workload) = tracked.visible() else { return true };
    let controller = removal::of(workload);
    workload.scale_in.is_some()
        || tracked.progress.may_have_lowered()
        || controller.is_surplus(pod, workload)
        || controller.may_act_on_an_older_count(workload)
        || alarm.waits_for(pod.contact.in_doubt_until)
}

/// No lowering is on its way, and the controller has shown that it has nothing left to delete.
pub fn has_caught_up(tracked: &Tracked, workload: &Workload) -> bool {
    workload.scale_in.is_none() && !workload.unobserved && !removal::of(workload).is_removing(tracked, workload)
}

/// Raising `replicas` again would hide whether the pods are still to be deleted, and a stalled controller adds none.
pub fn may_raise(tracked: &Tracked, workload: &Workload) -> bool {
    let may_be_removing = tracked.progress.may_have_lowered()
        && (workload.unobserved || removal::of(workload).is_removing(tracked, workload));
    !may_be_removing || tracked.live().all(|pod| !pod.pod.notes.leaving)
}

/// A leaving pod that waits at the gate may be the last consumer, so an earlier fence is undone there too.
pub fn may_unfence(pod: &TrackedPod, alarm: &mut Alarm) -> bool {
    let may_be_removed = pod.pod.notes.retirement.is_some() && pod.fence().is_some();
    pod.phase == Phase::Restoring && !pod.may_be_marked(alarm) && !may_be_removed
}
