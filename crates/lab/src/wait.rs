//! Waiting for a condition, so that no test sleeps for a fixed time.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// How long any wait may take. Only a failing test uses it up, so it is set for a badly overloaded machine.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// What a probe may answer: `bool`, `Option` or `Result`.
pub trait Outcome {
    type Value;

    /// The value that was waited for, or what was seen in its place.
    fn reached(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();

    fn reached(self) -> Result<(), String> {
        if self { Ok(()) } else { Err("false".into()) }
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn reached(self) -> Result<T, String> {
        self.ok_or_else(|| "nothing".into())
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    type Value = T;

    fn reached(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:?}"))
    }
}

/// Asks `probe` until it gives `true`, `Some` or `Ok`, and panics after [`PATIENCE`].
pub async fn eventually<O: Outcome>(what: &str, probe: impl AsyncFnMut() -> O) -> O::Value {
    eventually_within(PATIENCE, what, probe).await
}

/// [`eventually`], with a limit of your own.
pub async fn eventually_within<O: Outcome>(limit: Duration, what: &str, mut probe: impl AsyncFnMut() -> O) -> O::Value {
    let wait = Wait::within(limit, what);
    loop {
        let Ok(outcome) = tokio::time::timeout(limit, probe()).await else { wait.give_up("a probe that hangs") };
        match outcome.reached() {
            Ok(value) => return value,
            Err(seen) => wait.pause(seen).await,
        }
    }
}

/// Asks `probe` until it gives `expected`. A failure shows the last value.
pub async fn eventually_eq<T: PartialEq + Debug>(what: &str, expected: T, mut probe: impl AsyncFnMut() -> T) {
    let what = format!("{what} to be {expected:?}");
    eventually(&what, async || {
        let seen = probe().await;
        if seen == expected { Ok(()) } else { Err(seen) }
    })
    .await;
}

/// Checks that `probe` holds for all of `period`: the way to show that something does not happen.
pub async fn throughout<O: Outcome>(period: Duration, what: &str, mut probe: impl AsyncFnMut() -> O) {
    let start = Instant::now();
    loop {
        if let Err(seen) = probe().await.reached() {
            panic!("after {:.1?} it was no longer true that {what}; saw {seen}", start.elapsed());
        }
        if start.elapsed() >= period {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// The pacing and deadline of one wait. The lab's own loops use it directly, because a future that holds an async
/// closure is often not `Send`, and callers may want to spawn ours.
pub(crate) struct Wait<'a> {
    what: &'a str,
    start: Instant,
    limit: Duration,
}

impl<'a> Wait<'a> {
    pub(crate) fn new(what: &'a str) -> Self {
        Self::within(PATIENCE, what)
    }

    fn within(limit: Duration, what: &'a str) -> Self {
        Self { what, start: Instant::now(), limit }
    }

    /// Sleeps before the next try, the longer the more time has passed.
    pub(crate) async fn pause(&self, seen: impl AsRef<str>) {
        let elapsed = self.start.elapsed();
        if elapsed > self.limit {
            self.give_up(seen.as_ref());
        }
        tokio::time::sleep((elapsed / 10).clamp(Duration::from_millis(10), Duration::from_millis(200))).await;
    }

    fn give_up(&self, seen: &str) -> ! {
        panic!("waited {:.0?} for {}; last saw {seen}", self.limit, self.what)
    }
}
