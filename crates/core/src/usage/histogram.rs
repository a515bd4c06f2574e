//! Any number of waits in a few dozen counts. A percentile is within 9% of the true one, or within half a second.

use serde::{Deserialize, Serialize};

/// Shorter waits cannot be told apart by readings, and count as none.
const SHORTEST: f64 = 0.5;
const BUCKETS_PER_DOUBLING: f64 = 4.0;
/// Twelve days and more.
const LAST_BUCKET: u8 = 85;

/// The buckets that have a count, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Histogram(Vec<(u8, u32)>);

impl Histogram {
    pub(super) fn add(&mut self, seconds: f64, count: u64) {
        let bucket = (BUCKETS_PER_DOUBLING * (seconds / SHORTEST).log2() + 1.0) as u8;
        self.add_to(bucket.min(LAST_BUCKET), u32::try_from(count).unwrap_or(u32::MAX));
    }

    pub fn absorb(&mut self, other: &Self) {
        other.0.iter().for_each(|&(bucket, count)| self.add_to(bucket, count));
    }

    fn add_to(&mut self, bucket: u8, count: u32) {
        match self.0.binary_search_by_key(&bucket, |&(bucket, _)| bucket) {
            Ok(at) => self.0[at].1 = self.0[at].1.saturating_add(count),
            Err(at) => {
                self.0.reserve_exact(1);
                self.0.insert(at, (bucket, count));
            }
        }
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|&(_, count)| u64::from(count)).sum()
    }

    /// The seconds that this percentage kept within. `None` if it is empty.
    pub fn percentile(&self, percent: u8) -> Option<f64> {
        let rank = (self.count() * u64::from(percent)).div_ceil(100);
        let mut seen = 0;
        let &(bucket, _) = self.0.iter().find(|&&(_, count)| {
            seen += u64::from(count);
            seen >= rank
        })?;
        Some(if bucket == 0 { 0.0 } else { SHORTEST * ((f64::from(bucket) - 0.5) / BUCKETS_PER_DOUBLING).exp2() })
    }

    pub(super) fn is_plausible(&self) -> bool {
        self.0.is_sorted_by(|a, b| a.0 < b.0) && self.0.last().is_none_or(|&(bucket, _)| bucket <= LAST_BUCKET)
    }
}
