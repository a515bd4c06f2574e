//! Which workloads without a rule are ours to clean up. Their rule may have been deleted while no controller ran.
//!
//! A fence or a guard's mark is signed by the Tidegate that set it. Ours is undone wherever it is, and another's never.
//! Notes without a signature, as the first release left them, count as ours in the namespaces that we have a claim to.

use std::collections::HashSet;

use tidegate_core::workload::{Notes, Pod, WorkloadId};
use tidegate_core::{Fleet, Name};

use super::Options;

/// Workloads that are left alone beyond this many are not logged.
const MOST_LOGGED: usize = 10_000;

pub struct Adoption {
    installation: Option<Name>,
    /// The default namespace, and those that the operator allowed.
    configured_namespaces: HashSet<Name>,
    rule_namespaces: HashSet<Name>,
    logged: HashSet<WorkloadId>,
}

/// Who wrote a pod's notes. Where the pods of one workload differ, the greatest variant decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Unknown,
    Us,
    /// It may have a rule for the workload, and be in the middle of a drain.
    Another,
}

impl Adoption {
    pub fn new(Options { settings, namespaces }: Options) -> Self {
        Self {
            installation: settings.installation,
            configured_namespaces: namespaces.into_iter().chain([settings.namespace]).collect(),
            rule_namespaces: HashSet::new(),
            logged: HashSet::new(),
        }
    }

    pub fn follow_rules(&mut self, fleet: &Fleet) {
        self.rule_namespaces = fleet.consumers().map(|consumer| consumer.id.namespace.clone()).collect();
    }

    /// Adopts a workload that has no rule, if it carries notes of ours and none that another Tidegate signed. Returns
    /// `false` if it is left alone.
    pub fn consider(&mut self, id: &WorkloadId, pods: &[Pod], fleet: &mut Fleet) -> bool {
        let noted = pods.iter().filter(|pod| !pod.terminating && (pod.detached || !pod.notes.is_empty()));
        let Some(pod) = noted.max_by_key(|pod| self.owner(id, &pod.notes)) else { return true };
        if self.owner(id, &pod.notes) == Owner::Us {
            fleet.release(id.clone());
            return true;
        }
        if self.logged.len() < MOST_LOGGED && self.logged.insert(id.clone()) {
            log_left_alone(id, &pod.name, &pod.notes);
        }
        false
    }

    fn owner(&self, id: &WorkloadId, notes: &Notes) -> Owner {
        if notes.unknown_fence.is_some() {
            return Owner::Unknown;
        }
        if let Some(signer) = notes.fenced_by.as_ref().or(guarded_by(notes)) {
            return if Some(signer) == self.installation.as_ref() { Owner::Us } else { Owner::Another };
        }
        let namespace = &id.namespace;
        let is_our_namespace =
            self.configured_namespaces.contains(namespace) || self.rule_namespaces.contains(namespace);
        if is_our_namespace { Owner::Us } else { Owner::Unknown }
    }
}

fn guarded_by(notes: &Notes) -> Option<&Name> {
    notes.guard.as_ref()?.by.as_ref()
}

fn log_left_alone(workload: &WorkloadId, pod: &str, notes: &Notes) {
    if let Some(cause) = notes.unknown_fence.as_deref() {
        tracing::warn!(%workload, pod, cause, "leaving alone a fence that this release cannot read");
    } else if let Some(fenced_by) = notes.fenced_by.as_deref() {
        tracing::info!(%workload, pod, fenced_by, "leaving alone the fence of another Tidegate");
    } else if let Some(guarded_by) = guarded_by(notes) {
        tracing::info!(%workload, pod, guarded_by = &**guarded_by, "leaving alone a pod that another Tidegate guards");
    } else {
        tracing::warn!(
            %workload,
            pod,
            "leaving alone annotations that no rule here accounts for; if no other Tidegate scales this workload, \
             `tidegate release NAMESPACE/NAME` undoes them"
        );
    }
}
