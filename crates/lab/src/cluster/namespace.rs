//! One test's part of a cluster.

use std::path::{Path, PathBuf};

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::api::{DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams};
use kube::discovery::{Scope, pinned_kind};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use super::{Access, ApiRequest, audit, client, write_kubeconfig};
use crate::scratch_dir;
use crate::wait::Wait;

/// A namespace, and a service account `tidegate` in it that may do anything in the cluster.
///
/// The calls here act as the administrator, so [`requests`](Self::requests) shows only what the code under test did.
/// It holds a client, so it belongs to the runtime that made it.
pub struct Namespace {
    name: String,
    pub(super) access: Access,
    client: Client,
    dir: PathBuf,
    kubeconfig: PathBuf,
}

impl Namespace {
    pub(super) async fn create(access: Access, name: &str) -> Self {
        let client = client(&access.admin_kubeconfig).await;
        let mut namespace =
            Self { name: name.into(), access, client, dir: scratch_dir(name), kubeconfig: PathBuf::new() };
        namespace.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await;
        // Pods are refused until this exists, and its controller may be slow or off.
        namespace.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})).await;
        namespace
            .apply(json!({
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "ClusterRoleBinding",
                "metadata": {"name": format!("lab-{name}")},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
                "subjects": [{"kind": "ServiceAccount", "name": "tidegate", "namespace": name}],
            }))
            .await;
        namespace.kubeconfig = namespace.account("tidegate").await;

        let (pods, wait) = (Api::<Pod>::all(super::client(&namespace.kubeconfig).await), Wait::new("a role binding"));
        while let Err(error) = pods.list_metadata(&ListParams::default().limit(1)).await {
            wait.pause(error.to_string()).await;
        }
        namespace
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// A folder for this test's files.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The kubeconfig for the code under test: the account `tidegate`, with this namespace as its default.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The kubeconfig of another service account here. A new one has no rights.
    pub async fn account(&self, name: &str) -> PathBuf {
        let accounts = self.api::<ServiceAccount>();
        if accounts.get_opt(name).await.expect("look for a service account").is_none() {
            self.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})).await;
        }
        let request = json!({"spec": {"expirationSeconds": 7 * 24 * 3600}});
        let reply = accounts.create_subresource::<_, Value>("token", name, &PostParams::default(), &request).await;
        let reply = reply.expect("get a token");
        let token = reply["status"]["token"].as_str().expect("the reply has a token");
        write_kubeconfig(&self.dir, &self.access.url, token, &self.name)
    }

    /// Every request that this namespace's service accounts have made, oldest first.
    pub fn requests(&self) -> Vec<ApiRequest> {
        let mut requests = audit::requests(&self.access.dir, &self.name);
        // Those with which `create` waited for the account's rights.
        let own = requests.iter().take_while(|request| request.uri == "/api/v1/pods?&limit=1").count();
        requests.split_off(own)
    }

    /// Those of [`requests`](Self::requests) that try to change something.
    pub fn writes(&self) -> Vec<ApiRequest> {
        self.requests().into_iter().filter(ApiRequest::is_write).collect()
    }

    /// The administrator's client.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client(), &self.name)
    }

    /// Creates or changes an object of any kind, by forced server-side apply.
    pub async fn apply(&self, manifest: Value) {
        let object: DynamicObject = serde_json::from_value(manifest).expect("a manifest has a kind and metadata");
        let kind = object.types.as_ref().and_then(|types| GroupVersionKind::try_from(types).ok());
        let kind = kind.expect("a manifest has an apiVersion and a kind");
        // A custom kind is served a moment after its definition is stored.
        let wait = Wait::new(&kind.kind);
        let (resource, capabilities) = loop {
            match pinned_kind(&self.client, &kind).await {
                Ok(found) => break found,
                Err(error) => wait.pause(error.to_string()).await,
            }
        };
        let api: Api<DynamicObject> = match capabilities.scope {
            Scope::Cluster => Api::all_with(self.client(), &resource),
            Scope::Namespaced => Api::namespaced_with(self.client(), &self.name, &resource),
        };
        let name = object.name_any();
        let applied = api.patch(&name, &PatchParams::apply("lab").force(), &Patch::Apply(&object)).await;
        applied.unwrap_or_else(|error| panic!("cannot apply {} {name}: {error}", kind.kind));
    }

    /// Creates a Deployment whose pods have the label `app: name` and do nothing.
    pub async fn deployment(&self, name: &str, replicas: i32) {
        self.apply(crate::Workload::new(name).replicas(replicas).manifest()).await;
    }

    /// A Deployment's `spec.replicas`.
    pub async fn replicas(&self, deployment: &str) -> i32 {
        let scale = self.api::<Deployment>().get_scale(deployment).await.expect("read a Deployment's scale");
        scale.spec.and_then(|spec| spec.replicas).unwrap_or(0)
    }

    /// Does what `kubectl scale` does to a Deployment.
    pub async fn scale(&self, deployment: &str, replicas: i32) {
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        self.api::<Deployment>().patch_scale(deployment, &PatchParams::default(), &patch).await.expect("scale");
    }

    /// The pods with the label `app: workload`, terminating ones too, by name.
    pub async fn pods(&self, workload: &str) -> Vec<Pod> {
        let selector = ListParams::default().labels(&format!("app={workload}"));
        self.api().list(&selector).await.expect("list pods").items
    }
}
