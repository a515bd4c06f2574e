//! Time as a value that callers pass in.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch. Callers must never let it run backwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Time(i64);

impl Time {
    pub const NEVER: Self = Self(i64::MAX);

    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// How long after `earlier` this is; zero if it is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }

    pub(crate) fn from_seconds(seconds: f64) -> Self {
        Self((seconds * 1e3).ceil() as i64)
    }

    pub(crate) fn as_seconds(self) -> f64 {
        self.0 as f64 / 1e3
    }

    pub fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX)
    }
}

impl From<jiff::Timestamp> for Time {
    fn from(timestamp: jiff::Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.timestamp())
    }
}

/// Shows a duration exactly, as rules write it: `0s`, `250ms`, `1m30s`, `6h`.
#[derive(Clone, Copy, Debug)]
pub struct Brief(pub Duration);

impl fmt::Display for Brief {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0.as_millis();
        if rest == 0 {
            return f.write_str("0s");
        }
        for (unit, size) in [("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)] {
            if rest >= size {
                write!(f, "{}{unit}", rest / size)?;
                rest %= size;
            }
        }
        Ok(())
    }
}

/// One instant on both clocks: ours, which never jumps, and the wall clock, which outlives the process.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moment {
    pub now: Time,
    pub wall: Time,
}

impl Moment {
    /// A later instant, if the wall clock has not jumped in between.
    pub fn until(self, now: Time) -> Self {
        Self { now, wall: self.wall + now.since(self.now) }
    }
}

/// The time of a pass, and the earliest later time at which its outcome could change by itself.
#[derive(Debug)]
pub(crate) struct Alarm {
    pub now: Time,
    pub next: Time,
    /// How many milliseconds the wall clock is ahead. It can jump either way, which `now` never does.
    wall_clock_lead: i64,
}

impl Alarm {
    pub fn new(now: Time) -> Self {
        Self { now, next: Time::NEVER, wall_clock_lead: 0 }
    }

    pub fn with_wall_clock_lead(self, wall_clock_lead: i64) -> Self {
        Self { wall_clock_lead, ..self }
    }

    pub fn moment(&self) -> Moment {
        Moment { now: self.now, wall: self.on_wall_clock(self.now) }
    }

    /// Asks for the next pass no later than `time`, unless that has passed.
    pub fn wake_at(&mut self, time: Time) {
        if self.now < time {
            self.next = self.next.min(time);
        }
    }

    /// Whether `deadline` is still to come. If so, it also asks for a pass by then, so the order of conditions that
    /// call this decides which timers are set.
    pub fn waits_for(&mut self, deadline: Time) -> bool {
        self.wake_at(deadline);
        self.now < deadline
    }

    /// What the wall clock reads at one of our times.
    pub fn on_wall_clock(&self, time: Time) -> Time {
        Time(time.0.saturating_add(self.wall_clock_lead))
    }

    /// Our time at which the wall clock reads `wall`.
    pub fn on_our_clock(&self, wall: Time) -> Time {
        Time(wall.0.saturating_sub(self.wall_clock_lead))
    }
}
