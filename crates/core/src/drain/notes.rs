//! Step 3: the writes to pods. Their notes say all that a later leader needs to carry on.

use std::sync::Arc;

use super::guard::steps;
use super::writing::Unseen;
use super::{Goal, Phase, Plan, Planned, Tracked, TrackedPod, Visibility, fence_record, safety};
use crate::action::{Change, Write};
use crate::guard::GuardMark;
use crate::time::Alarm;
use crate::workload::{Notes, WorkloadId};

/// `is_making_room`: `replicas` is about to be lowered for pods that leave, or its controller has yet to act on that.
pub fn write(tracked: &mut Tracked, goal: &Goal<'_>, is_making_room: bool, plan: &mut Plan<'_>) {
    let visits_every_pod = goal.protect_after.is_some() || tracked.guard.is_some();
    if !visits_every_pod && !tracked.has_touched_pods && !tracked.has_preferred {
        return;
    }
    let is_missing = tracked.visibility(&mut plan.alarm) == Visibility::Missing;
    if tracked.visible().is_none() && !is_missing {
        return;
    }
    let mark = tracked.guard_mark().cloned();
    for pod in &mut tracked.pods {
        let is_as_wanted = pod.is_untouched() && !pod.is_preferred && pod.pod.notes.guard == mark;
        if is_as_wanted && goal.protect_after.is_none() && !is_missing {
            continue;
        }
        let change = if is_missing { unguard(pod) } else { change(pod, mark.as_ref(), goal, is_making_room, plan) };
        let Some(change) = change else { continue };
        if !pod.writing.is_free(&pod.pod.version, &mut plan.alarm) {
            continue;
        }
        start(pod, &tracked.id, change, plan);
    }
}

/// The pod must have no other write on its way.
pub fn start(pod: &mut TrackedPod, workload: &WorkloadId, change: Change, plan: &mut Plan<'_>) {
    pod.writing.start();
    if bears_on_a_lowering(&change, &pod.pod.notes) {
        pod.marking = Some(Unseen::new((), &pod.pod.version).into());
    }
    let write = Write { workload: workload.clone(), version: pod.pod.version.clone(), change };
    plan.actions.push(Planned::Write(write.into()));
}

/// It changes whether Kubernetes may take the pod, or has a new one made in its place.
fn bears_on_a_lowering(change: &Change, present: &Notes) -> bool {
    let Change::Annotate { notes, .. } = change else { return true };
    notes.leaving != present.leaving || (notes.guard.is_none() && present.guard.is_some())
}

/// A ReplicaSet can outlive its Deployment, and then nobody would answer for the pods that it is refused.
fn unguard(pod: &TrackedPod) -> Option<Change> {
    let present = &pod.pod.notes;
    if present.guard.is_none() || pod.pod.terminating || pod.phase == Phase::Foreign {
        return None;
    }
    let notes = Notes { guard: None, retirement: None, ..present.clone() };
    Some(Change::Annotate { pod: pod.pod.name.clone(), uid: pod.pod.uid.clone(), notes })
}

fn change(
    pod: &TrackedPod,
    mark: Option<&Arc<GuardMark>>,
    goal: &Goal<'_>,
    is_making_room: bool,
    plan: &mut Plan<'_>,
) -> Option<Change> {
    let notes = wanted(pod, mark, goal, plan)?;
    let (name, uid) = (|| pod.pod.name.clone(), || pod.pod.uid.clone());
    let in_place = match steps::removal(pod, goal, plan) {
        Some(by) => Some(Change::Remove { pod: name(), uid: uid(), by }),
        None => (notes != pod.pod.notes).then(|| Change::Annotate { pod: name(), uid: uid(), notes: notes.clone() }),
    };
    // A quota or a policy may refuse to let the pod be detached. It must still get its deadline, and go.
    let skips_detaching = pod.writing.has_failed() && (in_place.is_some() || safety::is_harmless(pod, &mut plan.alarm));
    if steps::should_detach(pod, is_making_room, &mut plan.alarm) && !skips_detaching {
        return Some(Change::Detach { pod: name(), uid: uid(), notes });
    }
    in_place
}

/// `None` leaves them as they are.
fn wanted(pod: &TrackedPod, mark: Option<&Arc<GuardMark>>, goal: &Goal<'_>, plan: &mut Plan<'_>) -> Option<Notes> {
    let (present, alarm) = (&pod.pod.notes, &mut plan.alarm);
    let mut notes = match pod.phase {
        Phase::Foreign => return None,
        Phase::Terminating => {
            let takes_work = pod.contact.answer().is_some_and(|heard| !heard.report.intake.is_empty());
            if !takes_work || pod.departure.is_none() {
                return None;
            }
            present.clone()
        }
        _ => {
            let leaving = is_to_be_marked(pod, alarm);
            let is_evicted = pod.exit.as_ref().is_some_and(|exit| exit.is_admitted && exit.is_eviction());
            let is_freed = (leaving || is_evicted) && safety::is_harmless(pod, alarm);
            Notes {
                leaving,
                preferred: pod.is_preferred && !leaving,
                protected: is_protected(pod, goal, alarm),
                guard: if is_freed { None } else { mark.cloned() },
                retirement: pod.exit.as_ref().map(|exit| exit.record.clone()),
                ..Notes::default()
            }
        }
    };
    notes.fence = fence_record::wanted(pod, goal, &plan.settings.sources, alarm.moment());
    notes.fenced_by = match &notes.fence {
        None => None,
        fence if *fence == present.fence => present.fenced_by.clone(),
        Some(_) => plan.settings.installation.clone().or_else(|| present.fenced_by.clone()),
    };
    Some(notes)
}

fn is_to_be_marked(pod: &TrackedPod, alarm: &mut Alarm) -> bool {
    match pod.phase {
        Phase::Marked => true,
        // We remove it ourselves.
        Phase::Proved | Phase::Condemned if pod.is_retiring() || pod.is_being_replaced() => pod.pod.notes.leaving,
        Phase::Proved => true,
        Phase::Condemned => pod.pod.notes.leaving || safety::is_harmless(pod, alarm),
        _ => false,
    }
}

/// `protect.after`: whether a task has run so long that node autoscalers should leave the pod alone.
fn is_protected(pod: &TrackedPod, goal: &Goal<'_>, alarm: &mut Alarm) -> bool {
    let Some(after) = goal.protect_after else { return false };
    if !pod.runs() {
        return false;
    }
    let Some(heard) = pod.contact.answer() else { return pod.pod.notes.protected };
    // A drain URL gives no ages, so there the time that the pod has been busy stands in.
    let busy_since = (heard.report.running > 0).then_some(heard.unchanged_since);
    let oldest_began = heard.report.ages.iter().max().map(|&age| heard.at - age).or(busy_since);
    oldest_began.is_some_and(|began| !alarm.waits_for(began + after))
}
