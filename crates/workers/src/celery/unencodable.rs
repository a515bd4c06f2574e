//! A worker that cannot list its tasks, because its serializer cannot encode the arguments of one.
//!
//! `scheduled` and `reserved` have no way to leave arguments out. Such a worker sends no reply, logs a traceback and
//! opens its mailbox anew. Workers answer in order, so it is told from a busy or dead one by answering a later question.
//! Celery 5.4 on Redis does not recover, and all that shows is at which question it fell silent.

use std::time::Duration;

use serde::de::DeserializeOwned;
use tidegate_core::Name;
use tokio::time::Instant;

use super::command::Command;
use super::context::Context;
use super::pidbox::Awaited;
use super::reply::Accepted;
use crate::Error;

/// How long a list is awaited before the worker is pinged. By then it has its new mailbox.
const PATIENCE: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// A worker's failures to list its tasks, since it last succeeded.
#[derive(Default)]
pub(super) struct Unencodable {
    last: Option<Pause>,
    /// It has answered nothing since it was asked for this list.
    stopped_at: Option<&'static str>,
}

struct Pause {
    method: &'static str,
    length: Duration,
    until: Instant,
}

impl Unencodable {
    /// Fails while the worker is to be left alone.
    pub fn check(&self, node: &Name) -> Result<(), Error> {
        match self.last {
            Some(Pause { method, until, .. }) if Instant::now() < until => {
                Err(Error::Unencodable { node: node.clone(), method })
            }
            _ => Ok(()),
        }
    }

    pub fn note_answer(&mut self) {
        self.stopped_at = None;
    }

    /// A better explanation for a missing answer, if there is one.
    pub fn explain(&self, error: Error) -> Error {
        match (error, self.stopped_at) {
            (Error::NoAnswer(node), Some(method)) => Error::StoppedAtList { node, method },
            (error, _) => error,
        }
    }

    /// Waits for a list. The worker must have just answered, or else it may not have had a mailbox when it was asked.
    pub async fn read<T: DeserializeOwned>(
        &mut self,
        context: Context<'_>,
        node: &Name,
        mut list: Awaited,
    ) -> Result<T, Error> {
        let ping_at = Instant::now() + PATIENCE;
        if list.arrives_by(ping_at.min(context.deadline)).await || ping_at >= context.deadline {
            return list.take();
        }
        let [ping] = context.ask(node, [Command::Ping]);
        let pong = tokio::select! {
            biased;
            () = list.arrival() => return list.take(),
            pong = ping.by::<Accepted>(context.deadline) => pong,
        };
        if let Err(error) = pong {
            self.stopped_at = Some(list.method());
            return Err(error);
        }
        let length = self.last.as_ref().map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last.length * 2));
        let (method, until) = (list.method(), Instant::now() + length);
        self.last = Some(Pause { method, length, until });
        context.pidbox.exclude_from_patterns(node, until);
        Err(Error::Unencodable { node: node.clone(), method })
    }
}
