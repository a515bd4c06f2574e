use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use tidegate_core::Name;
use tidegate_core::workload::{Removal, Workload};

use super::{Bare, Metadata, Object, Record};
use crate::api::{MANAGER, Shape};
use crate::{overrides, selector};

pub struct WorkloadRecord {
    /// Without its rivals; and without `replicas`, for a kind that is read through `/scale`.
    pub workload: Workload,
    pub uid: Name,
    /// The uid of its controller, such as an operator's custom resource.
    pub owner: Option<Name>,
    pub selector: Option<Box<str>>,
    pub deleting: bool,
}

fn record(metadata: Metadata, workload: Workload, selector: Option<Box<str>>) -> Option<Record> {
    Some(Record::Workload(Box::new(WorkloadRecord {
        owner: metadata.controller().map(|owner| owner.uid.clone()),
        deleting: metadata.deletion_timestamp.is_some(),
        selector,
        workload: Workload {
            scale_in: overrides::read_scale_in(&metadata.annotations),
            overrides: overrides::read(&metadata.annotations),
            other_writer: other_writer(&metadata.managed_fields),
            version: metadata.resource_version,
            ..workload
        },
        uid: metadata.uid,
    })))
}

/// Any kind with `/scale`.
#[derive(Deserialize)]
pub struct CustomObject(Bare);

impl Object for CustomObject {
    const SHAPE: Shape = Shape::Metadata;

    fn metadata(&self) -> &Metadata {
        &self.0.metadata
    }

    fn into_record(self) -> Option<Record> {
        record(self.0.metadata, Workload { removal: Removal::Any, ..Workload::default() }, None)
    }
}

/// A Deployment or a StatefulSet.
#[derive(Deserialize)]
pub struct AppsObject {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: u32,
    selector: LabelSelector,
    /// The API server fills this in for every StatefulSet, and a Deployment has none.
    update_strategy: Option<UpdateStrategy>,
    ordinals: Ordinals,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RollingUpdate {
    partition: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    replicas: u32,
    ready_replicas: u32,
    updated_replicas: u32,
    current_revision: String,
    update_revision: String,
}

impl Object for AppsObject {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn into_record(self) -> Option<Record> {
        let Self { metadata, spec, status } = self;
        // Both counts come from one pass of the controller, so plain scaling moves them together.
        let outdated = status.replicas.saturating_sub(status.updated_replicas);
        let unobserved = status.observed_generation < metadata.generation;
        let common = Workload { replicas: spec.replicas, unobserved, ..Workload::default() };
        let Some(strategy) = spec.update_strategy else {
            let (counted_pods, counted_ready) = (status.replicas, Some(status.ready_replicas));
            let deployment = Workload { counted_pods, counted_ready, rolling_out: outdated > 0, ..common };
            return record(metadata, deployment, Some(spec.selector.to_text()));
        };
        let rolling_out = strategy.r#type != "OnDelete"
            && status.current_revision != status.update_revision
            && outdated > strategy.rolling_update.partition;
        let removal = Removal::ByOrdinal { first: spec.ordinals.start };
        record(metadata, Workload { removal, rolling_out, ..common }, None)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LabelSelector {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Expression>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Expression {
    key: String,
    operator: String,
    values: Vec<String>,
}

impl LabelSelector {
    fn to_text(&self) -> Box<str> {
        let labels = Some(selector::join_labels(&self.match_labels).into()).filter(|_| !self.match_labels.is_empty());
        let expressions = self.match_expressions.iter().map(|Expression { key, operator, values }| match &**operator {
            "Exists" => key.clone(),
            "DoesNotExist" => format!("!{key}"),
            _ => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        });
        labels.into_iter().chain(expressions).collect::<Vec<String>>().join(",").into()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagedFields {
    manager: String,
    time: Option<String>,
    subresource: String,
    fields_v1: Fields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:spec")]
    spec: SpecFields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SpecFields {
    #[serde(rename = "f:replicas")]
    replicas: Option<IgnoredAny>,
}

/// A write that changes a field takes it from all its owners, so while we are among them the count is ours.
fn other_writer(managers: &[ManagedFields]) -> Option<Name> {
    let owners = || managers.iter().filter(|it| it.fields_v1.spec.replicas.is_some() || it.subresource == "scale");
    let latest = owners().max_by_key(|owner| &owner.time)?;
    owners().all(|owner| owner.manager != MANAGER).then(|| latest.manager.as_str().into())
}

/// The `/scale` subresource. Its resourceVersion is its parent's.
#[derive(Deserialize)]
pub struct Scale {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: ScaleSpec,
    #[serde(default)]
    pub status: ScaleStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ScaleSpec {
    pub replicas: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ScaleStatus {
    pub selector: Option<Box<str>>,
}
