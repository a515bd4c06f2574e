//! Opens the guard when no replica leads, since nobody would then remove the pods that it keeps.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tidegate_cluster::Leadership;
use tokio::time::Instant;

/// Far longer than a failover or an upgrade.
const OPEN_AFTER: Duration = Duration::from_mins(1);
/// Nobody holds the Lease while the API server is down, and the first reviews come the moment that it is back. So the
/// election gets this long from the first review that finds the Lease long vacant.
const LAST_CHANCE: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub struct Vacancy(Mutex<Times>);

struct Times {
    last_held: Instant,
    first_asked: Option<Instant>,
    is_logged: bool,
}

impl Vacancy {
    pub fn new() -> Self {
        Self(Mutex::new(Times::held_at(Instant::now())))
    }

    pub async fn follow(self: Arc<Self>, leadership: Leadership) {
        loop {
            // A follower claims a Lease that has expired. So the holder that it sees is alive, or it has a problem.
            if leadership.is_leader() || (leadership.holder().is_some() && leadership.problem().is_none()) {
                *self.times() = Times::held_at(Instant::now());
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Returns whether the guard is open. The first call that finds the Lease long vacant starts `LAST_CHANCE`.
    pub fn check_open(&self) -> bool {
        let mut times = self.times();
        let is_open = times.ask(Instant::now());
        if is_open && !times.is_logged {
            times.is_logged = true;
            tracing::warn!(
                "no replica has held the Lease for a minute, so the guard's webhook lets every removal pass"
            );
        }
        is_open
    }

    fn times(&self) -> MutexGuard<'_, Times> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Times {
    fn held_at(now: Instant) -> Self {
        Self { last_held: now, first_asked: None, is_logged: false }
    }

    fn ask(&mut self, now: Instant) -> bool {
        if now.duration_since(self.last_held) < OPEN_AFTER - LAST_CHANCE {
            return false;
        }
        now.duration_since(*self.first_asked.get_or_insert(now)) >= LAST_CHANCE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opens_at(reviews: impl IntoIterator<Item = u64>) -> Option<u64> {
        let start = Instant::now();
        let mut times = Times::held_at(start);
        reviews.into_iter().find(|second| times.ask(start + Duration::from_secs(*second)))
    }

    #[test]
    fn it_opens_after_a_minute_without_a_leader() {
        assert_eq!(opens_at((0..100).step_by(5)), Some(60));
    }

    #[test]
    fn an_api_server_that_was_down_for_long_gives_the_election_ten_seconds() {
        assert_eq!(opens_at([0, 5].into_iter().chain(600..700)), Some(610));
    }
}
