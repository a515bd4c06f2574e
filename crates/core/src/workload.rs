//! What the cluster shows of a workload and its pods, cut down to what decisions need.

mod container;
mod replica_sets;
mod rollout;

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::container::{Container, ContainerState, Crash};
pub use self::replica_sets::{ReplicaSet, ReplicaSets};
pub use self::rollout::{Allowance, Rollout};
use crate::guard::{GuardMark, Retirement};
use crate::rule::{Target, Workers};
use crate::worker::Subscription;
use crate::{Name, Time};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadId {
    pub namespace: Name,
    pub target: Target,
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.target.kind, self.namespace, self.target.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    /// The resourceVersion. Every write is conditional on it.
    pub version: Name,
    /// `spec.replicas`.
    pub replicas: u32,
    /// `status.replicas` of a Deployment or StatefulSet, else zero. More than the pods we see means that our view lags.
    pub counted_pods: u32,
    /// `status.readyReplicas` of the same kinds. Fewer than we see means that one turned unready, or that they lag.
    pub counted_ready: Option<u32>,
    pub removal: Removal,
    /// Its controller has not yet seen the latest generation, which could be a rollout.
    pub unobserved: bool,
    pub rolling_out: bool,
    /// Of a Deployment or StatefulSet, while `rolling_out`.
    pub rollout: Option<Box<Rollout>>,
    /// A Deployment under `Recreate`, whose two versions must never run side by side.
    pub recreates: bool,
    /// Of a Deployment among [`Fleet::guarded_workloads`](crate::Fleet::guarded_workloads), once they have been read.
    pub replica_sets: Option<Box<ReplicaSets>>,
    /// A StatefulSet under `OrderedReady`, which creates no pod while an earlier one is not ready.
    pub ordered: bool,
    /// A quota or an admission check refuses its pods. With Kubernetes's own message.
    pub refusal: Option<Name>,
    /// Its controller reports every `refusal`, as a Deployment's does. A StatefulSet's only sends an Event.
    pub reports_refusals: bool,
    /// The count that a scale-in recorded before lowering `replicas`: `tidegate/scale-in`.
    pub scale_in: Option<u32>,
    pub overrides: Overrides,
    /// When `overrides.pause` ends by itself, on the wall clock.
    pub pause_until: Option<Time>,
    /// What remains of `overrides.bounds` after its end, when one of its two bounds lasts longer than the other.
    pub later_bounds: Option<TemporaryBounds>,
    /// Other autoscalers that target it, such as `HorizontalPodAutoscaler web`.
    pub rivals: Vec<Name>,
    /// The field manager that last wrote `replicas`, if it was not Tidegate.
    pub other_writer: Option<Name>,
}

/// How Kubernetes picks the pods that go when `replicas` is lowered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Removal {
    /// A ReplicaSet: the least started first, then the lowest deletion cost.
    #[default]
    ByCost,
    /// A StatefulSet: the highest ordinal. `first` is `spec.ordinals.start`.
    ByOrdinal { first: u32 },
    /// Some other controller, which could pick any pod.
    Any,
}

/// What an operator set on the workload, above its rule.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overrides {
    /// `tidegate/paused`.
    pub pause: Option<Pause>,
    /// `tidegate/override`.
    pub bounds: Option<TemporaryBounds>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    AtCurrentSize,
    At(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TemporaryBounds {
    pub min: Option<u32>,
    pub max: Option<u32>,
    pub until: Time,
}

/// A pod of a workload. Pods that have succeeded or failed are left out, unless they are detached.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub name: Name,
    pub uid: Name,
    /// The resourceVersion. Every write is conditional on it.
    pub version: Name,
    /// The uid of its controller. Deletion costs count only among pods of one owner.
    pub owner: Name,
    pub stage: Stage,
    pub terminating: bool,
    /// The guard has taken it out of its ReplicaSet, and its Deployment owns it.
    pub detached: bool,
    /// It has succeeded or failed, as a detached pod does at its deadline.
    pub has_ended: bool,
    /// The ids of its running containers, joined; `None` when none runs. It changes when one restarts.
    pub container: Option<Name>,
    /// Without init containers. The first is the worker, unless the rule names another: the pod's default container,
    /// or else the first that is not a well-known sidecar. If it is empty, `container` stands for the worker.
    pub containers: Arc<[Container]>,
    /// The scheduler's message, once it has found no node.
    pub unschedulable: Option<Name>,
    /// Of a terminating pod: when its grace period ends, on the wall clock.
    pub grace_ends: Option<Time>,
    /// The deletion cost that its owner gave it, and that applies whenever Tidegate has set none.
    pub own_cost: Option<i32>,
    pub ip: Option<IpAddr>,
    /// Named container ports.
    pub ports: Vec<(Name, u16)>,
    pub notes: Notes,
}

impl Pod {
    /// Its place in a StatefulSet whose ordinals start at `first`. A name without an ordinal could be anywhere.
    pub(crate) fn place(&self, first: u32) -> u32 {
        let ordinal = self.name.rsplit('-').next().and_then(|digits| digits.parse::<u32>().ok());
        ordinal.and_then(|ordinal| ordinal.checked_sub(first)).unwrap_or(u32::MAX)
    }
}

/// How far a pod has come. A ReplicaSet removes the earlier stages first, whatever their deletion cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    #[default]
    Unscheduled,
    Pending,
    /// The phase `Unknown`.
    Lost,
    Unready,
    Ready,
}

/// What Tidegate keeps on a pod, as annotations and a label, so that it outlives a leader.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    /// `tidegate/fence`.
    pub fence: Option<Arc<FenceRecord>>,
    /// [`Settings::installation`](crate::Settings::installation) of the Tidegate that wrote `fence`, if it said.
    pub fenced_by: Option<Name>,
    /// `tidegate/fence` is of a later version or an unknown kind, and why. No write ever changes such a record.
    pub unknown_fence: Option<Name>,
    /// Tidegate has given the pod the lowest deletion cost there is.
    pub leaving: bool,
    /// Tidegate has given it the next lowest, because it looks idle and cannot be asked.
    pub preferred: bool,
    /// The pod is shielded from node autoscalers.
    pub protected: bool,
    /// The webhook refuses its removal.
    pub guard: Option<Arc<GuardMark>>,
    pub retirement: Option<Arc<Retirement>>,
}

impl Notes {
    pub fn is_empty(&self) -> bool {
        self.guard.is_none() && self.is_at_rest()
    }

    /// Empty, but for the guard's mark, which a pod has for all of its life.
    pub fn is_at_rest(&self) -> bool {
        let has_record = self.fence.is_some() || self.unknown_fence.is_some() || self.retirement.is_some();
        !has_record && !self.leaving && !self.preferred && !self.protected
    }
}

/// All that any leader needs to finish a fence or undo it. Its serde form is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FenceRecord {
    /// [`Pod::container`] when the fence was recorded.
    pub container: Name,
    pub workers: Workers,
    /// What the worker really consumed before the fence.
    pub subscriptions: Vec<Subscription>,
    /// On the wall clock.
    pub since: Time,
    /// The fence was undone. The record stays, if the worker could forget a restored queue.
    #[serde(default)]
    pub lifted: bool,
}

/// One pod's sample from metrics.k8s.io, joined with its requests.
#[derive(Clone, Debug, PartialEq)]
pub struct PodUsage {
    pub pod: Name,
    /// With a [`ContainerUsage::whole_pod`] if the pod has requests of its own.
    pub containers: Vec<ContainerUsage>,
    /// Its CPU figure includes start-up: the pod has never been ready, or is young and was not ready throughout.
    pub starting: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerUsage {
    pub name: Name,
    pub cpu_cores: f64,
    pub memory_bytes: f64,
    pub cpu_request: Option<f64>,
    pub memory_request: Option<f64>,
}

impl ContainerUsage {
    /// Carries the pod's own `spec.resources.requests`. It has no name, and uses nothing.
    pub fn whole_pod(cpu_request: Option<f64>, memory_request: Option<f64>) -> Self {
        Self { name: Name::default(), cpu_cores: 0.0, memory_bytes: 0.0, cpu_request, memory_request }
    }

    pub fn is_whole_pod(&self) -> bool {
        self.name.is_empty()
    }
}
