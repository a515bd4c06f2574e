//! When tasks arrive and start, and so how long each waited, if the queue is first in, first out.
//!
//! The depth shows at once by how much arrivals and starts differ. It hides those that cancel out between two readings,
//! which the count of started tasks gives away a little later.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Time;
use crate::time::Alarm;

/// A worker may tell of a start before the next reading shows the shorter queue.
const DEPTH_LAGS_AT_MOST: Duration = Duration::from_secs(2);
/// A fall in depth that no counter has matched by then was a purge or an expiry.
const COUNTER_LAGS_AT_MOST: Duration = Duration::from_secs(120);
const MOST_BATCHES: usize = 64;

#[derive(Debug, Default)]
pub struct Line {
    /// Oldest first.
    batches: VecDeque<Batch>,
    /// In the last pass.
    waiting: Option<f64>,
    /// The starts that the depth has shown, less those that were counted.
    uncounted: f64,
    counter_ahead: Lasting,
    depth_ahead: Lasting,
}

/// Tasks that arrived evenly from `first` to `last`.
#[derive(Clone, Copy, Debug)]
struct Batch {
    first: Time,
    last: Time,
    tasks: f64,
}

/// The part of an amount that has been there since some time.
#[derive(Clone, Copy, Debug, Default)]
struct Lasting(Option<(Time, f64)>);

impl Lasting {
    fn follow(&mut self, amount: f64, now: Time) {
        let (since, least) = self.0.unwrap_or((now, amount));
        self.0 = (amount > 0.0).then_some((since, least.min(amount)));
    }

    fn take_after(&mut self, patience: Duration, now: Time) -> Option<(Time, f64)> {
        self.0.take_if(|(since, _)| now >= *since + patience)
    }
}

impl Line {
    /// Returns the tasks that have newly arrived. Calls `started` with the wait and size of each group that began.
    pub fn observe(
        &mut self,
        waiting: f64,
        counted_starts: f64,
        alarm: &mut Alarm,
        mut started: impl FnMut(Duration, f64),
    ) -> f64 {
        let now = alarm.now;
        let Some(before) = self.waiting.replace(waiting) else {
            self.arrive(waiting, now);
            return 0.0;
        };
        if let Some((_, vanished)) = self.depth_ahead.take_after(COUNTER_LAGS_AT_MOST, now) {
            self.uncounted -= vanished;
        }
        let mut arrived = (waiting - before).max(0.0);
        self.arrive(arrived, now);
        if let Some((at, hidden)) = self.counter_ahead.take_after(DEPTH_LAGS_AT_MOST, now) {
            self.uncounted += hidden;
            arrived += hidden;
            self.arrive(hidden, at);
            self.start(hidden, at, &mut started);
        }
        let left = (before - waiting).max(0.0);
        self.start(left, now, &mut started);
        self.uncounted += left - counted_starts;
        self.depth_ahead.follow(self.uncounted, now);
        self.counter_ahead.follow(-self.uncounted, now);
        if let Some((since, _)) = self.counter_ahead.0 {
            alarm.wake_at(since + DEPTH_LAGS_AT_MOST);
        }
        if waiting == 0.0 {
            self.batches = VecDeque::new();
        }
        arrived
    }

    pub fn is_settled(&self) -> bool {
        self.counter_ahead.0.is_none()
    }

    fn arrive(&mut self, tasks: f64, at: Time) {
        if tasks <= 0.0 {
            return;
        }
        let at = self.batches.back().map_or(at, |newest| newest.last.max(at));
        if self.batches.len() == MOST_BATCHES {
            self.merge_closest(at);
        }
        self.batches.push_back(Batch { first: at, last: at, tasks });
    }

    /// Joins the two neighbours whose ages differ by the smallest part.
    fn merge_closest(&mut self, now: Time) {
        let blur = |&at: &usize| {
            let (first, last) = (self.batches[at - 1].first, self.batches[at].last);
            last.since(first).as_secs_f64() / (1.0 + now.since(last).as_secs_f64())
        };
        let Some(at) = (1..self.batches.len()).min_by(|a, b| blur(a).total_cmp(&blur(b))) else { return };
        let Some(later) = self.batches.remove(at) else { return };
        let earlier = &mut self.batches[at - 1];
        *earlier = Batch { last: later.last, tasks: earlier.tasks + later.tasks, ..*earlier };
    }

    fn start(&mut self, mut tasks: f64, at: Time, started: &mut impl FnMut(Duration, f64)) {
        while tasks > 0.0
            && let Some(oldest) = self.batches.front_mut()
        {
            let taken = tasks.min(oldest.tasks);
            let arrived_within = oldest.last.since(oldest.first).mul_f64(taken / oldest.tasks);
            started(at.since(oldest.first + arrived_within / 2), taken);
            oldest.first = oldest.first + arrived_within;
            oldest.tasks -= taken;
            tasks -= taken;
            self.batches.pop_front_if(|batch| batch.tasks <= 0.0);
        }
    }
}
