//! Best effort for workers that cannot be asked: have Kubernetes remove the pods that look the least busy.
//!
//! A source is asked how many messages each address holds. The pods that should go get a low deletion cost, so it
//! normally goes with them, and is taken off any that survive. Demand is decided anew in every pass meanwhile.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use super::{Goal, Plan, Tracked, Wait, removal};
use crate::workload::{Removal, Workload};
use crate::{Name, Time};

/// Ordering must not hold up a scale-in for longer.
const DEADLINE: Duration = Duration::from_secs(3);

/// The sources that have been asked. Consumers that shrink together share one answer.
#[derive(Debug, Default)]
pub struct Surveys {
    by_source: HashMap<Name, Survey>,
    /// Those to ask after this pass.
    pub due: Vec<Name>,
}

#[derive(Debug)]
struct Survey {
    asked: Time,
    /// Empty if the source could not say.
    answer: Option<(Time, HashMap<IpAddr, u64>)>,
}

impl Surveys {
    pub fn record(&mut self, source: &Name, by_peer: Option<HashMap<IpAddr, u64>>, now: Time) {
        if let Some(survey) = self.by_source.get_mut(source) {
            survey.answer = Some((now, by_peer.unwrap_or_default()));
        }
    }

    pub fn forget_old(&mut self, now: Time) {
        self.by_source.retain(|_, survey| now < survey.asked + 2 * DEADLINE);
    }

    /// An answer that came at `since` or later. The source is asked if none is on its way.
    fn answer(&mut self, source: &Name, since: Time, now: Time) -> Option<&HashMap<IpAddr, u64>> {
        let is_outdated = |survey: &Survey| survey.answer.as_ref().is_some_and(|(at, _)| *at < since);
        if self.by_source.get(source).is_none_or(is_outdated) {
            self.by_source.insert(source.clone(), Survey { asked: now, answer: None });
            self.due.push(source.clone());
        }
        self.by_source.get(source)?.answer.as_ref().map(|(_, by_peer)| by_peer)
    }
}

/// One lowering, whose pods are being put in order.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    from: u32,
    began: Time,
    /// The count that the pods were picked for.
    picked_for: Option<u32>,
}

/// Says which pods are preferred, and whether `replicas` may be lowered yet.
pub fn order(tracked: &mut Tracked, desired: Option<u32>, goal: &Goal<'_>, plan: &mut Plan<'_>) -> Result<(), Wait> {
    let Some(workload) = tracked.visible() else { return Ok(()) };
    let (from, now) = (workload.replicas, plan.alarm.now);
    let to = desired.filter(|to| (1..from).contains(to));
    let Some((to, source)) = to.and_then(|to| Some((to, source(tracked, workload, goal, plan)?))) else {
        if tracked.has_preferred && !removal::of(workload).is_removing(tracked, workload) {
            tracked.prefer(&[]);
        }
        tracked.ordering = None;
        return Ok(());
    };
    let last = tracked.ordering.filter(|round| round.from == from);
    let mut round = last.unwrap_or(Round { from, began: now, picked_for: None });
    let has_time = plan.alarm.waits_for(round.began + DEADLINE);
    if has_time
        && round.picked_for != Some(to)
        && let Some(by_peer) = plan.surveys.answer(source, round.began, now)
    {
        tracked.prefer(&least_busy(tracked, by_peer, to));
        round.picked_for = Some(to);
    }
    tracked.ordering = Some(round);
    let is_written = tracked.live().all(|pod| pod.pod.notes.preferred == pod.is_preferred);
    let is_done = round.picked_for == Some(to) && is_written;
    if is_done || !has_time { Ok(()) } else { Err(Wait::Ordering) }
}

/// The source to order the pods by. Where the user has given any of them a cost, that order stands.
fn source<'a>(tracked: &Tracked, workload: &Workload, goal: &Goal<'a>, plan: &Plan<'_>) -> Option<&'a Name> {
    let source = goal.order_by?;
    let is_useful = goal.workers.is_none()
        && workload.removal == Removal::ByCost
        && plan.settings.sources.0.get(source).is_some_and(|can| can.by_peer)
        && tracked.live().all(|pod| pod.pod.own_cost.is_none());
    is_useful.then_some(source)
}

/// The places of the pods that should go, sorted. None, if all look the same.
fn least_busy(tracked: &Tracked, by_peer: &HashMap<IpAddr, u64>, keep: u32) -> Vec<usize> {
    let held = |ip: Option<IpAddr>| ip.and_then(|ip| by_peer.get(&ip)).copied().unwrap_or(0);
    let live = tracked.pods.iter().enumerate().filter(|(_, pod)| pod.is_live());
    let mut pods: Vec<_> = live.map(|(at, pod)| (held(pod.pod.ip), pod.pod.stage, at)).collect();
    pods.sort_unstable();
    if pods.first().map(|pod| pod.0) == pods.last().map(|pod| pod.0) {
        return Vec::new();
    }
    let surplus = pods.len().saturating_sub(keep as usize);
    let mut places: Vec<_> = pods[..surplus].iter().map(|&(_, _, at)| at).collect();
    places.sort_unstable();
    places
}

impl Tracked {
    fn prefer(&mut self, places: &[usize]) {
        for (at, pod) in self.pods.iter_mut().enumerate() {
            pod.is_preferred = places.binary_search(&at).is_ok();
        }
        self.has_preferred = !places.is_empty();
    }
}
