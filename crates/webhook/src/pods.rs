//! The webhook's calls to the API server: looking a pod or its ReplicaSet up, and noting on a pod that it must go.
//!
//! While they fail, a removal is refused, since the pod may be busy. Once they have failed for a minute it is allowed,
//! since a pod without a note has no deadline and a drain would never end.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use tidegate_cluster::{ApiError, Birth, Cluster};
use tidegate_core::Name;
use tidegate_core::guard::{Remover, Verdict, judge};
use tidegate_core::workload::Pod;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use crate::Metrics;
use crate::failure_streaks::FailureStreaks;
use crate::handler::{is_marked_by_another, wall_clock};
use crate::rate::RateLimiter;
use crate::replica_sets::Finding;

const CALLS_A_SECOND: u32 = 200;
/// Several full nodes that are drained at once.
const CALLS_IN_A_BURST: u32 = 1_000;
/// Few, because each may need a TLS handshake of its own just when a drain has brought a hundred.
const CALLS_AT_ONCE: usize = 8;
/// With `ANSWER_WITHIN`, well under the 5 s after which the API server times out and allows the removal.
const SLOT_WITHIN: Duration = Duration::from_millis(500);
const ANSWER_WITHIN: Duration = Duration::from_secs(2);
const NOTE_TRIES: usize = 3;
/// A StatefulSet's controller waits up to 1,000 s between its tries.
const LONGEST_RETRY: Duration = Duration::from_mins(20);

#[derive(Debug)]
pub enum Failure {
    /// The call was not made. That never opens the guard, or a flood of reviews could.
    Busy,
    Recent(String),
    /// It has failed for a minute.
    Lasting(String),
}

/// Where a copy of a pod came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    ApiServer,
    /// It could be forged, so the pod is read again before anything is written.
    Review,
}

enum CallError {
    Busy,
    TimedOut,
    Api(ApiError),
}

pub struct Pods {
    cluster: Cluster,
    installation: Name,
    rate: RateLimiter,
    slots: Semaphore,
    /// By namespace, since RBAC grants access by namespace.
    look_ups: FailureStreaks<Name>,
    /// By namespace and uid, since an admission policy may refuse the patch of one pod only.
    notes: FailureStreaks<(Name, Name)>,
    metrics: Metrics,
}

impl Pods {
    pub fn new(cluster: Cluster, installation: Name, metrics: Metrics) -> Self {
        Self {
            cluster,
            installation,
            rate: RateLimiter::new(CALLS_A_SECOND, CALLS_IN_A_BURST),
            slots: Semaphore::new(CALLS_AT_ONCE),
            look_ups: FailureStreaks::default(),
            notes: FailureStreaks::default(),
            metrics,
        }
    }

    pub async fn look_up(&self, namespace: &Name, name: &str) -> Result<Option<(Pod, Option<Birth>)>, Failure> {
        let outcome = self.call(self.cluster.pod_with_birth(namespace, name)).await;
        self.record_outcome(&self.look_ups, namespace.clone(), outcome, || {
            format!("cannot read pod {namespace}/{name}")
        })
    }

    pub async fn look_at_replica_set(&self, namespace: &str, name: &str) -> Finding {
        match self.call(self.cluster.replica_set_failing_since(namespace, name)).await {
            Ok(Some(since)) => Finding::FailingSince(since),
            Ok(None) => Finding::NotFailing,
            Err(CallError::Busy) => Finding::NotAsked,
            Err(CallError::TimedOut | CallError::Api(_)) => {
                self.metrics.count_failed_call();
                Finding::Unreadable
            }
        }
    }

    pub fn note_later(self: &Arc<Self>, namespace: &Name, pod: Pod, origin: Origin, remover: Remover) {
        let (pods, namespace) = (self.clone(), namespace.clone());
        // A failure has been counted and logged, and whoever was refused will ask again.
        tokio::spawn(async move { pods.note(&namespace, pod, origin, remover).await });
    }

    pub async fn note(&self, namespace: &Name, pod: Pod, origin: Origin, remover: Remover) -> Result<(), Failure> {
        let (name, key) = (pod.name.clone(), (namespace.clone(), pod.uid.clone()));
        let outcome = self.write_note(namespace, pod, origin, remover).await;
        self.record_outcome(&self.notes, key, outcome, || {
            format!("cannot note on pod {namespace}/{name} that it must go")
        })
    }

    pub fn has_failed_to_note(&self, namespace: &Name, pod: &Pod) -> bool {
        self.notes.lasting_failure(&(namespace.clone(), pod.uid.clone())).is_some()
    }

    /// For a caller that cannot wait for one more try: the cause, if the latest ones have failed for a minute.
    pub fn why_never_noted(&self, namespace: &Name, pod: &Pod) -> Option<String> {
        let (cause, seen) = self.notes.lasting_failure(&(namespace.clone(), pod.uid.clone()))?;
        (seen.elapsed() < LONGEST_RETRY).then_some(cause)
    }

    async fn write_note(
        &self,
        namespace: &str,
        mut pod: Pod,
        origin: Origin,
        remover: Remover,
    ) -> Result<(), CallError> {
        let mut tries = 0;
        loop {
            if origin == Origin::Review || tries > 0 {
                match self.call(self.cluster.pod(namespace, &pod.name)).await? {
                    Some(stored) if stored.uid == pod.uid => pod = stored,
                    _ => return Ok(()),
                }
            }
            let note = match judge(&pod, remover, wall_clock()) {
                Verdict::Refuse { note: Some(note) } if !is_marked_by_another(&pod, &self.installation) => note,
                _ => return Ok(()),
            };
            tries += 1;
            match self.call(self.cluster.note_retirement(namespace, &pod, note)).await {
                Ok(()) => {
                    let (cause, until) = (note.cause.name(), note.until);
                    tracing::info!(namespace, pod = &*pod.name, cause, %until, "keeping a pod until its tasks end");
                    return Ok(());
                }
                Err(CallError::Api(ApiError::Refused {
                    status: StatusCode::CONFLICT | StatusCode::NOT_FOUND, ..
                })) if tries < NOTE_TRIES => {}
                Err(error) => return Err(error),
            }
        }
    }

    async fn call<T>(&self, request: impl Future<Output = Result<T, ApiError>>) -> Result<T, CallError> {
        if !self.rate.try_acquire(Instant::now()) {
            return Err(CallError::Busy);
        }
        let _slot = timeout(SLOT_WITHIN, self.slots.acquire()).await.map_err(|_| CallError::Busy)?;
        timeout(ANSWER_WITHIN, request).await.map_err(|_| CallError::TimedOut)?.map_err(CallError::Api)
    }

    fn record_outcome<K: Ord + Clone, T>(
        &self,
        streaks: &FailureStreaks<K>,
        key: K,
        outcome: Result<T, CallError>,
        what: impl FnOnce() -> String,
    ) -> Result<T, Failure> {
        let cause = match outcome {
            Ok(value) => {
                streaks.record_success(&key);
                return Ok(value);
            }
            Err(CallError::Busy) => return Err(Failure::Busy),
            Err(CallError::TimedOut) => format!("{}: no answer within {} s", what(), ANSWER_WITHIN.as_secs()),
            Err(CallError::Api(error)) => format!("{}: {error}", what()),
        };
        self.metrics.count_failed_call();
        let has_lasted = streaks.record_failure(key, &cause, Instant::now());
        Err(if has_lasted { Failure::Lasting(cause) } else { Failure::Recent(cause) })
    }
}
