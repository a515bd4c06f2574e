//! Deletion costs for pods that only look idle. The core now sets these itself, as [`Notes::preferred`].

use std::time::Duration;

use futures::future::join_all;
use tidegate_core::Name;
use tidegate_core::workload::{Notes, WorkloadId};

use super::{TermSender, Writer};
use crate::notes;
use crate::objects::Metadata;

/// Ordering must not hold up the scale that follows it for longer.
const DEADLINE: Duration = Duration::from_secs(2);
/// By then the scale has been sent, and the ReplicaSet has picked its pods.
const SETTLED: Duration = Duration::from_secs(8);

impl Writer {
    /// Call this just before removing `remove` of these pods, given how many tasks each holds. Where the user has
    /// given any of them a cost, that order stands.
    #[deprecated(note = "the core orders pods itself, with `Notes::preferred` in a `Change::Annotate`")]
    pub async fn order_pods(&self, id: &WorkloadId, pods: &[(Name, u32)], remove: u32) {
        let mut pods = pods.to_vec();
        pods.sort_by_key(|(_, tasks)| *tasks);
        if pods.first().map(|(_, tasks)| tasks) == pods.last().map(|(_, tasks)| tasks) {
            return;
        }
        let names: Vec<_> = pods.into_iter().map(|(name, _)| name).collect();
        let chosen: Vec<_> = names.iter().take(remove as usize).cloned().collect();
        let sender = self.sender_for_current_term();
        let ordering = async {
            let pods = sender.read_pods(&id.namespace, &names).await;
            let ours_to_order = !pods.iter().any(has_other_cost);
            join_all(pods.iter().map(|pod| sender.prefer(pod, ours_to_order && chosen.contains(&pod.name)))).await;
        };
        let _ = tokio::time::timeout(DEADLINE, ordering).await;

        let (writer, namespace) = (self.clone(), id.namespace.clone());
        tokio::spawn(async move {
            tokio::time::sleep(SETTLED).await;
            writer.restore_order(&namespace, chosen).await;
        });
    }

    pub(crate) async fn restore_order(&self, namespace: &str, pods: Vec<Name>) {
        let sender = self.sender_for_current_term();
        let mut pods = sender.read_pods(namespace, &pods).await;
        pods.retain(|pod| !pod.is_deleted());
        join_all(pods.iter().map(|pod| sender.prefer(pod, false))).await;
    }
}

impl TermSender {
    async fn read_pods(&self, namespace: &str, names: &[Name]) -> Vec<Metadata> {
        join_all(names.iter().map(|name| self.read_pod(namespace, name))).await.into_iter().flatten().collect()
    }

    /// The write also removes any malformed value under Tidegate's keys.
    async fn prefer(&self, pod: &Metadata, preferred: bool) {
        let (notes, _) = notes::read_pod(pod);
        let Ok(patch) = notes::write_pod(pod, &Notes { preferred, ..notes }) else { return };
        if let Err(error) = self.annotate_pod(pod, &patch).await {
            tracing::debug!(pod = %pod.name, %error, "cannot order a pod");
        }
    }
}

fn has_other_cost(pod: &Metadata) -> bool {
    let (notes, own_cost) = notes::read_pod(pod);
    notes.leaving || own_cost.is_some()
}
