//! Which leaving pods may stop taking tasks. Kubernetes goes by readiness, and a worker with no probe is ready even if
//! it crashes a moment later. So the gate goes by what the workers say.

use std::time::Duration;

use super::requests::Records;
use super::{is_newest, leaves_in_place};
use crate::drain::pod::Activity;
use crate::drain::{Tracked, TrackedPod, removal, safety};
use crate::guard::{Retirement, RetirementCause};
use crate::time::Alarm;
use crate::workload::{Removal, Workload};

/// After this, the last consumer on a drained node is fenced though it has no replacement.
const REPLACEMENT_AWAITED_FOR: Duration = Duration::from_secs(120);
/// A worker that has crashed counts as a successor again once it has run for this long.
const STABLE_AFTER: Duration = Duration::from_secs(60);

/// For each pod, whether it is leaving and may be fenced.
pub fn admit(tracked: &Tracked, workload: &Workload, records: &Records, alarm: &mut Alarm) -> Vec<bool> {
    let pods = || tracked.pods.iter().zip(records);
    let mut admitted: Vec<_> = pods()
        .map(|(pod, record)| record.as_ref().is_some_and(|record| needs_no_successor(pod, record, alarm)))
        .collect();
    let still_consuming = pods().zip(&admitted).filter(|((pod, _), is_admitted)| !**is_admitted && consumes(pod));
    let mut consumers = removal::count(still_consuming.count());
    let staying: Vec<_> =
        pods().filter(|(pod, record)| pod.is_live() && record.is_none()).map(|(pod, _)| pod).collect();
    let mut for_replica_sets = None;
    for ((pod, record), is_admitted) in pods().zip(&mut admitted) {
        if *is_admitted {
            continue;
        }
        let Some(record) = record.as_ref() else { continue };
        let needed = match (record.cause, workload.removal) {
            (RetirementCause::Eviction, _) => needed_in_eviction(record, workload, alarm),
            (RetirementCause::Rollout, Removal::ByOrdinal { first }) => {
                needed_by_ordinal(pod, first, workload, &staying, alarm)
            }
            _ if leaves_in_place(workload) => 0,
            _ => *for_replica_sets.get_or_insert_with(|| needed_in_rolling_update(workload, &staying, alarm)),
        };
        let others = consumers - u32::from(consumes(pod));
        if others >= needed {
            *is_admitted = true;
            consumers = others;
        }
    }
    admitted
}

/// It takes no task as it is, has passed the gate before, or has run out of time.
fn needs_no_successor(pod: &TrackedPod, record: &Retirement, alarm: &mut Alarm) -> bool {
    // One whose fence is being lifted will take tasks again, and a new leader cannot yet tell that it does.
    let takes_nothing = !pod.may_be_fenced() && pod.answer().is_some_and(|report| report.intake.is_empty());
    // Its fence or its detaching may be on the way.
    let was_admitted = pod.exit.as_ref().is_some_and(|exit| exit.is_admitted);
    takes_nothing
        || pod.fence().is_some()
        || pod.pod.notes.leaving
        || (was_admitted && !pod.writing.is_free(&pod.pod.version, alarm))
        || (pod.pod.detached && record.cause != RetirementCause::Eviction)
        || safety::cannot_work(pod, alarm)
        || record.is_overdue(alarm)
}

/// A busy worker may be unable to answer, so its last report counts.
fn consumes(pod: &TrackedPod) -> bool {
    let has_intake = pod.report().is_some_and(|report| !report.intake.is_empty());
    // A worker that has restarted takes tasks only until its fence is made anew.
    let is_fenced = pod.pod.notes.fence.as_ref().is_some_and(|record| !record.lifted);
    has_intake && !pod.pod.terminating && !is_fenced
}

fn is_successor(pod: &TrackedPod, alarm: &mut Alarm) -> bool {
    consumes(pod) && (!pod.has_crashed() || !alarm.waits_for(pod.contact.container_seen + STABLE_AFTER))
}

// Each of these gives the consumers that must be left.

fn needed_in_eviction(record: &Retirement, workload: &Workload, alarm: &mut Alarm) -> u32 {
    // A pod that leaves in place is replaced only after it has gone, and Recreate starts none beside an old one.
    let is_recreating = workload.recreates && workload.rolling_out;
    let can_have_another = workload.replicas > u32::from(leaves_in_place(workload)) && !is_recreating;
    u32::from(can_have_another && alarm.waits_for(alarm.on_our_clock(record.since) + REPLACEMENT_AWAITED_FOR))
}

/// A StatefulSet replaces its pods from the highest ordinal down, so the successors are those above.
fn needed_by_ordinal(
    pod: &TrackedPod,
    first: u32,
    workload: &Workload,
    staying: &[&TrackedPod],
    alarm: &mut Alarm,
) -> u32 {
    let place = pod.pod.place(first);
    let is_first_to_go = place.saturating_add(1) >= workload.replicas;
    let has_successor = staying.iter().any(|other| other.pod.place(first) > place && is_successor(other, alarm));
    if is_first_to_go || has_successor { 0 } else { workload.replicas - 1 }
}

fn needed_in_rolling_update(workload: &Workload, staying: &[&TrackedPod], alarm: &mut Alarm) -> u32 {
    let newest = || staying.iter().filter(|pod| is_newest(pod, workload));
    if newest().any(|pod| is_successor(pod, alarm)) {
        return 0;
    }
    // Letting an old pod go now would only have Kubernetes make more new ones, before room is made for them.
    let is_starting = |pod: &&&TrackedPod| {
        let is_held_up = pod.pod.unschedulable.is_some() || pod.activity() == Activity::Stuck || pod.has_crashed();
        !is_held_up && pod.may_be_starting()
    };
    let is_coming = newest().any(|pod| is_starting(&pod)) || (newest().next().is_none() && workload.refusal.is_none());
    // The last consumer goes only if the rollout allows that, and the new pod may need its very place.
    let lacks_room = workload.refusal.is_some() || newest().any(|pod| pod.pod.unschedulable.is_some());
    let least = u32::from(workload.replicas > 0 && !lacks_room);
    match &workload.rollout {
        Some(rollout) if !is_coming => rollout.fewest_ready(workload.replicas).max(least),
        _ => workload.replicas,
    }
}
