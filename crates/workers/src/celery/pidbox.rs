//! The one way to a broker's workers.
//!
//! Where the broker allows it, a command goes to its worker's mailbox alone. Elsewhere every message reaches every
//! worker. What many calls ask at about the same time then goes out as one message, to an [`audience`] and at a [`pace`]
//! that keep it small. Replies are handed back one by one, and no call waits for another's worker. There is one
//! connection, which keeps each worker's commands in order.

mod audience;
mod awaited;
mod batch;
mod foreign;
mod pace;
mod pattern;
mod session;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use tidegate_core::Name;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use self::audience::Audience;
pub(super) use self::awaited::Awaited;
use self::batch::Question;
use self::foreign::ForeignReplies;
use self::session::{Done, Job};
use super::command::Command;
use super::lock;
use super::pings::{self, Pings};
use super::recent::{Recent, SharedAnswer};
use crate::broker::{Broker, Format, Link};
use crate::{Error, Permit};

/// Workers answer in 5-10 ms, and in about 100 ms under load. A later answer still counts, for the next call.
pub(super) const PING_WAIT: Duration = Duration::from_millis(250);
const LISTING_AGE: Duration = Duration::from_secs(1);
const LISTING_DEADLINE: Duration = Duration::from_millis(1500);

/// The nodes that have a mailbox, whether or not they answer, by host. `None` if the broker will not say.
pub(super) type Listing = Option<Arc<HashMap<Name, Vec<Name>>>>;

pub(super) struct Pidbox {
    shared: Arc<Shared>,
    /// The task behind it starts with the first job, and ends when this is dropped. It needs no bound, since a pod has
    /// one call at a time.
    jobs: OnceLock<mpsc::UnboundedSender<Job>>,
    searches: ByFormat<Recent<Listing>>,
    listings: Recent<Listing>,
}

/// What the calls and the session both use.
struct Shared {
    broker: Broker,
    link: Mutex<Option<Arc<Link>>>,
    pings: ByFormat<Mutex<Pings>>,
    audience: Mutex<Audience>,
    foreign: Mutex<ForeignReplies>,
    /// Some worker has answered in another format.
    some_may_refuse_pickle: AtomicBool,
}

#[derive(Default)]
struct ByFormat<T> {
    json: T,
    pickle: T,
}

impl<T> ByFormat<T> {
    fn get(&self, format: Format) -> &T {
        match format {
            Format::Json => &self.json,
            Format::Pickle => &self.pickle,
        }
    }
}

impl Shared {
    fn failure(&self, cause: &str) -> Error {
        Error::Broker { broker: self.broker.name().clone(), cause: cause.into() }
    }

    fn pings(&self, format: Format) -> MutexGuard<'_, Pings> {
        lock(self.pings.get(format))
    }

    fn link(&self) -> Result<Arc<Link>, Error> {
        lock(&self.link).clone().ok_or_else(|| self.failure("not connected"))
    }

    async fn connect(&self, jobs: &mpsc::UnboundedSender<Job>) -> Result<Arc<Link>, Error> {
        if self.link().is_err() {
            run(jobs, Job::Connect).await?;
        }
        self.link()
    }
}

impl Pidbox {
    pub fn new(broker: Broker) -> Self {
        let shared = Shared {
            broker,
            link: Mutex::default(),
            pings: ByFormat::default(),
            audience: Mutex::default(),
            foreign: Mutex::default(),
            some_may_refuse_pickle: AtomicBool::new(false),
        };
        Self {
            shared: shared.into(),
            jobs: OnceLock::new(),
            searches: ByFormat::default(),
            listings: Recent::default(),
        }
    }

    fn jobs(&self) -> &mpsc::UnboundedSender<Job> {
        self.jobs.get_or_init(|| {
            let (jobs, received) = mpsc::unbounded_channel();
            tokio::spawn(session::serve(self.shared.clone(), received));
            jobs
        })
    }

    pub async fn connect(&self) -> Result<(), Error> {
        self.shared.connect(self.jobs()).await.map(drop)
    }

    /// It is connected, and a message reaches only the worker that it is meant for.
    pub fn is_direct(&self) -> bool {
        self.shared.link().is_ok_and(|link| link.is_direct())
    }

    /// It would be direct, if the broker's user had one more permission.
    pub fn is_denied_direct(&self) -> bool {
        self.shared.link().is_ok_and(|link| matches!(*link, Link::RabbitMq(_)) && !link.is_direct())
    }

    /// A worker logs each message in a format that it does not accept. So pickle is not broadcast to one that may not.
    pub fn may_try(&self, format: Format) -> bool {
        format == Format::Json || self.is_direct() || !self.shared.some_may_refuse_pickle.load(Ordering::Relaxed)
    }

    /// Sends commands to one worker, in the order of [`Command`], if the permit is still valid when their turn comes.
    pub fn ask<const N: usize>(
        &self,
        node: &Name,
        format: Format,
        commands: [Command; N],
        permit: &Permit,
    ) -> [Awaited; N] {
        let mut questions = Vec::with_capacity(N);
        let awaited = commands.map(|command| {
            let (answer, body) = oneshot::channel();
            let awaited = Awaited::new(node.clone(), command.method(), body);
            questions.push(Question { node: node.clone(), format, command, permit: permit.clone(), answer });
            awaited
        });
        // If the task is gone, so are the senders, and that reads as no answer.
        let _ = self.jobs().send(Job::Ask(questions));
        awaited
    }

    /// Looks for workers, unless that began within `max_age`. It goes ahead whether or not it is awaited.
    ///
    /// On a direct link it lists the mailboxes, so that nothing is broadcast. Failing that it calls the roll, whose
    /// answers are in [`Self::pings`].
    pub fn search(&self, format: Format, max_age: Duration) -> SharedAnswer<Listing> {
        let (shared, jobs, gap) = (self.shared.clone(), self.jobs().clone(), self.pings(format).gap());
        self.searches.get(format).get(max_age, gap, async move {
            let link = shared.connect(&jobs).await?;
            if link.is_direct()
                && let Some(listing) = list(&link).await
            {
                shared.pings(format).listed = listing.values().map(Vec::len).sum();
                return Ok(Some(listing));
            }
            run(&jobs, |done| Job::RollCall(format, done)).await?;
            sleep(PING_WAIT).await;
            Ok(None)
        })
    }

    pub fn pings(&self, format: Format) -> MutexGuard<'_, Pings> {
        self.shared.pings(format)
    }

    /// The nodes on a host that have a mailbox and may not have answered. `None` if the broker will not say.
    pub async fn mailboxes_on(&self, host: &str, format: Format) -> Option<Vec<Name>> {
        // Redis keeps the mailboxes of workers that were killed, but it also counts who listens.
        if self.pings(format).everyone_answered() {
            return Some(Vec::new());
        }
        let Ok(link) = self.shared.link() else { return Some(Vec::new()) };
        let listing = self.listings.get(LISTING_AGE, LISTING_AGE, async move { Ok(list(&link).await) });
        Some(listing.await.ok()??.get(host).cloned().unwrap_or_default())
    }

    /// How many workers take turns at this node's mailbox. `None` if there can be only one, or the broker will not say.
    pub async fn readers(&self, node: &Name) -> Result<Option<u32>, Error> {
        let link = self.shared.link()?;
        link.readers(node).await.map_err(|error| self.shared.failure(&self.shared.broker.describe(&error)))
    }

    /// Keeps questions that are meant for other workers from this one.
    pub fn exclude_from_patterns(&self, node: &str, until: Instant) {
        lock(&self.shared.audience).exclude_from_patterns(node, until);
    }

    /// The content type of a worker whose name ends so, if it answers in one that we do not read.
    pub fn foreign_format(&self, name_end: &str) -> Option<Name> {
        lock(&self.shared.foreign).of(name_end)
    }

    /// A better explanation for a missing answer, if there is one.
    pub fn explain(&self, error: Error) -> Error {
        if let Some(alarm) = self.shared.link().ok().and_then(|link| link.alarm()) {
            return self.shared.failure(&alarm.to_string());
        }
        let format = match &error {
            Error::NoWorker(pod) => self.foreign_format(&format!("@{pod}")),
            Error::NoAnswer(node) | Error::SilentMailbox(node) => self.foreign_format(node),
            _ => None,
        };
        format.map_or(error, Error::ForeignFormat)
    }
}

async fn run(jobs: &mpsc::UnboundedSender<Job>, job: impl FnOnce(Done) -> Job) -> Result<(), Error> {
    let (done, outcome) = oneshot::channel();
    let _ = jobs.send(job(done));
    outcome.await.unwrap_or(Err(Error::OutOfTime))
}

async fn list(link: &Link) -> Listing {
    let mut by_host = HashMap::<Name, Vec<Name>>::new();
    for node in timeout(LISTING_DEADLINE, link.mailboxes()).await.ok()?? {
        by_host.entry(pings::host(&node).into()).or_default().push(node);
    }
    Some(by_host.into())
}
