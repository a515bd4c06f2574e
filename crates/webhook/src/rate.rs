//! A limit on calls, so that a flood of reviews does not become one on the API server.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

pub struct RateLimiter {
    interval: Duration,
    burst: u32,
    /// When the calls so far would have ended, had they been evenly spaced.
    paid_until: Mutex<Instant>,
}

impl RateLimiter {
    pub fn new(per_second: u32, burst: u32) -> Self {
        Self { interval: Duration::from_secs(1) / per_second, burst, paid_until: Mutex::new(Instant::now()) }
    }

    pub fn try_acquire(&self, now: Instant) -> bool {
        let mut paid_until = self.paid_until.lock().unwrap_or_else(PoisonError::into_inner);
        let with_this_call = now.max(*paid_until) + self.interval;
        let fits = with_this_call <= now + self.interval * self.burst;
        if fits {
            *paid_until = with_this_call;
        }
        fits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_then_the_steady_rate() {
        let (rate, start) = (RateLimiter::new(10, 50), Instant::now());
        let admitted_at = |second| (0..1_000).filter(|_| rate.try_acquire(start + Duration::from_secs(second))).count();
        assert_eq!([0, 1, 2, 3_600].map(admitted_at), [50, 10, 10, 50]);
    }
}
