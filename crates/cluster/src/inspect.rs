//! One-off questions to the cluster, for `doctor` and `import`.

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use serde_json::{Value, json};
use tidegate_core::Name;
use tidegate_core::workload::WorkloadId;

use crate::Cluster;
use crate::api::{MANAGER, Shape};
use crate::kind::{Resource, TargetError, check_name, error_for_workload};
use crate::objects::pod::put_worker_first;

/// What a workload's manifest says about starting, stopping and probing its pods, and who applies it.
#[derive(Clone, Debug, PartialEq)]
pub struct PodTemplate {
    pub grace_period: Duration,
    pub probes: Vec<ProbeFacts>,
    /// In the order of [`Pod::containers`](tidegate_core::workload::Pod::containers).
    pub containers: Vec<Name>,
    /// Each container's `command` and `args`.
    pub commands: BTreeMap<Name, Vec<String>>,
    /// Whoever owns a field of the workload.
    pub managers: Vec<String>,
    /// Tidegate is among them, through `/scale`.
    pub is_scaled_by_us: bool,
    /// Whether the manifest has `replicas`. Only a client-side apply leaves that on record.
    pub applied_replicas: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProbeFacts {
    pub container: String,
    /// `liveness` or `readiness`.
    pub role: &'static str,
    /// Empty unless it runs a command.
    pub command: Vec<String>,
}

impl Cluster {
    /// `None` for a kind that keeps no pod template at `spec.template`.
    pub async fn template(&self, id: &WorkloadId) -> Result<Option<PodTemplate>, TargetError> {
        let request = self.discovery.address(id).await?.get(Shape::Whole);
        let object: Value = self.api.call(request).await.map_err(error_for_workload(id))?;
        let spec = &object["spec"]["template"]["spec"];
        let Some(containers) = spec["containers"].as_array() else { return Ok(None) };
        let mut probes = Vec::new();
        for container in containers {
            for role in ["liveness", "readiness"] {
                let Some(probe) = container.get(format!("{role}Probe")) else { continue };
                probes.push(ProbeFacts {
                    container: container["name"].as_str().unwrap_or_default().to_owned(),
                    role,
                    command: serde_json::from_value(probe["exec"]["command"].clone()).unwrap_or_default(),
                });
            }
        }
        let grace_period = Duration::from_secs(spec["terminationGracePeriodSeconds"].as_u64().unwrap_or(30));
        let mut names: Vec<&str> = containers.iter().filter_map(|container| container["name"].as_str()).collect();
        let annotations = object["spec"]["template"]["metadata"]["annotations"].clone();
        put_worker_first(&mut names, &serde_json::from_value(annotations).unwrap_or_default());
        let owners = object["metadata"]["managedFields"].as_array().map_or(&[][..], Vec::as_slice);
        let applied = object["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"].as_str();
        let applied = applied.and_then(|manifest| serde_json::from_str::<Value>(manifest).ok());
        Ok(Some(PodTemplate {
            grace_period,
            probes,
            containers: names.into_iter().map(Name::from).collect(),
            commands: containers.iter().filter_map(command_line).collect(),
            managers: owners.iter().filter_map(|owner| Some(owner["manager"].as_str()?.to_owned())).collect(),
            is_scaled_by_us: owners.iter().any(|owner| owner["manager"] == MANAGER && owner["subresource"] == "scale"),
            applied_replicas: applied.map(|manifest| !manifest["spec"]["replicas"].is_null()),
        }))
    }

    /// The HorizontalPodAutoscalers and ScaledObjects of one namespace, or of all, as manifests.
    pub async fn autoscalers(&self, namespace: Option<&str>) -> Result<Vec<Value>, TargetError> {
        namespace.map_or(Ok(()), check_name)?;
        let mut manifests = self.manifests(&Resource::hpas(), "HorizontalPodAutoscaler", namespace).await?;
        manifests.extend(self.manifests(&Resource::scaled_objects(), "ScaledObject", namespace).await?);
        Ok(manifests)
    }

    /// KEDA's TriggerAuthentications of one namespace or of all, and those of the cluster, as far as they may be listed.
    pub async fn trigger_authentications(&self, namespace: Option<&str>) -> Result<Vec<Value>, TargetError> {
        namespace.map_or(Ok(()), check_name)?;
        let mut manifests = Vec::new();
        for (kind, namespace) in [("TriggerAuthentication", namespace), ("ClusterTriggerAuthentication", None)] {
            let resource = Resource::new(&Resource::scaled_objects().api_version, &format!("{}s", kind.to_lowercase()));
            match self.manifests(&resource, kind, namespace).await {
                Err(TargetError::Api(error)) if error.is(StatusCode::FORBIDDEN) => {}
                listed => manifests.extend(listed?),
            }
        }
        Ok(manifests)
    }

    /// Empty, if the cluster has no such kind.
    async fn manifests(
        &self,
        resource: &Resource,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<Value>, TargetError> {
        let (mut pages, mut manifests) = (self.api.pages(resource.collection(namespace), Shape::Whole), Vec::new());
        loop {
            let page: Vec<serde_json::Map<String, Value>> = match pages.next().await {
                Ok(Some(page)) => page,
                Err(error) if !error.is(StatusCode::NOT_FOUND) => return Err(error.into()),
                _ => return Ok(manifests),
            };
            // The items of a built-in list do not say what they are.
            manifests.extend(page.into_iter().map(|mut item| {
                item.insert("apiVersion".to_owned(), json!(resource.api_version));
                item.insert("kind".to_owned(), kind.into());
                Value::Object(item)
            }));
        }
    }
}

fn command_line(container: &Value) -> Option<(Name, Vec<String>)> {
    let parts = ["command", "args"].into_iter().filter_map(|key| container[key].as_array()).flatten();
    Some((container["name"].as_str()?.into(), parts.filter_map(|part| Some(part.as_str()?.to_owned())).collect()))
}
