//! How long a pod takes from its creation to its first task, smoothed as TCP smooths round trips (RFC 6298).

use std::time::Duration;

use super::Z_95;
use crate::Time;

const MEAN_GAIN: f64 = 1.0 / 8.0;
const DEVIATION_GAIN: f64 = 1.0 / 4.0;

#[derive(Debug, Default)]
pub struct Startup {
    mean: Option<f64>,
    deviation: f64,
    starts: f64,
    /// Pods that finished starting before this have been learned from.
    learned_until: Time,
}

impl Startup {
    /// Returns the time from which starts are new.
    pub fn begin_pass(&mut self, now: Time) -> Time {
        std::mem::replace(&mut self.learned_until, now)
    }

    pub fn learn(&mut self, took: Duration) {
        let took = took.as_secs_f64();
        let mean = self.mean.get_or_insert(took);
        // A pod that waited an hour for a node moves the estimate no more than one that took three times as long.
        let error = (took - *mean).min(2.0 * mean.max(1.0));
        self.starts += 1.0;
        *mean += MEAN_GAIN.max(1.0 / self.starts) * error;
        // Only the slow half counts, twice: pods that start sooner than they used to are no cause for care.
        self.deviation += DEVIATION_GAIN * (2.0 * error.max(0.0) - self.deviation);
    }

    pub fn measured(&self) -> Option<f64> {
        self.mean
    }

    /// The seconds to allow for: half the goal until a pod has been seen to start. The margin for slow starts can use up
    /// the time that is `allowed`, which means a slot for each task, but only the mean can put the goal out of reach.
    pub fn planned(&self, goal: Duration, allowed: f64) -> f64 {
        self.mean.map_or(goal.as_secs_f64() / 2.0, |mean| (mean + Z_95 * self.deviation).min(allowed.max(mean)))
    }
}
