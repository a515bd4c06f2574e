//! The writes that take a guarded pod out of its ReplicaSet, and out of the cluster.

use std::time::Duration;

use http::StatusCode;
use kube::api::{DeleteParams, Preconditions};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tidegate_core::action::Means;
use tidegate_core::workload::{Notes, WorkloadId};
use tidegate_core::{Name, Time};

use super::{TermSender, WriteError, require_version};
use crate::api::{Address, ApiError, Request, Shape};
use crate::kind::{DEPLOYMENT, Resource};
use crate::notes;
use crate::objects::pod::TEMPLATE_HASH;
use crate::objects::{Bare, Metadata, time};

/// The most that the API server takes for `activeDeadlineSeconds`.
const LONGEST_DEADLINE: u64 = i32::MAX as u64;

/// A pod as the API server has it now.
struct StoredPod {
    address: Address,
    metadata: Metadata,
    whole: Value,
}

impl TermSender {
    pub(super) async fn detach(
        &self,
        id: &WorkloadId,
        pod: &str,
        seen: (&Name, &Name),
        notes: &Notes,
    ) -> Result<(), WriteError> {
        let (Some(retirement), true) = (&notes.retirement, DEPLOYMENT.includes(&id.target)) else {
            return Err(WriteError::NotDetachable);
        };
        let request = self.shared.cluster.discovery.address(id).await?.get(Shape::Metadata);
        let deployment = self.send::<Bare>(request).await?.metadata;
        let pod = self.read_whole(&id.namespace, pod, seen).await?;
        // The garbage collector would delete the pod at once.
        if deployment.is_deleted() {
            return Err(WriteError::Stale);
        }
        let mut changes = notes::write_pod(&pod.metadata, notes)?;
        // No other label goes, since Services and NetworkPolicies select by them.
        changes.labels.insert(TEMPLATE_HASH.to_owned(), None);
        let mut patch = changes.to_json(require_version(seen.1)?);
        patch["metadata"]["ownerReferences"] = pod.owners_under(&deployment).into();
        patch["spec"] = json!({"activeDeadlineSeconds": pod.deadline_seconds(retirement.until)});
        self.patch(pod.address, &patch).await
    }

    pub(super) async fn remove(
        &self,
        namespace: &str,
        name: &str,
        seen: (&Name, &Name),
        by: Means,
    ) -> Result<(), WriteError> {
        // An eviction uses up a disruption budget before its preconditions are looked at.
        let pod = self.read_whole(namespace, name, seen).await?;
        let (uid, resource_version) = (Some(seen.0.to_string()), Some(require_version(seen.1)?.to_string()));
        let mut options = DeleteParams::default().preconditions(Preconditions { uid, resource_version });
        match by {
            Means::Eviction => return self.evict(pod.address.evict(&options)).await,
            Means::Deletion => {}
            Means::DeletionWithin(grace) => options = options.grace_period(pod.grace_seconds(grace)),
        }
        self.send::<IgnoredAny>(pod.address.delete(&options)).await.map(drop)
    }

    /// Its 429 is about this one pod, and no reason to hold back other requests.
    async fn evict(&self, eviction: Request) -> Result<(), WriteError> {
        match self.send_without_backing_off::<IgnoredAny>(eviction).await {
            Err(WriteError::Api(ApiError::Refused { status: StatusCode::TOO_MANY_REQUESTS, message, .. })) => {
                Err(WriteError::Postponed(message.into()))
            }
            other => other.map(drop),
        }
    }

    async fn read_whole(&self, namespace: &str, name: &str, seen: (&Name, &Name)) -> Result<StoredPod, WriteError> {
        let address = Resource::pods().object(namespace, name);
        let whole: Value = self.send(address.get(Shape::Whole)).await?;
        let metadata =
            Metadata::deserialize(&whole["metadata"]).map_err(|error| ApiError::Decode(error.to_string()))?;
        if (&metadata.uid, &metadata.resource_version) != seen {
            return Err(WriteError::Stale);
        }
        Ok(StoredPod { address, metadata, whole })
    }
}

impl StoredPod {
    /// With the Deployment in place of its controller. Without a controller, `kubectl drain` would refuse to start.
    fn owners_under(&self, deployment: &Metadata) -> Vec<Value> {
        let owners = self.whole["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let others = owners.filter(|owner| owner["controller"] != true && owner["uid"] != *deployment.uid);
        let controller = json!({
            "apiVersion": DEPLOYMENT.api_version,
            "kind": DEPLOYMENT.name,
            "name": deployment.name,
            "uid": deployment.uid,
            "controller": true,
        });
        others.cloned().chain([controller]).collect()
    }

    /// It counts from the pod's start. A pod that has yet to start is counted from its creation, which errs on the
    /// late side. The API server refuses to raise a deadline that the pod has.
    fn deadline_seconds(&self, until: Time) -> u64 {
        let began = time(self.whole["status"]["startTime"].as_str())
            .or_else(|| time(self.whole["metadata"]["creationTimestamp"].as_str()));
        let own = self.whole["spec"]["activeDeadlineSeconds"].as_u64().unwrap_or(LONGEST_DEADLINE);
        whole_seconds(until.since(began.unwrap_or_default())).min(own)
    }

    fn grace_seconds(&self, at_least: Duration) -> u32 {
        let own = self.whole["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or(0);
        whole_seconds(at_least).max(own).try_into().unwrap_or(u32::MAX)
    }
}

/// Never zero, which as a deadline is refused, and as a grace period forces the deletion.
fn whole_seconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis().div_ceil(1000)).unwrap_or(u64::MAX).clamp(1, LONGEST_DEADLINE)
}
