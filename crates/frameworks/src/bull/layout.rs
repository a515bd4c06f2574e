//! A job goes from `delayed` to `wait` or `prioritized`, and then to `active`. It stays there when its worker dies, until
//! another finds it stalled.

use std::collections::HashMap;

use async_trait::async_trait;
use jiff::Timestamp;
use tidegate_connect::redis::{Keyspace, Request};
use tidegate_core::Name;
use tidegate_core::reading::{Advice, Depth, Unknown};

use crate::counter::{self, Counter, Listing, Marker, Wanted};
use crate::questions::{Answer, ask_each, count_due};

/// A delayed job's score is its time in milliseconds, with twelve bits below it that keep jobs in order.
const SCORES_PER_MILLISECOND: i64 = 4096;
/// Before version 5, BullMQ woke its workers with such an entry at the end of `wait`.
const MARKER: &[u8] = b"0:";

pub struct Bull {
    root: String,
    totals: HashMap<Name, Totals>,
}

#[derive(Clone, Copy)]
struct Totals {
    added: u64,
    finished: u64,
}

pub fn parse_key(key: &str) -> Option<(&str, &str)> {
    let (rest, part) = key.rsplit_once(':')?;
    ["wait", "prioritized", "active", "delayed", "paused", "meta"].contains(&part).then(|| rest.rsplit_once(':'))?
}

impl Bull {
    pub fn new(root: String) -> Self {
        Self { root, totals: HashMap::new() }
    }

    fn key(&self, queue: &str, part: &str) -> String {
        format!("{}{queue}:{part}", self.root)
    }

    /// Older releases of Bull set only the second.
    fn pause_flags(&self, queue: &str) -> [Request; 2] {
        let in_meta = Request::new("HMGET", &self.key(queue, "meta")).arg("paused");
        [in_meta, Request::new("EXISTS", &self.key(queue, "meta-paused"))]
    }

    /// Every job takes a number from `id`, so those that are in no list or set of unfinished jobs have finished.
    async fn count_finished(&mut self, keyspace: &mut Keyspace, queues: &[&Name]) {
        let answers = ask_each(keyspace, queues, |queue| {
            let ask = |verb, part| Request::new(verb, &self.key(queue, part));
            [
                ask("GET", "id"),
                ask("ZCARD", "waiting-children"),
                ask("ZCARD", "delayed"),
                ask("ZCARD", "prioritized"),
                ask("LLEN", "paused"),
                ask("LLEN", "wait"),
                ask("LLEN", "active"),
            ]
        });
        let answers = answers.await;
        let before = std::mem::take(&mut self.totals);
        for (&queue, [added, on_their_way @ ..]) in queues.iter().zip(answers) {
            let unfinished: Result<u64, _> = on_their_way.into_iter().map(Answer::count).sum();
            let (Ok(added), Ok(unfinished)) = (added.value::<Option<u64>>(), unfinished) else { continue };
            let added = added.unwrap_or(0);
            // A job that moves on between two questions is counted twice, and a total that falls would pass for a reset.
            let earlier = before.get(queue).filter(|earlier| earlier.added <= added);
            let finished = added.saturating_sub(unfinished).max(earlier.map_or(0, |earlier| earlier.finished));
            self.totals.insert(queue.clone(), Totals { added, finished });
        }
    }
}

#[async_trait]
impl Counter for Bull {
    async fn read(&mut self, keyspace: &mut Keyspace, queues: &[Wanted]) -> Vec<Result<Depth, Unknown>> {
        let counted: Vec<_> = queues.iter().filter(|wanted| wanted.counters).map(|wanted| &wanted.queue).collect();
        self.count_finished(keyspace, &counted).await;
        let latest_due = (Timestamp::now().as_millisecond() + 1) * SCORES_PER_MILLISECOND - 1;
        // In the direction that jobs travel, so that one on the move is counted twice rather than missed.
        let answers = ask_each(keyspace, queues, |Wanted { queue, .. }| {
            let ask = |verb, part| Request::new(verb, &self.key(queue, part));
            let [in_meta, as_key] = self.pause_flags(queue);
            [
                in_meta,
                as_key,
                count_due(&self.key(queue, "delayed"), latest_due),
                ask("ZCARD", "prioritized"),
                ask("LLEN", "wait"),
                ask("LRANGE", "wait").arg(-1).arg(-1),
                ask("LLEN", "active"),
            ]
        });
        let depths = queues.iter().zip(answers.await).map(|(wanted, answers)| {
            let [in_meta, as_key, due, prioritized, wait, next, active] = answers;
            let has_marker = next.value::<Vec<Vec<u8>>>()?.first().is_some_and(|id| id.starts_with(MARKER));
            let waiting = due.count()? + prioritized.count()? + wait.count()?.saturating_sub(has_marker.into());
            let finished = self.totals.get(&wanted.queue).map(|totals| totals.finished as f64);
            Ok(Depth { finished, ..counter::depth(waiting, active.count()?, is_paused([in_meta, as_key])?) })
        });
        depths.collect()
    }

    async fn list(&mut self, _: &mut Keyspace) -> Listing {
        Listing::ByKey(Marker { kind: "string", start: self.root.clone(), ends: &[":id"] })
    }

    fn signs(&self, queue: &str) -> Vec<String> {
        ["id", "meta", "stalled-check"].map(|part| self.key(queue, part)).into()
    }

    async fn advise(&mut self, keyspace: &mut Keyspace, queues: &[Name]) -> Vec<Advice> {
        let flags = ask_each(keyspace, queues, |queue| self.pause_flags(queue)).await;
        let paused = queues.iter().zip(flags.into_iter().map(is_paused)).filter(|(_, flag)| *flag == Ok(true));
        paused.map(|(queue, _)| counter::paused(queue, "call `queue.resume()`")).collect()
    }
}

fn is_paused([in_meta, as_key]: [Answer; 2]) -> Result<bool, Unknown> {
    Ok(in_meta.value::<Vec<Option<Vec<u8>>>>()?.iter().any(Option::is_some) || as_key.count()? > 0)
}
