//! What holds a scale-in up, or is wrong with it.

use std::fmt::{self, Display, Formatter};

use crate::{Name, Time};

#[derive(Clone, Debug, PartialEq)]
pub enum DrainReason {
    /// A pod that Kubernetes would remove first is about to start, and could take a task.
    PodStarting { pod: Name },
    /// Pods that `replicas` asks for do not exist yet.
    PodsAwaited { pods: u32 },
    /// A custom kind shows no pod, so none can be proved idle.
    PodsNotFound,
    /// The workload's controller has yet to show that it has acted on the last change.
    ControllerBehind,
    /// The controller has caught up after a stall, in which its cache of pods may have fallen behind.
    ControllerRecovering { until: Time },
    /// Pods that were proved idle are still there. `cause` is what they wait for.
    Stalled { pods: u32, cause: Name },
    /// Pods that are wanted again have a fence that cannot be lifted.
    Replacing { pods: u32 },
    /// The pod has a fence that this release cannot read.
    UnknownFence { pod: Name, cause: Name },
}

impl DrainReason {
    pub(super) fn code(&self) -> &'static str {
        match self {
            Self::PodStarting { .. } => "pod_starting",
            Self::PodsAwaited { .. } => "pods_awaited",
            Self::PodsNotFound => "pods_not_found",
            Self::ControllerBehind | Self::ControllerRecovering { .. } => "controller_behind",
            Self::Stalled { .. } => "drain_stalled",
            Self::Replacing { .. } => "replacing",
            Self::UnknownFence { .. } => "unknown_fence",
        }
    }

    pub(super) fn is_trouble(&self) -> bool {
        matches!(self, Self::PodsNotFound | Self::Stalled { .. } | Self::UnknownFence { .. })
    }
}

impl Display for DrainReason {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::PodStarting { pod } => {
                write!(
                    f,
                    "scale-in waits for pod {pod} to start and answer, since it could take a task while it is removed"
                )
            }
            Self::PodsAwaited { pods } => write!(f, "scale-in waits until Kubernetes has created {pods} more"),
            Self::PodsNotFound => f.write_str(
                "no pod is found, so none can be proved idle: give the kind's scale subresource a `labelSelectorPath`",
            ),
            Self::ControllerBehind => f.write_str("waits for Kubernetes's controller manager to catch up"),
            Self::ControllerRecovering { until } => write!(
                f,
                "scale-in waits until {until}: the controller manager was stalled, and could still pick a busy pod"
            ),
            Self::Stalled { pods: 1, cause } => write!(f, "1 idle pod has not gone for over a minute: {cause}"),
            Self::Stalled { pods, cause } => write!(f, "{pods} idle pods have not gone for over a minute: {cause}"),
            Self::Replacing { pods: 1 } => {
                f.write_str("1 fenced pod cannot work again, and is replaced once it is idle")
            }
            Self::Replacing { pods } => {
                write!(f, "{pods} fenced pods cannot work again, and are replaced once they are idle")
            }
            Self::UnknownFence { pod, cause } => write!(
                f,
                "pod {pod} is left alone, and may be fenced: {cause}; run the release that fenced it, or delete the pod"
            ),
        }
    }
}
