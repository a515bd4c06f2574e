//! The time that the core is given.
//!
//! Windows need a clock that never jumps, and schedules need the time of day. So this one runs with the monotonic clock,
//! and a little faster or slower whenever it has to catch up with the wall clock.

use std::time::{Duration, SystemTime};

use tidegate_core::Time;
use tokio::time::Instant;

/// It gains or loses at most one part in this many.
const SLEW: u32 = 10;

pub struct Clock {
    since_epoch: Duration,
    read_at: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Self { since_epoch: wall_clock(), read_at: Instant::now() }
    }

    pub fn now(&mut self) -> Time {
        let before = std::mem::replace(&mut self.read_at, Instant::now());
        self.since_epoch = advance(self.since_epoch, self.read_at - before, wall_clock());
        Time::default() + self.since_epoch
    }
}

fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn advance(ours: Duration, passed: Duration, wall: Duration) -> Duration {
    wall.clamp(ours + passed - passed / SLEW, ours + passed + passed / SLEW)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_of_the_wall_clock_is_followed_slowly_and_never_backwards() {
        let after_ten_seconds =
            |wall| advance(Duration::from_secs(1000), Duration::from_secs(10), Duration::from_secs(wall));
        assert_eq!([1010, 5000, 0].map(|wall| after_ten_seconds(wall).as_secs()), [1010, 1011, 1009]);
    }
}
