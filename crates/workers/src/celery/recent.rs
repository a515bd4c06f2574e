//! One costly question whose answer many calls share.

use std::sync::Mutex;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, Shared};
use tokio::time::{Instant, sleep_until};

use super::lock;
use crate::Error;

/// A question is delayed by this much, so that calls which each need a fresh answer can share it.
const GATHER: Duration = Duration::from_millis(20);

pub(super) type SharedAnswer<T> = Shared<BoxFuture<'static, Result<T, Error>>>;

#[derive(Default)]
pub(super) struct Recent<T>(Mutex<Option<(Instant, SharedAnswer<T>)>>);

impl<T: Clone + Send + Sync + 'static> Recent<T> {
    /// The answer to an asking that began at most `max_age` ago, or will begin. Two never begin within `gap` of each
    /// other. The asking goes ahead whether or not the result is awaited.
    pub fn get<F>(&self, max_age: Duration, gap: Duration, ask: F) -> SharedAnswer<T>
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let now = Instant::now();
        let mut latest = lock(&self.0);
        let begin = match &*latest {
            Some((began, answer)) if now <= *began + max_age && !matches!(answer.peek(), Some(Err(_))) => {
                return answer.clone();
            }
            Some((began, _)) => (now + GATHER).max(*began + gap),
            None => now + GATHER,
        };
        let answer = sleep_until(begin).then(|()| ask).boxed().shared();
        tokio::spawn(answer.clone());
        *latest = Some((begin, answer.clone()));
        answer
    }
}
