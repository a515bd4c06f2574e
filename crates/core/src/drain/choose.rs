//! Step 1: which pods are to go, and why. They are chosen anew in each pass, so the choice follows the work.

use super::fitness::{self, Fitness};
use super::phase::{Cause, Departure};
use super::{Goal, Plan, Tracked, Wait, guard, removal, safety, timeout};
use crate::Name;
use crate::workload::{Removal, Workload};

#[derive(Default)]
pub struct Choice {
    /// The count to go to now. It is the desired one, unless that has to wait or be reached in parts.
    pub target: Option<u32>,
    /// The guard protects the pods that this lowering takes, so none has to be proved first.
    pub needs_no_proofs: bool,
    /// What keeps further pods from being chosen.
    pub wait: Option<Wait>,
    /// A pod whose drain has timed out.
    pub overdue: Option<Name>,
}

/// Gives each pod its departure, if it has one, and its phase.
pub fn choose(tracked: &mut Tracked, desired: Option<u32>, goal: &Goal<'_>, plan: &mut Plan<'_>) -> Choice {
    let mut choice = Choice { target: desired, ..Choice::default() };
    let may_fence = desired.is_some() && goal.workers.is_some();
    let picked = match (tracked.visible(), desired) {
        (Some(workload), Some(desired)) if may_fence && desired < workload.replicas => {
            for_scale_in(tracked, workload, desired, goal, &mut choice, plan)
        }
        _ => {
            tracked.batch = Default::default();
            Vec::new()
        }
    };
    let may_have_surplus = tracked.visible().is_some_and(|it| matches!(it.removal, Removal::ByOrdinal { .. }));
    if picked.is_empty() && !tracked.has_touched_pods && !may_have_surplus {
        return choice;
    }
    tracked.has_touched_pods = false;
    let alarm = &mut plan.alarm;
    for at in 0..tracked.pods.len() {
        let pod = &tracked.pods[at];
        let is_picked = picked.binary_search(&at).is_ok();
        let is_surplus = tracked.visible().is_some_and(|workload| removal::of(workload).is_surplus(pod, workload));
        if pod.is_untouched() && !is_picked && !is_surplus && !alarm.waits_for(pod.spared_until) {
            continue;
        }
        tracked.has_touched_pods = true;
        let is_condemned = safety::is_condemned(pod, tracked, alarm) || (may_fence && is_surplus);
        let cause = if pod.pod.notes.unknown_fence.is_some() {
            None
        } else if pod.pod.terminating {
            may_fence.then_some(Cause::Deletion)
        } else if pod.exit.as_ref().is_some_and(|exit| exit.is_admitted) {
            Some(Cause::Retirement)
        } else if is_picked || (is_condemned && pod.pod.notes.leaving) {
            Some(Cause::ScaleIn)
        } else if is_condemned {
            Some(Cause::Deletion)
        } else {
            pod.is_spent().then_some(Cause::Replacement)
        };
        let pod = &mut tracked.pods[at];
        pod.departure = cause.map(|cause| Departure::after(pod.departure, cause, alarm.now));
        timeout::apply(pod, goal.drain, is_condemned, alarm, &mut choice.overdue);
        pod.phase = safety::phase(pod, is_condemned, alarm);
        let is_harmless = safety::is_harmless(pod, alarm);
        if let Some(departure) = &mut pod.departure {
            departure.harmless_since = is_harmless.then(|| departure.harmless_since.unwrap_or(alarm.now));
        }
    }
    choice
}

/// Returns the sorted indexes in `tracked.pods` of the pods to drain.
fn for_scale_in(
    tracked: &Tracked,
    workload: &Workload,
    desired: u32,
    goal: &Goal<'_>,
    choice: &mut Choice,
    plan: &mut Plan<'_>,
) -> Vec<usize> {
    if let Some(count) = guard::count_without_proofs(tracked, workload, desired) {
        choice.target = Some(count);
        choice.needs_no_proofs = true;
        return Vec::new();
    }
    let alarm = &mut plan.alarm;
    let lowering = safety::may_choose(tracked, workload, plan.api_restart, alarm)
        .and_then(|()| removal::for_lowering(tracked, workload, alarm));
    let lowering = match lowering {
        Ok(lowering) => lowering,
        Err(wait) => {
            choice.target = Some(workload.replicas);
            choice.wait = Some(wait);
            return Vec::new();
        }
    };
    let target = tracked.batch.limit(workload.replicas, desired);
    let mut candidates = fitness::candidates(tracked, goal, alarm);
    choice.target = Some(target);
    choice.wait = lowering.propose(&mut candidates, workload, target).err();
    let mut picked: Vec<_> = candidates.iter().filter(|it| it.fitness != Fitness::Spared).map(|it| it.at).collect();
    picked.sort_unstable();
    picked
}
