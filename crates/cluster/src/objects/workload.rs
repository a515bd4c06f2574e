mod compact;
mod strategy;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use tidegate_core::Name;
use tidegate_core::workload::{Removal, Rollout, Workload};

use self::compact::CompactWorkload;
use self::strategy::Strategy;
use super::{Bare, Condition, Metadata, Object, Record};
use crate::api::{MANAGER, Shape};
use crate::{overrides, selector, text};

#[derive(Clone)]
pub struct WorkloadRecord {
    /// Without its rivals; and without `replicas`, for a kind that is read through `/scale`.
    pub workload: CompactWorkload,
    pub uid: Name,
    /// The uid of its controller, such as an operator's custom resource.
    pub owner: Option<Name>,
    pub selector: Option<Box<str>>,
    pub deleting: bool,
}

fn record(metadata: Metadata, workload: Workload, selector: Option<Box<str>>) -> Option<Record> {
    Some(Record::Workload(Box::new(WorkloadRecord {
        owner: metadata.controller().map(|owner| owner.uid.clone()),
        deleting: metadata.is_deleted(),
        selector,
        workload: CompactWorkload::new(Workload {
            scale_in: overrides::read_scale_in(&metadata.annotations),
            overrides: overrides::read(&metadata.annotations),
            pause_until: overrides::read_pause(&metadata.annotations).and_then(|(_, until)| until),
            later_bounds: overrides::read_bounds(&metadata.annotations).later(),
            other_writer: other_writer(&metadata.managed_fields),
            version: metadata.resource_version,
            ..workload
        }),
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
    pod_management_policy: String,
    strategy: Strategy,
    paused: bool,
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
    conditions: Vec<Condition>,
}

impl Status {
    /// Both counts come from one pass of the controller, so plain scaling moves them together.
    fn outdated_pods(&self) -> u32 {
        self.replicas.saturating_sub(self.updated_replicas)
    }

    /// The message of the condition that has this reason.
    fn explanation(&self, reason: &str) -> Option<Name> {
        self.conditions.iter().find(|condition| condition.reason == reason).map(Condition::explanation)
    }
}

impl Object for AppsObject {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn into_record(self) -> Option<Record> {
        let (workload, selector) = match &self.spec.update_strategy {
            Some(strategy) => (self.stateful_set(strategy), None),
            None => (self.deployment(), Some(self.spec.selector.to_text())),
        };
        record(self.metadata, workload, selector)
    }
}

impl AppsObject {
    fn common(&self) -> Workload {
        Workload {
            replicas: self.spec.replicas,
            counted_pods: self.status.replicas,
            counted_ready: Some(self.status.ready_replicas),
            unobserved: self.status.observed_generation < self.metadata.generation,
            ..Workload::default()
        }
    }

    fn deployment(&self) -> Workload {
        let Self { spec, status, .. } = self;
        let rolling_out = status.outdated_pods() > 0;
        let rollout = || Rollout {
            paused: spec.paused,
            stuck: status.explanation("ProgressDeadlineExceeded"),
            ..spec.strategy.limits()
        };
        Workload {
            rolling_out,
            rollout: rolling_out.then(|| Box::new(rollout())),
            refusal: status.explanation("FailedCreate").or_else(|| status.explanation("ReplicaSetCreateError")),
            reports_refusals: true,
            recreates: spec.strategy.recreates(),
            ..self.common()
        }
    }

    fn stateful_set(&self, strategy: &UpdateStrategy) -> Workload {
        let Self { spec, status, .. } = self;
        let rolling_out = strategy.r#type != "OnDelete"
            && status.current_revision != status.update_revision
            && status.outdated_pods() > strategy.rolling_update.partition;
        Workload {
            removal: Removal::ByOrdinal { first: spec.ordinals.start },
            rolling_out,
            rollout: rolling_out.then(Box::default),
            ordered: spec.pod_management_policy != "Parallel",
            ..self.common()
        }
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
        let labels = (!self.match_labels.is_empty()).then(|| selector::join_labels(&self.match_labels).into());
        let expressions = self.match_expressions.iter().map(|Expression { key, operator, values }| match &**operator {
            "Exists" => key.clone(),
            "DoesNotExist" => format!("!{key}"),
            _ => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        });
        labels.into_iter().chain(expressions).collect::<Vec<String>>().join(",").into()
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagedFields {
    manager: String,
    time: Option<String>,
    subresource: String,
    fields_v1: Fields,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:spec")]
    spec: SpecFields,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct SpecFields {
    #[serde(rename = "f:replicas")]
    replicas: Option<IgnoredAny>,
}

/// A write that changes a field takes it from all its owners, so while we are among them the count is ours.
fn other_writer(managers: &[ManagedFields]) -> Option<Name> {
    let owners = || managers.iter().filter(|it| it.fields_v1.spec.replicas.is_some() || it.subresource == "scale");
    let latest = owners().max_by_key(|owner| &owner.time)?;
    owners().all(|owner| owner.manager != MANAGER).then(|| text::shared(&latest.manager))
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
