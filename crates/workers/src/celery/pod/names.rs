//! Which workers are the pod's: all of them, and none that is another's.

use std::time::Duration;

use tidegate_core::Name;
use tidegate_core::worker::Request;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{PodCall, each};
use crate::Error;
use crate::celery::lock;
use crate::celery::node::Node;

const MOST_WORKERS: usize = 64;
/// For this long after a container is first seen, its workers are expected to appear, and are looked for eagerly.
const DISCOVERY_PERIOD: Duration = Duration::from_secs(30);
/// Workers that are started together come up within this of each other. None is proved idle before it is this old.
const START_UP: Duration = Duration::from_secs(5);
/// How old the last search may be: before a change or a proof; while something is amiss; and otherwise.
const SEARCH_AGE_FOR_CHANGE: Duration = Duration::from_secs(1);
const SEARCH_AGE_IN_DOUBT: Duration = Duration::from_secs(5);
const SEARCH_AGE_ROUTINE: Duration = Duration::from_secs(60);

impl PodCall<'_> {
    pub(super) async fn find_workers(&mut self) -> Result<(), Error> {
        let call = self.call;
        let none_has_answered = !self.pod.has_answered();
        self.add(self.named.clone())?;
        // A record can carry names over a restart that are gone for good, as with `--hostname $RANDOM@%h`.
        if let Request::Fence(record) | Request::Unfence(record) = &call.request
            && record.container == call.container
            && !self.pod.restarted
        {
            self.add(record.subscriptions.iter().map(|subscription| subscription.node.clone()))?;
        }
        // Claims are made before the first wait, so that pods which are called together learn of each other.
        let has_name_conflict = self.claim_names().is_err();
        let is_new = self.pod.first_seen.elapsed() < DISCOVERY_PERIOD;
        if none_has_answered || has_name_conflict {
            self.search(if is_new && !has_name_conflict { Duration::ZERO } else { SEARCH_AGE_IN_DOUBT }).await?;
        } else {
            self.search_without_waiting(if is_new && self.is_discovering() {
                SEARCH_AGE_IN_DOUBT
            } else {
                SEARCH_AGE_ROUTINE
            })
            .await?;
        }
        while self.pod.nodes.is_empty() {
            self.claim_names()?;
            let nobody = || Error::NoWorker(call.pod.clone());
            if !is_new {
                return Err(nobody());
            }
            timeout_at(self.context.deadline, self.search(Duration::ZERO)).await.map_err(|_| nobody())??;
        }
        self.claim_names()?;
        if none_has_answered || self.pod.was_shared { self.check_mailboxes().await } else { Ok(()) }
    }

    pub(super) fn add(&mut self, names: impl IntoIterator<Item = Name>) -> Result<(), Error> {
        for name in names {
            if self.pod.nodes.len() >= MOST_WORKERS && !self.pod.nodes.contains_key(&name) {
                return Err(Error::TooManyWorkers(MOST_WORKERS));
            }
            self.pod.nodes.entry(name).or_insert_with_key(|name| Node::new(name.clone()));
        }
        Ok(())
    }

    /// Claims the workers' names for this pod. Fails if another pod claims one, or two workers are known to share one.
    pub(super) fn claim_names(&self) -> Result<(), Error> {
        // A pod with no `nodes` claims its whole host name, which a pod of another namespace may also have.
        let whole_host = self.is_discovering().then(|| format!("*@{}", self.call.pod).into());
        lock(&self.celery.known_pods).claim(self.call, whole_host.iter().chain(self.pod.nodes.keys()))?;
        let pings = self.context.pidbox.pings(self.context.format);
        self.pod
            .nodes
            .keys()
            .find(|node| pings.is_duplicate(node))
            .map_or(Ok(()), |node| Err(Error::DuplicateName(node.clone())))
    }

    /// On RabbitMQ, workers of one name take turns at one mailbox, so a ping gets one answer and shows no duplicate.
    async fn check_mailboxes(&mut self) -> Result<(), Error> {
        let pidbox = self.context.pidbox;
        let check = async |node: &mut Node| {
            let readers = pidbox.readers(&node.name).await?;
            node.may_share = readers.is_some();
            if readers > Some(1) { Err(Error::DuplicateName(node.name.clone())) } else { Ok(()) }
        };
        let outcome = each(self.pod.nodes.values_mut().filter(|node| node.may_share).map(check)).await;
        self.pod.was_shared = outcome.is_err();
        outcome.map(drop)
    }

    /// Looks afresh for workers, and for names that two of them have.
    pub(super) async fn confirm_names(&mut self) -> Result<(), Error> {
        self.search(SEARCH_AGE_FOR_CHANGE).await?;
        self.check_mailboxes().await?;
        self.claim_names()
    }

    /// Before a proof: fails on any hint of a worker that has not answered, being busy in a solo pool or not yet up.
    pub(super) async fn check_all_found(&mut self) -> Result<(), Error> {
        if !self.is_discovering() {
            return self.confirm_names().await;
        }
        let youngest = self.pod.nodes.values().filter_map(|node| node.stats?.started_at).max();
        if let Some(old_enough_at) =
            youngest.map(|started_at| started_at + START_UP).filter(|old_enough_at| *old_enough_at > Instant::now())
        {
            // The rest of the call needs some time too.
            let latest = self.context.deadline - 2 * SEARCH_AGE_FOR_CHANGE;
            sleep_until(old_enough_at.min(latest)).await;
            if old_enough_at > latest {
                return Err(Error::Starting);
            }
        }
        self.confirm_names().await?;
        if let Some(unheard) = self.silent_mailbox().await? {
            return Err(Error::SilentMailbox(unheard));
        }
        let (found, usual) = (self.pod.nodes.len(), lock(&self.celery.known_pods).usual_workers(self.call));
        if found < usual { Err(Error::FewerWorkers { found, usual }) } else { Ok(()) }
    }
}
