//! A [`Workload`] in less memory. Every Deployment of the cluster is kept, and few are rolling out or overridden.

use tidegate_core::Name;
use tidegate_core::workload::Workload;

#[derive(Clone)]
pub struct CompactWorkload {
    version: Name,
    other_writer: Option<Name>,
    replicas: u32,
    counted_pods: u32,
    counted_ready: Option<u32>,
    reports_refusals: bool,
    /// Kept inline, since it is true of every Deployment that changes while the controller manager is down.
    unobserved: bool,
    /// The whole of it, if any other field is set.
    unusual: Option<Box<Workload>>,
}

impl CompactWorkload {
    pub fn new(workload: Workload) -> Self {
        let mut compact = Self {
            version: workload.version.clone(),
            other_writer: workload.other_writer.clone(),
            replicas: workload.replicas,
            counted_pods: workload.counted_pods,
            counted_ready: workload.counted_ready,
            reports_refusals: workload.reports_refusals,
            unobserved: workload.unobserved,
            unusual: None,
        };
        compact.unusual = (compact.expand() != workload).then(|| workload.into());
        compact
    }

    pub fn expand(&self) -> Workload {
        self.unusual.as_deref().cloned().unwrap_or_else(|| Workload {
            version: self.version.clone(),
            other_writer: self.other_writer.clone(),
            replicas: self.replicas,
            counted_pods: self.counted_pods,
            counted_ready: self.counted_ready,
            reports_refusals: self.reports_refusals,
            unobserved: self.unobserved,
            ..Workload::default()
        })
    }
}
