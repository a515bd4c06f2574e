//! From estimates to a count, as a pure function.

use std::time::Duration;

use super::capacity::Capacity;
use crate::policy::estimate::{Estimates, Pods, TaskEstimate, Z_95, allowed_seconds, batch_length};
use crate::policy::round_up;

/// What giving up a pod and starting another costs beyond the start-up: its shutdown, and a change for everyone to see.
const CHURN_SECONDS: f64 = 3.0;
/// The last pod stays while this many tasks arrive in the time that replacing it takes. With fewer, tasks that gather
/// for one start cost clearly less.
const TASKS_PER_RESTART: f64 = 3.0;
/// A pod stays while the steady load fills this much of it.
const WORTH_KEEPING: f64 = 0.75;
/// A pause of this many mean gaps comes by chance once in 150.
const MEAN_GAPS_OF_PATIENCE: f64 = 5.0;
/// A pod is put off if so many more tasks are expected within the goal, and if the goal leaves so many seconds for it.
const WORTH_WAITING_FOR: f64 = 0.5;
const SHORTEST_DELAY: f64 = 10.0;
/// Where a new pod would be late, one is kept while a task is expected within this many start-ups.
const START_UPS_WORTH_WAITING: f64 = 10.0;
/// The steady rate is known about this well, and a reserve that followed its noise would start pods for nothing.
const RATE_ERROR: f64 = 0.3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    /// For the tasks that are there.
    pub for_work: u32,
    /// Some more are needed for them, but only after this many seconds.
    pub put_off: Option<f64>,
    /// The pods that stay even if they are idle.
    pub kept: u32,
    /// For tasks to come. `None` while a pod that is started for a task is in time for it.
    pub reserve: Option<u32>,
    /// The work that one pod can start within the goal.
    pub work_per_pod: f64,
}

/// `own` is the pods that the consumer has, without spare ones.
pub fn plan(estimates: &Estimates<'_>, own: u32, goal: Duration) -> Plan {
    let Estimates { slots, running, waiting, .. } = *estimates;
    let (allowed, pods_for) = (allowed_seconds(goal), |tasks: f64| round_up(tasks / slots));
    let one_slot_each = pods_for(running + waiting).saturating_add(estimates.pods.blocked + estimates.unfit);
    let mut plan = Plan { for_work: one_slot_each, work_per_pod: slots, ..Plan::default() };

    if let Some(mut task) = estimates.task
        && !estimates.is_stalled
    {
        task.bounded *= estimates.caution;
        let startup = planned_startup(estimates, goal);
        let capacity = Capacity { pods: &estimates.pods, slots, running, startup, estimate: task, confidence: Z_95 };
        let (missing, put_off) = pods_to_add(estimates, capacity, goal);
        plan.for_work = own.saturating_add(missing).max(pods_for(running)).min(one_slot_each);
        if plan.for_work < one_slot_each {
            plan.put_off = put_off;
        }
        plan.work_per_pod *= 1.0 + allowed / task.bounded;
    }
    match estimates.startup.mean() {
        Some(startup) if startup > allowed => plan.reserve = Some(reserve(estimates, own, startup, plan.work_per_pod)),
        Some(startup) => plan.kept = worth_keeping(estimates, startup).min(own),
        None => {}
    }
    plan
}

/// The pods that have to be ready for `tasks` that arrive over `seconds`.
pub fn pods_for_burst(tasks: f64, seconds: f64, task: TaskEstimate, slots: f64, goal: Duration) -> u32 {
    let capacity =
        Capacity { pods: &Pods::default(), slots, running: 0.0, startup: 0.0, estimate: task, confidence: Z_95 };
    capacity.pods_missing(tasks, seconds + allowed_seconds(goal), 0.0)
}

/// Half the goal until a pod has been seen to start. The margin for slow starts can use up the time that is allowed,
/// which means a slot for each task, but only the mean can put the goal out of reach.
fn planned_startup(estimates: &Estimates<'_>, goal: Duration) -> f64 {
    let known = estimates.startup.mean().zip(estimates.startup.slow());
    known.map_or(goal.as_secs_f64() / 2.0, |(mean, slow)| slow.min(allowed_seconds(goal).max(mean)))
}

/// The pods to add now, and after how many seconds to add one that can wait.
fn pods_to_add(estimates: &Estimates<'_>, capacity: Capacity<'_>, goal: Duration) -> (u32, Option<f64>) {
    // A new pod cannot help a task that is due before it is ready, and is a waste if it must do all its good in its
    // first instant. So every batch is given a start-up time, and half of what the goal leaves beside one.
    let (allowed, startup) = (allowed_seconds(goal), capacity.startup);
    let least = startup + if allowed >= startup { (allowed - startup) / 2.0 } else { allowed };
    let batches = || estimates.backlog.batches(estimates.now).map(|(tasks, waited)| (tasks, allowed - waited));
    let missing = batches().map(|(tasks, left)| capacity.pods_missing(tasks, left.max(least), 0.0)).max().unwrap_or(0);
    if startup > allowed {
        // The tasks that come while a pod starts are late whatever is done. Those after them need not be.
        let until = startup + allowed;
        let to_come = estimates.traffic.load(2.0 * startup, estimates.now).steady_rate * until;
        let is_behind = estimates.waiting * until > to_come * allowed;
        let tasks = if is_behind { estimates.waiting + to_come.floor() } else { 0.0 };
        return (missing.max(capacity.pods_missing(tasks, until + allowed, 0.0)), None);
    }
    // The first task of a batch has waited longer than its last.
    let last_moment = startup + batch_length(goal).as_secs_f64();
    // The count of a few tasks is uncertain, but there is time to see how they go and to add a pod then.
    let capacity = Capacity { confidence: 0.0, ..capacity };
    let is_small = || batches().all(|(tasks, left)| capacity.pods_missing(tasks, left.max(least), 0.0) <= 1);
    if missing > 2 || !is_small() || allowed - last_moment < SHORTEST_DELAY || !pays_to_put_off(estimates, allowed) {
        return (missing, None);
    }
    let short_of_a_pod =
        batches().filter(|&(tasks, left)| left >= startup && capacity.pods_missing(tasks, left, 0.0) > 0);
    let delays = short_of_a_pod.map(|(tasks, left)| {
        let still_one_pod = |delay: &f64| *delay > 0.0 && capacity.pods_missing(tasks, left, *delay) == 1;
        [left - last_moment, (left - last_moment) / 2.0].into_iter().find(still_one_pod).unwrap_or(0.0)
    });
    match delays.reduce(f64::min) {
        Some(delay) if delay > 0.0 => (0, Some(delay)),
        Some(_) => (1, None),
        None => {
            (u32::from(batches().any(|(tasks, left)| capacity.pods_missing(tasks, left.max(least), 0.0) > 0)), None)
        }
    }
}

/// Only if a running task may end meanwhile, or more may come to share the start-up.
fn pays_to_put_off(estimates: &Estimates<'_>, allowed: f64) -> bool {
    let expected = estimates.traffic.load(allowed, estimates.now).steady_rate * allowed;
    estimates.startup.mean().is_some() && (estimates.running > 0.0 || expected >= WORTH_WAITING_FOR)
}

/// The pods that would be started again so soon that giving them up saves nothing.
fn worth_keeping(estimates: &Estimates<'_>, startup: f64) -> u32 {
    let restart = startup + CHURN_SECONDS;
    let load = estimates.traffic.load(restart, estimates.now);
    if (load.pause - CHURN_SECONDS) * load.steady_rate > MEAN_GAPS_OF_PATIENCE {
        return 0;
    }
    let busy_pods = estimates.task.map_or(0.0, |task| load.steady_rate * task.mean / estimates.slots);
    let keeps_the_last = load.steady_rate * restart >= TASKS_PER_RESTART;
    ((busy_pods + 1.0 - WORTH_KEEPING) as u32).max(keeps_the_last.into())
}

/// No reaction is soon enough, so the steady load needs pods that are there already.
fn reserve(estimates: &Estimates<'_>, own: u32, startup: f64, work_per_pod: f64) -> u32 {
    // Pods that are given up for a pause of two start-ups idle as long as they then start.
    let load = estimates.traffic.load(2.0 * startup, estimates.now);
    let staffed = |rate: f64| {
        let busy = estimates.task.map_or(0.0, |task| rate * task.mean);
        // Square-root staffing: Poisson arrivals keep `busy` slots busy, give or take its square root.
        let pods = round_up((busy + Z_95 * busy.sqrt()) / estimates.slots);
        let is_rare = rate * startup * START_UPS_WORTH_WAITING < 1.0;
        let is_too_few = pods == 1 && load.usual_clump > 2.0 * work_per_pod && rate * startup < 1.0;
        if is_rare || is_too_few { 0 } else { pods.max(1) }
    };
    staffed(load.steady_rate).max(staffed(load.steady_rate * (1.0 + RATE_ERROR)).min(own))
}
