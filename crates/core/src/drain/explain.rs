//! What the drain is doing, and what it waits for, as reasons.

use std::time::Duration;

use super::choose::Choice;
use super::{Goal, Phase, Tracked, Wait, removal};
use crate::Reason;
use crate::reason::DrainReason;
use crate::time::Alarm;

const STALLED_AFTER: Duration = Duration::from_secs(60);

/// `wait` is why the workload was not written to.
pub fn explain(
    tracked: &Tracked,
    choice: Choice,
    wait: Option<Wait>,
    goal: &Goal<'_>,
    reasons: &mut Vec<Reason>,
    alarm: &mut Alarm,
) {
    for wait in choice.wait.iter().chain(&wait) {
        reasons.extend(as_reason(wait, tracked, alarm));
    }
    if let (Some(pod), Some(timeout), Some(_)) = (choice.overdue, goal.drain.timeout, choice.target) {
        reasons.push(Reason::DrainTimeout { pod, timeout, then: goal.drain.then });
    }
    if tracked.has_touched_pods {
        leaving_pods(tracked, wait.as_ref(), reasons, alarm);
    }
    let are_all_well = tracked.summary().is_some();
    if goal.workers.is_some() && !are_all_well {
        reasons.extend(silent_pods(tracked));
    }
    let mut failure = tracked.writing.failure(alarm);
    if failure.is_none() && !are_all_well {
        failure = tracked.present().find_map(|pod| pod.writing.failure(alarm));
    }
    reasons.extend(failure.map(|cause| Reason::WriteFailed { cause: cause.clone() }));
    reasons.extend(tracked.wrong_pod(alarm).map(|pod| Reason::WrongPodRemoved { pod: pod.clone() }));
    if goal.desired.is_some() {
        reasons.extend(tracked.conflict.writer(alarm).map(|writer| Reason::OtherWriter { writer }));
    }
}

/// Waits that pass in a moment have no reason of their own.
fn as_reason(wait: &Wait, tracked: &Tracked, alarm: &mut Alarm) -> Option<Reason> {
    let reason = match wait {
        Wait::Rollout => return Some(Reason::Rollout),
        Wait::ApiRestart { until } => return Some(Reason::ApiRestart { until: alarm.on_wall_clock(*until) }),
        Wait::PodWorking(pod) => return Some(Reason::NextPodBusy { pod: pod.clone() }),
        Wait::PodStarting(pod) => DrainReason::PodStarting { pod: pod.clone() },
        Wait::PodsAwaited(pods) => DrainReason::PodsAwaited { pods: *pods },
        Wait::PodsNotFound => DrainReason::PodsNotFound,
        Wait::ControllerCaches { until } => DrainReason::ControllerRecovering { until: alarm.on_wall_clock(*until) },
        Wait::Controller | Wait::Removal if tracked.progress.is_stalled(alarm) => DrainReason::ControllerBehind,
        Wait::Removal if tracked.progress.is_still(alarm) => DrainReason::ControllerBehind,
        _ => return None,
    };
    Some(Reason::Drain(reason))
}

fn leaving_pods(tracked: &Tracked, wait: Option<&Wait>, reasons: &mut Vec<Reason>, alarm: &mut Alarm) {
    let (mut leaving, mut busy, mut stalled, mut starting) = (0, 0, 0, None);
    for pod in tracked.live() {
        if pod.is_retiring() || pod.is_being_replaced() {
            continue;
        }
        let Some(departure) = pod.departure else { continue };
        leaving += 1;
        busy += u32::from(pod.answer().is_some() && !pod.contact.is_idle());
        stalled += u32::from(departure.harmless_since.is_some_and(|since| !alarm.waits_for(since + STALLED_AFTER)));
        if departure.harmless_since.is_none() && pod.may_be_starting() && pod.start.is_some() {
            starting.get_or_insert(&pod.pod.name);
        }
    }
    if leaving > 0 {
        reasons.push(Reason::Draining { leaving, busy });
    }
    let replaced = removal::count(tracked.live().filter(|pod| pod.is_being_replaced()).count());
    if replaced > 0 {
        reasons.push(Reason::Drain(DrainReason::Replacing { pods: replaced }));
    }
    reasons.extend(starting.map(|pod| Reason::Drain(DrainReason::PodStarting { pod: pod.clone() })));
    // Idle pods behind one that finishes its task, as in a StatefulSet, are a drain that works.
    let is_behind_a_task = busy > 0 && wait == Some(&Wait::Proofs);
    if stalled > 0 && !is_behind_a_task {
        reasons.push(Reason::Drain(DrainReason::Stalled { pods: stalled, cause: stall_cause(wait).into() }));
    }
    let mut foreign = tracked.present().filter(|pod| pod.phase == Phase::Foreign);
    if let Some((pod, cause)) = foreign.find_map(|pod| Some((&pod.pod.name, pod.pod.notes.unknown_fence.as_ref()?))) {
        reasons.push(Reason::Drain(DrainReason::UnknownFence { pod: pod.clone(), cause: cause.clone() }));
    }
}

fn stall_cause(wait: Option<&Wait>) -> &'static str {
    match wait {
        Some(Wait::Controller) => "the controller manager has not seen the workload's last change; check that it runs",
        Some(Wait::ControllerCaches { .. }) => "the controller manager is recovering from a stall",
        Some(Wait::Watch) => "the workload's status counts other pods than can be seen",
        Some(Wait::FreshProofs) => "their workers answer too slowly",
        Some(Wait::GuardCheck) => "the check of the guard's webhook brings no result",
        Some(Wait::Write) => "the workload cannot be written to",
        Some(Wait::Proofs) => "Kubernetes would first take a pod that is not proved idle and marked",
        _ => "Kubernetes has not deleted them; see the workload's Events, or raise `replicas` by hand to undo this",
    }
}

fn silent_pods(tracked: &Tracked) -> Option<Reason> {
    let mut silent = tracked.present().filter_map(|pod| {
        let (cause, _) = pod.silence()?;
        let is_starting =
            pod.may_be_starting() && (pod.departure.is_none() || pod.start.is_some() || pod.has_crashed());
        (pod.runs() && !is_starting).then_some((&pod.pod.name, cause))
    });
    let (pod, cause) = silent.next()?;
    let others = u32::try_from(silent.count()).unwrap_or(u32::MAX);
    Some(Reason::Silent { pod: pod.clone(), cause: cause.clone(), others })
}
