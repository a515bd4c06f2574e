//! The queues that exist, for patterns.
//!
//! Redis can only find them by walking all its keys, of which a result backend may hold millions. So the walk goes in
//! small steps, over several sweeps if need be, and rests between rounds. An emptied list has no key, so a name is
//! kept for a while, and the queue's next task is seen at once.

use std::collections::HashMap;
use std::time::Duration;

use redis::{Value, cmd};
use tidegate_connect::redis::{Keyspace, Layout, Shard, parse};
use tidegate_core::Name;
use tidegate_core::reading::Unknown;
use tidegate_frameworks::Marker;
use tokio::time::Instant;

/// The first round over a shard is hurried, as no pattern is known until it ends.
const FIRST_TIME_PER_SWEEP: Duration = Duration::from_secs(1);
const TIME_PER_SWEEP: Duration = Duration::from_millis(10);
const REST_PER_COST: u32 = 20;
const LIST_NAMES_LAST: Duration = Duration::from_secs(600);
const MOST_NAMES: usize = 100_000;

#[derive(Default)]
pub(super) struct Listing {
    last_seen: HashMap<Name, Instant>,
    round: Option<Round>,
    /// Those that the last whole round walked.
    listed: Vec<Shard>,
    rest_until: Option<Instant>,
    trouble: Option<Unknown>,
}

struct Round {
    began: Instant,
    shards: Vec<Shard>,
    /// The shards that are still to be walked. The cursor is in the last.
    walks: Vec<Shard>,
    cursor: u64,
    cost: Duration,
    trouble: Option<Unknown>,
}

impl Round {
    fn over(shards: Vec<Shard>) -> Self {
        // A key can move from a shard that is yet to be walked to one that was. The second time round it is there.
        let walks = if shards.len() > 1 { [&shards[..], &shards[..]].concat() } else { shards.clone() };
        Self { began: Instant::now(), shards, walks, cursor: 0, cost: Duration::ZERO, trouble: None }
    }
}

impl Listing {
    /// Without a `marker`, a queue is a list or a stream.
    pub async fn advance(&mut self, keyspace: &mut Keyspace, marker: Option<&Marker>) {
        let (now, shards) = (Instant::now(), keyspace.shards());
        let is_hurried = !self.has_listed(&shards);
        if !is_hurried && self.rest_until.is_some_and(|until| now < until) {
            return;
        }
        let allowed = if is_hurried { FIRST_TIME_PER_SWEEP } else { TIME_PER_SWEEP };
        let mut round = self.round.take().filter(|round| round.shards == shards).unwrap_or_else(|| Round::over(shards));
        let options = keyspace.options.clone();
        let (kind, names_last) = match (marker, options.layout) {
            (Some(marker), _) => (marker.kind, LIST_NAMES_LAST),
            (None, Layout::Stream) => ("stream", Duration::ZERO),
            (None, _) => ("list", LIST_NAMES_LAST),
        };
        let end = marker.and_then(|marker| marker.ends.last().copied());
        while let Some(shard) = round.walks.last() {
            let keys = scan(keyspace, shard, &mut round.cursor, kind, end).await.unwrap_or_else(|trouble| {
                round.cursor = 0;
                round.trouble = Some(trouble);
                Vec::new()
            });
            if self.last_seen.len() < MOST_NAMES {
                let queues =
                    keys.iter().filter_map(|key| marker.map_or_else(|| options.queue_of(key), |it| it.queue_of(key)));
                self.note(queues.map(Name::from));
            } else {
                let text =
                    format!("the database has over {MOST_NAMES} {kind}s, too many for a pattern; name the queues");
                round.trouble = Some(Unknown::failed(text));
            }
            if round.cursor == 0 {
                round.walks.pop();
            }
            if now.elapsed() > allowed {
                break;
            }
        }
        round.cost += now.elapsed();
        if round.shards != keyspace.shards() {
            // One was lost or is back. The next sweep begins a new round.
            return;
        }
        if round.walks.is_empty() {
            self.last_seen.retain(|_, seen| round.began.saturating_duration_since(*seen) <= names_last);
            self.rest_until = Some(Instant::now() + round.cost * REST_PER_COST);
            self.listed = round.shards;
            self.trouble = round.trouble;
        } else {
            self.round = Some(round);
        }
    }

    pub fn note(&mut self, queues: impl Iterator<Item = Name>) {
        let now = Instant::now();
        self.last_seen.extend(queues.map(|queue| (queue, now)));
    }

    pub fn names(&self, shards: &[Shard]) -> Result<impl Iterator<Item = &Name> + use<'_>, Unknown> {
        match &self.trouble {
            Some(trouble) => Err(trouble.clone()),
            None if self.has_listed(shards) => Ok(self.last_seen.keys()),
            None => Err(Unknown::failed("the database's keys are still being listed")),
        }
    }

    fn has_listed(&self, shards: &[Shard]) -> bool {
        shards.iter().all(|shard| self.listed.contains(shard))
    }
}

/// One step of a walk over a shard's keys, which is done when the cursor is back at zero. `end` has no wildcard.
pub(super) async fn scan(
    keyspace: &mut Keyspace,
    shard: &Shard,
    cursor: &mut u64,
    kind: &str,
    end: Option<&str>,
) -> Result<Vec<String>, Unknown> {
    let mut step = cmd("SCAN").arg(*cursor).arg("COUNT").arg(1000).arg("TYPE").arg(kind).take();
    if let Some(end) = end {
        step.arg("MATCH").arg(format!("*{end}"));
    }
    let reply = keyspace.ask_shard(shard, step).await?;
    if let Value::ServerError(refusal) = &reply {
        return Err(Unknown::failed(format!("cannot list keys: {refusal}")));
    }
    let (next, keys): (u64, Vec<Vec<u8>>) = parse(Ok(reply), "*")?;
    *cursor = next;
    Ok(keys.into_iter().filter_map(|key| String::from_utf8(key).ok()).collect())
}
