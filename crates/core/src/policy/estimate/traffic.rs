//! The steady part of the arrivals: what can be expected to go on. One burst, however large, is no part of it.
//!
//! Arrivals are kept as *clumps*: the first task after a pause, with all that follow within ten seconds. A fixed number
//! of clumps covers two minutes of a heavy load and hours of a light one, so either is known about equally well.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::Time;

/// Twice the time between two steps of a broker's counter.
pub const CLUMP_SECONDS: f64 = 10.0;
const CLUMPS: usize = 12;
/// A burst may fill two clumps. It takes one more to show that a load goes on.
const SUSTAINED: usize = 3;
/// The load has ended when a pause is this many times the longest before it.
const LONGEST_PAUSES: f64 = 3.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    /// Oldest first.
    clumps: VecDeque<Clump>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Clump {
    first: Time,
    last: Time,
    tasks: f64,
}

/// Rates are tasks a second.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// With the bursts.
    pub mean_rate: f64,
    pub steady_rate: f64,
    /// The tasks in a usual clump.
    pub usual_clump: f64,
    /// Seconds since the last task.
    pub pause: f64,
}

impl Traffic {
    pub fn add(&mut self, tasks: f64, now: Time) {
        if tasks <= 0.0 {
            return;
        }
        if self.has_ended(now) {
            self.clumps.clear();
        }
        match self.clumps.back_mut() {
            Some(open) if seconds(open.first, now) < CLUMP_SECONDS => {
                *open = Clump { last: now, tasks: open.tasks + tasks, ..*open };
            }
            _ => {
                if self.clumps.len() >= CLUMPS {
                    self.clumps.pop_front();
                }
                self.clumps.push_back(Clump { first: now, last: now, tasks });
            }
        }
    }

    /// Tasks that come with pauses of up to `bridged` seconds count as one stream.
    pub fn load(&self, bridged: f64, now: Time) -> Load {
        let (Some(oldest), Some(newest)) = (self.clumps.front(), self.clumps.back()) else { return Load::default() };
        if self.has_ended(now) {
            return Load::default();
        }
        let elapsed = seconds(oldest.first, now).max(CLUMP_SECONDS);
        let mut sizes = [0.0; CLUMPS];
        let sizes = &mut sizes[..self.clumps.len()];
        sizes.iter_mut().zip(&self.clumps).for_each(|(size, clump)| *size = clump.tasks);
        sizes.sort_by(|a, b| b.total_cmp(a));

        let largest_steady = sizes.get(SUSTAINED - 1).copied().unwrap_or(0.0);
        let steady_tasks: f64 = sizes.iter().map(|size| size.min(largest_steady)).sum();
        let mut steady_rate = steady_tasks / elapsed;
        let pause = seconds(newest.last, now);
        if self.longest_pause().max(pause) > bridged.max(CLUMP_SECONDS) {
            // Tasks that come independently leave pauses of one over their rate. Any more than that came as bursts.
            let between = self.pairs().map(|(earlier, later)| seconds(earlier.first, later.first));
            let paused: f64 = between.chain([seconds(newest.first, now)]).map(|it| (it - CLUMP_SECONDS).max(0.0)).sum();
            steady_rate = steady_rate.min(sizes.len() as f64 / paused.max(1.0));
        }
        Load {
            mean_rate: sizes.iter().sum::<f64>() / elapsed,
            steady_rate: steady_rate.max(self.surge_rate(now)),
            usual_clump: steady_tasks / sizes.len() as f64,
            pause,
        }
    }

    /// The same arrivals, as long before `to` as they were before `from`.
    pub fn moved(mut self, from: Time, to: Time) -> Self {
        for clump in &mut self.clumps {
            *clump = Clump { first: to - from.since(clump.first), last: to - from.since(clump.last), ..*clump };
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.clumps.is_empty()
    }

    pub fn is_plausible(&self, is_amount: fn(f64) -> bool) -> bool {
        self.clumps.len() <= CLUMPS && self.clumps.iter().all(|clump| is_amount(clump.tasks))
    }

    /// A load that has just begun, and has filled the last few clumps without a break.
    fn surge_rate(&self, now: Time) -> f64 {
        let is_open = |clump: &&Clump| seconds(clump.first, now) < CLUMP_SECONDS;
        let latest = self.clumps.iter().rev().skip_while(is_open).take(SUSTAINED);
        let Some(oldest) = latest.clone().nth(SUSTAINED - 1) else { return 0.0 };
        if seconds(oldest.first, now) > (SUSTAINED as f64 + 1.5) * CLUMP_SECONDS {
            return 0.0;
        }
        let fewest = latest.map(|clump| clump.tasks).fold(f64::INFINITY, f64::min);
        // A clump begins with a task, whatever the rate.
        (fewest - 1.0).max(0.0) / CLUMP_SECONDS
    }

    fn has_ended(&self, now: Time) -> bool {
        let pause = self.clumps.back().map_or(0.0, |newest| seconds(newest.last, now));
        self.clumps.len() >= SUSTAINED && pause > LONGEST_PAUSES * self.longest_pause() + CLUMP_SECONDS
    }

    fn longest_pause(&self) -> f64 {
        self.pairs().map(|(earlier, later)| seconds(earlier.last, later.first)).fold(0.0, f64::max)
    }

    fn pairs(&self) -> impl Iterator<Item = (&Clump, &Clump)> {
        self.clumps.iter().zip(self.clumps.iter().skip(1))
    }
}

fn seconds(from: Time, to: Time) -> f64 {
    to.since(from).as_secs_f64()
}
