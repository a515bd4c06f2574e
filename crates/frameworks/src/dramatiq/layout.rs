//! A queue is a list of ids, and a hash `.msgs` that keeps each message until it is acknowledged. Delayed messages and
//! retries have a queue of their own, `.DQ`.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tidegate_connect::redis::{Keyspace, Request};
use tidegate_core::Name;
use tidegate_core::reading::{Depth, Unknown};
use tokio::time::Instant;

use super::delayed::Delayed;
use crate::counter::{self, Counter, Listing, Marker, Wanted};
use crate::questions::{Answer, ask_each};

/// The hashes of delayed, dead and all other messages.
const HASHES: &[&str] = &[".DQ.msgs", ".XQ.msgs", ".msgs"];
const TIME_PER_SWEEP: Duration = Duration::from_secs(1);

pub struct Dramatiq {
    root: String,
    /// Of the queues that have any.
    delayed: HashMap<Name, Delayed>,
}

pub fn parse_key(key: &str) -> Option<(&str, &str)> {
    match HASHES.iter().find_map(|end| key.strip_suffix(end)) {
        Some(rest) => rest.rsplit_once(':'),
        None => key.split_once(':').filter(|(prefix, queue)| *prefix == "dramatiq" && !queue.contains(['.', ':'])),
    }
}

impl Dramatiq {
    pub fn new(root: String) -> Self {
        Self { root, delayed: HashMap::new() }
    }

    fn key(&self, queue: &str, end: &str) -> String {
        format!("{}{queue}{end}", self.root)
    }

    async fn depth(
        &mut self,
        keyspace: &mut Keyspace,
        queue: &Name,
        [delayed, waiting, unacknowledged]: [Answer; 3],
        until: Instant,
    ) -> Result<Depth, Unknown> {
        let (delayed, waiting) = (delayed.count()?, waiting.count()?);
        let running = unacknowledged.count()?.saturating_sub(waiting);
        if delayed == 0 {
            self.delayed.remove(queue);
            return Ok(counter::depth(waiting, running, false));
        }
        let key = self.key(queue, ".DQ.msgs");
        let known = self.delayed.entry(queue.clone()).or_default();
        known.update(keyspace, &key, delayed, until).await?;
        let counts = known.counts(Timestamp::now().as_millisecond());
        // Messages with an unknown due time count as deferred, which keeps one pod to enqueue them.
        let depth = counter::depth(waiting + counts.due.min(delayed), running, false);
        Ok(Depth { deferred: Some(counts.unknown as f64), ..depth })
    }
}

#[async_trait]
impl Counter for Dramatiq {
    async fn read(&mut self, keyspace: &mut Keyspace, queues: &[Wanted]) -> Vec<Result<Depth, Unknown>> {
        let answers = ask_each(keyspace, queues, |Wanted { queue, .. }| {
            let ask = |verb, end| Request::new(verb, &self.key(queue, end));
            [ask("HLEN", ".DQ.msgs"), ask("LLEN", ""), ask("HLEN", ".msgs")]
        });
        let (answers, until) = (answers.await, Instant::now() + TIME_PER_SWEEP);
        let mut before = std::mem::take(&mut self.delayed);
        self.delayed = queues.iter().filter_map(|wanted| before.remove_entry(&wanted.queue)).collect();
        let mut depths = Vec::with_capacity(queues.len());
        for (wanted, answers) in queues.iter().zip(answers) {
            depths.push(self.depth(keyspace, &wanted.queue, answers, until).await);
        }
        depths
    }

    async fn list(&mut self, _: &mut Keyspace) -> Listing {
        Listing::ByKey(Marker { kind: "hash", start: self.root.clone(), ends: HASHES })
    }

    fn signs(&self, queue: &str) -> Vec<String> {
        HASHES.iter().map(|end| self.key(queue, end)).collect()
    }
}
