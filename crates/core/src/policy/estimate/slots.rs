//! How many tasks a pod takes at once, where no worker says: what pods hold on average while messages wait for them.
//!
//! A broker's count of held messages runs ahead of the truth between two of its refreshes. The task time is measured
//! with the same count, so with an average here the two errors cancel in a pod's throughput. With a peak they would not.

use std::time::Duration;

use crate::Time;
use crate::policy::work::Tally;

const MEMORY_SECONDS: f64 = 3.0;
/// Pods are ready before they take tasks, and the broker counts those later still. Until then they only look smaller.
const SETTLED_AFTER: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub struct Slots {
    held_per_pod: Option<f64>,
    /// The last pass, and its pods.
    previous: (Time, u32),
    settled_at: Time,
}

impl Slots {
    pub fn learned(&self) -> Option<f64> {
        self.held_per_pod
    }

    pub fn restore(&mut self, held_per_pod: Option<f64>) {
        self.held_per_pod = self.held_per_pod.or(held_per_pod);
    }

    pub fn observe(&mut self, pods: u32, tally: &Tally, now: Time) -> f64 {
        let (then, pods_then) = std::mem::replace(&mut self.previous, (now, pods));
        if pods > pods_then {
            self.settled_at = now + SETTLED_AFTER;
        }
        let held = tally.flow.in_flight.unwrap_or(0.0) * tally.flow.share(tally) / f64::from(pods.max(1));
        if pods > 0 && held >= 0.5 {
            let average = self.held_per_pod.get_or_insert(held);
            if held > *average || (tally.waiting > 0.0 && now >= self.settled_at) {
                // One reading stands for a second at most, however long the last pass is ago.
                *average += (held - *average) * now.since(then).as_secs_f64().min(1.0) / MEMORY_SECONDS;
            }
        }
        self.held_per_pod.map_or(1.0, f64::round)
    }
}
