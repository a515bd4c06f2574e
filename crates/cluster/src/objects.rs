//! The few fields that we read of each object, and the records that we keep of them.

pub mod pod;
pub mod rival;
pub mod workload;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tidegate_core::Name;

use crate::api::Shape;

pub type Annotations = BTreeMap<String, String>;

pub trait Object: DeserializeOwned + Send {
    const SHAPE: Shape = Shape::Whole;

    fn metadata(&self) -> &Metadata;

    /// `None` for an object that is of no use to us.
    fn into_record(self) -> Option<Record>;
}

pub enum Record {
    Pod(Box<pod::PodRecord>),
    Workload(Box<workload::WorkloadRecord>),
    Rival(rival::RivalRecord),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: Name,
    pub namespace: Name,
    pub uid: Name,
    pub resource_version: Name,
    pub generation: i64,
    pub deletion_timestamp: Option<IgnoredAny>,
    pub labels: BTreeMap<String, String>,
    pub annotations: Annotations,
    pub owner_references: Vec<Reference>,
    pub managed_fields: Vec<workload::ManagedFields>,
}

impl Metadata {
    pub fn controller(&self) -> Option<&Reference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    pub fn is_marked(&self) -> bool {
        self.annotations.keys().any(|key| key.starts_with("tidegate/"))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: Name,
    pub controller: bool,
}

/// Any object, of which only the metadata is read.
#[derive(Deserialize)]
pub struct Bare {
    pub metadata: Metadata,
}
