//! The tasks that a pod has started and ended between two of its reports, and how long those took.

use std::time::Duration;

use crate::worker::Report;

/// Ages are taken at the worker, and the time between two reports here.
const AGES_AGREE_WITHIN: f64 = 0.25;

#[derive(Debug, Default)]
pub struct Endings {
    /// Since the last pass.
    started: f64,
    /// A worker lists its tasks and counts them in two answers, so one report can show an end too few.
    owed: u64,
}

impl Endings {
    /// Calls `ended` for each group of tasks that has ended, with the seconds that each took and their number.
    pub fn hear(
        &mut self,
        before: &Report,
        after: &Report,
        apart: Duration,
        mean: Option<f64>,
        mut ended: impl FnMut(f64, f64),
    ) {
        let Some(started) = after.started.zip(before.started).and_then(|(now, then)| now.checked_sub(then)) else {
            return;
        };
        self.started += started as f64;
        let (had, left) = (started.saturating_add(before.running.into()), self.owed + u64::from(after.running));
        self.owed = left.saturating_sub(had);
        let mut tasks = had.saturating_sub(left);
        if tasks == 0 {
            return;
        }
        let apart = apart.as_secs_f64();
        for age in last_ages(before, after, apart).take(usize::try_from(tasks).unwrap_or(usize::MAX)) {
            ended(age + apart / 2.0, 1.0);
            tasks -= 1;
        }
        let all_ages_known = before.ages.len() == before.running as usize;
        let fits_between = apart / 2.0;
        let seconds = mean.map_or(fits_between, |mean| if all_ages_known { mean.min(fits_between) } else { mean });
        ended(seconds, tasks as f64);
    }

    pub fn take_started(&mut self) -> f64 {
        std::mem::take(&mut self.started)
    }
}

/// The ages that `before` gave of the tasks that have since ended: those that no task of `after` has grown from.
fn last_ages(before: &Report, after: &Report, apart: f64) -> impl Iterator<Item = f64> {
    let ages_then = after.ages.iter().map(|age| age.as_secs_f64() - apart);
    let mut survivors: Vec<f64> = ages_then.filter(|&age| age > -AGES_AGREE_WITHIN).collect();
    survivors.sort_by(f64::total_cmp);
    let distance = |age: f64| {
        let next = survivors.partition_point(|&survivor| survivor < age);
        let nearest = survivors[next.saturating_sub(1)..].iter().take(2);
        nearest.map(|survivor| (survivor - age).abs()).fold(f64::INFINITY, f64::min)
    };
    let mut ages: Vec<_> = before.ages.iter().map(Duration::as_secs_f64).map(|age| (distance(age), age)).collect();
    ages.sort_by(|a, b| b.0.total_cmp(&a.0));
    // Tasks of one age cannot be told apart, but they can be counted.
    let unmatched = ages.partition_point(|&(distance, _)| distance > AGES_AGREE_WITHIN);
    ages.truncate(unmatched.max(ages.len().saturating_sub(survivors.len())));
    ages.into_iter().map(|(_, age)| age)
}
