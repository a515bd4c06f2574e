//! HorizontalPodAutoscalers and KEDA's ScaledObjects, which name their target in the same way.

use serde::Deserialize;
use tidegate_core::Name;

use super::{Metadata, Object, Record};

#[derive(Clone, PartialEq, Eq)]
pub struct RivalRecord {
    /// The kind and name of what it scales.
    pub target: (Name, Name),
    pub made_by_keda: bool,
}

#[derive(Deserialize)]
pub struct RivalObject {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scale_target_ref: TargetReference,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TargetReference {
    kind: Name,
    name: Name,
}

impl Object for RivalObject {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn into_record(self) -> Option<Record> {
        let TargetReference { kind, name } = self.spec.scale_target_ref;
        Some(Record::Rival(RivalRecord {
            target: (if kind.is_empty() { "Deployment".into() } else { kind }, name),
            made_by_keda: self.metadata.controller().is_some_and(|owner| owner.kind == "ScaledObject"),
        }))
    }
}
