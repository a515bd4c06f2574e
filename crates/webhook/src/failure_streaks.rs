//! Tells a transient failure from a lasting one. Calls are made only when reviews arrive, so the gaps between them vary.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

const LASTING_AFTER: Duration = Duration::from_mins(1);
/// The most that the time between two failures counts for. So two failures an hour apart do not open the guard,
/// and a drain that tries once an hour still ends.
const LONGEST_GAP: Duration = Duration::from_secs(15);
/// Keys can come from forged reviews.
const MAX_KEYS: usize = 1_024;

pub struct FailureStreaks<K>(Mutex<BTreeMap<K, Streak>>);

struct Streak {
    length: Duration,
    latest: Instant,
    cause: String,
}

impl<K> Default for FailureStreaks<K> {
    fn default() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }
}

impl<K: Ord + Clone> FailureStreaks<K> {
    pub fn record_success(&self, key: &K) {
        self.streaks().remove(key);
    }

    /// Returns whether it has now failed for a minute. Logs when a streak begins, and when it reaches that.
    pub fn record_failure(&self, key: K, cause: &str, now: Instant) -> bool {
        let mut streaks = self.streaks();
        let is_crowded = streaks.len() >= MAX_KEYS;
        if is_crowded && !streaks.contains_key(&key) {
            let stalest = streaks.iter().min_by_key(|(_, streak)| streak.latest).map(|(key, _)| key.clone());
            stalest.and_then(|key| streaks.remove(&key));
        }
        let streak = streaks.entry(key).or_insert_with(|| {
            if !is_crowded {
                tracing::warn!(cause, "the guard's webhook refuses for now");
            }
            Streak { length: Duration::ZERO, latest: now, cause: String::new() }
        });
        let had_lasted = streak.length >= LASTING_AFTER;
        streak.length += now.duration_since(streak.latest).min(LONGEST_GAP);
        streak.latest = now;
        streak.cause = cause.to_owned();
        let has_lasted = streak.length >= LASTING_AFTER;
        if has_lasted && !had_lasted {
            tracing::warn!(cause, "the guard's webhook has failed for a minute, and lets these removals pass");
        }
        has_lasted
    }

    /// The latest cause and its time, if it has failed for a minute.
    pub fn lasting_failure(&self, key: &K) -> Option<(String, Instant)> {
        let streaks = self.streaks();
        let streak = streaks.get(key)?;
        (streak.length >= LASTING_AFTER).then(|| (streak.cause.clone(), streak.latest))
    }

    fn streaks(&self) -> MutexGuard<'_, BTreeMap<K, Streak>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first of these seconds at which a failure counts as lasting.
    fn opens_at(streaks: &FailureStreaks<u32>, seconds: impl IntoIterator<Item = u64>) -> Option<u64> {
        let start = Instant::now();
        seconds.into_iter().find(|second| streaks.record_failure(0, "forbidden", start + Duration::from_secs(*second)))
    }

    #[test]
    fn a_drain_that_retries_every_five_seconds_passes_after_a_minute() {
        assert_eq!(opens_at(&FailureStreaks::default(), (0..100).step_by(5)), Some(60));
    }

    #[test]
    fn two_hiccups_an_hour_apart_open_nothing_however_many_calls_each_fails() {
        assert_eq!(opens_at(&FailureStreaks::default(), [0; 100].into_iter().chain([3_600; 100])), None);
    }

    #[test]
    fn a_drain_that_retries_once_an_hour_still_ends() {
        assert_eq!(opens_at(&FailureStreaks::default(), (0..10).map(|hour| hour * 3_600)), Some(4 * 3_600));
    }

    #[test]
    fn a_success_ends_the_streak_of_its_own_key_only() {
        let streaks = FailureStreaks::default();
        opens_at(&streaks, 0..=60);
        streaks.record_success(&1);
        assert!(streaks.lasting_failure(&0).is_some());
        streaks.record_success(&0);
        assert_eq!(streaks.lasting_failure(&0), None);
    }

    #[test]
    fn endless_keys_take_bounded_memory() {
        let streaks = FailureStreaks::default();
        (0..2 * MAX_KEYS).for_each(|key| _ = streaks.record_failure(key, "forbidden", Instant::now()));
        assert_eq!(streaks.streaks().len(), MAX_KEYS);
    }
}
