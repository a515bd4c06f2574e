//! What a framework's layout has to provide.

use async_trait::async_trait;
use tidegate_connect::redis::Keyspace;
use tidegate_core::Name;
use tidegate_core::reading::{Advice, Depth, Unknown};

/// It lives as long as its connection, and may remember what makes the next sweep cheaper.
#[async_trait]
pub trait Counter: Send + Sync {
    /// Answers each queue, in order.
    async fn read(&mut self, keyspace: &mut Keyspace, queues: &[Wanted]) -> Vec<Result<Depth, Unknown>>;

    /// For patterns.
    async fn list(&mut self, keyspace: &mut Keyspace) -> Listing;

    /// Keys of which a queue that is in use has at least one.
    fn signs(&self, queue: &str) -> Vec<String>;

    async fn advise(&mut self, _keyspace: &mut Keyspace, _queues: &[Name]) -> Vec<Advice> {
        Vec::new()
    }
}

pub struct Wanted {
    pub queue: Name,
    /// [`Depth::finished`] is worth its cost.
    pub counters: bool,
}

pub enum Listing {
    /// The framework keeps a list of its queues.
    Names(Result<Vec<Name>, Unknown>),
    /// They have to be found by walking the keys.
    ByKey(Marker),
}

/// The keys that stand for a queue: `start`, its name, and one of `ends`.
pub struct Marker {
    /// As `SCAN` names the type.
    pub kind: &'static str,
    pub start: String,
    /// Each ends in the last one. The first that fits counts.
    pub ends: &'static [&'static str],
}

impl Marker {
    pub fn queue_of<'a>(&self, key: &'a str) -> Option<&'a str> {
        let rest = key.strip_prefix(&self.start)?;
        self.ends.iter().find_map(|end| rest.strip_suffix(end))
    }
}

/// Jobs that are due later keep no pod, so none counts as deferred. A paused queue counts only its running jobs.
pub(crate) fn depth(waiting: u64, running: u64, is_paused: bool) -> Depth {
    let ready = if is_paused { 0.0 } else { waiting as f64 };
    Depth { deferred: Some(0.0), ..Depth::new(ready, running as f64) }
}

pub(crate) fn paused(queue: &Name, how_to_resume: &str) -> Advice {
    Advice {
        code: "queue_paused",
        queue: Some(queue.clone()),
        text: format!("queue {queue:?} is paused, so its waiting jobs ask for no pods"),
        fix: format!("if they should run, {how_to_resume}"),
    }
}
