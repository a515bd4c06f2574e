//! RQ counts finished jobs only on each worker, and forgets a worker when it ends. So the rises are added up here.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tidegate_connect::redis::{Keyspace, Request};
use tidegate_core::Name;
use tokio::time::Instant;

use crate::questions::ask_each;

const COUNT_EVERY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Finished {
    by_queue: HashMap<Name, QueueTotal>,
    counted_at: Option<Instant>,
}

#[derive(Default)]
struct QueueTotal {
    total: f64,
    /// Each worker's count, by its key.
    workers: HashMap<String, u64>,
}

impl Finished {
    pub fn of(&self, queue: &Name) -> Option<f64> {
        self.by_queue.get(queue).map(|counts| counts.total)
    }

    pub async fn count(&mut self, keyspace: &mut Keyspace, root: &str, queues: &[&Name]) {
        if self.counted_at.is_some_and(|at| at.elapsed() < COUNT_EVERY) {
            return;
        }
        self.counted_at = Some(Instant::now());
        let listed = ask_each(keyspace, queues, |queue| [Request::new("SMEMBERS", &format!("{root}workers:{queue}"))]);
        let mut before = std::mem::take(&mut self.by_queue);
        let mut workers = Vec::new();
        for (&queue, [members]) in queues.iter().zip(listed.await) {
            let Ok(members) = members.value::<HashSet<String>>() else { continue };
            // Several probes may name one queue.
            if self.by_queue.contains_key(queue) {
                continue;
            }
            // A worker that is listed keeps its count even if it cannot be read, or its jobs would be counted again.
            let mut counts = before.remove(queue).unwrap_or_default();
            counts.workers.retain(|key, _| members.contains(key));
            self.by_queue.insert(queue.clone(), counts);
            workers.extend(members.into_iter().map(|key| (queue, key)));
        }

        let fields = ["successful_job_count", "failed_job_count", "queues"];
        let answers = ask_each(keyspace, &workers, |(_, key)| [Request::new("HMGET", key).arg(&fields)]).await;
        for ((queue, key), [answer]) in workers.into_iter().zip(answers) {
            let Ok((succeeded, failed, Some(its_queues))) =
                answer.value::<(Option<u64>, Option<u64>, Option<String>)>()
            else {
                continue;
            };
            let count = succeeded.unwrap_or(0).saturating_add(failed.unwrap_or(0));
            let counts = self.by_queue.entry(queue.clone()).or_default();
            let earlier = counts.workers.insert(key, count).unwrap_or(0);
            // It does not say which queue a job was from. In even parts, the sum over its queues is right.
            counts.total += count.saturating_sub(earlier) as f64 / its_queues.split(',').count() as f64;
        }
    }
}
