//! Work and pods over time, for plots.
//!
//! A point holds until the next, and is added only on change, so a consumer at rest costs nothing. When a timeline is
//! full, its older points are merged into ever wider buckets. It never passes 10 KiB.

use tidegate_core::Time;

const MAX_POINTS: usize = 512;
/// Up to an age, the width of a bucket, both in seconds. A bucket keeps two points at most, so this leaves 474.
const BUCKETS: [(u32, u32); 4] = [(180, 1), (900, 10), (3_600, 60), (21_600, 600)];

#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// Since the Unix epoch.
    pub second: u32,
    /// NaN while unknown.
    work: f32,
    /// `None` while the workload cannot be seen.
    pub current: Option<u16>,
    pub desired: Option<u16>,
    /// Some work was unknown: of one consumer of the fleet, or for a part of a merged time.
    pub is_partial: bool,
    /// It stands for several points, and has the highest value of each kind.
    pub is_peak: bool,
}

impl Point {
    pub(super) fn new(time: Time, work: Option<f64>, pods: Option<(u32, u32)>) -> Self {
        let narrow = |count| u16::try_from(count).unwrap_or(u16::MAX);
        let (current, desired) = pods.map(|(current, desired)| (narrow(current), narrow(desired))).unzip();
        let work = work.map_or(f32::NAN, |work| work as f32);
        Self { second: second(time), work, current, desired, is_partial: work.is_nan(), is_peak: false }
    }

    pub fn work(self) -> Option<f32> {
        Some(self.work).filter(|work| work.is_finite())
    }

    fn is_level_with(self, other: Self) -> bool {
        let values = |point: Self| (point.work(), point.current, point.desired, point.is_partial);
        values(self) == values(other)
    }

    fn peak(self, later: Self) -> Self {
        let (current, desired) = (self.current.max(later.current), self.desired.max(later.desired));
        let (work, is_partial) = (self.work.max(later.work), self.is_partial || later.is_partial);
        Self { second: self.second, work, current, desired, is_partial, is_peak: true }
    }
}

pub fn second(time: Time) -> u32 {
    u32::try_from(time.as_millis() / 1_000).unwrap_or(0)
}

#[derive(Debug, Default)]
pub struct Timeline {
    points: Vec<Point>,
}

impl Timeline {
    pub const fn new() -> Self {
        Self { points: Vec::new() }
    }

    /// Takes at most one point for each second.
    pub(super) fn record(&mut self, point: Point) {
        if self.points.last().is_some_and(|last| last.is_level_with(point) || last.second >= point.second) {
            return;
        }
        if self.points.len() >= MAX_POINTS {
            self.merge_older(point.second);
        }
        self.points.push(point);
    }

    /// The point in force at `second`, and all later ones.
    pub fn since(&self, second: u32) -> &[Point] {
        &self.points[self.points.partition_point(|point| point.second <= second).saturating_sub(1)..]
    }

    /// The most work in each five seconds of the last five minutes. Slots are aligned, so they never shift.
    pub fn trend(&self, now: u32) -> Vec<Option<f32>> {
        const WIDTH: u32 = 5;
        const SLOTS: u32 = 60;
        let starts = (0..SLOTS).rev().map(|age| (now / WIDTH).saturating_sub(age) * WIDTH);
        let peak = |start: u32| {
            let within = self.since(start).iter().take_while(|point| point.second < start + WIDTH);
            within.filter_map(|point| point.work()).reduce(f32::max)
        };
        starts.map(peak).collect()
    }

    /// Keeps each bucket's peak, so that no burst vanishes, and its last point, so that no peak outlasts its bucket.
    fn merge_older(&mut self, now: u32) {
        let bucket = |point: &Point| {
            let (_, width) = BUCKETS.iter().find(|(age, _)| now - point.second < *age)?;
            Some((*width, point.second / width))
        };
        let mut merged = Vec::with_capacity(MAX_POINTS);
        for points in self.points.chunk_by(|earlier, later| bucket(earlier) == bucket(later)) {
            let Some((last, rest)) = points.split_last() else { continue };
            if bucket(last).is_some() {
                merged.extend(rest.iter().copied().reduce(Point::peak));
            }
            merged.push(*last);
        }
        self.points = merged;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn point(second: i64, work: Option<f64>) -> Point {
        Point::new(Time::from_millis(second * 1_000), work, Some((1, 1)))
    }

    #[test]
    fn a_consumer_at_rest_takes_one_point_and_so_does_a_blind_one() {
        let mut timeline = Timeline::default();
        (0..1_000).for_each(|second| timeline.record(point(second, Some(0.0))));
        (1_000..2_000).for_each(|second| timeline.record(point(second, None)));
        assert_eq!(timeline.since(0).iter().map(|point| point.work()).collect::<Vec<_>>(), [Some(0.0), None]);
    }

    #[test]
    fn a_day_of_constant_change_stays_within_its_memory_and_reaches_back_six_hours() {
        let mut timeline = Timeline::default();
        (0..86_400).for_each(|second| timeline.record(point(second, Some((second % 7) as f64))));
        assert!(timeline.points.capacity() * size_of::<Point>() <= 10 * 1024);
        assert!(timeline.points[0].second <= 86_400 - 21_600);
        assert_eq!(timeline.since(86_400 - 120).len(), 120);
    }

    #[test]
    fn a_trend_shows_peaks_and_nothing_before_the_first_point() {
        let mut timeline = Timeline::default();
        for (second, work) in [(985, Some(1.0)), (991, Some(9.0)), (992, Some(2.0)), (1_000, None)] {
            timeline.record(point(second, work));
        }
        assert_eq!(timeline.trend(1_003)[55..], [None, Some(1.0), Some(9.0), Some(2.0), None]);
    }

    #[test]
    fn a_merged_point_says_that_it_is_a_peak_and_that_a_part_was_unknown() {
        let mut timeline = Timeline::default();
        for (second, work) in [(100, Some(20.0)), (101, None), (102, Some(2.0))] {
            timeline.record(point(second, work));
        }
        (5_000..6_000).for_each(|second| timeline.record(point(second, Some((second % 2) as f64))));
        let marks = |point: &Point| (point.work(), point.is_peak, point.is_partial);
        let merged: Vec<_> = timeline.since(100)[..2].iter().map(marks).collect();
        assert_eq!(merged, [(Some(20.0), true, true), (Some(2.0), false, false)]);
    }

    #[test]
    fn a_short_burst_survives_merging_and_does_not_spread() {
        let mut timeline = Timeline::default();
        for (second, work) in [(0, 0.0), (100, 900.0), (101, 400.0), (102, 0.0)] {
            timeline.record(point(second, Some(work)));
        }
        (5_000..6_000).for_each(|second| timeline.record(point(second, Some((second % 2) as f64))));
        assert_eq!(timeline.since(100)[0].work(), Some(900.0));
        assert_eq!(timeline.since(102)[0].work(), Some(0.0));
    }
}
