//! From what is observed to what it means: how long tasks take, how many a pod runs, how soon a new pod starts, how fast
//! tasks arrive, and how long they have waited. Nothing here chooses a count.

mod backlog;
mod caution;
mod endings;
mod flow;
mod line;
mod pods;
mod slots;
mod startup;
mod task_time;
mod traffic;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::backlog::{Backlog, batch_length};
use self::caution::Caution;
use self::endings::Endings;
pub use self::flow::Flow;
use self::line::Line;
pub use self::pods::Pods;
use self::slots::Slots;
pub use self::startup::Startup;
pub use self::task_time::TaskEstimate;
use self::task_time::{Sample, TaskTime};
pub use self::traffic::{CLUMP_SECONDS, Traffic};
use super::work::Tally;
use crate::drain::Tracked;
use crate::learned::is_amount;
use crate::time::{Alarm, Moment};
use crate::usage::Usage;
use crate::worker::Report;
use crate::{Rule, Time};

/// 95% of a normal distribution lies below this many standard deviations.
pub const Z_95: f64 = 1.645;
/// A task has waited for a reading before it is seen, and its pod for a write before it is seen.
const REACTION_SECONDS: f64 = 1.0;
/// How far the estimates look, for a rule with no goal.
const HORIZON: Duration = Duration::from_secs(30);
/// Brokers refresh their counters every few seconds, so a shorter silence proves nothing.
const SHORTEST_STALL: Duration = Duration::from_secs(10);
/// Traffic that was saved longer ago says nothing of the present.
const TRAFFIC_LASTS: Duration = Duration::from_secs(300);

/// What one pass shows of a consumer.
pub struct Observation<'a> {
    pub rule: &'a Rule,
    pub tally: &'a Tally,
    pub tracked: &'a Tracked,
    pub current: u32,
    /// In the last pass, some limit kept it below its demand.
    pub was_held: bool,
}

pub struct Estimates<'a> {
    pub now: Time,
    pub pods: Pods,
    /// Pods that have never taken a task, and that the waiting ones cannot count on.
    pub unfit: u32,
    /// Tasks that one pod runs at once.
    pub slots: f64,
    pub running: f64,
    /// With what workers have prefetched.
    pub waiting: f64,
    /// Since the last pass.
    pub arrived: f64,
    pub ended: f64,
    pub task: Option<TaskEstimate>,
    /// No task has ended for so long that `task` cannot be trusted.
    pub is_stalled: bool,
    /// Plan for tasks that take this many times as long.
    pub caution: f64,
    pub startup: Startup,
    /// Another pass would change nothing, unless a reading does.
    pub is_settled: bool,
    pub backlog: &'a Backlog,
    pub traffic: &'a Traffic,
}

/// The seconds of a goal that are left once Tidegate has reacted.
pub fn allowed_seconds(goal: Duration) -> f64 {
    (goal.as_secs_f64() - REACTION_SECONDS).max(goal.as_secs_f64() / 2.0)
}

#[derive(Debug, Default)]
pub struct Estimator {
    task_time: TaskTime,
    startup: Startup,
    /// What the workers last said, which outlasts them.
    reported_slots: Option<f64>,
    slots: Slots,
    /// Its workers have been seen to hold tasks that they do not run yet.
    prefetches: bool,
    endings: Endings,
    line: Line,
    traffic: Traffic,
    backlog: Backlog,
    caution: Caution,
    /// Since when pods have had work and no task has ended.
    quiet_since: Option<Time>,
    /// The last pass: its time, and the tasks that had been taken if that was known.
    previous: (Time, Option<f64>),
}

/// The part of an [`Estimator`] that is worth keeping for the next leader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Retained {
    task_time: Sample,
    startup: Startup,
    reported_slots: Option<f64>,
    held_per_pod: Option<f64>,
    /// On the wall clock.
    traffic: Traffic,
}

impl Retained {
    pub fn is_plausible(&self) -> bool {
        let mut slots = self.reported_slots.into_iter().chain(self.held_per_pod);
        self.task_time.figures().into_iter().chain(self.startup.figures()).all(is_amount)
            && slots.all(|slots| is_amount(slots) && slots >= 0.5)
            && self.traffic.is_plausible(is_amount)
    }
}

impl Estimator {
    /// Two successive reports of one container.
    pub fn hear(&mut self, rule: &Rule, before: &Report, after: &Report, apart: Duration, usage: &mut Usage) {
        self.task_time.hear(before, after, apart, rule.wait.unwrap_or(HORIZON));
        self.prefetches |= after.held > 0 && after.slots.is_some_and(|slots| after.running >= slots);
        let mean = self.task_time.estimate().map(|estimate| estimate.mean);
        self.endings.hear(before, after, apart, mean, |seconds, tasks| usage.record_ends(seconds, tasks));
    }

    pub fn observe(&mut self, seen: &Observation<'_>, usage: &mut Usage, alarm: &mut Alarm) -> Estimates<'_> {
        let (Observation { rule, tally, .. }, now) = (seen, alarm.now);
        let goal = rule.wait.unwrap_or(HORIZON);
        let pods = pods::count(seen, goal, self.previous.0..now, &mut self.startup);
        self.previous.0 = now;
        self.reported_slots = if rule.workers.is_some() { pods.reported_slots.or(self.reported_slots) } else { None };
        let occupied = pods.serving + seen.tracked.lingering();
        let slots = self.reported_slots.unwrap_or_else(|| self.slots.observe(occupied, tally, now));
        let all_slots = f64::from(pods.serving) * slots;
        // What workers have prefetched still waits.
        let running = (tally.work - tally.waiting).clamp(0.0, all_slots);
        let waiting = tally.work - running;

        if !rule.has_counting_workers() {
            self.task_time.use_the_broker();
        }
        let ended = self.task_time.observe(tally, all_slots, goal, now);
        let task = self.task_time.estimate();
        if !rule.has_counting_workers() {
            usage.record_ends(task.map_or(0.0, |task| task.mean), ended);
        }
        let arrived = self.follow_line(seen, waiting, ended, usage, alarm);
        self.traffic.add(arrived, now);

        let is_quiet = ended == 0.0 && tally.work > 0.0 && pods.serving > 0;
        self.quiet_since = is_quiet.then(|| self.quiet_since.unwrap_or(now));
        let is_stalled = self.quiet_since.is_some_and(|since| !alarm.waits_for(since + goal.max(SHORTEST_STALL)));
        if rule.wait.is_some() {
            let started = self.backlog.observe(ended, running, waiting, goal, now);
            let starts_too_slowly = self.startup.mean().is_some_and(|mean| mean > allowed_seconds(goal));
            self.caution.observe(started, waiting, seen.was_held || starts_too_slowly || is_stalled || task.is_none());
        }
        Estimates {
            now,
            pods,
            unfit: if waiting > 0.0 { tally.workers.unfit } else { 0 },
            slots,
            running,
            waiting,
            arrived,
            ended,
            task,
            is_stalled,
            caution: self.caution.factor(),
            startup: self.startup,
            is_settled: self.line.is_settled(),
            backlog: &self.backlog,
            traffic: &self.traffic,
        }
    }

    /// Records the waits of the tasks that have started, and returns how many have arrived.
    fn follow_line(
        &mut self,
        seen: &Observation<'_>,
        without_a_slot: f64,
        ended: f64,
        usage: &mut Usage,
        alarm: &mut Alarm,
    ) -> f64 {
        let Observation { rule, tally, .. } = seen;
        if tally.has_unknown {
            return 0.0;
        }
        if !sees_tasks_end(rule, tally) {
            // The rises of the work are the most that can be seen of arrivals.
            return self.line.observe(tally.work, 0.0, alarm, |_, _| {});
        }
        // The source's count of taken messages lags, so it is used only where the queue's own would mislead.
        let waiting = if self.prefetches { without_a_slot } else { tally.waiting };
        let taken = tally.work - waiting;
        let taken_before = self.previous.1.replace(taken).unwrap_or(taken);
        let by_workers = self.endings.take_started();
        let started = if rule.has_counting_workers() { by_workers } else { ended + taken - taken_before };
        self.line.observe(waiting, started, alarm, |wait, tasks| usage.record_waits(wait, tasks, rule.wait))
    }

    pub fn retained(&self, moment: Moment) -> Retained {
        Retained {
            task_time: self.task_time.learned(),
            startup: self.startup,
            reported_slots: self.reported_slots,
            held_per_pod: self.slots.learned(),
            traffic: self.traffic.clone().moved(moment.now, moment.wall),
        }
    }

    /// What has been seen since this leader began goes before what was saved.
    pub fn restore(&mut self, retained: Retained, saved_at: Time, moment: Moment) {
        self.task_time.restore(retained.task_time);
        self.slots.restore(retained.held_per_pod);
        self.reported_slots = self.reported_slots.or(retained.reported_slots);
        if self.startup.mean().is_none() {
            self.startup = retained.startup;
        }
        // No leader observed the time since the save, so it must not count as a pause in the traffic.
        if self.traffic.is_empty() && moment.wall.since(saved_at) < TRAFFIC_LASTS {
            self.traffic = retained.traffic.moved(saved_at, moment.now);
        }
    }
}

pub fn sees_tasks_end(rule: &Rule, tally: &Tally) -> bool {
    !rule.queues.is_empty() && (rule.has_counting_workers() || (tally.queues_read > 0 && tally.flow.finished.is_some()))
}
