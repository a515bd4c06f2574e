//! Running totals, in the form of Prometheus's histograms.

/// In seconds. The last bucket has no bound.
const BOUNDS: [f64; 12] = [1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3_600.0, f64::MAX];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    /// Of the tasks that have started.
    pub waits: Buckets,
    /// Those that waited longer than their goal.
    pub late: u64,
    /// Of the tasks that have ended.
    pub task_times: Buckets,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Buckets {
    counts: [u64; BOUNDS.len()],
    pub seconds: f64,
}

impl Buckets {
    pub(super) fn add(&mut self, seconds: f64, count: u64) {
        let bucket = BOUNDS.partition_point(|&bound| bound < seconds).min(BOUNDS.len() - 1);
        self.counts[bucket] = self.counts[bucket].saturating_add(count);
        self.seconds += seconds * count as f64;
    }

    pub fn count(&self) -> u64 {
        self.counts.into_iter().fold(0, u64::saturating_add)
    }

    /// Each upper bound, with the count between it and the bound before.
    pub fn counts(&self) -> [(f64, u64); BOUNDS.len()] {
        std::array::from_fn(|bucket| (BOUNDS[bucket], self.counts[bucket]))
    }
}
