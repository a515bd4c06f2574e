//! The few fields that we read of each object, and the records that we keep of them.

pub mod pod;
pub mod replica_set;
pub mod rival;
pub mod workload;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tidegate_core::{Name, Time};

use crate::api::Shape;
use crate::kind::DEPLOYMENT;
use crate::notes::guard::GUARD;
use crate::text;

pub type Annotations = BTreeMap<String, String>;

pub trait Object: DeserializeOwned + 'static {
    const SHAPE: Shape = Shape::Whole;

    fn metadata(&self) -> &Metadata;

    /// `None` for an object that is of no use to us.
    fn into_record(self) -> Option<Record>;
}

#[derive(Clone)]
pub enum Record {
    Pod(Box<pod::PodRecord>),
    Workload(Box<workload::WorkloadRecord>),
    Rival(rival::RivalRecord),
    ReplicaSet(Box<replica_set::ReplicaSetRecord>),
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: Name,
    pub namespace: Name,
    pub uid: Name,
    pub resource_version: Name,
    pub generation: i64,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: Annotations,
    pub owner_references: Vec<Reference>,
    pub managed_fields: Vec<workload::ManagedFields>,
}

impl Metadata {
    pub fn controller(&self) -> Option<&Reference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    pub fn is_deleted(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn is_marked(&self) -> bool {
        self.annotations.keys().any(|key| key.starts_with("tidegate/")) || self.labels.contains_key(GUARD)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: Name,
    pub controller: bool,
}

impl Reference {
    pub fn is_deployment(&self) -> bool {
        *self.kind == *DEPLOYMENT.name && *self.api_version == *DEPLOYMENT.api_version
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: Option<String>,
}

impl Condition {
    fn is_true(&self) -> bool {
        self.status == "True"
    }

    fn since(&self) -> Option<Time> {
        time(self.last_transition_time.as_deref())
    }

    fn explanation(&self) -> Name {
        text::message(if self.message.is_empty() { &self.reason } else { &self.message })
    }
}

/// Timestamps are parsed apart from their object, so that an odd one cannot break a whole list.
pub fn time(timestamp: Option<&str>) -> Option<Time> {
    timestamp?.parse().ok().map(from_timestamp)
}

pub fn from_timestamp(timestamp: jiff::Timestamp) -> Time {
    Time::from_millis(timestamp.as_millisecond())
}

/// Any object, of which only the metadata is read.
#[derive(Clone, Deserialize)]
pub struct Bare {
    pub metadata: Metadata,
}
