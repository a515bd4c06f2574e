//! What the guard's webhook needs of the cluster.

mod check;

use http::StatusCode;
use kube::api::ListParams;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use serde_json::value::RawValue;
use tidegate_core::guard::Retirement;
use tidegate_core::rule::Target;
use tidegate_core::workload::Pod;
use tidegate_core::{Name, Time};

use crate::Cluster;
use crate::api::{Address, ApiError, Shape};
use crate::kind::{Resource, check_name};
use crate::notes::guard::{LEAVING, retirement_text};
use crate::objects::pod::{PodObject, parent};
use crate::objects::replica_set::ReplicaSetConditions;
use crate::objects::{Metadata, Object, time};
use crate::write::SEND_DEADLINE;

/// The pod that an admission review carries. It may have ended.
#[derive(Debug)]
pub struct ReviewedPod {
    pub pod: Pod,
    pub birth: Option<Birth>,
    /// The ReplicaSet that controls it.
    pub replica_set: Option<Name>,
}

impl ReviewedPod {
    pub fn read(json: &RawValue) -> Option<Self> {
        let object: PodObject = serde_json::from_str(json.get()).ok()?;
        let metadata = object.metadata();
        Some(Self { pod: object.pod(), birth: Birth::of(metadata), replica_set: replica_set_of(metadata) })
    }
}

/// Which workload made a pod, and when.
#[derive(Debug)]
pub struct Birth {
    pub parent: Target,
    pub time: Time,
}

impl Birth {
    fn of(pod: &Metadata) -> Option<Self> {
        Some(Self { parent: parent(pod)?, time: time(pod.creation_timestamp.as_deref())? })
    }
}

fn replica_set_of(pod: &Metadata) -> Option<Name> {
    let owner = pod.controller().filter(|owner| owner.kind == "ReplicaSet")?;
    check_name(&owner.name).is_ok().then(|| owner.name.as_str().into())
}

impl Cluster {
    /// Since when every try of this ReplicaSet to reach its count has failed. It lists, since that right is needed anyway.
    pub async fn replica_set_failing_since(
        &self,
        namespace: &str,
        replica_set: &str,
    ) -> Result<Option<Time>, ApiError> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<ReplicaSetConditions>,
        }
        check_name(namespace).and_then(|()| check_name(replica_set)).map_err(ApiError::unsent)?;
        let named = ListParams::default().fields(&format!("metadata.name={replica_set}"));
        let request = Resource::replica_sets().collection(Some(namespace)).list(&named, Shape::Whole);
        let list: List = self.api.call(request).await?;
        Ok(list.items.first().and_then(ReplicaSetConditions::failing_since))
    }

    /// `None` if there is no such pod.
    pub async fn pod(&self, namespace: &str, name: &str) -> Result<Option<Pod>, ApiError> {
        Ok(self.pod_with_birth(namespace, name).await?.map(|(pod, _)| pod))
    }

    pub async fn pod_with_birth(&self, namespace: &str, name: &str) -> Result<Option<(Pod, Option<Birth>)>, ApiError> {
        let Ok(address) = pod_address(namespace, name) else { return Ok(None) };
        match self.api.call::<PodObject>(address.get(Shape::Whole)).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            object => object.map(|object| Some((object.pod(), Birth::of(object.metadata())))),
        }
    }

    /// Writes `tidegate/leaving`, if the pod is still exactly as it was seen. Any replica may do that.
    pub async fn note_retirement(&self, namespace: &str, pod: &Pod, retirement: Retirement) -> Result<(), ApiError> {
        if let Some(why) = &pod.notes.unknown_fence {
            return Err(ApiError::unsent(why));
        }
        // The API server takes an empty one to mean "whatever it is".
        if pod.uid.is_empty() || pod.version.is_empty() {
            return Err(ApiError::unsent("the pod has no uid or no resourceVersion"));
        }
        let annotations = json!({LEAVING: retirement_text(&retirement)});
        let patch = json!({"metadata": {"uid": pod.uid, "resourceVersion": pod.version, "annotations": annotations}});
        let request = pod_address(namespace, &pod.name)?.merge(&patch, Shape::Metadata);
        self.api.call::<IgnoredAny>(request.within(SEND_DEADLINE)).await.map(drop)
    }
}

/// These names come from whoever can reach the webhook.
fn pod_address(namespace: &str, name: &str) -> Result<Address, ApiError> {
    check_name(namespace).and_then(|()| check_name(name)).map_err(ApiError::unsent)?;
    Ok(Resource::pods().object(namespace, name))
}
