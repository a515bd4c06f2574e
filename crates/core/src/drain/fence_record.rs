//! The record of a fence: written before the fence is sent, and removed only after it is seen to be undone.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::phase::Cause;
use super::{Goal, TrackedPod};
use crate::Time;
use crate::reading::Catalog;
use crate::rule::Workers;
use crate::time::Moment;
use crate::worker::{Report, Subscription};
use crate::workload::FenceRecord;

/// The recorded queues are the ones that get restored, so they must come from a recent report.
const RECORD_FROM_REPORT_WITHIN: Duration = Duration::from_secs(2);

pub fn wanted(pod: &TrackedPod, goal: &Goal<'_>, sources: &Catalog, moment: Moment) -> Option<Arc<FenceRecord>> {
    let Some(old) = &pod.pod.notes.fence else { return first(pod, goal, moment) };
    if pod.record().is_none() {
        return after_restart(pod, old, goal);
    }
    if pod.phase.is_leaving() {
        return Some(renewed(pod, old, moment));
    }
    if !old.lifted {
        return Some(Arc::new(FenceRecord { lifted: true, ..FenceRecord::clone(old) }));
    }
    let is_still_checked = old.workers.abilities().forgets_restored_queues
        && goal.workers.is_some_and(|rules| **rules == workers(old, goal.workers, sources));
    (is_still_checked || !pod.contact.is_restored).then(|| old.clone())
}

/// A fence is undone the way it was made, even if the rule has changed since. But its source may have been renamed.
pub fn workers(record: &FenceRecord, of_the_rule: Option<&Arc<Workers>>, sources: &Catalog) -> Workers {
    match record.workers.source() {
        Some(source) if !sources.0.contains_key(source) => {
            record.workers.through(sources.resolve(of_the_rule.and_then(|workers| workers.source())))
        }
        _ => record.workers.clone(),
    }
}

/// A recent answer that came after the pod was chosen. On an older one we would fence pods that have taken a task since,
/// and a worker that is unfenced while busy prefetches a second task, which then waits behind the first.
pub fn answer_to_fence_on(pod: &TrackedPod, now: Time) -> Option<&Report> {
    pod.contact.answer_within(now.since(pod.departure?.since).min(RECORD_FROM_REPORT_WITHIN), now)
}

fn first(pod: &TrackedPod, goal: &Goal<'_>, Moment { now, wall }: Moment) -> Option<Arc<FenceRecord>> {
    let (report, workers) = (answer_to_fence_on(pod, now)?, goal.workers?);
    // Its task may take hours, in which the pod could be wanted again, and another could turn idle.
    let is_for_scale_in = pod.departure?.cause == Cause::ScaleIn;
    if is_for_scale_in && workers.abilities().has_final_fence && report.load() > 0 {
        return None;
    }
    Some(Arc::new(FenceRecord {
        subscriptions: report.intake.to_vec(),
        container: pod.container_id.clone()?,
        workers: Workers::clone(workers),
        since: wall,
        lifted: false,
    }))
}

/// The record of a pod that is chosen again, or whose workers have added a queue.
fn renewed(pod: &TrackedPod, old: &Arc<FenceRecord>, Moment { now, wall }: Moment) -> Arc<FenceRecord> {
    let is_new = |taken: &&Subscription| !old.subscriptions.iter().any(|known| known.is_same_queue(taken));
    let added: Vec<_> = pod.answer().iter().flat_map(|report| report.intake.iter()).filter(is_new).cloned().collect();
    let is_due = if old.lifted { answer_to_fence_on(pod, now).is_some() } else { !added.is_empty() };
    if !is_due {
        return old.clone();
    }
    let subscriptions = [old.subscriptions.as_slice(), &added].concat();
    let since = if old.lifted { wall } else { old.since };
    Arc::new(FenceRecord { subscriptions, since, lifted: false, ..FenceRecord::clone(old) })
}

/// A new container starts unfenced, and the old record says nothing about it. But the kubelet reports a restart late,
/// so commands meant for the old container may have reached the new one. So the record is made anew: with the queues
/// that a worker takes now or, if it takes none, with those that it had.
fn after_restart(pod: &TrackedPod, old: &Arc<FenceRecord>, goal: &Goal<'_>) -> Option<Arc<FenceRecord>> {
    let (Some(container), Some(report)) = (&pod.container_id, pod.answer()) else {
        return (pod.runs() || goal.workers.is_some()).then(|| old.clone());
    };
    let workers_of = |queues: &[Subscription]| queues.iter().map(|queue| &queue.node).collect::<BTreeSet<_>>().len();
    // Some workers get a random name at each start. If as many consume as before, a missing name is a renamed worker,
    // not a fenced one.
    let some_take_nothing = workers_of(&report.intake) < workers_of(&old.subscriptions);
    let takes_nothing =
        |had: &&Subscription| some_take_nothing && report.intake.iter().all(|taken| taken.node != had.node);
    let subscriptions = report.intake.iter().chain(old.subscriptions.iter().filter(takes_nothing)).cloned().collect();
    Some(Arc::new(FenceRecord { container: container.clone(), subscriptions, ..FenceRecord::clone(old) }))
}
