//! Stops a controller from the outside. Helm runs an uninstall's hook while the controller is still up.

use std::time::Duration;

use kube::api::DeleteParams;
use serde::de::IgnoredAny;
use serde_json::json;
use tidegate_core::Name;
use tidegate_core::workload::WorkloadId;

use crate::kind::{DEPLOYMENT, Resource, TargetError, check_name, error_for_workload};
use crate::{Candidate, Cluster, Leadership};

/// Longer than a pod's usual grace period and a Lease's duration together.
const DEADLINE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum TakeoverError {
    #[error("cannot stop the controller")]
    Stop(#[from] TargetError),
    #[error("the controller was scaled to zero, but {0}")]
    Lease(Name),
}

impl Cluster {
    /// Scales the Deployment of this name to zero, if it exists.
    pub async fn stop_controller(&self, name: &Name) -> Result<(), TakeoverError> {
        let id = WorkloadId { namespace: self.namespace().clone(), target: DEPLOYMENT.target(name.clone()) };
        let stop = self.discovery.address(&id).await?.merge_scale(&json!({"spec": {"replicas": 0}}));
        match self.api.call::<IgnoredAny>(stop).await.map_err(error_for_workload(&id)) {
            Ok(_) | Err(TargetError::Missing(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Scales the Deployment of this name to zero, and waits to hold the Lease of the same name. While that is held, a
    /// replica that is slow to end cannot act.
    pub async fn take_over(&self, name: &Name) -> Result<Leadership, TakeoverError> {
        self.stop_controller(name).await?;
        let mut leadership = self.elect(Candidate { lease: name.clone(), identity: "release".into(), address: None });
        let elected = async {
            while !leadership.is_leader() {
                leadership.changed().await;
            }
        };
        if tokio::time::timeout(DEADLINE, elected).await.is_err() {
            let held = || "its Lease is still being renewed; see whether something has scaled it up again".into();
            return Err(TakeoverError::Lease(leadership.problem().unwrap_or_else(held)));
        }
        Ok(leadership)
    }

    /// Nothing else would delete it: a replica makes it, and not the chart.
    pub async fn delete_lease(&self, name: &Name) -> Result<(), TargetError> {
        check_name(name)?;
        let request = Resource::leases().object(self.namespace(), name).delete(&DeleteParams::default());
        Ok(self.api.call::<IgnoredAny>(request).await.map(drop)?)
    }
}
