//! What service accounts have asked of the API server, from its own audit log.

use std::fs;
use std::path::Path;

use serde_json::Value;

pub(super) const LOG: &str = "audit.log";

/// Requests are logged on arrival, so one whose effect can be seen is already in the log.
pub(super) const POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
- {level: None, userGroups: ['system:serviceaccounts:kube-system']}
- {level: Metadata, userGroups: ['system:serviceaccounts']}
";

/// One request, whether or not it succeeded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiRequest {
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    /// Such as `pods` or `deployments/scale`. Empty for discovery.
    pub resource: String,
    /// Empty for a whole collection.
    pub name: String,
    pub uri: String,
}

impl ApiRequest {
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }

    /// A leader saves what it has learned up to a minute after a change, also of consumers that it only observes.
    pub fn saves_learned_state(&self) -> bool {
        self.is_write() && self.resource == "configmaps" && self.name.contains("-learned-")
    }
}

/// The requests of all service accounts of `namespace`, oldest first.
pub(super) fn requests(dir: &Path, namespace: &str) -> Vec<ApiRequest> {
    let log = fs::read_to_string(dir.join(LOG)).expect("read the audit log");
    let user = format!(r#""username":"system:serviceaccount:{namespace}:"#);
    // The last line may be half written.
    let events = log.lines().filter(|line| line.contains(&user)).filter_map(|line| serde_json::from_str(line).ok());
    events.map(|event| request(&event)).collect()
}

fn request(event: &Value) -> ApiRequest {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let object = &event["objectRef"];
    let resource: Vec<&str> = ["resource", "subresource"].iter().filter_map(|key| object[key].as_str()).collect();
    ApiRequest {
        verb: text(&event["verb"]),
        resource: resource.join("/"),
        name: text(&object["name"]),
        uri: text(&event["requestURI"]),
    }
}
