//! The task that owns the connection: it sends jobs in batches, and routes the replies.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::StreamExt;
use tidegate_sources::Failure;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::batch::{Question, Tickets};
use super::pace::Pace;
use super::{Shared, audience};
use crate::Error;
use crate::broker::{ControlMessage, Format, LARGEST_MESSAGE, Link, Message, Messages};
use crate::celery::command::Request;
use crate::celery::lock;
use crate::celery::reply::Body;

/// How long the first job of a batch waits for others to join it.
const LINGER: Duration = Duration::from_millis(2);
/// The least time between batches. It lets calls whose replies came at different times share the next batch.
const BATCH_GAP: Duration = Duration::from_millis(20);
const BROKER_DEADLINE: Duration = Duration::from_secs(3);
const RECONNECT_GAP: Duration = Duration::from_millis(500);

pub(super) type Done = oneshot::Sender<Result<(), Error>>;

pub(super) enum Job {
    Ask(Vec<Question>),
    RollCall(Format, Done),
    Connect(Done),
}

pub(super) async fn serve(shared: Arc<Shared>, mut jobs: mpsc::UnboundedReceiver<Job>) {
    while let Some(first) = jobs.recv().await {
        let mut session =
            Session { shared: &shared, unsent: vec![first], tickets: Tickets::default(), pace: Pace::default() };
        let Err(cause) = session.run(&mut jobs).await else { return };
        *lock(&shared.link) = None;
        session.unsent.extend(std::iter::from_fn(|| jobs.try_recv().ok()));
        session.fail(&shared.failure(&shared.broker.describe(&cause)));
        sleep(RECONNECT_GAP).await;
    }
}

struct Session<'a> {
    shared: &'a Shared,
    unsent: Vec<Job>,
    tickets: Tickets,
    pace: Pace,
}

impl Session<'_> {
    async fn run(&mut self, jobs: &mut mpsc::UnboundedReceiver<Job>) -> Result<(), Failure> {
        let (link, mut replies): (Link, Messages) =
            timeout(BROKER_DEADLINE, self.shared.broker.control()).await.map_err(|_| "connecting timed out")??;
        let link = Arc::new(link);
        *lock(&self.shared.link) = Some(link.clone());
        let mut next_batch = Instant::now();
        loop {
            tokio::select! {
                job = jobs.recv() => {
                    let Some(job) = job else { return Ok(()) };
                    if self.unsent.is_empty() {
                        next_batch = next_batch.max(Instant::now() + LINGER);
                    }
                    self.unsent.push(job);
                }
                reply = replies.next() => self.route(reply.ok_or("the broker closed the connection")??),
                () = sleep_until(next_batch), if !self.unsent.is_empty() => {
                    self.unsent.extend(std::iter::from_fn(|| jobs.try_recv().ok()));
                    match timeout(BROKER_DEADLINE, self.send(&link)).await.map_err(|_| "publishing timed out")? {
                        // The broker would not see the connection close, so it is kept, and only the calls fail.
                        Err(_) if link.alarm().is_some() => self.tickets.drain().for_each(drop),
                        sent => sent?,
                    }
                    let now = Instant::now();
                    next_batch = now + BATCH_GAP.max(self.pace.wait(now));
                }
            }
        }
    }

    async fn send(&mut self, link: &Link) -> Result<(), Failure> {
        let (mut questions, mut roll_calls, mut waiting) = (Vec::new(), BTreeSet::new(), Vec::new());
        for job in std::mem::take(&mut self.unsent) {
            match job {
                Job::Ask(more) => questions.extend(more),
                Job::Connect(done) => _ = done.send(Ok(())),
                Job::RollCall(format, done) => {
                    roll_calls.insert(format);
                    waiting.push(done);
                }
            }
        }
        self.ask(link, questions).await?;
        for format in roll_calls {
            self.send_roll_call(link, format).await?;
        }
        waiting.into_iter().for_each(|done| _ = done.send(Ok(())));
        Ok(())
    }

    async fn ask(&mut self, link: &Link, questions: Vec<Question>) -> Result<(), Failure> {
        let drafts = self.tickets.draft(questions, link.is_direct());
        if drafts.is_empty() {
            return Ok(());
        }
        // Lazy, so that each message's permits are checked when the link is about to send it.
        let mut messages = drafts.into_iter().filter_map(|draft| {
            let nodes = self.tickets.reject_unpermitted(&draft);
            let mailbox = if link.is_direct() { nodes.first().cloned() } else { None };
            let pattern = |nodes: &[_]| lock(&self.shared.audience).pattern(nodes, Instant::now());
            let request = Request::new(&draft.command, nodes, pattern)?;
            let body = request.encode(draft.format, &draft.ticket, link.reply_to()).ok()?;
            if mailbox.is_none() {
                self.pace.count(body.len(), Instant::now());
            }
            Some(ControlMessage { mailbox, format: draft.format, body })
        });
        link.publish(&mut messages).await.map(drop)
    }

    async fn send_roll_call(&mut self, link: &Link, format: Format) -> Result<(), Failure> {
        lock(&self.shared.audience).forget_the_silent(Instant::now());
        let round = self.shared.pings(format).begin_round();
        let body = Request::roll_call().encode(format, &format!("{}{round}", roll_ticket(format)), link.reply_to())?;
        self.pace.count(body.len(), Instant::now());
        let listeners = link.publish(&mut std::iter::once(ControlMessage { mailbox: None, format, body })).await?;
        self.shared.pings(format).listeners = listeners;
        Ok(())
    }

    fn route(&mut self, Message { ticket, content_type, body }: Message) {
        let format = Format::of(&content_type);
        if format != Some(Format::Pickle) {
            self.shared.some_may_refuse_pickle.store(true, Ordering::Relaxed);
        }
        let Some(format) = format else { return lock(&self.shared.foreign).note(&content_type, &body) };
        let size = body.len();
        let body = Body { format, bytes: body };
        let Some(node) = body.node() else { return };
        // A worker answers in its own format, whichever it was asked in.
        for asked_in in [Format::Json, Format::Pickle] {
            if let Some(round) = ticket.strip_prefix(roll_ticket(asked_in)).and_then(|round| round.parse().ok()) {
                self.shared.pings(asked_in).hear(node.clone(), round);
            }
        }
        let answer = self.tickets.take_sender(ticket.into(), node.clone());
        let (mut audience, now) = (lock(&self.shared.audience), Instant::now());
        audience.hear(&node, answer.is_some(), now);
        audience.exclude_from_patterns(&node, now + audience::exclusion_after(size));
        if let Some(answer) = answer {
            let _ = answer.send(if size > LARGEST_MESSAGE { Err(Error::TooLarge(node)) } else { Ok(body) });
        }
    }

    fn fail(mut self, error: &Error) {
        let mut answers: Vec<_> = self.tickets.drain().collect();
        for job in self.unsent {
            match job {
                Job::Ask(questions) => answers.extend(questions.into_iter().map(|question| question.answer)),
                Job::RollCall(_, done) | Job::Connect(done) => _ = done.send(Err(error.clone())),
            }
        }
        answers.into_iter().for_each(|answer| _ = answer.send(Err(error.clone())));
    }
}

/// The number of the round follows it.
fn roll_ticket(format: Format) -> &'static str {
    match format {
        Format::Json => "roll-",
        Format::Pickle => "pickled-roll-",
    }
}
