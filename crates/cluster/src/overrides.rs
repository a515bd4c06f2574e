//! What Tidegate keeps on a workload. People may write a pause by hand, so its forms are plain.

mod bounds;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;
use tidegate_core::Time;
use tidegate_core::workload::{Overrides, Pause, TemporaryBounds, WorkloadId};

pub use self::bounds::{TimedBound, TimedBounds};
use crate::Cluster;
use crate::api::Shape;
use crate::kind::{TargetError, error_for_workload};
use crate::objects::{Annotations, Bare};

pub const PAUSED: &str = "tidegate/paused";
pub const OVERRIDE: &str = "tidegate/override";
pub const SCALE_IN: &str = "tidegate/scale-in";

const UNTIL: &str = " until ";
/// The most replicas that Kubernetes takes.
const MOST: u32 = i32::MAX.unsigned_abs();

pub fn read(annotations: &Annotations) -> Overrides {
    Overrides { pause: read_pause(annotations).map(|(pause, _)| pause), bounds: read_bounds(annotations).first() }
}

/// With its end, as in `3 until 2030-01-01T00:00:00Z`. One annotation holds both, so no later pause inherits an end.
pub fn read_pause(annotations: &Annotations) -> Option<(Pause, Option<Time>)> {
    let value =
        annotations.get(PAUSED).map(|value| value.trim()).filter(|value| !value.eq_ignore_ascii_case("false"))?;
    let timed = value.split_once(UNTIL).and_then(|(size, end)| Some((size, end.parse::<Timestamp>().ok()?)));
    let (size, until) = timed.map_or((value, None), |(size, end)| (size, Some(Time::from(end))));
    // Whoever wrote something that we cannot read meant to stop Tidegate.
    Some((count(size).map_or(Pause::AtCurrentSize, Pause::At), until))
}

pub fn read_bounds(annotations: &Annotations) -> TimedBounds {
    annotations.get(OVERRIDE).and_then(|value| TimedBounds::parse(value)).unwrap_or_default()
}

pub fn read_scale_in(annotations: &Annotations) -> Option<u32> {
    count(annotations.get(SCALE_IN)?)
}

fn count(text: &str) -> Option<u32> {
    text.parse().ok().filter(|count| *count <= MOST)
}

impl Cluster {
    pub async fn overrides(&self, id: &WorkloadId) -> Result<Overrides, TargetError> {
        Ok(read(&self.annotations(id).await?))
    }

    /// The pause on the workload and its end, also if that has passed.
    pub async fn pause(&self, id: &WorkloadId) -> Result<Option<(Pause, Option<Time>)>, TargetError> {
        Ok(read_pause(&self.annotations(id).await?))
    }

    /// The bounds on the workload, also those that have ended.
    pub async fn timed_bounds(&self, id: &WorkloadId) -> Result<TimedBounds, TargetError> {
        Ok(read_bounds(&self.annotations(id).await?))
    }

    async fn annotations(&self, id: &WorkloadId) -> Result<Annotations, TargetError> {
        let request = self.discovery.address(id).await?.get(Shape::Metadata);
        Ok(self.api.call::<Bare>(request).await.map_err(error_for_workload(id))?.metadata.annotations)
    }

    /// Resuming writes `false` rather than removing the annotation. A Deployment copies its annotations to its
    /// ReplicaSet and never removes them there, so a later `kubectl rollout undo` would bring the pause back.
    pub async fn set_pause(&self, id: &WorkloadId, pause: Option<Pause>) -> Result<(), TargetError> {
        match pause {
            Some(pause) => self.pause_until(id, pause, None).await,
            None => self.annotate(id, json!({PAUSED: "false"})).await,
        }
    }

    pub async fn pause_until(&self, id: &WorkloadId, pause: Pause, until: Option<Time>) -> Result<(), TargetError> {
        let size = if let Pause::At(replicas) = pause { replicas.to_string() } else { "true".to_owned() };
        let end = until.map(|until| format!("{UNTIL}{}", until.timestamp())).unwrap_or_default();
        self.annotate(id, json!({PAUSED: size + &end})).await
    }

    pub async fn set_bounds(&self, id: &WorkloadId, bounds: Option<TemporaryBounds>) -> Result<(), TargetError> {
        self.set_timed_bounds(id, bounds.map(TimedBounds::from).unwrap_or_default()).await
    }

    pub async fn set_timed_bounds(&self, id: &WorkloadId, bounds: TimedBounds) -> Result<(), TargetError> {
        self.annotate(id, json!({OVERRIDE: bounds.annotation()})).await
    }

    pub(crate) async fn annotate(&self, id: &WorkloadId, annotations: serde_json::Value) -> Result<(), TargetError> {
        let patch = json!({"metadata": {"annotations": annotations}});
        let request = self.discovery.address(id).await?.merge(&patch, Shape::Metadata);
        self.api.call::<IgnoredAny>(request).await.map(drop).map_err(error_for_workload(id))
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
        for value in ["true", "yes", "", "-1", "2147483648", "3 until noon"] {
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
