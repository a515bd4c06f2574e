//! Celery's tasks in flight, by queue.
//!
//! One hash holds them for all queues, and only the task itself says which queue it came from. So each sweep learns
//! from the [`index`] which tasks have come and gone, and fetches only the new ones. All of it goes in small steps, with
//! no script, and a sweep costs little for the tasks that have stayed.

mod index;
mod tally;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tidegate_connect::redis::{Keyspace, Request, parse};
use tidegate_core::Name;
use tidegate_core::reading::{Unknown, matches_pattern};
use tokio::time::Instant;

use self::index::{Changes, Entry, Index, Update};
pub(super) use self::tally::Held;
use self::tally::{Tally, Task};
use super::task::{BATCH, Delivery};

/// What does not fit waits for a later sweep, and until then the tasks in flight are unknown.
const TIME_PER_COUNT: Duration = Duration::from_secs(2);
/// Such a backlog is worked off in slices. The sweeps between them go without, and so keep their pace.
const TIME_PER_SLICE: Duration = Duration::from_millis(250);
const REST_BETWEEN_SLICES: Duration = Duration::from_millis(750);
const REST_WHEN_TOO_MANY: Duration = Duration::from_secs(10);
/// This many tasks that are yet to be fetched are a backlog. Fewer get a whole count's time.
const BACKLOG: usize = 5000;

type Routes = HashMap<(String, String), Arc<[Name]>>;

#[derive(Default)]
pub(super) struct Unacked {
    index: Index,
    /// In the index, and not yet fetched.
    unread: HashSet<Entry>,
    tasks: HashMap<Entry, Task>,
    tally: Tally,
    rest_until: Option<Instant>,
}

impl Unacked {
    /// `None` when they are too many to see them all.
    pub async fn count(
        &mut self,
        keyspace: &mut Keyspace,
        latest: Instant,
    ) -> Result<Option<HashMap<Name, Held>>, Unknown> {
        if self.rest_until.is_some_and(|until| Instant::now() < until) {
            return Ok(None);
        }
        let is_behind = self.index.is_half_read() || self.unread.len() > BACKLOG;
        let until = latest.min(Instant::now() + if is_behind { TIME_PER_SLICE } else { TIME_PER_COUNT });
        if self.index.is_half_read() || !is_behind {
            match self.index.update(keyspace, until).await? {
                Update::Whole(changes) => self.apply(changes),
                Update::HalfRead => return Ok(self.rest(REST_BETWEEN_SLICES)),
                Update::TooLarge => return Ok(self.rest(REST_WHEN_TOO_MANY)),
            }
        }
        // What an earlier sweep listed lacks the tasks that have left their queues since, so it gives no count.
        let has_fetched_all = self.fetch(keyspace, until).await?;
        if has_fetched_all && !is_behind {
            return Ok(Some(self.tally.advance_to(Timestamp::now())));
        }
        Ok(self.rest(REST_BETWEEN_SLICES))
    }

    fn rest(&mut self, length: Duration) -> Option<HashMap<Name, Held>> {
        self.rest_until = Some(Instant::now() + length);
        None
    }

    fn apply(&mut self, changes: Changes) {
        for entry in &changes.gone {
            self.unread.remove(entry);
            if let Some(task) = self.tasks.remove(entry) {
                self.tally.remove(&task);
            }
        }
        self.unread.extend(changes.new);
    }

    /// Returns whether it could fetch all that are new.
    async fn fetch(&mut self, keyspace: &mut Keyspace, until: Instant) -> Result<bool, Unknown> {
        let (options, mut routes) = (keyspace.options.clone(), Routes::new());
        for batch in Vec::from_iter(self.unread.iter().cloned()).chunks(BATCH) {
            if Instant::now() > until {
                return Ok(false);
            }
            let request = Request::new("HMGET", &options.unacked);
            let request = batch.iter().fold(request, |request, entry| request.arg(&*entry.tag));
            let values: Vec<Option<Vec<u8>>> = parse(keyspace.ask_one(request).await, &options.unacked)?;
            for (entry, value) in batch.iter().zip(values) {
                // Kombu writes a task and its tag at once, so one that is missing was acknowledged since it was listed.
                let task = match value.as_deref().and_then(Delivery::parse) {
                    Some(delivery) => Task { due: delivery.due, queues: route(keyspace, &mut routes, delivery).await? },
                    None => Task::default(),
                };
                self.tally.add(&task);
                self.unread.remove(entry);
                self.tasks.insert(entry.clone(), task);
            }
        }
        self.unread.shrink_to_fit();
        Ok(true)
    }
}

async fn route(
    keyspace: &mut Keyspace,
    known: &mut Routes,
    Delivery { exchange, routing_key, .. }: Delivery,
) -> Result<Arc<[Name]>, Unknown> {
    let address = (exchange, routing_key);
    if let Some(queues) = known.get(&address) {
        return Ok(queues.clone());
    }
    let (exchange, routing_key) = &address;
    let mut bindings: Vec<String> = Vec::new();
    if !exchange.is_empty() {
        let key = keyspace.options.bindings_key(exchange);
        bindings = parse(keyspace.ask_one(Request::new("SMEMBERS", &key)).await, &key)?;
    }
    let queues = bound_queues(&bindings, &keyspace.options.separator, routing_key);
    known.insert(address, queues.clone());
    Ok(queues)
}

/// A binding is a key, a regular expression if the exchange is a topic, and a queue. With none that fits, the routing
/// key is the queue's name.
pub(super) fn bound_queues(bindings: &[String], separator: &str, routing_key: &str) -> Arc<[Name]> {
    let fitting = bindings.iter().filter_map(|binding| {
        let mut parts = binding.splitn(3, separator);
        let (key, expression, queue) = (parts.next()?, parts.next()?, parts.next()?);
        // Unlike AMQP's, Kombu's `*` may span several words.
        let fits_topic = || matches_pattern(&key.replace('*', "?*").replace('#', "*"))(routing_key);
        (key == routing_key || (!expression.is_empty() && fits_topic())).then(|| Name::from(queue))
    });
    let queues: HashSet<_> = fitting.collect();
    if queues.is_empty() { [routing_key.into()].into() } else { queues.into_iter().collect() }
}
