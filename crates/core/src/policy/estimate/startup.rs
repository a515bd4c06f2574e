//! How long a pod takes from its creation to its first task, smoothed as TCP smooths round trips (RFC 6298).

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Z_95;

const MEAN_GAIN: f64 = 1.0 / 8.0;
const DEVIATION_GAIN: f64 = 1.0 / 4.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Startup {
    mean: f64,
    deviation: f64,
    starts: u32,
}

impl Startup {
    pub fn learn(&mut self, took: Duration) {
        let took = took.as_secs_f64();
        if self.starts == 0 {
            self.mean = took;
        }
        // A pod that waited an hour for a node moves the estimate no more than one that took three times as long.
        let error = (took - self.mean).min(2.0 * self.mean.max(1.0));
        self.starts = self.starts.saturating_add(1);
        self.mean += MEAN_GAIN.max(1.0 / f64::from(self.starts)) * error;
        // Only the slow half counts, twice: pods that start sooner than they used to are no cause for care.
        self.deviation += DEVIATION_GAIN * (2.0 * error.max(0.0) - self.deviation);
    }

    /// In seconds, once a pod has been seen to start.
    pub fn mean(self) -> Option<f64> {
        (self.starts > 0).then_some(self.mean)
    }

    /// The seconds within which 95% of pods start.
    pub fn slow(self) -> Option<f64> {
        Some(self.mean()? + Z_95 * self.deviation)
    }

    pub fn figures(self) -> [f64; 2] {
        [self.mean, self.deviation]
    }
}
