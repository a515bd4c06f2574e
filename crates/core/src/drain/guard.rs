//! The guard's part of the drain. The webhook refuses to let Kubernetes remove a pod, and here the pod is drained.
//!
//! Each pass finds the pods that Kubernetes wants gone ([`requests`]), and which of them may stop taking tasks
//! ([`gate`]). Those are fenced and proved like any other. Their own [`steps`] are to be detached and to be removed.

mod explain;
mod gate;
mod requests;
mod stateful_set;
pub(super) mod steps;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

pub(super) use self::explain::explain;
use self::webhook::Need;
pub use self::webhook::Webhook;
use super::{Goal, Plan, Tracked, TrackedPod, removal, safety};
use crate::guard::{GuardMark, Retirement, RetirementCause};
use crate::time::Alarm;
use crate::workload::{Removal, ReplicaSet, ReplicaSets, Stage, Workload};
use crate::{Name, Time};

/// Without its ReplicaSets nobody would pick the pods that a refused controller waits for, so the marks come off.
const GIVES_UP_WITHOUT_SETS_AFTER: Duration = Duration::from_secs(60);
/// For a pass that only has to follow this one.
const AT_ONCE: Duration = Duration::from_millis(1);

/// Of a workload that is guarded, or whose pods still show that it was.
#[derive(Debug, Default)]
pub struct State {
    /// What its pods should carry.
    mark: Option<Arc<GuardMark>>,
    /// They are marked, and the last check reached the webhook.
    works: bool,
    room: Room,
    sets_unseen_since: Option<Time>,
    timed_out: Option<(Name, Time)>,
    last_dropped: Option<stateful_set::DroppedRequest>,
}

/// What the policy needs in order to keep `replicas` and the leaving pods within limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Room {
    /// Pods that are detached or about to be, and may hold a task.
    pub leaving: u32,
    /// Pods of the newest version that stay. Giving one of them up would gain nothing.
    pub successors: u32,
}

/// The state of a pod that Kubernetes wants gone and the webhook keeps.
#[derive(Clone, Debug)]
pub struct Exit {
    pub record: Arc<Retirement>,
    /// It has passed the gate, and is to be fenced.
    pub is_admitted: bool,
    /// Since when it has been due to be detached.
    detach_due: Option<Time>,
    /// A StatefulSet gives its name to the pod that replaces it.
    successor_takes_its_name: bool,
    /// It is detached, and a ReplicaSet may not have seen that yet.
    may_be_counted: bool,
}

impl Exit {
    pub fn is_eviction(&self) -> bool {
        self.record.cause == RetirementCause::Eviction
    }

    pub fn is_overdue(&self, alarm: &mut Alarm) -> bool {
        self.record.is_overdue(alarm)
    }
}

/// Gives each pod its exit, if it has one.
pub fn plan(tracked: &mut Tracked, desired: Option<u32>, goal: &Goal<'_>, plan: &mut Plan<'_>) {
    let is_needed = (goal.guard.is_some() || tracked.has_guard_notes) && tracked.custody.is_ours();
    if !is_needed {
        if tracked.guard.take().is_some() {
            tracked.pods.iter_mut().for_each(|pod| pod.exit = None);
        }
        return;
    }
    let mut state = tracked.guard.take().unwrap_or_default();
    state.mark = goal.guard.cloned();
    state.observe_sets(tracked.visible(), plan.alarm.now);
    if state.has_lost_its_sets(&mut plan.alarm) {
        state.mark = None;
    }
    state.works = state.mark.is_some() && plan.webhook.worked(&tracked.id.namespace);
    if let Some(workload) = tracked.visible().filter(|workload| may_have_exits(tracked, workload)) {
        let records = requests::find(tracked, workload, &mut state, desired, goal, plan);
        let alarm = &mut plan.alarm;
        let admitted = gate::admit(tracked, workload, &records, alarm);
        let (may_detach, successor_takes_its_name) =
            (may_detach(workload), matches!(workload.removal, Removal::ByOrdinal { .. }));
        let are_sets_behind = sets(workload).iter().any(|set| counts_a_lost_pod(tracked, set));
        for ((pod, record), is_admitted) in tracked.pods.iter_mut().zip(records).zip(admitted) {
            let may_be_counted = pod.pod.detached && are_sets_behind;
            pod.exit = record.map(|record| {
                let mut exit = Exit { record, is_admitted, detach_due: None, successor_takes_its_name, may_be_counted };
                exit.detach_due = detach_due(pod, &exit, may_detach, alarm);
                Box::new(exit)
            });
            tracked.has_touched_pods |= pod.exit.is_some();
        }
    }
    let alarm = &mut plan.alarm;
    let room = room(tracked, alarm);
    if state.room != room {
        state.room = room;
        // The policy has already run in this pass, and needs another to see the new room.
        alarm.wake_at(alarm.now + AT_ONCE);
    }
    tracked.guard = Some(state);
}

fn may_have_exits(tracked: &Tracked, workload: &Workload) -> bool {
    tracked.has_touched_pods || sets(workload).iter().any(|set| set.counted > set.wanted)
}

/// Its status still counts a pod that has left it, such as a detached one.
fn counts_a_lost_pod(tracked: &Tracked, set: &ReplicaSet) -> bool {
    set.counted > set.wanted.max(removal::count(requests::members(tracked, set).count()))
}

fn detach_due(pod: &TrackedPod, exit: &Exit, may_detach: bool, alarm: &Alarm) -> Option<Time> {
    // An evicted pod needs a replacement before it can pass the gate. A marked one is about to go as it is.
    let is_due = may_detach && (exit.is_admitted || exit.is_eviction()) && !pod.pod.detached && !pod.pod.notes.leaving;
    is_due.then(|| pod.exit.as_ref().and_then(|last| last.detach_due).unwrap_or(alarm.now))
}

fn room(tracked: &Tracked, alarm: &mut Alarm) -> Room {
    if !tracked.has_touched_pods {
        return Room::default();
    }
    let Some(workload) = tracked.visible() else { return Room::default() };
    let may_be_busy = |pod: &&TrackedPod| !pod.contact.is_idle() && !safety::cannot_work(pod, alarm);
    let leaving =
        tracked.present().filter(|pod| pod.pod.detached || pod.is_due_to_detach()).filter(may_be_busy).count();
    if leaving == 0 {
        return Room::default();
    }
    let stays = |pod: &&TrackedPod| pod.exit.is_none() && pod.pod.stage > Stage::Unscheduled;
    let successors = tracked.live().filter(stays).filter(|pod| is_newest(pod, workload)).count();
    Room { leaving: removal::count(leaving), successors: removal::count(successors) }
}

/// Has the webhook checked, if that is due. `is_awaited`: a lowering waits for nothing else.
pub fn check_webhook(tracked: &Tracked, goal: &Goal<'_>, is_awaited: bool, plan: &mut Plan<'_>) {
    if tracked.guard_mark().is_none() || tracked.visible().is_none() {
        return;
    }
    let need = if is_awaited {
        Need::ReliedOn
    } else if goal.is_busy || tracked.room().leaving > 0 {
        Need::Busy
    } else {
        Need::AtRest
    };
    let marked = || tracked.present().filter(|pod| pod.pod.notes.guard.is_some());
    let pod = || marked().min_by_key(|pod| pod.departure.is_some()).map(|pod| &pod.pod.name);
    plan.webhook.check(&tracked.id.namespace, need, pod, &mut plan.alarm);
}

/// The count that `replicas` may fall to with no pod proved, because the pods that go are leaving anyway, or because
/// nothing says which ReplicaSet would lose them. The webhook then keeps them until they are.
pub fn count_without_proofs(tracked: &Tracked, workload: &Workload, desired: u32) -> Option<u32> {
    if !removal::is_guarded(tracked, workload) {
        return None;
    }
    if removal::is_rolling(tracked, workload) {
        return Some(desired);
    }
    let staying = removal::count(tracked.live().filter(|pod| !pod.is_due_to_detach()).count());
    (staying < tracked.live_pods() && staying < workload.replicas).then_some(staying.max(desired))
}

/// Empty unless they can be seen.
pub fn sets(workload: &Workload) -> &[ReplicaSet] {
    match workload.replica_sets.as_deref() {
        Some(ReplicaSets::Seen(sets)) => sets,
        Some(ReplicaSets::Unseen(_)) | None => &[],
    }
}

fn is_newest(pod: &TrackedPod, workload: &Workload) -> bool {
    sets(workload).iter().any(|set| set.is_newest && set.uid == pod.pod.owner)
}

/// Recreate would start the new version beside a detached pod, and a StatefulSet could not reuse its name.
fn leaves_in_place(workload: &Workload) -> bool {
    workload.recreates || workload.removal != Removal::ByCost
}

fn may_detach(workload: &Workload) -> bool {
    workload.replica_sets.is_some() && !leaves_in_place(workload)
}

impl State {
    fn observe_sets(&mut self, workload: Option<&Workload>, now: Time) {
        // An outage that hides the Deployment too does not count.
        let sets = workload.and_then(|workload| workload.replica_sets.as_deref());
        let are_unseen = matches!(sets, Some(ReplicaSets::Unseen(_)));
        self.sets_unseen_since = are_unseen.then(|| self.sets_unseen_since.unwrap_or(now));
    }

    fn has_lost_its_sets(&self, alarm: &mut Alarm) -> bool {
        self.sets_unseen_since.is_some_and(|since| !alarm.waits_for(since + GIVES_UP_WITHOUT_SETS_AFTER))
    }
}

impl TrackedPod {
    fn is_due_to_detach(&self) -> bool {
        self.exit.as_ref().is_some_and(|exit| exit.detach_due.is_some())
    }
}

impl Tracked {
    /// What its pods should carry.
    pub(super) fn guard_mark(&self) -> Option<&Arc<GuardMark>> {
        self.guard.as_ref()?.mark.as_ref()
    }

    pub fn is_guard_working(&self) -> bool {
        self.guard.as_ref().is_some_and(|state| state.works)
    }

    /// As of the last pass.
    pub fn room(&self) -> Room {
        self.guard.as_ref().map_or_else(Room::default, |state| state.room)
    }

    /// The pods that the webhook has kept through a lower `replicas`. Raising that again to their number adds none.
    pub fn kept_pods(&self) -> u32 {
        let is_lowered = |workload: &Workload| {
            workload.replicas < self.live_pods() && !workload.rolling_out && !removal::is_rolling(self, workload)
        };
        if self.guard_mark().is_none() || !self.visible().is_some_and(is_lowered) {
            return 0;
        }
        let is_kept = |pod: &&TrackedPod| pod.pod.notes.guard.is_some() && !pod.is_due_to_detach();
        removal::count(self.live().filter(is_kept).count())
    }
}
