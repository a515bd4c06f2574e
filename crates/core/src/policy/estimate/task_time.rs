//! The mean time of a task, by Little's law: slot-seconds of work over tasks that ended.
//!
//! Time counts as it passes, not when its task ends, so the estimate rises at once when tasks get longer. Workers that
//! count their tasks are the source; otherwise the broker's counter is. A counter that falls has been reset, and one
//! that leaps is believed only when it leaps twice in a row. Either way that sample is left out.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::policy::work::Tally;
use crate::worker::Report;

/// The estimate covers at least this many tasks, which puts its error near 10%, and at least the length of the goal.
const TASKS_REMEMBERED: f64 = 100.0;
/// A sample leaps when its rate is this many times what was known before.
const LEAP: f64 = 4.0;
/// Standard deviations beyond which a change is taken to be real.
const SURPRISE: f64 = 3.0;
const SHORTEST_TASK_SECONDS: f64 = 0.001;
/// Workers are asked this often at most.
const SAMPLE_LENGTH: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct TaskEstimate {
    pub mean: f64,
    /// The mean with every task cut off at twice the goal. Within one goal from an age of up to another, a task that is
    /// longer still makes no difference, so a few very long ones do not make all tasks look slow.
    pub bounded: f64,
    pub sample_size: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    busy_seconds: f64,
    bounded_seconds: f64,
    ended: f64,
}

impl Sample {
    pub fn figures(self) -> [f64; 3] {
        [self.busy_seconds, self.bounded_seconds, self.ended]
    }

    /// This one at a weight, and another.
    fn joined(self, weight: f64, other: Self) -> Self {
        Self {
            busy_seconds: weight * self.busy_seconds + other.busy_seconds,
            bounded_seconds: weight * self.bounded_seconds + other.bounded_seconds,
            ended: weight * self.ended + other.ended,
        }
    }
}

#[derive(Debug, Default)]
pub struct TaskTime {
    remembered: Sample,
    /// The latest stretch in which fewer tasks have ended than the estimate expects.
    slow_stretch: Sample,
    /// Has not been judged yet.
    open: Sample,
    opened_at: Time,
    /// Tasks for each busy second in the last sample, believed or not.
    last_rate: f64,
    workers_count: bool,
    /// The last pass: its time, the busy slots and the broker's counter.
    previous: Option<(Time, f64, f64)>,
}

impl TaskTime {
    pub fn learned(&self) -> Sample {
        self.remembered
    }

    pub fn restore(&mut self, learned: Sample) {
        self.remembered = learned.joined(1.0, self.remembered);
    }

    pub fn estimate(&self) -> Option<TaskEstimate> {
        let Sample { busy_seconds, bounded_seconds, ended } = self.remembered;
        let mean = |seconds: f64| (seconds / ended).max(SHORTEST_TASK_SECONDS);
        (ended >= 1.0).then(|| TaskEstimate {
            mean: mean(busy_seconds),
            bounded: mean(bounded_seconds),
            sample_size: ended,
        })
    }

    pub fn hear(&mut self, before: &Report, after: &Report, apart: Duration, goal: Duration) {
        let (Some(earlier), Some(later)) = (before.started, after.started) else { return };
        self.workers_count = true;
        let Some(started) = later.checked_sub(earlier) else { return };
        // An idle fleet is asked seldom, and again as soon as work shows.
        let seconds = if before.running == 0 { apart.min(SAMPLE_LENGTH) } else { apart }.as_secs_f64();
        let busy = f64::from(before.running) + f64::from(after.running);
        let cut_off = goal.saturating_mul(2);
        let beyond = before.ages.iter().chain(&after.ages).filter(|&&age| age > cut_off).count() as f64;
        self.open.busy_seconds += seconds * busy / 2.0;
        self.open.bounded_seconds += seconds * (busy - beyond).max(0.0) / 2.0;
        // Can be negative: a task that starts between two of a worker's answers is made up for in the next report.
        self.open.ended += started as f64 + f64::from(before.running) - f64::from(after.running);
    }

    /// Only some kinds of worker count their tasks, and a rule may cease to have them.
    pub fn use_the_broker(&mut self) {
        self.workers_count = false;
    }

    /// Returns how many of this consumer's tasks are newly known to have ended.
    pub fn observe(&mut self, tally: &Tally, all_slots: f64, goal: Duration, now: Time) -> f64 {
        if self.workers_count {
            let is_due = now >= self.opened_at + SAMPLE_LENGTH / 2 && self.open.busy_seconds + self.open.ended > 0.0;
            return if is_due { self.close(all_slots, goal, now) } else { 0.0 };
        }
        let flow = tally.flow;
        let share = flow.share(tally);
        let busy = flow.in_flight.unwrap_or_else(|| {
            flow.work.min(all_slots / share).min(tally.partitions.map_or(f64::INFINITY, |fed| f64::from(fed.with_work)))
        });
        let finished = flow.finished.filter(|finished| finished.is_finite() && !tally.has_unknown);
        let previous = std::mem::replace(&mut self.previous, finished.map(|finished| (now, busy, finished)));
        let (Some((then, busy_then, finished_then)), Some(finished)) = (previous, finished) else {
            self.open = Sample::default();
            return 0.0;
        };
        let seconds = busy_then * now.since(then).as_secs_f64();
        self.open.busy_seconds += seconds;
        self.open.bounded_seconds += seconds;
        self.open.ended = finished - finished_then;
        // The counter moves in steps, and only at a step does it cover the same time as the busy seconds do.
        if finished == finished_then { 0.0 } else { share * self.close(all_slots / share, goal, now) }
    }

    fn close(&mut self, all_slots: f64, goal: Duration, now: Time) -> f64 {
        let sample = std::mem::take(&mut self.open);
        let length = now.since(std::mem::replace(&mut self.opened_at, now));
        let rate = self.estimate().map_or(0.0, |estimate| 1.0 / estimate.mean);
        let busy_seconds = sample.busy_seconds.max(SHORTEST_TASK_SECONDS);
        let rate_before = std::mem::replace(&mut self.last_rate, sample.ended / busy_seconds);
        // Every slot may end a task at the same moment.
        let most = LEAP * (rate.max(rate_before) * busy_seconds + all_slots.max(1.0));
        if !(0.0..=most).contains(&sample.ended) {
            return rate * sample.busy_seconds;
        }
        let by_tasks = sample.ended.max(rate * sample.busy_seconds) / TASKS_REMEMBERED;
        let kept = (-by_tasks.min(length.as_secs_f64() / goal.as_secs_f64())).exp();
        self.remembered = self.remembered.joined(kept, sample);
        self.start_over_if_slower(kept, sample, all_slots);
        sample.ended
    }

    /// A cumulative-sum test. Once even ending every running task now would not make up for a slow stretch, the tasks
    /// have changed, and what came before says nothing about them.
    fn start_over_if_slower(&mut self, kept: f64, sample: Sample, all_slots: f64) {
        let stretch = std::mem::take(&mut self.slow_stretch).joined(kept, sample);
        let expected = self.estimate().map_or(0.0, |estimate| stretch.bounded_seconds / estimate.bounded);
        let at_best = stretch.ended + all_slots.max(1.0);
        if at_best < expected - SURPRISE * expected.sqrt() {
            self.remembered = Sample { ended: at_best, ..stretch };
        } else if stretch.ended < expected {
            self.slow_stretch = stretch;
        }
    }
}
