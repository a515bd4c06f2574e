//! Where a pod stands in the drain, and why it is there. [`super::safety`] derives the phase, and has the diagram.

use crate::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// It takes work, or is starting in order to.
    #[default]
    Serving,
    /// It is to go. Its workers are asked which queues they take, so that a fence can be undone.
    Chosen,
    /// The fence is recorded, and is sent until the workers have no intake and no task.
    Fenced,
    /// Removing it would harm no task.
    Proved,
    /// It is proved, and has the lowest deletion cost.
    Marked,
    /// Kubernetes may be about to delete it. It stays fenced, whatever is wanted now.
    Condemned,
    /// It is deleted. It is fenced if it still answers, and never unfenced.
    Terminating,
    /// It is to stay after all. It loses its mark, and then its fence.
    Restoring,
    /// It has a fence record that this release cannot read, and is left alone.
    Foreign,
}

impl Phase {
    pub fn is_leaving(self) -> bool {
        match self {
            Self::Chosen | Self::Fenced | Self::Proved | Self::Marked | Self::Condemned | Self::Terminating => true,
            Self::Serving | Self::Restoring | Self::Foreign => false,
        }
    }
}

/// Why a pod is to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Fewer pods are wanted.
    ScaleIn,
    /// Kubernetes has deleted it, or is bound to.
    Deletion,
    /// The webhook has refused its removal, for a rollout, an eviction or a lower `replicas`.
    Retirement,
    /// It is wanted, but its fence cannot be lifted.
    Replacement,
}

#[derive(Clone, Copy, Debug)]
pub struct Departure {
    pub cause: Cause,
    pub since: Time,
    /// Its fence record's time, on our clock. It is converted once, so that correcting the wall clock does not move it.
    pub fenced_at: Option<Time>,
    /// Its drain or its guard timed out, and it is to be removed all the same.
    pub is_forced: bool,
    /// Since when removing it would have harmed no task.
    pub harmless_since: Option<Time>,
}

impl Departure {
    /// Carries on from the departure of the last pass, if there was one.
    pub fn after(last: Option<Self>, cause: Cause, now: Time) -> Self {
        let new = Self { cause, since: now, fenced_at: None, is_forced: false, harmless_since: None };
        last.map_or(new, |last| Self { cause, ..last })
    }
}
