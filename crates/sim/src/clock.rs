//! Simulated time: microseconds since the trace's first arrival.

use std::time::Duration;

pub(crate) type Micros = i64;

pub(crate) const NEVER: Micros = Micros::MAX;
pub(crate) const SECOND: Micros = 1_000_000;
pub(crate) const HOUR: Micros = 3_600 * SECOND;
pub(crate) const DAY: Micros = 24 * HOUR;

/// Capped at a century, so that adding a few of them to a time cannot overflow.
pub(crate) fn micros(duration: Duration) -> Micros {
    Micros::try_from(duration.as_micros()).unwrap_or(NEVER).min(36_500 * DAY)
}

pub(crate) fn duration(span: Micros) -> Duration {
    Duration::from_micros(u64::try_from(span).unwrap_or(0))
}

pub(crate) fn from_seconds(seconds: f64) -> Micros {
    (seconds * SECOND as f64).round() as Micros
}

pub(crate) fn seconds(span: Micros) -> f64 {
    span as f64 / SECOND as f64
}

/// The first beat after `now` of something that repeats every `period`.
pub(crate) fn next_beat(now: Micros, period: Micros) -> Micros {
    (now / period + 1) * period
}
