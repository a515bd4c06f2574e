//! Why a step of the drain cannot go on yet.

use crate::{Name, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The workload is rolling out, and Kubernetes could pick any pod.
    Rollout,
    ApiRestart {
        until: Time,
    },
    /// So many pods are yet to be created.
    PodsAwaited(u32),
    /// A custom kind shows no pod, and may have some.
    PodsNotFound,
    /// Kubernetes would take this pod first, and it has yet to start.
    PodStarting(Name),
    /// Kubernetes would take this pod first, and it is busy or silent.
    PodWorking(Name),
    /// The chosen pods are not all proved and marked.
    Proofs,
    /// The marked pods have not all answered within the last moment.
    FreshProofs,
    /// The lowering is safe only under the guard, and the webhook has not been checked within the last moment.
    GuardCheck,
    /// The lowering is safe only under the guard, and some pod has yet to get the guard's mark.
    GuardMarks,
    /// Pods that cannot be asked are being put in order.
    Ordering,
    /// The workload's controller has not seen its latest generation.
    Controller,
    /// The controller has caught up after a stall, but its cache of pods may still lag.
    ControllerCaches {
        until: Time,
    },
    /// The workload's status counts other pods than our watch shows.
    Watch,
    /// `replicas` is lowered, and the pods are still there.
    Removal,
    /// The last write has not ended, has failed, or is not in the watch yet.
    Write,
}
