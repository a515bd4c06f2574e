//! How often to sweep: as often as is useful, while the server spends at most a tenth of its time on us.
//!
//! 30 queues that take 2 ms are read every 100 ms, and 1,000 that take 80 ms every 800 ms. The cost is the least of the
//! last few sweeps, since a busy machine or a lost packet only ever adds to it, and a burst is no time to slow down.

use std::collections::VecDeque;
use std::time::Duration;

pub const SLOWEST: Duration = Duration::from_secs(30);
const INTERVAL_PER_COST: u32 = 10;
/// Every reading costs the controller time too, however fast the server is. This allows it 2,000 a second.
const INTERVAL_PER_PROBE: Duration = Duration::from_micros(500);
const COSTS_KEPT: usize = 8;
const FIRST_RETRY: Duration = Duration::from_millis(250);
/// With the deadline of a call that hangs, this keeps recovery within 10 s of a server's return.
const SLOWEST_RETRY: Duration = Duration::from_secs(2);
/// The first sweep pays for cold caches, so it is repeated soon whatever it cost.
const SLOWEST_AT_FIRST: Duration = Duration::from_secs(1);

pub struct Pace {
    fastest: Duration,
    costs: VecDeque<Duration>,
    retry: Duration,
}

impl Pace {
    pub fn new(fastest: Duration) -> Self {
        Self { fastest, costs: VecDeque::new(), retry: FIRST_RETRY }
    }

    pub fn after_success(&mut self, cost: Duration, probes: usize) -> Duration {
        let slowest = if self.costs.is_empty() { SLOWEST_AT_FIRST } else { SLOWEST };
        self.retry = FIRST_RETRY;
        self.costs.truncate(COSTS_KEPT - 1);
        self.costs.push_front(cost);
        let least = self.costs.iter().copied().fold(cost, Duration::min);
        (least * INTERVAL_PER_COST).max(INTERVAL_PER_PROBE.mul_f64(probes as f64)).min(slowest).max(self.fastest)
    }

    pub fn after_failure(&mut self) -> Duration {
        let wait = self.retry;
        self.retry = (wait * 2).min(SLOWEST_RETRY);
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn intervals(costs: &[u64]) -> Vec<u128> {
        let mut pace = Pace::new(Duration::from_millis(100));
        costs.iter().map(|&cost| pace.after_success(Duration::from_millis(cost), 30).as_millis()).collect()
    }

    #[test]
    fn one_slow_sweep_does_not_slow_a_small_fleet() {
        assert_eq!(intervals(&[2, 900, 3]), [100, 100, 100]);
    }

    #[test]
    fn a_lasting_cost_slows_the_pace_up_to_a_limit() {
        assert_eq!(intervals(&[800, 500, 600]), [1_000, 5_000, 5_000]);
        assert_eq!(intervals(&[2, 50, 50, 50, 50, 50, 50, 50, 50]).last(), Some(&500));
        assert_eq!(intervals(&[9_000, 9_000]).last(), Some(&30_000));
    }

    #[test]
    fn retries_back_off_and_start_over_after_a_success() {
        let mut pace = Pace::new(Duration::from_millis(100));
        assert_eq!([(); 5].map(|()| pace.after_failure().as_millis()), [250, 500, 1_000, 2_000, 2_000]);
        pace.after_success(Duration::ZERO, 1);
        assert_eq!(pace.after_failure(), FIRST_RETRY);
    }
}
