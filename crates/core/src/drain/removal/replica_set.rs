//! One ReplicaSet. It takes unscheduled pods first, then pending ones, then unready ones, and only within each of
//! those stages goes by the deletion cost.
//!
//! Pods change stage at any moment, so all that are not ready must be safe to take, however few are to go.

use super::{Controller, Lowering, count, stalled_rollout};
use crate::drain::fitness::{self, Candidate};
use crate::drain::{Tracked, TrackedPod, Wait, safety};
use crate::time::Alarm;
use crate::workload::{Stage, Workload};

pub struct ReplicaSet;

/// It could go before a marked pod, or in its place.
pub fn goes_first(pod: &TrackedPod) -> bool {
    pod.pod.stage < Stage::Ready || pod.pod.own_cost == Some(i32::MIN)
}

fn is_unscheduled(pod: &TrackedPod) -> bool {
    pod.pod.stage == Stage::Unscheduled
}

impl Lowering for ReplicaSet {
    fn propose(&self, candidates: &mut Vec<Candidate<'_>>, _: &Workload, target: u32) -> Result<(), Wait> {
        let surplus = candidates.len().saturating_sub(target as usize);
        if surplus == 0 {
            candidates.clear();
            return Ok(());
        }
        if let Some(obstacle) = candidates.iter().find(|it| goes_first(it.pod) && it.is_working) {
            let wait = obstacle.as_obstacle();
            candidates.retain(|it| is_unscheduled(it.pod) && !it.is_working);
            return Err(wait);
        }
        let going_first = candidates.iter().filter(|it| goes_first(it.pod)).count();
        fitness::keep_best(candidates, surplus.max(going_first));
        Ok(())
    }

    fn lowest_safe_count(&self, tracked: &Tracked, workload: &Workload, _: u32, alarm: &mut Alarm) -> u32 {
        let (safe, others): (Vec<_>, Vec<_>) = tracked.live().partition(|pod| safety::is_safe_to_take(pod, alarm));
        if others.iter().any(|pod| is_unscheduled(pod) || pod.may_be_marked(alarm)) {
            return workload.replicas;
        }
        if others.iter().any(|pod| goes_first(pod)) {
            return tracked.live_pods() - count(safe.iter().filter(|pod| is_unscheduled(pod)).count());
        }
        count(others.len())
    }
}

impl Controller for ReplicaSet {
    fn is_removing(&self, tracked: &Tracked, workload: &Workload) -> bool {
        let pods = tracked.live_pods().max(workload.counted_pods);
        match &workload.rollout {
            // The guard protects every pod that a rollout removes, and may keep it until it has a successor.
            _ if super::is_guarded(tracked, workload) && super::is_rolling(tracked, workload) => false,
            Some(rollout) if super::is_rolling(tracked, workload) => {
                stalled_rollout::loses_pods(rollout, pods, tracked.ready_pods(), workload.replicas)
            }
            _ => pods > workload.replicas,
        }
    }

    fn counts_agree(&self, tracked: &Tracked, workload: &Workload) -> bool {
        // A pod that only the controller sees, or that it takes to be unready, would go first.
        workload.counted_pods <= tracked.live_pods()
            && workload.counted_ready.is_none_or(|ready| ready >= tracked.ready_pods())
    }
}
