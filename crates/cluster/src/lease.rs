//! Leader election on a Lease.
//!
//! No clock is compared with another's. A follower takes over when it has seen the Lease unchanged for `DURATION`.
//! The leader counts from just before it sent its last renewal, and stops after `TENURE`, which leaves time for its
//! last write to land or expire. So a leader that is frozen or cut off is no longer one by the time it has a successor.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tidegate_core::Name;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::Cluster;
use crate::api::{Address, Api, ApiError, Request, Shape};
use crate::kind::Resource;
use crate::objects::Metadata;
use crate::write::SEND_DEADLINE;

const DURATION: Duration = Duration::from_secs(11);
const TENURE: Duration = Duration::from_secs(6);
const RENEW_EVERY: Duration = Duration::from_millis(1500);
/// How often a follower reads the Lease, and a failed renewal is tried again.
const POLL_EVERY: Duration = Duration::from_millis(500);
const REQUEST_DEADLINE: Duration = Duration::from_secs(3);
/// Worth waiting for, as long as it is less than the Lease would take to expire.
const RESIGN_DEADLINE: Duration = Duration::from_secs(8);
const ADDRESS: &str = "tidegate/address";

const _: () = assert!(TENURE.as_millis() + SEND_DEADLINE.as_millis() < DURATION.as_millis());

pub struct Candidate {
    /// The Lease's name, in the cluster's default namespace.
    pub lease: Name,
    /// A name for people, such as the pod's. It need not be unique.
    pub identity: Name,
    /// Where this replica serves HTTP.
    pub address: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub identity: Name,
    pub address: Option<Name>,
}

#[derive(Clone, Default)]
struct ElectionState {
    /// Counts the times that this process has begun to lead.
    terms: u64,
    leading: bool,
    /// When the last renewal was sent; `None` without an election. The wall clock notices a suspended machine.
    renewed: Option<(Instant, SystemTime)>,
    holder: Option<Holder>,
    problem: Option<Name>,
}

impl ElectionState {
    fn term(&self) -> Option<u64> {
        let fresh =
            |(steady, wall): (Instant, SystemTime)| steady.elapsed().max(wall.elapsed().unwrap_or_default()) < TENURE;
        (self.leading && self.renewed.is_none_or(fresh)).then_some(self.terms)
    }
}

/// Whether this process may write.
#[derive(Clone)]
pub struct Leadership {
    state: watch::Receiver<ElectionState>,
    resigning: CancellationToken,
    /// The election ends with its last handle.
    _guard: Arc<tokio_util::sync::DropGuard>,
}

impl Leadership {
    /// For a process that runs alone.
    pub fn sole() -> Self {
        Self::new(watch::channel(ElectionState { terms: 1, leading: true, ..ElectionState::default() }).1)
    }

    fn new(state: watch::Receiver<ElectionState>) -> Self {
        let resigning = CancellationToken::new();
        Self { state, _guard: Arc::new(resigning.clone().drop_guard()), resigning }
    }

    pub fn is_leader(&self) -> bool {
        self.term().is_some()
    }

    /// `None` unless leading. A new number means that another replica may have led in between.
    pub fn term(&self) -> Option<u64> {
        if self.resigning.is_cancelled() { None } else { self.state.borrow().term() }
    }

    /// The leader as last seen, which may be this process.
    pub fn holder(&self) -> Option<Holder> {
        self.state.borrow().holder.clone()
    }

    /// Why the Lease cannot be read or written, while that is so.
    pub fn problem(&self) -> Option<Name> {
        self.state.borrow().problem.clone()
    }

    /// Waits until the term, the holder or the problem changes. It is safe to cancel.
    pub async fn changed(&mut self) {
        if self.state.changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// Stops leading, and frees the Lease so that a follower need not wait for it to expire.
    pub async fn resign(&self) {
        self.resigning.cancel();
        let mut state = self.state.clone();
        while state.changed().await.is_ok() {}
    }
}

impl Cluster {
    pub fn elect(&self, candidate: Candidate) -> Leadership {
        let (state, receiver) = watch::channel(ElectionState::default());
        let leadership = Leadership::new(receiver);
        let election = Election {
            api: self.api.clone(),
            namespace: self.namespace().clone(),
            // A restarted container has the same name, and must not take its predecessor's Lease for its own.
            id: format!("{}_{:08x}", candidate.identity, fastrand::u32(..)),
            candidate,
            state,
            lease: None,
            expires: Instant::now(),
        };
        tokio::spawn(election.run(leadership.resigning.clone()));
        leadership
    }
}

#[derive(Deserialize)]
struct Lease {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    holder_identity: String,
    lease_duration_seconds: u32,
    lease_transitions: u32,
}

struct Election {
    api: Api,
    namespace: Name,
    candidate: Candidate,
    id: String,
    state: watch::Sender<ElectionState>,
    /// As last seen.
    lease: Option<Lease>,
    /// When another holder's claim runs out.
    expires: Instant,
}

impl Election {
    async fn run(mut self, resigning: CancellationToken) {
        resigning.run_until_cancelled(self.campaign()).await;
        if self.state.borrow().terms > 0
            && !matches!(tokio::time::timeout(RESIGN_DEADLINE, self.release()).await, Ok(Ok(())))
        {
            tracing::warn!("cannot free the Lease; the next leader will wait for it to expire");
        }
    }

    async fn campaign(&mut self) {
        let mut renewing = false;
        loop {
            let began = Instant::now();
            let result = self.step(renewing).await;
            renewing = matches!(result, Ok(Some(_)));
            self.publish(result);
            tokio::time::sleep_until(began + if renewing { RENEW_EVERY } else { POLL_EVERY }).await;
        }
    }

    /// Returns when the Lease was claimed or renewed, if it was.
    async fn step(&mut self, renewing: bool) -> Result<Option<(Instant, SystemTime)>, ApiError> {
        if !renewing {
            self.read_lease().await?;
            if !self.is_ours() && Instant::now() < self.expires {
                return Ok(None);
            }
        }
        let sent = (Instant::now(), SystemTime::now());
        match self.api.call(self.claim().within(REQUEST_DEADLINE)).await {
            Ok(lease) => self.lease = Some(lease),
            Err(error) if error.is(StatusCode::CONFLICT) => return self.read_lease().await.map(|()| None),
            Err(error) => return Err(error),
        }
        Ok(Some(sent))
    }

    fn address(&self) -> Address {
        Resource::leases().object(&self.namespace, &self.candidate.lease)
    }

    fn is_ours(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.spec.holder_identity == self.id)
    }

    async fn read_lease(&mut self) -> Result<(), ApiError> {
        let lease: Option<Lease> = match self.api.call(self.address().get(Shape::Whole).within(REQUEST_DEADLINE)).await
        {
            Err(error) if error.is(StatusCode::NOT_FOUND) => None,
            other => Some(other?),
        };
        let version = |lease: &Option<Lease>| lease.as_ref().map(|lease| lease.metadata.resource_version.clone());
        // A deleted Lease frees nothing: its holder may not have noticed yet.
        if let Some(Lease { spec, .. }) = lease.as_ref().or(self.lease.as_ref())
            && version(&lease) != version(&self.lease)
        {
            let taken = !spec.holder_identity.is_empty() && spec.holder_identity != self.id;
            let claimed = Duration::from_secs(spec.lease_duration_seconds.into()).clamp(DURATION, DURATION * 10);
            self.expires = Instant::now() + if taken { claimed } else { Duration::ZERO };
        }
        self.lease = lease;
        Ok(())
    }

    fn claim(&self) -> Request {
        // The API server wants exactly six fractional digits.
        let now = format!("{:.6}", Timestamp::now());
        let mut lease = json!({
            "metadata": {"name": self.candidate.lease, "annotations": {ADDRESS: self.candidate.address.as_deref().unwrap_or("")}},
            "spec": {"holderIdentity": self.id, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now},
        });
        if !self.is_ours() {
            lease["spec"]["acquireTime"] = now.into();
        }
        let Some(seen) = &self.lease else {
            return Resource::leases().collection(Some(&self.namespace)).create(&lease);
        };
        let takeovers = u32::from(!self.is_ours());
        // The field is an int32, so the count wraps before it would turn negative.
        let transitions = seen.spec.lease_transitions.wrapping_add(takeovers) & i32::MAX.unsigned_abs();
        lease["spec"]["leaseTransitions"] = transitions.into();
        lease["metadata"]["resourceVersion"] = json!(seen.metadata.resource_version);
        self.address().merge(&lease, Shape::Whole)
    }

    async fn release(&mut self) -> Result<(), ApiError> {
        loop {
            self.read_lease().await?;
            if !self.is_ours() {
                return Ok(());
            }
            let Some(lease) = &self.lease else { return Ok(()) };
            let patch = json!({
                "metadata": {"resourceVersion": lease.metadata.resource_version, "annotations": {ADDRESS: null}},
                "spec": {"holderIdentity": null},
            });
            match self.api.call::<Value>(self.address().merge(&patch, Shape::Metadata)).await {
                // A renewal of ours was still on its way.
                Err(error) if error.is(StatusCode::CONFLICT) => {}
                other => return other.map(drop),
            }
        }
    }

    fn holder(&self) -> Option<Holder> {
        let lease = self.lease.as_ref().filter(|lease| !lease.spec.holder_identity.is_empty())?;
        let id = &lease.spec.holder_identity;
        Some(Holder {
            identity: id.rsplit_once('_').map_or(&**id, |(name, _)| name).into(),
            address: lease.metadata.annotations.get(ADDRESS).filter(|it| !it.is_empty()).map(|it| it.as_str().into()),
        })
    }

    fn publish(&self, result: Result<Option<(Instant, SystemTime)>, ApiError>) {
        let (lease, namespace) = (&self.candidate.lease, &self.namespace);
        let problem =
            result.as_ref().err().map(|error| format!("cannot use the Lease {namespace}/{lease}: {error}").into());
        self.state.send_if_modified(|state| {
            let before = state.clone();
            let is_same_term = state.term().is_some();
            // A deleted Lease does not end the term, since followers that have seen it still wait for it to expire.
            let is_held_by_another = self.lease.is_some() && !self.is_ours();
            state.leading = is_same_term && !is_held_by_another;
            if let Ok(Some(sent)) = result {
                if !is_same_term {
                    state.terms += 1;
                }
                state.leading = true;
                state.renewed = Some(sent);
            }
            state.holder = self.holder();
            state.problem = problem;
            let facts = |it: &ElectionState| (it.terms, it.leading, it.holder.clone(), it.problem.clone());
            facts(&before) != facts(state)
        });
    }
}
