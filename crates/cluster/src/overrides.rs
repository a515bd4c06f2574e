//! What Tidegate keeps on a workload. People may write a pause by hand, so its forms are plain.

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tidegate_core::workload::{Overrides, Pause, TemporaryBounds, WorkloadId};

use crate::Cluster;
use crate::api::{Request, Shape};
use crate::kind::{TargetError, about};
use crate::objects::{Annotations, Bare};

pub const PAUSED: &str = "tidegate/paused";
pub const OVERRIDE: &str = "tidegate/override";
pub const SCALE_IN: &str = "tidegate/scale-in";

/// The most replicas that Kubernetes takes.
const MOST: u32 = i32::MAX.unsigned_abs();

#[derive(Serialize, Deserialize)]
struct StoredBounds {
    #[serde(skip_serializing_if = "Option::is_none")]
    min: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<u32>,
    until: Timestamp,
}

pub fn read(annotations: &Annotations) -> Overrides {
    // Whoever wrote something that we cannot read meant to stop Tidegate.
    let pause = annotations.get(PAUSED).map(|value| value.trim()).filter(|value| !value.eq_ignore_ascii_case("false"));
    let pause = pause.map(|value| count(value).map_or(Pause::AtCurrentSize, Pause::At));
    let bounds = annotations.get(OVERRIDE).and_then(|value| serde_json::from_str::<StoredBounds>(value).ok());
    let bounds = bounds.filter(|it| it.min.unwrap_or(0) <= it.max.unwrap_or(MOST).min(MOST));
    Overrides { pause, bounds: bounds.map(|it| TemporaryBounds { min: it.min, max: it.max, until: it.until.into() }) }
}

pub fn read_scale_in(annotations: &Annotations) -> Option<u32> {
    count(annotations.get(SCALE_IN)?)
}

fn count(text: &str) -> Option<u32> {
    text.parse().ok().filter(|count| *count <= MOST)
}

impl Cluster {
    pub async fn overrides(&self, id: &WorkloadId) -> Result<Overrides, TargetError> {
        let request = Request::get(self.discovery.path(id).await?).accept(Shape::Metadata);
        Ok(read(&self.api.call::<Bare>(request).await.map_err(about(id))?.metadata.annotations))
    }

    /// Resuming writes `false` rather than removing the annotation. A Deployment copies its annotations to its
    /// ReplicaSet and never removes them there, so a later `kubectl rollout undo` would bring the pause back.
    pub async fn set_pause(&self, id: &WorkloadId, pause: Option<Pause>) -> Result<(), TargetError> {
        let value = match pause {
            Some(Pause::AtCurrentSize) => "true".to_owned(),
            Some(Pause::At(replicas)) => replicas.to_string(),
            None => "false".to_owned(),
        };
        self.annotate(id, json!({PAUSED: value})).await
    }

    pub async fn set_bounds(&self, id: &WorkloadId, bounds: Option<TemporaryBounds>) -> Result<(), TargetError> {
        let stored = bounds.map(|it| json!(StoredBounds { min: it.min, max: it.max, until: it.until.timestamp() }));
        self.annotate(id, json!({OVERRIDE: stored.map(|stored| stored.to_string())})).await
    }

    pub(crate) async fn annotate(&self, id: &WorkloadId, annotations: serde_json::Value) -> Result<(), TargetError> {
        let request =
            Request::merge(self.discovery.path(id).await?, &json!({"metadata": {"annotations": annotations}}));
        self.api.call::<IgnoredAny>(request.accept(Shape::Metadata)).await.map(drop).map_err(about(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(key: &str, value: &str) -> Overrides {
        read(&Annotations::from([(key.to_owned(), value.to_owned())]))
    }

    #[test]
    fn anything_but_false_pauses() {
        assert_eq!(with(PAUSED, " 3 ").pause, Some(Pause::At(3)));
        assert_eq!(with(PAUSED, "0").pause, Some(Pause::At(0)));
        assert_eq!(with(PAUSED, "False").pause, None);
        for value in ["true", "yes", "", "-1", "2147483648"] {
            assert_eq!(with(PAUSED, value).pause, Some(Pause::AtCurrentSize), "{value}");
        }
    }

    #[test]
    fn an_override_needs_an_end_and_bounds_that_agree() {
        let bounds = with(OVERRIDE, r#"{"max":30,"until":"1970-01-01T00:00:01Z"}"#).bounds.unwrap();
        assert_eq!((bounds.min, bounds.max, bounds.until.as_millis()), (None, Some(30), 1000));
        for value in ["", "30", r#"{"max":30}"#, r#"{"min":5,"max":3,"until":"2030-01-01T00:00:00Z"}"#] {
            assert_eq!(with(OVERRIDE, value).bounds, None, "{value}");
        }
    }
}
