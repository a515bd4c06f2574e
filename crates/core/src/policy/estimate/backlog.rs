//! The deadlines of the tasks that have no slot yet. No broker gives their ages, but queues are first in, first out.
//!
//! Tasks that arrived at about the same time form a batch, which remembers how many tasks must start before it is
//! through. That keeps a promise to old tasks even when the estimates that it was made on turn out wrong.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Time;

const BATCHES_PER_GOAL: u32 = 8;
const SHORTEST_BATCH: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub struct Backlog {
    /// Oldest first.
    batches: VecDeque<Batch>,
    /// Running totals. The tasks that have started are those that ended and those that run.
    ended: f64,
    started: f64,
}

#[derive(Debug)]
struct Batch {
    began: Time,
    /// When its last task arrived.
    grew: Time,
    /// The value of `started` at which its last task has started.
    through_at: f64,
}

/// The tasks that have started since the last pass.
#[derive(Clone, Copy, Debug)]
pub struct Started {
    pub tasks: f64,
    pub late: bool,
}

impl Backlog {
    pub fn observe(&mut self, ended: f64, running: f64, waiting: f64, goal: Duration, now: Time) -> Started {
        self.ended += ended;
        // A task's end shows in the depth before it shows in a counter, but a start is never taken back.
        let tasks = (self.ended + running - self.started).max(0.0);
        self.started += tasks;
        let started = Started { tasks, late: self.batches.front().is_some_and(|first| first.grew + goal < now) };
        if waiting <= 0.0 {
            self.batches.clear();
            return started;
        }
        let arrived = self.started + waiting;
        // Counters lag, and tasks can expire: no batch has more left than the whole queue.
        self.batches.iter_mut().for_each(|batch| batch.through_at = batch.through_at.min(arrived));
        while self.batches.pop_front_if(|batch| batch.through_at <= self.started).is_some() {}
        // One batch stands for all that are late.
        while self.batches.get(1).is_some_and(|second| second.grew + goal <= now) {
            self.batches.pop_front();
        }
        let length = batch_length(goal);
        match self.batches.back_mut() {
            Some(last) if last.through_at >= arrived => {}
            Some(last) if now < last.began + length => {
                last.through_at = arrived;
                last.grew = now;
            }
            _ => self.batches.push_back(Batch { began: now, grew: now, through_at: arrived }),
        }
        started
    }

    /// For each batch, oldest first: how many tasks must start before it is through, and the seconds that it has waited.
    pub fn batches(&self, now: Time) -> impl Iterator<Item = (f64, f64)> {
        self.batches.iter().map(move |batch| (batch.through_at - self.started, now.since(batch.grew).as_secs_f64()))
    }
}

/// How closely the ages of waiting tasks are followed.
pub fn batch_length(goal: Duration) -> Duration {
    (goal / BATCHES_PER_GOAL).max(SHORTEST_BATCH)
}
