//! A pod whose fence cannot be lifted, and which no scale-in takes. Once it is proved it is deleted, and its workload
//! makes another.

use std::time::Duration;

use super::phase::Cause;
use super::{Plan, Tracked, TrackedPod, notes, safety};
use crate::action::{Change, Means};
use crate::time::Alarm;

/// While fewer pods are wanted, a scale-in that is only held up for a moment gets this long to take the pod.
const LEFT_TO_SCALE_IN_FOR: Duration = Duration::from_secs(10);

pub fn delete(tracked: &mut Tracked, desired: Option<u32>, plan: &mut Plan<'_>) {
    if !tracked.has_touched_pods {
        return;
    }
    let Some(workload) = tracked.visible() else { return };
    let is_shrinking = desired.is_some_and(|desired| desired < workload.replicas);
    let alarm = &mut plan.alarm;
    // A new pod holds up every lowering until it answers.
    let has_pods_to_lose = tracked.live().any(is_ready_for_scale_in);
    let due: Vec<_> = (0..tracked.pods.len())
        .filter(|&at| {
            let pod = &tracked.pods[at];
            safety::may_replace(pod, tracked, workload, alarm)
                && pod.writing.is_free(&pod.pod.version, alarm)
                && !(is_shrinking && (has_pods_to_lose || is_just_proved(pod, alarm)))
        })
        .collect();
    for at in due {
        let pod = &mut tracked.pods[at];
        let change = Change::Remove { pod: pod.pod.name.clone(), uid: pod.pod.uid.clone(), by: Means::Deletion };
        notes::start(pod, &tracked.id, change, plan);
    }
}

fn is_ready_for_scale_in(pod: &TrackedPod) -> bool {
    pod.departure.is_some_and(|departure| departure.cause == Cause::ScaleIn && departure.harmless_since.is_some())
}

fn is_just_proved(pod: &TrackedPod, alarm: &mut Alarm) -> bool {
    let proved = pod.departure.and_then(|departure| departure.harmless_since);
    proved.is_some_and(|since| alarm.waits_for(since + LEFT_TO_SCALE_IN_FOR))
}
