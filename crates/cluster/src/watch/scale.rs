//! The size and selector of custom kinds. Only `/scale` knows where they keep those, and it cannot be watched, so it
//! is read once for each version of the object.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tidegate_core::Name;
use tidegate_core::workload::WorkloadId;
use tokio::sync::{Semaphore, mpsc};

use super::Message;
use crate::Cluster;
use crate::kind::{TargetError, error_for_workload};
use crate::objects::workload::Scale;
use crate::task::Task;

const CONCURRENT_READS: usize = 8;
const RETRY: Duration = Duration::from_secs(5);

pub type Answer = Result<Box<Scale>, Name>;

struct Entry {
    /// The version of the object that led to the latest request.
    asked: Name,
    /// A version and its replicas.
    answer: Option<Result<(Name, u32), Name>>,
    _task: Task,
}

pub struct Scales {
    cluster: Cluster,
    messages: mpsc::Sender<Message>,
    slots: Arc<Semaphore>,
    entries: HashMap<WorkloadId, Entry>,
}

impl Scales {
    pub fn new(cluster: Cluster, messages: mpsc::Sender<Message>) -> Self {
        Self { cluster, messages, slots: Arc::new(Semaphore::new(CONCURRENT_READS)), entries: HashMap::new() }
    }

    pub fn retain(&mut self, wanted: impl Fn(&WorkloadId) -> bool) {
        self.entries.retain(|id, _| wanted(id));
    }

    /// `None` until the answer and the watch agree on a version.
    pub fn replicas(&mut self, id: &WorkloadId, version: &Name) -> Result<Option<u32>, Name> {
        match self.entries.get(id) {
            Some(Entry { answer: Some(Ok((seen, replicas))), .. }) if seen == version => Ok(Some(*replicas)),
            Some(Entry { asked, answer: Some(Err(why)), .. }) if asked == version => Err(why.clone()),
            Some(Entry { asked, .. }) if asked == version => Ok(None),
            _ => {
                let _task =
                    Task::spawn(read(self.cluster.clone(), id.clone(), self.slots.clone(), self.messages.clone()));
                self.entries.insert(id.clone(), Entry { asked: version.clone(), answer: None, _task });
                Ok(None)
            }
        }
    }

    /// Returns the selector, if the answer is still wanted and has one.
    pub fn take_in(&mut self, id: &WorkloadId, answer: Answer) -> Option<Box<str>> {
        let entry = self.entries.get_mut(id)?;
        let size = answer.as_ref().map(|scale| (scale.metadata.resource_version.clone(), scale.spec.replicas));
        entry.answer = Some(size.map_err(Name::clone));
        answer.ok()?.status.selector
    }
}

async fn read(cluster: Cluster, id: WorkloadId, slots: Arc<Semaphore>, messages: mpsc::Sender<Message>) {
    loop {
        let scale: Result<_, TargetError> = async {
            let _slot = slots.acquire().await;
            cluster.api.call(cluster.discovery.address(&id).await?.get_scale()).await.map_err(error_for_workload(&id))
        }
        .await;
        let done = scale.is_ok();
        let answer = scale.map_err(|error| format!("cannot read the scale of {id}: {error}").into());
        if messages.send(Message::Scale(id.clone(), answer)).await.is_err() || done {
            return;
        }
        tokio::time::sleep(RETRY).await;
    }
}
