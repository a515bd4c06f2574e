//! Steps 2 and 3: what each pod's annotations should say, so that any later leader can carry on.

use std::sync::Arc;
use std::time::Duration;

use super::writing::Unseen;
use super::{Goal, Orders, TrackedPod};
use crate::action::{Change, Write};
use crate::rule::Workers;
use crate::time::Alarm;
use crate::worker::Subscription;
use crate::workload::{FenceRecord, Notes, WorkloadId};
use crate::{Action, Time};

/// The recorded queues are the ones that get restored, so they must come from a recent report.
pub const RECORD_FROM_REPORT_WITHIN: Duration = Duration::from_secs(2);

pub fn update(pod: &mut TrackedPod, workload: &WorkloadId, goal: &Goal<'_>, orders: &mut Orders) {
    let alarm = &mut orders.alarm;
    let notes = Notes {
        fence: record(pod, goal, alarm.now),
        leaving: pod.may_go() || pod.is_committed,
        protected: is_protected(pod, goal, alarm),
    };
    if notes == pod.pod.notes || !pod.writing.is_free(&pod.pod.version, alarm) {
        return;
    }
    pod.writing.start();
    if notes.leaving {
        pod.marking = Some(Unseen::new((), &pod.pod.version));
    }
    let change = Change::Annotate { pod: pod.pod.name.clone(), uid: pod.pod.uid.clone(), notes };
    orders.actions.push(Action::Write(Write { workload: workload.clone(), version: pod.pod.version.clone(), change }));
}

fn record(pod: &TrackedPod, goal: &Goal<'_>, now: Time) -> Option<Arc<FenceRecord>> {
    let chosen = pod.chosen_since.is_some();
    let Some(old) = &pod.pod.notes.fence else {
        let report = pod.answer_within(RECORD_FROM_REPORT_WITHIN, now).filter(|_| chosen)?;
        let (container, workers) = (pod.pod.container.clone()?, Workers::clone(goal.workers?));
        return Some(Arc::new(FenceRecord {
            container,
            workers,
            subscriptions: report.intake.to_vec(),
            since: now,
            lifted: false,
        }));
    };
    if pod.record().is_none() {
        return after_restart(pod, old, goal);
    }
    if chosen {
        let is_new = |taken: &&Subscription| !old.subscriptions.iter().any(|known| known.is_same_queue(taken));
        let added: Vec<_> =
            pod.answer().iter().flat_map(|report| report.intake.iter()).filter(is_new).cloned().collect();
        if !old.lifted && added.is_empty() {
            return Some(old.clone());
        }
        let subscriptions = [old.subscriptions.as_slice(), &added].concat();
        let since = if old.lifted { now } else { old.since };
        return Some(Arc::new(FenceRecord { subscriptions, since, lifted: false, ..FenceRecord::clone(old) }));
    }
    if !old.lifted {
        return Some(Arc::new(FenceRecord { lifted: true, ..FenceRecord::clone(old) }));
    }
    let keeps_checking =
        matches!(old.workers, Workers::Celery { .. }) && goal.workers.is_some_and(|now| **now == old.workers);
    (keeps_checking || !pod.restored).then(|| old.clone())
}

/// A new container starts unfenced, and its record is void. But only some of the pod's containers may be new, and the
/// kubelet reports a restart late, so a fence meant for the old container may have reached the new one. A worker that
/// takes no queue at all is therefore still ours to restore.
fn after_restart(pod: &TrackedPod, old: &Arc<FenceRecord>, goal: &Goal<'_>) -> Option<Arc<FenceRecord>> {
    let (Some(container), Some(report)) = (&pod.pod.container, pod.answer()) else {
        return (pod.runs() || goal.workers.is_some()).then(|| old.clone());
    };
    let some_survived = container.split(',').any(|id| old.container.split(',').any(|old_id| old_id == id));
    let is_ours = |recorded: &&Subscription| {
        let mut of_its_node = report.intake.iter().filter(|taken| taken.node == recorded.node).peekable();
        of_its_node.peek().is_none() || (some_survived && of_its_node.any(|taken| taken.is_same_queue(recorded)))
    };
    let subscriptions: Vec<_> = old.subscriptions.iter().filter(is_ours).cloned().collect();
    let carried = FenceRecord { container: container.clone(), subscriptions, ..FenceRecord::clone(old) };
    (!carried.subscriptions.is_empty()).then(|| Arc::new(carried))
}

fn is_protected(pod: &TrackedPod, goal: &Goal<'_>, alarm: &mut Alarm) -> bool {
    let Some(after) = goal.protect_after.filter(|_| pod.runs()) else { return false };
    let Some(heard) = pod.heard.as_ref().filter(|_| pod.silence().is_none()) else { return pod.pod.notes.protected };
    // A drain URL gives no ages, so there the time that the pod has been busy stands in.
    let oldest_began = heard.report.ages.iter().max().map(|&age| heard.at - age).or(heard.busy_since);
    oldest_began.is_some_and(|began| !alarm.is_before(began + after))
}
