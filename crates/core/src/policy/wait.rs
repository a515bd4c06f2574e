//! `wait`: the fewest pods that start 95% of the tasks within a goal.
//!
//! A pod costs nothing extra while it works, since the work has to be done anyway. What is wasted is start-up and idle
//! time. So [`plan`] lets a backlog stand as long as the goal allows, and follows four rules:
//!
//! 1. Add pods only when those that run or start will not reach some waiting task in time, and no sooner than that takes.
//! 2. Keep every pod that has a task to run, so that the backlog drains and leaves room for the next burst.
//! 3. Keep an idle pod if the steady load would have it started again at once.
//! 4. When a pod takes longer to start than a task may wait, no reaction is soon enough: keep a reserve for that load.
//!
//! Without a task time it asks for a slot for each task, which is always enough.

mod capacity;
mod plan;

use std::time::Duration;

use self::plan::Plan;
pub(super) use self::plan::{plan, pods_for_burst};
use super::Pass;
use super::estimate::{CLUMP_SECONDS, Estimates, batch_length};
use crate::decision::Stage;
use crate::reason::{self, Wait};
use crate::{Decision, Reason};

/// How often idle pods are weighed again, since the steady rate falls while nothing happens.
const KEPT_FOR: Duration = Duration::from_secs(1);

/// Gives the plan's reasons, has the alarm ring when time alone may change it, and returns its count.
pub(super) fn explain(pass: &mut Pass<'_>, plan: &Plan, estimates: &Estimates<'_>, goal: Duration) -> u32 {
    let Estimates { now, running, waiting, .. } = *estimates;
    let mut pods = plan.for_work;
    let reason = if estimates.task.is_some() && !estimates.is_stalled {
        Wait::Demand { pods, goal, waiting, running }
    } else {
        Wait::Fallback { pods, work: running + waiting, stalled: estimates.is_stalled }
    };
    pass.decision.reasons.insert(0, Reason::Wait(reason));
    if waiting > 0.0 {
        pass.alarm.wake_at(now + batch_length(goal));
    }
    if let Some(seconds) = plan.put_off {
        // Rounded up, so that the wait is over when the alarm rings.
        let until = now + Duration::from_secs_f64(seconds) + Duration::from_millis(1);
        pass.alarm.wake_at(until);
        pass.because(pods, Reason::Wait(Wait::PutOff { until: pass.alarm.on_wall_clock(until) }));
    }
    if plan.kept > pods {
        pass.alarm.wake_at(now + KEPT_FOR);
        pods = pass.because(plan.kept, Reason::Wait(Wait::KeptIdle { pods: plan.kept }));
    }
    if let Some((reserve, startup)) = plan.reserve.zip(estimates.startup.mean()) {
        if reserve > 0 {
            pass.alarm.wake_at(now + Duration::from_secs_f64(CLUMP_SECONDS));
        }
        pods = pass.because(pods.max(reserve), Reason::Wait(Wait::SlowStartup { goal, startup, reserve }));
    }
    let shown = reason::Estimates {
        task_seconds: estimates.task.map(|task| task.mean),
        arrivals_per_second: estimates.traffic.load(0.0, now).mean_rate,
        slots: estimates.slots as u32,
        caution: estimates.caution,
        startup_seconds: estimates.startup.mean(),
    };
    pass.because(pods, Reason::Wait(Wait::Estimates(shown)))
}

/// How often workers are asked while tasks wait. None of them is idle then, so their answers serve only the estimates.
pub(super) fn ask_every(goal: Duration) -> Duration {
    Duration::from_secs((goal.as_secs() / 8).clamp(1, 5))
}

/// Says so when a limit keeps a consumer from the pods that its goal takes.
pub(super) fn note_limit(decision: &mut Decision, goal: Duration) {
    let needed = decision.reasons.iter().filter_map(|reason| match reason {
        Reason::Wait(Wait::Demand { pods, .. } | Wait::Fallback { pods, .. }) => Some(*pods),
        Reason::Wait(Wait::SlowStartup { reserve, .. }) => Some(*reserve),
        _ => None,
    });
    let needed = needed.max().unwrap_or(0);
    // Windows and steps are not among these: they only delay, and the user asked for that.
    let lowers = |stage: Stage| decision.after(stage) < decision.after(Stage::ALL[stage as usize - 1]);
    let is_limited = [Stage::Brakes, Stage::Bounds, Stage::Budgets, Stage::Drain].into_iter().any(lowers)
        || decision.reasons.iter().any(|reason| matches!(reason, Reason::HotPartitions { .. }));
    if is_limited && decision.desired < needed {
        decision.reasons.push(Reason::Wait(Wait::Limited { goal, needed, pods: decision.desired }));
    }
}
