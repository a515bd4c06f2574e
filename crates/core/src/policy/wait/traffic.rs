//! What the queues show of the arrival rate and the load.

use crate::Time;
use crate::policy::work::Tally;
use crate::reading::{Depth, InFlight};

/// The load has died down when the chance of a task in the next span of memory is below this.
const NEGLIGIBLE: f64 = 0.05;

/// A consumer's queues added up whole, whatever its share of them.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    pub work: f64,
    /// Each is known only if every queue shows it.
    pub in_flight: Option<f64>,
    pub finished: Option<f64>,
}

impl Default for Flow {
    fn default() -> Self {
        Self { work: 0.0, in_flight: Some(0.0), finished: Some(0.0) }
    }
}

impl Flow {
    pub fn add(&mut self, depth: &Depth, work: f64) {
        let in_flight = if let InFlight::Counted(count) = depth.in_flight { Some(count) } else { None };
        self.work += work;
        self.in_flight = self.in_flight.zip(in_flight).map(|(sum, more)| sum + more);
        self.finished = self.finished.zip(depth.finished).map(|(sum, more)| sum + more);
    }

    /// The consumer's part of it.
    pub fn share(&self, tally: &Tally) -> f64 {
        if tally.work > 0.0 { tally.work / self.work } else { 1.0 }
    }
}

#[derive(Debug, Default)]
pub struct Traffic {
    /// The last pass: its time, the work and the busy slots.
    previous: Option<(Time, f64, f64)>,
    /// Totals in which the past fades. Arrivals dip below zero when the depth falls before the counter rises.
    arrivals: f64,
    busy_seconds: f64,
    seconds: f64,
}

/// Moving averages.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub arrivals_per_second: f64,
    pub busy: f64,
    pub has_died_down: bool,
}

impl Load {
    /// The slots that the arrivals would keep busy. However wild the rate, it only doubles what was really used.
    pub fn offered(self, task_seconds: f64) -> f64 {
        (self.arrivals_per_second * task_seconds).clamp(self.busy, 2.0 * self.busy)
    }
}

impl Traffic {
    pub fn observe(&mut self, tally: &Tally, ended: f64, all_slots: f64, memory_seconds: f64, now: Time) -> Load {
        if tally.blind {
            self.previous = None;
        } else if let Some((then, work, busy)) = self.previous.replace((now, tally.work, tally.work.min(all_slots))) {
            let kept = (-now.since(then).as_secs_f64() / memory_seconds).exp();
            self.arrivals = kept * self.arrivals + tally.work - work + ended;
            self.busy_seconds = kept * self.busy_seconds + (1.0 - kept) * memory_seconds * busy;
            self.seconds = kept * self.seconds + (1.0 - kept) * memory_seconds;
        }
        let seconds = self.seconds.max(1.0);
        Load {
            arrivals_per_second: self.arrivals.max(0.0) / seconds,
            busy: self.busy_seconds / seconds,
            has_died_down: tally.work == 0.0 && self.arrivals < NEGLIGIBLE,
        }
    }
}
