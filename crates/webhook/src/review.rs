//! What an AdmissionReview asks.

use serde::Deserialize;
use serde_json::value::RawValue;
use tidegate_cluster::{Birth, ReviewedPod, check_name};
use tidegate_core::Name;
use tidegate_core::guard::Remover;
use tidegate_core::workload::Pod;

pub const API_VERSION: &str = "admission.k8s.io/v1";
const REPLICA_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:replicaset-controller";
const STATEFUL_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:statefulset-controller";
/// A uid from the API server has 36 bytes.
const MAX_UID_BYTES: usize = 128;
/// The most JSON objects in a pod. One with a thousand environment variables has about 8,000. In a forged one, each
/// `{}` would take a few hundred bytes once parsed.
const MAX_POD_OBJECTS: usize = 20_000;

#[derive(Debug)]
pub struct Review {
    pub uid: String,
    pub namespace: Name,
    pub dry_run: bool,
    pub subject: Subject,
}

#[derive(Debug)]
pub enum Subject {
    /// The pod comes with the review, also in the deletion of a collection, which has no name.
    Deletion {
        pod: Box<Pod>,
        birth: Option<Birth>,
        /// `None` for a person, the kubelet, the garbage collector and everybody else who is never refused.
        remover: Option<Remover>,
        /// Only if that is the remover.
        replica_set: Option<Name>,
    },
    Eviction {
        name: Name,
        preconditions: Preconditions,
    },
    /// The webhook was registered for more than it guards.
    Other,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Preconditions {
    uid: Option<Name>,
    resource_version: Option<Name>,
}

impl Preconditions {
    pub fn hold_for(&self, pod: &Pod) -> bool {
        let fits =
            |wanted: &Option<Name>, actual: &Name| wanted.as_ref().is_none_or(|it| it.is_empty() || it == actual);
        fits(&self.uid, &pod.uid) && fits(&self.resource_version, &pod.version)
    }
}

/// None quotes the review, in which a pod's environment may hold secrets.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("the body is not an AdmissionReview with a request: see line {line}, column {column}")]
    Json { line: usize, column: usize },
    #[error("only {API_VERSION} is served; set `admissionReviewVersions: [v1]`")]
    Version,
    #[error("request.{0} is missing or not valid")]
    Field(&'static str),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: String,
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    resource: Resource,
    sub_resource: String,
    operation: String,
    namespace: Name,
    name: Name,
    user_info: User,
    dry_run: Option<bool>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resource {
    group: String,
    resource: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Eviction {
    delete_options: Option<DeleteOptions>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeleteOptions {
    dry_run: Vec<serde::de::IgnoredAny>,
    preconditions: Option<Preconditions>,
}

impl Review {
    pub fn read(body: &[u8]) -> Result<Self, Malformed> {
        let Envelope { api_version, request } = serde_json::from_slice(body)
            .map_err(|error| Malformed::Json { line: error.line(), column: error.column() })?;
        if api_version != API_VERSION {
            return Err(Malformed::Version);
        }
        if !(1..=MAX_UID_BYTES).contains(&request.uid.len()) {
            return Err(Malformed::Field("uid"));
        }
        let mut dry_run = request.dry_run == Some(true);
        let Resource { group, resource } = &request.resource;
        let subject = match (&**group, &**resource, &*request.sub_resource, &*request.operation) {
            ("", "pods", "", "DELETE") => request.deletion()?,
            ("", "pods", "eviction", "CREATE") => {
                let options = request.eviction_options()?;
                // `request.dryRun` is false when the Eviction itself asks for the dry run, as kubectl's does.
                dry_run |= !options.dry_run.is_empty();
                Subject::Eviction { name: request.name, preconditions: options.preconditions.unwrap_or_default() }
            }
            _ => Subject::Other,
        };
        Ok(Self { uid: request.uid, namespace: request.namespace, dry_run, subject })
    }
}

impl Request<'_> {
    fn deletion(&self) -> Result<Subject, Malformed> {
        let is_within_limit = |pod: &&RawValue| pod.get().matches('{').count() <= MAX_POD_OBJECTS;
        let reviewed = self.old_object.filter(is_within_limit).and_then(ReviewedPod::read);
        let ReviewedPod { pod, birth, replica_set } = reviewed.ok_or(Malformed::Field("oldObject"))?;
        self.check_names(&pod.name)?;
        let remover = match &*self.user_info.username {
            REPLICA_SET_CONTROLLER => Some(Remover::ReplicaSet),
            STATEFUL_SET_CONTROLLER => Some(Remover::StatefulSet),
            _ => None,
        };
        let replica_set = replica_set.filter(|_| remover == Some(Remover::ReplicaSet));
        Ok(Subject::Deletion { pod: Box::new(pod), birth, remover, replica_set })
    }

    fn eviction_options(&self) -> Result<DeleteOptions, Malformed> {
        self.check_names(&self.name)?;
        let eviction = self.object.and_then(|object| serde_json::from_str::<Eviction>(object.get()).ok());
        Ok(eviction.ok_or(Malformed::Field("object"))?.delete_options.unwrap_or_default())
    }

    /// Both go into the path of a request.
    fn check_names(&self, pod: &str) -> Result<(), Malformed> {
        check_name(&self.namespace).map_err(|_| Malformed::Field("namespace"))?;
        check_name(pod).map_err(|_| Malformed::Field("name"))
    }
}
