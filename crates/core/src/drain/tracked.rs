//! One workload as last seen, with its pods and the writes that are on their way to it.

use std::time::Duration;

use super::custody::Custody;
use super::ordering::Round;
use super::pod::Activity;
use super::progress::Progress;
use super::replica_conflict::ReplicaConflict;
use super::resize::Batch;
use super::summary::Summary;
use super::writing::{Unseen, Writing};
use super::{TrackedPod, guard, safety};
use crate::action::{Change, Outcome, Write};
use crate::time::Alarm;
use crate::workload::{Pod, PodUsage, Stage, Workload, WorkloadId};
use crate::{Name, Time};

/// For so long, fences are still lifted from the pods of a workload that has no rule and cannot be seen.
const RELEASED_UNSEEN_WITHIN: Duration = Duration::from_secs(60);
/// After an outage, the watches of different kinds and namespaces come back within this time of each other.
const WATCHES_RETURN_WITHIN: Duration = Duration::from_secs(5);
const WRONG_POD_SHOWN_FOR: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    /// The cluster has said nothing of it yet.
    #[default]
    Awaited,
    /// It cannot be seen. It and its pods are taken to be as they last were, for however long that lasts.
    Lost,
    /// It does not exist. The pods that are left of it can be seen.
    Missing,
    /// It was lost until a moment ago, so others that are lost may be about to come back too.
    Regained,
    Steady,
}

#[derive(Debug)]
pub struct Tracked {
    pub id: WorkloadId,
    /// The consumers whose rule targets it.
    pub consumers: Vec<usize>,
    /// Sorted by name.
    pub pods: Vec<TrackedPod>,
    pub usage: Option<(Result<Vec<PodUsage>, Name>, Time)>,
    last_seen: Option<Workload>,
    /// Why it cannot be seen, and since when.
    invisible: Option<(Name, Time)>,
    is_missing: bool,
    regained_at: Option<Time>,
    /// The container that the rule names as the worker.
    worker_container: Option<Name>,
    live_pods: u32,
    ready_pods: u32,
    /// Those that are terminating or detached, and may still be working.
    outgoing_pods: u32,
    pub(super) writing: Writing,
    pub(super) raising: Option<Unseen<u32>>,
    pub(super) conflict: ReplicaConflict,
    pub(super) progress: Progress,
    pub(super) batch: Batch,
    /// A rollout has begun since the count was recorded. It may be over before the watch of pods shows it.
    pub(super) is_record_outdated: bool,
    pub(super) ordering: Option<Round>,
    /// Some pod may be preferred for removal.
    pub(super) has_preferred: bool,
    pub(super) custody: Custody,
    /// Some pod may be other than [untouched](TrackedPod::is_untouched). If none is, a pass need not visit them.
    pub(super) has_touched_pods: bool,
    /// Whatever changes a pod drops it.
    pub(super) summary: Option<Summary>,
    pub(super) guard: Option<Box<guard::State>>,
    /// Some pod has the guard's mark, or is leaving for it.
    pub(super) has_guard_notes: bool,
    /// The last running pod that was deleted during a scale-in without being marked, and when.
    wrong_pod: Option<(Name, Time)>,
}

impl Tracked {
    pub fn new(id: WorkloadId) -> Self {
        Self {
            id,
            consumers: Vec::new(),
            pods: Vec::new(),
            usage: None,
            last_seen: None,
            invisible: None,
            is_missing: false,
            regained_at: None,
            worker_container: None,
            live_pods: 0,
            ready_pods: 0,
            outgoing_pods: 0,
            writing: Writing::default(),
            raising: None,
            conflict: ReplicaConflict::default(),
            progress: Progress::default(),
            batch: Batch::default(),
            is_record_outdated: false,
            ordering: None,
            has_preferred: false,
            custody: Custody::default(),
            has_touched_pods: false,
            summary: None,
            guard: None,
            has_guard_notes: false,
            wrong_pod: None,
        }
    }

    pub fn set_worker_container(&mut self, name: Option<&Name>, now: Time) {
        if self.worker_container.as_ref() != name {
            self.worker_container = name.cloned();
            self.pods.iter_mut().for_each(|pod| pod.find_worker(name, now));
            self.count_pods();
        }
    }

    pub fn observe(&mut self, seen: Result<(Workload, Vec<Pod>), Name>, now: Time) {
        self.is_missing = false;
        let (workload, pods) = match seen {
            Ok(seen) => seen,
            Err(cause) => {
                self.invisible = Some((cause, self.invisible.as_ref().map_or(now, |(_, since)| *since)));
                return;
            }
        };
        // An earlier leader may have sent a lowering.
        if self.last_seen.is_none() && (workload.scale_in.is_some() || pods.iter().any(|pod| pod.notes.leaving)) {
            self.progress.begin_lowering();
        }
        let is_lowered = has_its_recorded_count(&workload);
        let is_resized = self.visible().is_none_or(|last| last.replicas != workload.replicas);
        let begins_to_roll = workload.rolling_out && self.visible().is_some_and(|last| !last.rolling_out);
        // The marked pods may have gone meanwhile, and the same lowering again would take those that replace them.
        let is_undone = !is_lowered && self.visible().is_some_and(has_its_recorded_count);
        self.is_record_outdated =
            workload.scale_in.is_some() && (self.is_record_outdated || begins_to_roll || is_undone);
        let pods_changed = self.replace_pods(pods, is_lowered, now);
        let has_fewer = self.visible().is_some_and(|last| workload.counted_pods < last.counted_pods);
        self.progress.observe_count(has_fewer && workload.counted_pods < self.live_pods(), pods_changed, now);
        self.progress.observe(workload.unobserved, is_resized || pods_changed, now);
        if self.progress.may_have_lowered() && safety::has_caught_up(self, &workload) {
            self.progress.end_lowerings();
        }
        if self.invisible.is_some() {
            self.invisible = None;
            self.regained_at = Some(now);
        }
        self.last_seen = Some(workload);
    }

    /// Follows the `observe` that gave the cause.
    pub fn observe_missing(&mut self, pods: Vec<Pod>, now: Time) {
        self.is_missing = true;
        self.last_seen = None;
        self.replace_pods(pods, false, now);
    }

    /// Returns whether a pod has come, or has been deleted.
    fn replace_pods(&mut self, mut pods: Vec<Pod>, is_lowered: bool, now: Time) -> bool {
        pods.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        // Most changes add and remove no pod, so those up to the first difference stay where they are.
        let in_place = self.pods.iter().zip(&pods).take_while(|(old, new)| old.pod.uid == new.uid).count();
        let mut has_changed = in_place != pods.len() || in_place != self.pods.len();
        let mut before = self.pods.split_off(in_place).into_iter().peekable();
        self.pods.reserve_exact(pods.len() - in_place);
        let (worker, was_visible) = (self.worker_container.as_ref(), self.visible().is_some());
        for (at, pod) in pods.into_iter().enumerate() {
            if at >= in_place {
                // Both lists are sorted by name, so the old pods that are skipped here have gone.
                while before.next_if(|old| old.pod.uid != pod.uid && old.pod.name <= pod.name).is_some() {}
                let Some(known) = before.next_if(|old| old.pod.uid == pod.uid) else {
                    self.has_preferred |= pod.notes.preferred;
                    self.pods.push(TrackedPod::new(pod, worker, was_visible, now));
                    continue;
                };
                self.pods.push(known);
            }
            let known = &mut self.pods[at];
            let is_deleted = pod.terminating && !known.pod.terminating;
            if is_deleted && is_lowered && known.runs() && !pod.notes.leaving && pod.notes.retirement.is_none() {
                self.wrong_pod = Some((pod.name.clone(), now));
            }
            has_changed |= is_deleted;
            known.observe(pod, worker, now);
        }
        if self.pods.capacity() > 2 * self.pods.len() {
            self.pods.shrink_to_fit();
        }
        self.count_pods();
        has_changed
    }

    fn count_pods(&mut self) {
        self.summary = None;
        self.live_pods = 0;
        self.ready_pods = 0;
        self.outgoing_pods = 0;
        self.has_guard_notes = false;
        for pod in &self.pods {
            let notes = &pod.pod.notes;
            self.has_touched_pods |= !pod.is_untouched();
            self.has_guard_notes |= notes.guard.is_some() || notes.retirement.is_some() || pod.pod.detached;
            if !pod.is_live() {
                self.outgoing_pods += u32::from(matches!(pod.activity(), Activity::Starting | Activity::Running));
            } else {
                self.live_pods += 1;
                self.ready_pods += u32::from(pod.pod.stage == Stage::Ready);
            }
        }
    }

    pub(super) fn forget_if_long_gone(&mut self, alarm: &mut Alarm) {
        let Some((_, since)) = self.invisible else { return };
        if self.consumers.is_empty() && !alarm.waits_for(since + RELEASED_UNSEEN_WITHIN) {
            self.observe_missing(Vec::new(), alarm.now);
        }
    }

    pub(super) fn watch_for_resets(&mut self, now: Time) {
        if let Some(workload) = &self.last_seen
            && !self.writing.is_in_flight()
        {
            self.conflict.observe(workload.replicas, &workload.version, workload.other_writer.as_ref(), now);
        }
    }

    pub fn record_outcome(&mut self, write: &Write, outcome: Outcome, now: Time) {
        match &write.change {
            Change::Annotate { pod, uid, .. } | Change::Detach { pod, uid, .. } | Change::Remove { pod, uid, .. } => {
                if let Some(pod) = self.pod_mut(pod, uid) {
                    pod.writing.finish(&write.version, &outcome, now);
                    if let Some(marking) = &mut pod.marking {
                        marking.finish(&outcome, now);
                    }
                }
                return;
            }
            Change::Scale { from, to, .. } => {
                if to < from && outcome == Outcome::Conflict {
                    self.progress.cancel_lowering();
                }
                if let Some(raising) = &mut self.raising {
                    raising.finish(&outcome, now);
                }
                self.conflict.wrote((outcome == Outcome::Done).then_some(*to), &write.version);
            }
            Change::RecordScaleIn(_) => {}
        }
        self.writing.finish(&write.version, &outcome, now);
    }

    pub fn pod_mut(&mut self, name: &Name, uid: &Name) -> Option<&mut TrackedPod> {
        self.summary = None;
        let at = self.pods.binary_search_by(|pod| pod.pod.name.cmp(name)).ok()?;
        self.pods.get_mut(at).filter(|pod| pod.pod.uid == *uid)
    }

    pub fn summary(&self) -> Option<&Summary> {
        if self.has_touched_pods { None } else { self.summary.as_ref() }
    }

    pub(super) fn summarise(&mut self) {
        if self.has_touched_pods {
            self.summary = None;
        } else if self.summary.is_none() {
            self.summary = Summary::of(&self.pods);
        }
    }

    pub fn visible(&self) -> Option<&Workload> {
        if self.invisible.is_some() { None } else { self.last_seen.as_ref() }
    }

    pub fn is_lost(&self) -> bool {
        self.invisible.is_some()
    }

    pub fn visibility(&self, alarm: &mut Alarm) -> Visibility {
        match (&self.invisible, &self.last_seen) {
            (Some(_), _) if self.is_missing => Visibility::Missing,
            (Some(_), _) => Visibility::Lost,
            (None, None) => Visibility::Awaited,
            _ if self.regained_at.is_some_and(|at| alarm.waits_for(at + WATCHES_RETURN_WITHIN)) => Visibility::Regained,
            _ => Visibility::Steady,
        }
    }

    pub fn why_invisible(&self) -> Name {
        self.invisible
            .as_ref()
            .map_or_else(|| format!("{} has not been seen yet", self.id).into(), |(why, _)| why.clone())
    }

    /// The pods that the workload counts.
    pub fn live(&self) -> impl Iterator<Item = &TrackedPod> {
        self.pods.iter().filter(|pod| pod.is_live())
    }

    /// Those, and the detached ones.
    pub fn present(&self) -> impl Iterator<Item = &TrackedPod> {
        self.pods.iter().filter(|pod| !pod.pod.terminating)
    }

    pub fn live_pods(&self) -> u32 {
        self.live_pods
    }

    pub fn ready_pods(&self) -> u32 {
        self.ready_pods
    }

    /// The terminating and detached pods that may still be working.
    pub fn outgoing_pods(&self) -> u32 {
        self.outgoing_pods
    }

    /// `replicas`, or more if a write that raises it may have landed.
    pub fn promised(&self, alarm: &mut Alarm) -> u32 {
        let Some(workload) = &self.last_seen else { return 0 };
        let raising = self.raising.as_ref().filter(|raising| raising.may_have_landed(&workload.version, alarm));
        raising.map_or(0, |raising| raising.value).max(workload.replicas)
    }

    /// Pods beyond `replicas` that may still be working: a rollout's surge, and those on their way out.
    pub fn lingering(&self) -> u32 {
        let replicas = self.last_seen.as_ref().map_or(0, |workload| workload.replicas);
        self.live_pods.saturating_sub(replicas) + self.outgoing_pods
    }

    pub fn occupied(&self, alarm: &mut Alarm) -> u32 {
        self.promised(alarm).saturating_add(self.lingering())
    }

    pub(super) fn wrong_pod(&self, alarm: &mut Alarm) -> Option<&Name> {
        self.wrong_pod.as_ref().filter(|(_, at)| alarm.waits_for(*at + WRONG_POD_SHOWN_FOR)).map(|(pod, _)| pod)
    }

    /// The pods whose notes are ours to change.
    fn own_pods(&self) -> impl Iterator<Item = &TrackedPod> {
        self.present().filter(|pod| self.custody.is_ours() && pod.pod.notes.unknown_fence.is_none())
    }

    pub fn has_fences(&self) -> bool {
        let is_recorded = self.custody.is_ours() && self.visible().is_some_and(|workload| workload.scale_in.is_some());
        // The fence of a pod that leaves for the guard is not one to lift.
        is_recorded || self.own_pods().any(|pod| pod.may_be_fenced() && !pod.is_retiring())
    }

    /// It has no rule, and nothing of ours is left on it.
    pub fn is_released(&self) -> bool {
        let was_looked_for = self.last_seen.is_some() || self.invisible.is_some();
        self.consumers.is_empty()
            && was_looked_for
            && !self.writing.is_in_flight()
            && !self.has_fences()
            && self.own_pods().all(|pod| pod.pod.notes.is_empty() && !pod.pod.detached && !pod.writing.is_in_flight())
    }
}

fn has_its_recorded_count(workload: &Workload) -> bool {
    workload.scale_in.is_some_and(|count| workload.replicas <= count)
}
