//! Percentiles of any number of waits in bounded memory.
//!
//! Waits that agree in their first 12 bits share a bucket, which keeps their count and the longest of them. So a
//! percentile is a wait that really occurred, never below the exact one and at most 0.05% above it.

use std::collections::BTreeMap;

use crate::clock::{self, Micros};

const KEPT_BITS: u32 = 12;

/// How long tasks waited for their first start, in seconds. One that never started waited for ever.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Waits {
    buckets: BTreeMap<Micros, Bucket>,
    started: u64,
    never_started: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Bucket {
    count: u64,
    longest: Micros,
}

impl Waits {
    pub(crate) fn record(&mut self, wait: Micros) {
        let dropped_bits = (Micros::BITS - wait.leading_zeros()).saturating_sub(KEPT_BITS);
        self.add(wait >> dropped_bits << dropped_bits, Bucket { count: 1, longest: wait });
    }

    pub(crate) fn record_never_started(&mut self) {
        self.never_started += 1;
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other.buckets.iter().for_each(|(&floor, &bucket)| self.add(floor, bucket));
        self.never_started += other.never_started;
    }

    fn add(&mut self, floor: Micros, more: Bucket) {
        let bucket = self.buckets.entry(floor).or_default();
        bucket.count += more.count;
        bucket.longest = bucket.longest.max(more.longest);
        self.started += more.count;
    }

    pub fn tasks(&self) -> u64 {
        self.started + self.never_started
    }

    pub fn never_started(&self) -> u64 {
        self.never_started
    }

    /// The wait that this percentage of the tasks kept within. Infinite if it falls on one that never started.
    pub fn percentile(&self, percent: u8) -> f64 {
        let rank = (self.tasks() * u64::from(percent)).div_ceil(100);
        let mut seen = 0;
        let reached = self.buckets.values().find(|bucket| {
            seen += bucket.count;
            seen >= rank
        });
        match reached {
            Some(bucket) => clock::seconds(bucket.longest),
            None if self.never_started > 0 => f64::INFINITY,
            None => 0.0,
        }
    }

    /// The part of the tasks, from 0 to 1, that waited longer than this.
    pub fn share_above(&self, seconds: f64) -> f64 {
        let limit = clock::from_seconds(seconds);
        let late: u64 = self.buckets.values().filter(|bucket| bucket.longest > limit).map(|bucket| bucket.count).sum();
        (late + self.never_started) as f64 / self.tasks().max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_never_below_the_exact_ones_and_barely_above() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut exact: Vec<Micros> = (0..200_000).map(|_| (random.f64() * 22.0).exp() as Micros).collect();
        let mut waits = Waits::default();
        exact.iter().for_each(|&wait| waits.record(wait));
        exact.sort_unstable();
        for percent in [1, 50, 95, 99, 100] {
            let exact = clock::seconds(exact[exact.len() * usize::from(percent) / 100 - 1]);
            assert!((exact..=exact * 1.0005).contains(&waits.percentile(percent)), "p{percent}");
        }
        assert!(waits.buckets.len() < 50_000);
    }

    #[test]
    fn tasks_that_never_start_count_as_the_longest_waits() {
        let mut waits = Waits::default();
        (0..9).for_each(|_| waits.record(clock::SECOND));
        waits.record_never_started();
        assert_eq!((waits.percentile(90), waits.percentile(95)), (1.0, f64::INFINITY));
    }
}
