//! Kubernetes, as the core sees it: a [`Watch`] turns objects into workloads and pods, and a [`Writer`] carries out writes.
//!
//! `kube` supplies the connection, requests, discovery and the watcher. The types are our own, because we need few fields
//! of very many objects.

mod api;
mod config_map;
mod connect;
mod custom;
mod guard;
mod inspect;
mod kind;
mod lease;
mod marks;
mod notes;
mod objects;
mod overrides;
mod permissions;
mod selector;
mod takeover;
mod task;
mod text;
mod watch;
mod watcher;
mod write;

pub use api::ApiError;
pub use connect::{Access, Cluster, ConnectError};
pub use custom::{CustomEvent, CustomKind, CustomResource, CustomWatch};
pub use guard::{Birth, ReviewedPod};
pub use inspect::{PodTemplate, ProbeFacts};
pub use kind::{TargetError, check_name};
pub use lease::{Candidate, Holder, Leadership};
pub use overrides::{TimedBound, TimedBounds};
pub use permissions::Permission;
pub use takeover::TakeoverError;
pub use watch::{Update, Watch};
pub use watcher::REFUSALS_BELIEVED;
pub use write::Writer;
