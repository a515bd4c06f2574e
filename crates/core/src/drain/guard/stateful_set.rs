//! Why a StatefulSet wanted a pod gone, and whether it still does. The webhook can tell neither.

use std::sync::Arc;
use std::time::Duration;

use crate::drain::TrackedPod;
use crate::guard::{Retirement, RetirementCause};
use crate::time::Alarm;
use crate::workload::Workload;
use crate::{Name, Time};

/// Dropping a request changes the pod, and a controller that wants it gone tries again at once.
const ASKS_AGAIN_WITHIN: Duration = Duration::from_secs(60);

/// The last request that was dropped because the StatefulSet's status showed no cause for it. Times are on the wall clock.
#[derive(Debug)]
pub struct DroppedRequest {
    uid: Name,
    since: Time,
    dropped_at: Time,
}

/// What becomes of the request that is noted on the pod.
pub fn request(
    pod: &TrackedPod,
    place: u32,
    workload: &Workload,
    last_dropped: &mut Option<DroppedRequest>,
    alarm: &Alarm,
) -> Option<Arc<Retirement>> {
    let noted = pod.pod.notes.retirement.clone()?;
    if place >= workload.replicas {
        return Some(Arc::new(Retirement { cause: RetirementCause::Scale, ..*noted }));
    }
    if noted.cause == RetirementCause::Scale {
        return None;
    }
    // The status does not show a rollback to the revision that the rollout began from.
    let is_asked_again = last_dropped.as_ref().is_some_and(|last| {
        last.uid == pod.pod.uid && noted.since != last.since && noted.since < last.dropped_at + ASKS_AGAIN_WITHIN
    });
    if workload.rolling_out || is_asked_again {
        return Some(noted);
    }
    if !workload.unobserved {
        let dropped_at = alarm.on_wall_clock(alarm.now);
        *last_dropped = Some(DroppedRequest { uid: pod.pod.uid.clone(), since: noted.since, dropped_at });
    }
    None
}
