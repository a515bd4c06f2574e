//! Usage over 90 days in about 70 periods: hours for the last day, days for five weeks, and weeks before that.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Histogram;
use crate::Time;
use crate::learned::is_amount;

pub const KEPT_FOR: Duration = Duration::from_hours(90 * 24);
const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;
/// Up to an age, the width of a period, both in milliseconds. Each width divides the next.
const WIDTHS: [(i64, i64); 3] = [(DAY, HOUR), (35 * DAY, DAY), (i64::MAX, 7 * DAY)];
/// Twice what the widths allow, since a wall clock that was set back leaves periods in the future.
const MOST_PERIODS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Period {
    /// On the wall clock: the first and the last that is known of it.
    pub from: Time,
    pub to: Time,
    /// For how much of that time the pods are known.
    pub seconds: f64,
    pub pod_seconds: f64,
    pub peak_pods: u32,
    /// Those that ended, and the time that they took.
    pub tasks: u64,
    pub task_seconds: f64,
    /// Of the tasks that started.
    pub waits: Histogram,
    /// Of those, how many had a goal, and how many missed it.
    pub with_goal: u64,
    pub late: u64,
}

impl Period {
    /// All of them as one, or `None` if there are none.
    pub fn sum(periods: impl IntoIterator<Item = Self>) -> Option<Self> {
        periods.into_iter().reduce(|mut sum, period| {
            sum.absorb(&period);
            sum
        })
    }

    pub fn absorb(&mut self, other: &Self) {
        self.from = self.from.min(other.from);
        self.to = self.to.max(other.to);
        self.seconds += other.seconds;
        self.pod_seconds += other.pod_seconds;
        self.peak_pods = self.peak_pods.max(other.peak_pods);
        self.tasks = self.tasks.saturating_add(other.tasks);
        self.task_seconds += other.task_seconds;
        self.waits.absorb(&other.waits);
        self.with_goal = self.with_goal.saturating_add(other.with_goal);
        self.late = self.late.saturating_add(other.late);
    }
}

/// The stretch of the clock that shares a period with `time`. A stretch is merged once all of it is old enough.
fn slot(time: Time, now: Time) -> Range<i64> {
    let around = |width: i64| {
        let start = time.as_millis().saturating_sub(time.as_millis().rem_euclid(width));
        start..start.saturating_add(width)
    };
    let mut slot = around(HOUR);
    for ((age, _), (_, wider)) in WIDTHS.into_iter().zip(WIDTHS.into_iter().skip(1)) {
        if around(wider).end.saturating_add(age) <= now.as_millis() {
            slot = around(wider);
        }
    }
    slot
}

/// The period that covers `time`, which is added if need be.
pub fn at(periods: &mut Vec<Period>, time: Time, now: Time) -> &mut Period {
    let slot = slot(time, now);
    let find = |periods: &[Period]| periods.partition_point(|period| period.from.as_millis() < slot.start);
    if periods.get(find(periods)).is_none_or(|period| period.from.as_millis() >= slot.end) {
        compact(periods, now);
        periods.reserve_exact(1);
        periods.insert(find(periods), Period { from: time, to: time, ..Period::default() });
    }
    let index = find(periods);
    let period = &mut periods[index];
    period.from = period.from.min(time);
    period.to = period.to.max(time);
    period
}

/// Books `pods` for a span of the wall clock.
pub fn charge(periods: &mut Vec<Period>, pods: u32, span: Range<Time>, now: Time) {
    let mut from = span.start.max(span.end - KEPT_FOR);
    while from < span.end {
        let to = Time::from_millis(slot(from, now).end).min(span.end);
        let (period, seconds) = (at(periods, from, now), to.since(from).as_secs_f64());
        period.to = period.to.max(to);
        period.seconds += seconds;
        period.pod_seconds += seconds * f64::from(pods);
        period.peak_pods = period.peak_pods.max(pods);
        from = to;
    }
}

pub fn compact(periods: &mut Vec<Period>, now: Time) {
    periods.retain(|period| now.since(period.to) <= KEPT_FOR);
    periods.dedup_by(|later, earlier| {
        let is_same = slot(earlier.from, now).contains(&later.from.as_millis());
        if is_same {
            earlier.absorb(later);
        }
        is_same
    });
    periods.truncate(MOST_PERIODS - 1);
}

pub fn is_plausible(periods: &[Period]) -> bool {
    let is_sound = |period: &Period| {
        let times = [period.from, period.to].map(|time| time.as_millis() as f64);
        [period.seconds, period.pod_seconds, period.task_seconds].into_iter().chain(times).all(is_amount)
            && period.late <= period.with_goal
            && period.waits.is_plausible()
    };
    periods.len() <= MOST_PERIODS && periods.iter().all(is_sound)
}
