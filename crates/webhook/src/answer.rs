//! What the webhook says, and its form as an AdmissionReview.

use serde_json::{Value, json};
use tidegate_core::Time;
use tidegate_core::guard::MARKED_WITHIN;
use tidegate_core::time::Brief;
use tidegate_core::workload::Pod;

use crate::review::API_VERSION;

/// `Cluster::check_guard` looks for these two beginnings.
const WORKS: &str = "tidegate guard:";
const IS_OPEN: &str = "tidegate guard is open:";

#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Allowed,
    /// The pod may be busy. With the message for whoever wants it gone.
    Kept(String),
    /// Refused, because it is not yet known whether the pod is guarded. With the cause.
    Unknown(String),
    /// Allowed, with what a real request would be told.
    DryRun(String),
    /// Allowed, because the guard does not work. With the cause.
    Open(String),
}

impl Answer {
    pub fn kept(namespace: &str, pod: &Pod, until: Option<Time>) -> Self {
        let name = &pod.name;
        let limit = match (until, &pod.notes.guard) {
            (Some(until), _) => format!(", at the latest until {until}"),
            (None, Some(mark)) => format!(", for up to {}", Brief(mark.timeout)),
            (None, None) => String::new(),
        };
        Self::Kept(format!(
            "Tidegate keeps pod {name} until its tasks have ended{limit}, and then removes it. \
             `kubectl delete pod -n {namespace} {name}` does not wait, and may interrupt them"
        ))
    }

    pub fn kept_until_marked(pod: &Pod) -> Self {
        let (name, limit) = (&pod.name, Brief(MARKED_WITHIN));
        Self::Kept(format!(
            "Tidegate has yet to label the new pod {name}, and keeps it until it has or the pod is {limit} old"
        ))
    }

    /// A dry run is never refused: `kubectl drain --dry-run=server` would retry until its timeout.
    pub fn for_dry_run(self) -> Self {
        match self {
            Self::Allowed => Self::DryRun("this would be allowed".to_owned()),
            Self::Kept(text) | Self::Unknown(text) => Self::DryRun(format!("this would be refused for now. {text}")),
            Self::DryRun(_) | Self::Open(_) => self,
        }
    }

    /// A refusal is a 429, the one code that every drain retries. It has no `retryAfterSeconds`, with which a
    /// controller would retry inside its call and hold up its other work.
    pub fn to_review(&self, uid: &str) -> Value {
        let mut response = match self {
            Self::Allowed => json!({"allowed": true}),
            Self::Kept(message) | Self::Unknown(message) => {
                json!({"allowed": false, "status": {"code": 429, "reason": "TooManyRequests", "message": message}})
            }
            Self::DryRun(text) => json!({"allowed": true, "warnings": [format!("{WORKS} {text}")]}),
            Self::Open(cause) => json!({"allowed": true, "warnings": [format!("{IS_OPEN} {cause}")]}),
        };
        response["uid"] = uid.into();
        json!({"apiVersion": API_VERSION, "kind": "AdmissionReview", "response": response})
    }
}
