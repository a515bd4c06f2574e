//! From a rule's `target` to its address on the API server.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use http::StatusCode;
use kube::Resource as _;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::discovery::{Scope, pinned_kind};
use tidegate_core::Name;
use tidegate_core::rule::Target;
use tidegate_core::workload::WorkloadId;
use tokio::sync::RwLock;

use crate::api::{Address, Api, ApiError, Collection};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub api_version: Name,
    pub name: Name,
}

pub static DEPLOYMENT: LazyLock<Kind> = LazyLock::new(|| Kind::new("apps/v1", "Deployment"));
pub static STATEFUL_SET: LazyLock<Kind> = LazyLock::new(|| Kind::new("apps/v1", "StatefulSet"));
pub static ARGO_ROLLOUT: LazyLock<Kind> = LazyLock::new(|| Kind::new("argoproj.io/v1alpha1", "Rollout"));

impl Kind {
    pub fn new(api_version: &str, name: &str) -> Self {
        Self { api_version: api_version.into(), name: name.into() }
    }

    pub fn of(target: &Target) -> Self {
        Self { api_version: target.api_version.clone(), name: target.kind.clone() }
    }

    pub fn target(&self, name: impl Into<Name>) -> Target {
        Target { api_version: self.api_version.clone(), kind: self.name.clone(), name: name.into() }
    }

    /// Whether we know its fields. Any other kind is read through its `/scale` subresource.
    pub fn is_built_in(&self) -> bool {
        *self == *DEPLOYMENT || *self == *STATEFUL_SET
    }

    pub fn includes(&self, target: &Target) -> bool {
        self.name == target.kind && self.api_version == target.api_version
    }

    fn to_kube(&self) -> GroupVersionKind {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", &self.api_version));
        GroupVersionKind::gvk(group, version, &self.name)
    }
}

pub fn is_built_in(target: &Target) -> bool {
    DEPLOYMENT.includes(target) || STATEFUL_SET.includes(target)
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum TargetError {
    #[error("{0:?} cannot be a name in Kubernetes; use lower-case letters, digits and '-'")]
    Name(Name),
    #[error("this cluster has no kind {} in {}; check `target` against `kubectl api-resources`", .0.name, .0.api_version)]
    UnknownKind(Kind),
    #[error("{} in {} is not a namespaced kind with a /scale subresource, so it cannot be scaled", .0.name, .0.api_version)]
    NotScalable(Kind),
    #[error("{0} does not exist; create it, or correct the name or namespace")]
    Missing(WorkloadId),
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// Names go into paths, so only what Kubernetes allows in one is let through.
pub fn check_name(name: &str) -> Result<(), TargetError> {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
    let fits = (1..=253).contains(&name.len()) && !name.starts_with(['.', '-']) && name.bytes().all(allowed);
    if fits { Ok(()) } else { Err(TargetError::Name(name.into())) }
}

/// A resource of the API, such as `deployments` in `apps/v1`.
#[derive(Clone, Debug)]
pub struct Resource(ApiResource);

impl Deref for Resource {
    type Target = ApiResource;

    fn deref(&self) -> &ApiResource {
        &self.0
    }
}

impl Resource {
    /// Its kind is left empty, since no request needs it.
    pub fn new(api_version: &str, plural: &str) -> Self {
        Self(ApiResource::from_gvk_with_plural(&Kind::new(api_version, "").to_kube(), plural))
    }

    pub fn pods() -> Self {
        Self::new("v1", "pods")
    }

    pub fn replica_sets() -> Self {
        Self::new("apps/v1", "replicasets")
    }

    pub fn pod_metrics() -> Self {
        Self::new("metrics.k8s.io/v1beta1", "pods")
    }

    pub fn hpas() -> Self {
        Self::new("autoscaling/v2", "horizontalpodautoscalers")
    }

    pub fn scaled_objects() -> Self {
        Self::new("keda.sh/v1alpha1", "scaledobjects")
    }

    pub fn events() -> Self {
        Self::new("v1", "events")
    }

    pub fn config_maps() -> Self {
        Self::new("v1", "configmaps")
    }

    pub fn leases() -> Self {
        Self::new("coordination.k8s.io/v1", "leases")
    }

    /// The objects of one namespace, or of all.
    pub fn collection(&self, namespace: Option<&str>) -> Collection {
        Collection(kube::core::Request::new(DynamicObject::url_path(&self.0, namespace)))
    }

    pub fn object(&self, namespace: &str, name: &str) -> Address {
        self.collection(Some(namespace)).object(name)
    }
}

/// Remembers the kinds that were found. One that was not is asked for again, since its CRD may yet be installed.
#[derive(Clone)]
pub struct Discovery {
    api: Api,
    found: Arc<RwLock<HashMap<Kind, Resource>>>,
}

impl Discovery {
    pub fn new(api: Api) -> Self {
        let built_in = [(&DEPLOYMENT, "deployments"), (&STATEFUL_SET, "statefulsets")];
        let found = built_in.map(|(kind, plural)| (Kind::clone(kind), Resource::new(&kind.api_version, plural)));
        Self { api, found: Arc::new(RwLock::new(found.into())) }
    }

    pub async fn address(&self, id: &WorkloadId) -> Result<Address, TargetError> {
        check_name(&id.namespace)?;
        check_name(&id.target.name)?;
        Ok(self.resource(&Kind::of(&id.target)).await?.object(&id.namespace, &id.target.name))
    }

    pub async fn resource(&self, kind: &Kind) -> Result<Resource, TargetError> {
        let known = self.found.read().await.get(kind).cloned();
        match known {
            Some(resource) => Ok(resource),
            None => self.discover(kind).await,
        }
    }

    pub async fn discover(&self, kind: &Kind) -> Result<Resource, TargetError> {
        let unknown = || TargetError::UnknownKind(kind.clone());
        kind.api_version.splitn(2, '/').try_for_each(check_name).map_err(|_| unknown())?;
        let (resource, offers) = match pinned_kind(&self.api.supervised(|| {}), &kind.to_kube()).await {
            Ok(found) => found,
            Err(kube::Error::Discovery(_)) => return Err(unknown()),
            Err(error) => match self.api.explain(&error) {
                error if error.is_not_found() => return Err(unknown()),
                error => return Err(error.into()),
            },
        };
        if offers.scope != Scope::Namespaced || !offers.subresources.iter().any(|(it, _)| it.plural == "scale") {
            return Err(TargetError::NotScalable(kind.clone()));
        }
        let resource = Resource(resource);
        self.found.write().await.insert(kind.clone(), resource.clone());
        Ok(resource)
    }
}

/// Names the workload when a request for it finds nothing.
pub fn error_for_workload(id: &WorkloadId) -> impl Fn(ApiError) -> TargetError {
    |error| if error.is(StatusCode::NOT_FOUND) { TargetError::Missing(id.clone()) } else { error.into() }
}
