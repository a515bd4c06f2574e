//! What Tidegate needs to be allowed to do, and whether these credentials are.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tidegate_core::Name;
use tidegate_core::workload::WorkloadId;

use crate::Cluster;
use crate::api::ApiError;
use crate::custom::CustomKind;
use crate::kind::{Kind, Resource, TargetError};

/// Something that Tidegate needs to be allowed to do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub namespace: Name,
    pub group: Name,
    /// As a Role names it, such as `deployments/scale`.
    pub resource: Name,
    pub verb: &'static str,
    /// What it is for, such as `to scale`.
    pub purpose: &'static str,
    name: Option<Name>,
}

#[derive(Default)]
struct Needs(BTreeSet<Permission>);

impl Needs {
    fn add(&mut self, namespace: &Name, of: (&str, &str), verbs: &[&'static str], purpose: &'static str) {
        self.add_named(namespace, of, None, verbs, purpose);
    }

    fn add_named(
        &mut self,
        namespace: &Name,
        (group, resource): (&str, &str),
        name: Option<&str>,
        verbs: &[&'static str],
        purpose: &'static str,
    ) {
        self.0.extend(verbs.iter().map(|verb| Permission {
            namespace: namespace.clone(),
            group: group.into(),
            resource: resource.into(),
            verb,
            purpose,
            name: name.map(Name::from),
        }));
    }
}

const PODS: (&str, &str) = ("", "pods");

fn named(resource: &Resource) -> (&str, &str) {
    (&resource.group, &resource.plural)
}

impl Cluster {
    /// What these credentials lack to scale the workloads (each with whether it needs usage), and to hold the Lease.
    /// A kind that the cluster does not know is passed over: the watch reports that.
    pub async fn missing_permissions(
        &self,
        workloads: &[(WorkloadId, bool)],
        lease: Option<&str>,
    ) -> Result<Vec<Permission>, ApiError> {
        let mut needs = Needs::default();
        for (WorkloadId { namespace, target }, needs_usage) in workloads {
            let resource = match self.discovery.resource(&Kind::of(target)).await {
                Ok(resource) => resource,
                Err(TargetError::Api(error)) => return Err(error),
                Err(_) => continue,
            };
            needs.add(namespace, named(&resource), &["list", "watch"], "to see workloads");
            needs.add(namespace, named(&resource), &["get", "patch"], "to keep pauses and scale-ins on them");
            needs.add(
                namespace,
                (&resource.group, &format!("{}/scale", resource.plural)),
                &["get", "patch"],
                "to scale",
            );
            needs.add(namespace, PODS, &["list", "watch"], "to see pods");
            needs.add(namespace, PODS, &["get", "patch"], "to choose the pods that go");
            needs.add(namespace, named(&Resource::events()), &["create"], "to record changes");
            for rivals in [Resource::hpas(), Resource::scaled_objects()] {
                needs.add(namespace, named(&rivals), &["list", "watch"], "to notice other autoscalers");
            }
            if *needs_usage {
                needs.add(namespace, named(&Resource::pod_metrics()), &["list"], "to read CPU and memory");
            }
        }
        if lease.is_some() {
            let leases = Resource::leases();
            needs.add(self.namespace(), named(&leases), &["create"], "to elect a leader");
            needs.add_named(self.namespace(), named(&leases), lease, &["get", "patch"], "to elect a leader");
        }
        self.denied(needs).await
    }

    /// What these credentials lack to keep what is learned in the ConfigMap of this name.
    pub async fn missing_archive_permissions(&self, name: &str) -> Result<Vec<Permission>, ApiError> {
        let (mut needs, verbs) = (Needs::default(), ["get", "create", "patch"]);
        let purpose = "to keep estimates, forecasts and reports through a restart";
        needs.add_named(self.namespace(), named(&Resource::config_maps()), Some(name), &verbs, purpose);
        self.denied(needs).await
    }

    /// What these credentials lack to guard the workloads, beyond what scaling them needs.
    pub async fn missing_guard_permissions(
        &self,
        workloads: impl IntoIterator<Item = &WorkloadId>,
    ) -> Result<Vec<Permission>, ApiError> {
        let mut needs = Needs::default();
        for WorkloadId { namespace, target } in workloads {
            needs.add(namespace, PODS, &["delete"], "to remove guarded pods once they are idle");
            needs.add(namespace, ("", "pods/eviction"), &["create"], "to remove guarded pods once they are idle");
            if &*target.kind == "Deployment" {
                needs.add(namespace, ("apps", "replicasets"), &["list", "watch"], "to guard rollouts");
            }
        }
        self.denied(needs).await
    }

    /// What these credentials lack to replace the pods of workers whose fence cannot be lifted.
    pub async fn missing_replacement_permissions(
        &self,
        workloads: impl IntoIterator<Item = &WorkloadId>,
    ) -> Result<Vec<Permission>, ApiError> {
        let mut needs = Needs::default();
        for workload in workloads {
            needs.add(&workload.namespace, PODS, &["delete"], "to replace a quiet Sidekiq that is wanted again");
        }
        self.denied(needs).await
    }

    /// What these credentials lack to follow each kind in its namespace, and to write its status.
    pub async fn missing_custom_permissions(
        &self,
        scopes: Vec<(CustomKind, Name)>,
    ) -> Result<Vec<Permission>, ApiError> {
        let mut needs = Needs::default();
        for (kind, namespace) in scopes {
            needs.add(&namespace, (kind.group, kind.plural), &["watch"], "to follow the rules");
            needs.add(
                &namespace,
                (kind.group, &format!("{}/status", kind.plural)),
                &["patch"],
                "to report on the rules",
            );
        }
        self.denied(needs).await
    }

    async fn denied(&self, Needs(needed): Needs) -> Result<Vec<Permission>, ApiError> {
        let denied = stream::iter(needed).map(|permission| self.if_denied(permission)).buffered(8);
        Ok(denied.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    async fn if_denied(&self, permission: Permission) -> Result<Option<Permission>, ApiError> {
        let Permission { namespace, group, resource, verb, name, .. } = &permission;
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let review = json!({"spec": {"resourceAttributes": {
            "namespace": namespace, "group": group, "resource": resource, "subresource": subresource,
            "verb": verb, "name": name,
        }}});
        let reviews = Resource::new("authorization.k8s.io/v1", "selfsubjectaccessreviews").collection(None);
        let answer: Value = self.api.call(reviews.create(&review)).await?;
        Ok((answer["status"]["allowed"] != true).then_some(permission))
    }
}
