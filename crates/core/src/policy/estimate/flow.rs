//! What the queues show of the tasks that run and end.

use crate::policy::work::Tally;
use crate::reading::{Depth, InFlight};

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
