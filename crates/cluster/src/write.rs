//! Carries out writes. Each is conditional on a resourceVersion and is sent once: the core decides again on fresh facts.

mod events;
mod leaving;
mod order;

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tidegate_core::Name;
use tidegate_core::action::{Change, Outcome, WRITE_DEADLINE, Write};
use tidegate_core::guard::{CheckOutcome, GuardCheck};
use tidegate_core::workload::{Notes, WorkloadId};
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use self::events::Events;
use crate::api::{Address, ApiError, Request, Shape};
use crate::kind::{Resource, TargetError, is_built_in};
use crate::objects::{Bare, Metadata};
use crate::overrides::SCALE_IN;
use crate::{Cluster, Leadership, notes};

/// The API server queues all of a service account's requests together, so these three limits also bound how long a
/// renewal of the Lease can wait.
const CONCURRENT_REQUESTS: usize = 16;
/// Guard marks have their own slots, so that marking a new pod does not wait for other writes, and marking a whole
/// fleet does not delay them.
const CONCURRENT_MARKS: usize = 8;
const CONCURRENT_CHECKS: usize = 4;
pub(crate) const SEND_DEADLINE: Duration = WRITE_DEADLINE.saturating_sub(Duration::from_millis(500));

/// Clones share their limits on requests in flight.
#[derive(Clone)]
pub struct Writer(Arc<Shared>);

struct Shared {
    cluster: Cluster,
    leadership: Leadership,
    slots: Semaphore,
    mark_slots: Semaphore,
    check_slots: Semaphore,
    /// Set by a `Retry-After`.
    not_before: watch::Sender<Instant>,
    events: Events,
}

#[derive(Debug, thiserror::Error)]
enum WriteError {
    #[error("this replica is not the leader")]
    Deposed,
    #[error("the object has changed")]
    Stale,
    #[error("{0}")]
    Postponed(Name),
    #[error("only a Deployment's pod that has a deadline can be detached")]
    NotDetachable,
    #[error("{0}; upgrade Tidegate, or replace the pod")]
    Unknown(#[from] notes::Unknown),
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl Cluster {
    pub fn writer(&self, leadership: Leadership) -> Writer {
        let shared = Shared {
            cluster: self.clone(),
            leadership,
            slots: Semaphore::new(CONCURRENT_REQUESTS),
            mark_slots: Semaphore::new(CONCURRENT_MARKS),
            check_slots: Semaphore::new(CONCURRENT_CHECKS),
            not_before: watch::Sender::new(Instant::now()),
            events: Events::default(),
        };
        Writer(Arc::new(shared))
    }
}

impl Writer {
    /// The write may wait its turn for a while, but ends within [`WRITE_DEADLINE`] of being sent.
    pub async fn write(&self, write: &Write) -> Outcome {
        let sender = TermSender { holds_a_slot: true, ..self.sender_for_current_term() };
        let is_a_mark = matches!(&write.change, Change::Annotate { notes, .. } if notes.is_at_rest());
        // One slot for all of its requests, or each write to a pod would wait until every other pod had been read.
        let slots = if is_a_mark { &self.0.mark_slots } else { &self.0.slots };
        let _slot = slots.acquire().await;
        // Boxed, so that the request's large future is allocated only once the write has a slot.
        Box::pin(Self::carry_out(&sender, write)).await
    }

    /// [`Cluster::check_guard`], a few at a time.
    pub async fn check_guard(&self, check: &GuardCheck) -> CheckOutcome {
        let _slot = self.0.check_slots.acquire().await;
        Box::pin(self.0.cluster.check_guard(check)).await
    }

    async fn carry_out(sender: &TermSender, Write { workload: id, version, change }: &Write) -> Outcome {
        let (result, doing) = match change {
            Change::Scale { from, to, why, .. } => (sender.scale(id, version, (*from, *to), why).await, "scale"),
            Change::RecordScaleIn(count) => (sender.record_scale_in(id, version, *count).await, "annotate"),
            Change::Annotate { pod, uid, notes } => {
                (sender.write_notes(&id.namespace, pod, (uid, version), notes).await, "annotate a pod of")
            }
            Change::Detach { pod, uid, notes } => {
                (sender.detach(id, pod, (uid, version), notes).await, "detach a pod of")
            }
            Change::Remove { pod, uid, by } => {
                (sender.remove(&id.namespace, pod, (uid, version), *by).await, "remove a pod of")
            }
        };
        match result {
            Ok(()) => Outcome::Done,
            Err(WriteError::Stale) => Outcome::Conflict,
            Err(WriteError::Postponed(why)) => Outcome::Postponed(why),
            Err(WriteError::Api(error)) if error.is(StatusCode::CONFLICT) || error.is(StatusCode::NOT_FOUND) => {
                Outcome::Conflict
            }
            Err(error) => Outcome::Failed(format!("cannot {doing} {id}: {error}").into()),
        }
    }

    fn sender_for_current_term(&self) -> TermSender {
        TermSender { shared: self.0.clone(), term: self.0.leadership.term(), holds_a_slot: false }
    }
}

/// Requests that follow from one decision. They are sent only in the term in which it was taken.
#[derive(Clone)]
struct TermSender {
    shared: Arc<Shared>,
    term: Option<u64>,
    holds_a_slot: bool,
}

impl TermSender {
    async fn send<T: DeserializeOwned>(&self, request: Request) -> Result<T, WriteError> {
        let result = self.send_without_backing_off(request).await;
        if let Err(WriteError::Api(error)) = &result
            && error.is(StatusCode::TOO_MANY_REQUESTS)
        {
            let pause = error.retry_after().unwrap_or(Duration::from_secs(1));
            self.shared.not_before.send_replace(Instant::now() + pause);
        }
        result
    }

    async fn send_without_backing_off<T: DeserializeOwned>(&self, request: Request) -> Result<T, WriteError> {
        let shared = &self.shared;
        let _slot = if self.holds_a_slot { None } else { shared.slots.acquire().await.ok() };
        let not_before = *shared.not_before.borrow();
        if not_before > Instant::now() {
            tokio::time::sleep_until(not_before).await;
        }
        // Leadership can be lost during any wait, so nothing may be awaited between this check and the send.
        if self.term.is_none() || shared.leadership.term() != self.term {
            return Err(WriteError::Deposed);
        }
        Ok(shared.cluster.api.call(request.within(SEND_DEADLINE)).await?)
    }

    /// Only a forced apply keeps our ownership of `replicas` through zero, and with it the name of any other writer.
    async fn scale(&self, id: &WorkloadId, version: &Name, step: (u32, u32), why: &str) -> Result<(), WriteError> {
        let scale = json!({
            "apiVersion": "autoscaling/v1",
            "kind": "Scale",
            "metadata": {"name": id.target.name, "namespace": id.namespace, "resourceVersion": require_version(version)?},
            "spec": {"replicas": step.1},
        });
        let workload = self.shared.cluster.discovery.address(id).await?;
        // On a custom resource's `/scale`, an apply fails with "invalid group/version: autoscaling/v1".
        let request = if is_built_in(&id.target) { workload.force_scale(&scale) } else { workload.merge_scale(&scale) };
        let scaled: Bare = self.send(request).await?;
        self.record_scale_event(id, &scaled.metadata.uid, step, why);
        Ok(())
    }

    async fn record_scale_in(&self, id: &WorkloadId, version: &Name, count: Option<u32>) -> Result<(), WriteError> {
        let annotations = json!({SCALE_IN: count.map(|count| count.to_string())});
        let patch = json!({"metadata": {"resourceVersion": require_version(version)?, "annotations": annotations}});
        self.patch(self.shared.cluster.discovery.address(id).await?, &patch).await
    }

    async fn write_notes(
        &self,
        namespace: &str,
        pod: &str,
        seen: (&Name, &Name),
        notes: &Notes,
    ) -> Result<(), WriteError> {
        let pod = self.read_pod(namespace, pod).await?;
        if (&pod.uid, &pod.resource_version) != seen {
            return Err(WriteError::Stale);
        }
        self.annotate_pod(&pod, &notes::write_pod(&pod, notes)?).await
    }

    /// The watch does not keep a pod's own annotations, which are needed only here.
    async fn read_pod(&self, namespace: &str, pod: &str) -> Result<Metadata, WriteError> {
        let request = Resource::pods().object(namespace, pod).get(Shape::Metadata);
        Ok(self.send::<Bare>(request).await?.metadata)
    }

    async fn annotate_pod(&self, pod: &Metadata, patch: &notes::PodPatch) -> Result<(), WriteError> {
        if patch.is_empty() {
            return Ok(());
        }
        let patch = patch.to_json(require_version(&pod.resource_version)?);
        self.patch(Resource::pods().object(&pod.namespace, &pod.name), &patch).await
    }

    async fn patch(&self, object: Address, patch: &Value) -> Result<(), WriteError> {
        self.send::<serde::de::IgnoredAny>(object.merge(patch, Shape::Metadata)).await.map(drop)
    }
}

/// The API server takes an empty resourceVersion to mean "whatever it is".
fn require_version(version: &Name) -> Result<&Name, WriteError> {
    if version.is_empty() { Err(WriteError::Stale) } else { Ok(version) }
}
