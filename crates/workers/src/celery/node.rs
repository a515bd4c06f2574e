//! Talking to one worker.
//!
//! A worker says "ok" to a change before it makes it, and makes those that it has put off in no fixed order. So there is
//! one change at a time, and it counts only when `active_queues` shows it. Its tasks move from `scheduled` to `reserved`
//! to `active`; asked in that order, a moving task may be seen twice, but is never missed.

use std::collections::BTreeMap;
use std::time::Duration;

use tidegate_core::Name;
use tidegate_core::worker::Subscription;
use tokio::time::{Instant, sleep};

use super::backoff::Backoff;
use super::command::{Binding, Command};
use super::context::Context;
use super::reply::{Accepted, Queue, Stats};
use super::task_counts::{TaskCounts, Tasks};
use super::unencodable::Unencodable;
use crate::Error;

/// A gevent or eventlet worker makes its changes up to 2 s after it has accepted them.
const SLOWEST_CHANGE: Duration = Duration::from_millis(2500);
const MOST_QUEUES: usize = 10_000;

pub(super) struct Node {
    pub name: Name,
    /// What it took tasks from at its latest answer in this call; `None` before the first.
    intake: Option<Vec<Queue>>,
    /// Every queue that it was seen to have, since a cancelled queue's tasks are still to be counted.
    bindings: BTreeMap<Name, Binding>,
    /// A change that was sent and not yet seen. It outlives its call: a busy solo worker makes it when its task ends.
    unconfirmed: Option<Change>,
    /// Its last survey went unanswered. What is sent to a busy solo worker piles up, so it gets one question at first.
    is_silent: bool,
    backoff: Backoff,
    unencodable: Unencodable,
    /// It may share its mailbox with another worker of its name, as far as the broker has said.
    pub may_share: bool,
    pub stats: Option<Summary>,
    pub counts: TaskCounts,
}

struct Change {
    queue: Name,
    to_active: bool,
    /// When the worker was first heard from after the change was sent, and so had received it.
    received: Option<Instant>,
}

#[derive(Clone, Copy)]
pub(super) struct Summary {
    pub slots: Option<u32>,
    pub started: u64,
    is_solo: bool,
    pub started_at: Option<Instant>,
}

impl Summary {
    fn of(stats: &Stats) -> Self {
        let uptime = stats.uptime.and_then(|seconds| seconds.try_into().ok()).map(Duration::from_secs);
        let started_at = uptime.and_then(|uptime| Instant::now().checked_sub(uptime));
        Self { slots: stats.slots(), started: stats.started(), is_solo: stats.pool() == Some("solo"), started_at }
    }
}

impl Node {
    pub fn new(name: Name) -> Self {
        Self {
            name,
            intake: None,
            bindings: BTreeMap::new(),
            unconfirmed: None,
            is_silent: false,
            backoff: Backoff::default(),
            unencodable: Unencodable::default(),
            may_share: true,
            stats: None,
            counts: TaskCounts::default(),
        }
    }

    pub fn begin_call(&mut self) {
        self.intake = None;
    }

    pub fn forget_questions(&mut self) {
        self.backoff = Backoff::default();
    }

    /// A better explanation for its missing answer, if there is one. A solo worker falls silent at any moment.
    pub fn explain(&self, error: Error) -> Error {
        if self.stats.is_some_and(|stats| stats.is_solo) { error } else { self.unencodable.explain(error) }
    }

    pub fn intake(&self) -> impl Iterator<Item = Subscription> {
        self.intake.iter().flatten().map(|queue| Subscription {
            node: self.name.clone(),
            queue: queue.name.clone(),
            binding: queue.binding().to_record(&queue.name),
        })
    }

    pub fn takes_from(&self, queue: &str) -> bool {
        self.intake.iter().flatten().any(|active| *active.name == *queue)
    }

    /// It takes from no queue, and no change that is under way can alter that.
    fn is_closed(&self) -> bool {
        self.unconfirmed.is_none() && self.intake.as_ref().is_some_and(Vec::is_empty)
    }

    /// Learns its intake, once no earlier change can still alter it.
    pub async fn refresh_intake(&mut self, context: Context<'_>) -> Result<(), Error> {
        let mut pause = Duration::from_millis(10);
        loop {
            let queues = self.backoff.ask(context, &self.name, Command::ActiveQueues).await?;
            self.record_intake(queues);
            let Some(mut change) = self.unconfirmed.take() else { return Ok(()) };
            let received = *change.received.get_or_insert_with(Instant::now);
            let is_lost = received.elapsed() > SLOWEST_CHANGE;
            let is_applied = self.takes_from(&change.queue) == change.to_active;
            if is_lost || is_applied {
                return Ok(());
            }
            self.unconfirmed = Some(change);
            sleep(pause).await;
            pause = Duration::from_millis(250).min(pause * 2);
        }
    }

    fn record_intake(&mut self, mut queues: Vec<Queue>) {
        self.unencodable.note_answer();
        queues.retain(|queue| !queue.is_broadcast());
        if self.bindings.len() > MOST_QUEUES {
            self.bindings.clear();
        }
        self.bindings.extend(queues.iter().map(|queue| (queue.name.clone(), queue.binding())));
        self.intake = Some(queues);
    }

    /// Cancels or restores those of the subscriptions that are its own and not yet as wanted. Call
    /// [`Self::refresh_intake`] first.
    pub async fn set_subscriptions(
        &mut self,
        context: Context<'_>,
        listed: &[&Subscription],
        to_active: bool,
    ) -> Result<(), Error> {
        for Subscription { node, queue, binding } in listed {
            if *node != self.name {
                continue;
            }
            let binding = Binding::recorded(queue, binding.as_ref());
            self.bindings.entry(queue.clone()).or_insert_with(|| binding.clone());
            if self.takes_from(queue) == to_active {
                continue;
            }
            let command = match to_active {
                true => Command::AddConsumer(queue.clone(), binding),
                false => Command::CancelConsumer(queue.clone()),
            };
            let method = command.method();
            tracing::debug!(node = %self.name, %queue, method, "changing a worker's intake");
            self.unconfirmed = Some(Change { queue: queue.clone(), to_active, received: None });
            context.change(&self.name, command).by::<Accepted>(context.deadline).await?;
            self.refresh_intake(context).await?;
            if self.takes_from(queue) != to_active {
                return Err(Error::NotApplied { node: self.name.clone(), method, queue: queue.clone() });
            }
        }
        Ok(())
    }

    /// Lists its tasks, and then its intake. True if it took from no queue both before and after, so that the lists
    /// cannot have missed a task.
    pub async fn list_tasks(&mut self, context: Context<'_>, with_stats: bool) -> Result<bool, Error> {
        self.unencodable.check(&self.name)?;
        let is_still_silent = self.is_silent && self.intake.is_none();
        // Cleared at the end, so it stays set if a question fails or the call is cancelled.
        self.is_silent = true;
        if is_still_silent || self.unconfirmed.is_some() {
            self.refresh_intake(context).await?;
        }
        let was_closed = self.is_closed();
        let (name, deadline, asked) = (&self.name, context.deadline, Instant::now());
        // With this, the worker has answered something in this call before any list is waited for.
        let stats =
            (with_stats || self.stats.is_none() || self.intake.is_none()).then(|| context.ask(name, [Command::Stats]));
        let (scheduled, [reserved, active, queues]) = if was_closed || self.counts.wants_schedule() {
            let commands = [Command::Scheduled, Command::Reserved, Command::Active, Command::ActiveQueues];
            let [scheduled, rest @ ..] = context.ask(name, commands);
            (Some(scheduled), rest)
        } else {
            (None, context.ask(name, [Command::Reserved, Command::Active, Command::ActiveQueues]))
        };
        if let Some([stats]) = stats {
            self.stats = Some(Summary::of(&stats.by(deadline).await?));
        }
        let scheduled = match scheduled {
            Some(scheduled) => Some(self.unencodable.read(context, name, scheduled).await?),
            None => None,
        };
        let reserved = self.unencodable.read(context, name, reserved).await?;
        let tasks = Tasks { asked, scheduled, reserved, active: active.by(deadline).await? };
        self.record_intake(queues.by(deadline).await?);
        self.unencodable = Unencodable::default();
        self.counts.update(tasks, &self.bindings, Instant::now(), jiff::Timestamp::now());
        self.is_silent = false;
        Ok(was_closed && self.is_closed())
    }
}
