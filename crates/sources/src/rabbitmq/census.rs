//! The management API's view of the queues: their types, states and unacknowledged messages.
//!
//! In a cluster no one request gives it. The listing with counts leaves out the queues of a node that has crashed, so the
//! plain listing is asked which queues exist. A queue's own URL is cheaper than either, but gives a quorum queue's counts
//! only on its leader, and zeros elsewhere.

mod stand_in;
mod taker;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tidegate_core::Name;
use tidegate_core::reading::matches_pattern;
use tokio::sync::watch;
use tokio::time::Instant;

pub use self::stand_in::StandIn;
pub use self::taker::CensusTaker;
use super::management::{Management, ManagementError, QueueType, STATES, TOTALS, Totals};
use super::wanted::Selection;

/// Only the plain listing shows a queue whose node crashed before any census saw it.
const CHECK_EVERY: Duration = Duration::from_secs(15);

pub struct Census {
    /// Nothing in it is older than this, apart from the broker's own delay for quorum queues.
    pub started: Instant,
    pub queues: BTreeMap<Name, Totals>,
    scope: Scope,
}

/// Which queues a census would show, if they exist.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Vhost,
    Named,
    /// It says nothing of the queues that are not in it.
    Found,
}

/// The queues that the vhost had when it was last listed.
#[derive(Clone)]
struct Directory {
    listing: Arc<Census>,
    /// When the plain listing was last asked, and for which patterns. `None` if it must be asked again.
    checked: Option<(Instant, BTreeSet<Name>)>,
}

/// Updated as soon as it is known: while a node is frozen, the plain listing takes 10 s, and the counts never come.
type SharedDirectory = watch::Sender<Option<Directory>>;

impl Census {
    pub fn of(started: Instant, queues: impl IntoIterator<Item = Totals>) -> Self {
        let queues = queues.into_iter().map(|queue| (queue.name.clone(), queue)).collect();
        Self { started, queues, scope: Scope::Vhost }
    }

    /// Whether it says anything of this wanted queue, if only that there is none.
    pub fn covers(&self, queue: &str) -> bool {
        self.scope != Scope::Found || self.queues.contains_key(queue)
    }

    /// The queues that fit a pattern and hold work.
    pub fn matches<'a>(&'a self, pattern: &str) -> impl Iterator<Item = &'a Totals> + use<'a> {
        let fits = matches_pattern(pattern);
        let prefix: Name = pattern.split(['*', '?']).next().unwrap_or_default().into();
        let queues = self.queues.range(prefix.clone()..).map(|(_, queue)| queue);
        queues.take_while(move |queue| queue.name.starts_with(&*prefix)).filter(move |queue| {
            queue.kind != QueueType::Stream && fits(&queue.name) && !is_celery_internal(&queue.name)
        })
    }

    async fn take(
        management: Management,
        wanted: Selection,
        shared: SharedDirectory,
    ) -> Result<Arc<Self>, ManagementError> {
        let known = shared.borrow().clone();
        if known.as_ref().is_some_and(|known| known.allows_asking_by_name(&wanted))
            && let Some(census) = Self::by_name(&management, &wanted).await?
        {
            return Ok(Arc::new(census));
        }
        let mut directory = match known {
            Some(known) if !known.needs_checking(&wanted) => known,
            _ => Directory::check(&management, &wanted, &shared).await?,
        };
        let mut census = Self::of(Instant::now(), management.queues::<Totals>(TOTALS).await?);
        let has_vanished = |queue: &Totals| queue.trouble().is_none() && wanted.includes(&queue.name);
        if directory.left_out_of(&census).any(has_vanished) {
            directory = Directory::check(&management, &wanted, &shared).await?;
        }
        let still_exists = |queue: &&Totals| queue.trouble().is_some() || wanted.includes(&queue.name);
        let left_out: Vec<_> =
            directory.left_out_of(&census).filter(still_exists).map(Totals::without_counts).collect();
        census.queues.extend(left_out.into_iter().map(|queue| (queue.name.clone(), queue)));

        directory.listing = Arc::new(census);
        shared.send_replace(Some(directory.clone()));
        Ok(directory.listing)
    }

    /// `None` if it turns out that only a listing will do.
    async fn by_name(management: &Management, wanted: &Selection) -> Result<Option<Self>, ManagementError> {
        let started = Instant::now();
        let queues: Vec<Totals> = match management.each(&wanted.names, TOTALS).await {
            // As for a queue whose node has crashed.
            Err(ManagementError::Status(_, status)) if status.is_server_error() => return Ok(None),
            queues => queues?,
        };
        if !queues.iter().all(can_be_asked_by_name) {
            return Ok(None);
        }
        Ok(Some(Self { scope: Scope::Named, ..Self::of(started, queues) }))
    }
}

impl Directory {
    async fn check(
        management: &Management,
        wanted: &Selection,
        shared: &SharedDirectory,
    ) -> Result<Self, ManagementError> {
        let listing = Arc::new(Census::of(Instant::now(), management.queues::<Totals>(STATES).await?));
        let directory = Self { listing, checked: Some((Instant::now(), wanted.patterns.clone())) };
        shared.send_replace(Some(directory.clone()));
        Ok(directory)
    }

    fn needs_checking(&self, wanted: &Selection) -> bool {
        self.checked.as_ref().is_none_or(|(at, patterns)| at.elapsed() >= CHECK_EVERY || *patterns != wanted.patterns)
    }

    fn allows_asking_by_name(&self, wanted: &Selection) -> bool {
        let queues = &self.listing.queues;
        let mut named = wanted.names.iter().filter_map(|name| queues.get(name));
        self.checked.is_some() && wanted.is_few_among(queues.len()) && named.all(can_be_asked_by_name)
    }

    fn left_out_of<'a>(&'a self, census: &'a Census) -> impl Iterator<Item = &'a Totals> {
        self.listing.queues.values().filter(|queue| !census.queues.contains_key(&queue.name))
    }
}

fn can_be_asked_by_name(queue: &Totals) -> bool {
    matches!(queue.kind, QueueType::Classic | QueueType::Stream) && queue.trouble().is_none()
}

/// Celery's own queues: remote control, events, and the tasks that wait for their time.
fn is_celery_internal(queue: &str) -> bool {
    queue.ends_with(".pidbox") || queue.starts_with("celeryev.") || queue.starts_with("celery_delayed_")
}
