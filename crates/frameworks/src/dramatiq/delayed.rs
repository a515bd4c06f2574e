//! A delayed message says only in its body when it is due. Its id is never used again, so each body is read once.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;
use tidegate_connect::redis::{Keyspace, Request};
use tidegate_core::reading::Unknown;
use tokio::time::Instant;

use crate::questions::ask;

const MOST_READ: u64 = 10_000;
const BODIES_AT_ONCE: usize = 32;
const LIST_EVERY: Duration = Duration::from_secs(1);

/// Of one queue.
#[derive(Default)]
pub struct Delayed {
    /// By id, in milliseconds since the epoch. `None` if the body is not JSON, as under another encoder.
    due_at: HashMap<String, Option<i64>>,
    listed_at: Option<Instant>,
    /// Messages beyond the limits.
    unread: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub due: u64,
    /// They may be due.
    pub unknown: u64,
}

impl Delayed {
    pub fn counts(&self, now: i64) -> Counts {
        let count =
            |is_counted: &dyn Fn(Option<i64>) -> bool| self.due_at.values().filter(|at| is_counted(**at)).count();
        let due = count(&|at| at.is_some_and(|at| at <= now)) as u64;
        Counts { due, unknown: self.unread + count(&|at| at.is_none()) as u64 }
    }

    /// `length` is that of the hash now.
    pub async fn update(
        &mut self,
        keyspace: &mut Keyspace,
        key: &str,
        length: u64,
        until: Instant,
    ) -> Result<(), Unknown> {
        if length > MOST_READ {
            *self = Self { unread: length, ..Self::default() };
            return Ok(());
        }
        if self.listed_at.is_some_and(|at| at.elapsed() < LIST_EVERY) {
            return Ok(());
        }
        let ids: Vec<String> = ask(keyspace, Request::new("HKEYS", key)).await?;
        let (known, new): (Vec<_>, Vec<_>) = ids.into_iter().partition(|id| self.due_at.contains_key(id));
        self.due_at = known.into_iter().filter_map(|id| self.due_at.remove_entry(&id)).collect();
        self.listed_at = Some(Instant::now());
        self.unread = new.len() as u64;
        for ids in new.chunks(BODIES_AT_ONCE) {
            if Instant::now() > until {
                break;
            }
            let bodies: Vec<Option<Vec<u8>>> = ask(keyspace, Request::new("HMGET", key).arg(ids)).await?;
            let still_there = ids.iter().zip(bodies).filter_map(|(id, body)| Some((id.clone(), due_at(&body?))));
            self.due_at.extend(still_there);
            self.unread -= ids.len() as u64;
        }
        Ok(())
    }
}

/// The types name only this field, so the arguments are skipped and never held.
pub fn due_at(body: &[u8]) -> Option<i64> {
    #[derive(Deserialize)]
    struct Message {
        options: MessageOptions,
    }
    #[derive(Deserialize)]
    struct MessageOptions {
        eta: f64,
    }
    serde_json::from_slice::<Message>(body).ok().map(|message| message.options.eta as i64)
}
