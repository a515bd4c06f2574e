//! Which pods Kubernetes wants gone.
//!
//! The webhook notes evictions and a StatefulSet's deletions on the pod. A ReplicaSet names another pod each time that
//! it is refused, so there only its surplus counts, and the pods are picked here.
//!
//! Dropping a request is always safe: the pod stays marked, and whoever wanted it gone asks again.

use std::sync::Arc;
use std::time::Duration;

use super::{State, may_detach, sets, stateful_set};
use crate::drain::fitness::{self, Candidate};
use crate::drain::{Goal, Plan, Tracked, TrackedPod, removal};
use crate::guard::{Retirement, RetirementCause};
use crate::rule::Guard;
use crate::time::Alarm;
use crate::workload::{Removal, ReplicaSet, Workload};

/// A pod that has no replacement goes back to work if a disruption budget keeps it for this long.
const EVICTION_TRIED_FOR: Duration = Duration::from_secs(300);
/// The watch of ReplicaSets may be this far behind that of pods.
const SETS_LAG_FOR: Duration = Duration::from_secs(3);

/// For each pod, in their order.
pub type Records = Vec<Option<Arc<Retirement>>>;

pub fn find(
    tracked: &Tracked,
    workload: &Workload,
    state: &mut State,
    desired: Option<u32>,
    goal: &Goal<'_>,
    plan: &mut Plan<'_>,
) -> Records {
    let (leaving_for_good, alarm) = (plan.leaving_for_good, &mut plan.alarm);
    let (mark, last_dropped) = (state.mark.as_deref(), &mut state.last_dropped);
    let timeout = mark.map_or(Guard::default().timeout, |mark| mark.timeout);
    // A count that somebody has lowered by hand is restored first. Then no pod need leave.
    let restored = desired.filter(|&desired| desired > workload.replicas && tracked.writing.failure(alarm).is_none());
    let record = |pod: &TrackedPod| {
        if pod.pod.terminating || pod.pod.notes.unknown_fence.is_some() {
            return None;
        }
        let noted = pod.pod.notes.retirement.clone();
        if pod.pod.detached {
            return noted
                .or_else(|| earlier_pick(pod))
                .or_else(|| Some(new_retirement(RetirementCause::Rollout, timeout, alarm)));
        }
        if mark.is_none() {
            return if leaving_for_good { noted } else { None };
        }
        match (noted, workload.removal) {
            (Some(noted), _) if noted.cause == RetirementCause::Eviction => {
                (may_detach(workload) || !is_kept_by_a_budget(pod, alarm)).then_some(noted)
            }
            (Some(_), Removal::ByOrdinal { first }) => {
                let place = pod.pod.place(first);
                let is_being_restored = (workload.replicas..restored.unwrap_or(0)).contains(&place);
                if is_being_restored { None } else { stateful_set::request(pod, place, workload, last_dropped, alarm) }
            }
            (None, Removal::ByOrdinal { .. }) => None,
            (noted, _) => noted.or_else(|| earlier_pick(pod)),
        }
    };
    let mut records: Records = tracked.pods.iter().map(record).collect();
    if mark.is_some() {
        for set in sets(workload) {
            drop_beyond_surplus(tracked, set, &mut records);
            let is_being_restored = restored.is_some() && !removal::is_rolling(tracked, workload);
            if !workload.unobserved && !is_being_restored {
                pick_surplus(tracked, set, timeout, goal, &mut records, alarm);
            }
        }
    }
    records
}

/// A pick of an earlier pass, which may not be written yet.
fn earlier_pick(pod: &TrackedPod) -> Option<Arc<Retirement>> {
    pod.exit.as_ref().filter(|exit| !exit.is_eviction()).map(|exit| exit.record.clone())
}

fn new_retirement(cause: RetirementCause, timeout: Duration, alarm: &Alarm) -> Arc<Retirement> {
    let since = alarm.on_wall_clock(alarm.now);
    Arc::new(Retirement { cause, since, until: since + timeout })
}

fn is_kept_by_a_budget(pod: &TrackedPod, alarm: &mut Alarm) -> bool {
    pod.writing.postponed().is_some_and(|(_, since)| !alarm.waits_for(since + EVICTION_TRIED_FOR))
}

pub fn members<'a>(tracked: &'a Tracked, set: &'a ReplicaSet) -> impl Iterator<Item = (usize, &'a TrackedPod)> {
    tracked.pods.iter().enumerate().filter(|(_, pod)| pod.is_live() && pod.pod.owner == set.uid)
}

/// It is so new that its ReplicaSet may have been scaled up for it without our watch showing that yet.
fn is_new(pod: &TrackedPod, alarm: &mut Alarm) -> bool {
    alarm.waits_for(pod.first_seen + SETS_LAG_FOR)
}

/// Drops the requests beyond the set's surplus, which shrinks after a rollback, for example. Evictions always stay.
fn drop_beyond_surplus(tracked: &Tracked, set: &ReplicaSet, records: &mut Records) {
    let surplus = members(tracked, set).count().saturating_sub(set.wanted as usize);
    let mut leaving: Vec<_> = members(tracked, set).filter(|&(at, _)| records[at].is_some()).collect();
    let is_evicted =
        |record: &Option<Arc<Retirement>>| record.as_ref().is_some_and(|it| it.cause == RetirementCause::Eviction);
    // Evicted pods keep their request first, and then those that are already fenced.
    leaving.sort_by_key(|&(at, pod)| (!is_evicted(&records[at]), pod.fence().is_none()));
    for &(at, _) in leaving.iter().skip(surplus) {
        if !is_evicted(&records[at]) {
            records[at] = None;
        }
    }
}

fn pick_surplus(
    tracked: &Tracked,
    set: &ReplicaSet,
    timeout: Duration,
    goal: &Goal<'_>,
    records: &mut Records,
    alarm: &mut Alarm,
) {
    // The set and its pods come from two watches. Only a surplus that both show is real.
    let pods = members(tracked, set).filter(|(_, pod)| !is_new(pod, alarm)).count().min(set.counted as usize);
    let leaving = members(tracked, set).filter(|&(at, _)| records[at].is_some()).count();
    let missing = pods.saturating_sub(set.wanted as usize).saturating_sub(leaving);
    // After a scale-in of ours the controller takes the marked pods by itself, unless it is refused another.
    let has_marked_pods = members(tracked, set).any(|(at, pod)| pod.pod.notes.leaving && records[at].is_none());
    if missing == 0 || (has_marked_pods && !tracked.progress.has_paused(alarm)) {
        return;
    }
    let is_free = |it: &Candidate<'_>| {
        it.pod.pod.owner == set.uid && records[it.at].is_none() && it.pod.pod.notes.unknown_fence.is_none()
    };
    let mut candidates = fitness::candidates(tracked, goal, alarm);
    candidates.retain(|it| is_free(it) && !is_new(it.pod, alarm));
    fitness::keep_fittest(&mut candidates, missing);
    let cause = if set.is_newest { RetirementCause::Scale } else { RetirementCause::Rollout };
    for candidate in candidates {
        records[candidate.at] = Some(new_retirement(cause, timeout, alarm));
    }
}
