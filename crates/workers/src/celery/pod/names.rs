//! Which workers are the pod's: all of them, and none that is another's.

use std::time::Duration;

use tidegate_core::Name;
use tidegate_core::worker::Request;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{Visit, each};
use crate::Error;
use crate::celery::lock;
use crate::celery::node::Node;

const MOST_WORKERS: usize = 64;
/// For this long after a container is first seen, its workers are expected to appear, and are looked for eagerly.
const YOUTH: Duration = Duration::from_secs(30);
/// Workers that are started together come up within this of each other. None is proved idle before it is this old.
const START_UP: Duration = Duration::from_secs(5);
/// How old the roll may be: before a change or a proof; while something is amiss; and otherwise.
const FRESH: Duration = Duration::from_secs(1);
const WATCHFUL: Duration = Duration::from_secs(5);
const ROUTINE: Duration = Duration::from_secs(60);

impl Visit<'_> {
    pub(super) async fn find_workers(&mut self, templates: &[Name]) -> Result<(), Error> {
        let (call, pidbox) = (self.call, self.line.pidbox);
        let strangers = self.pod.nodes.values().all(|node| node.stats.is_none());
        self.add(templates.iter().map(|template| template.replace("{pod}", &call.pod).into()))?;
        // A record can carry names over a restart that are gone for good, as with `--hostname $RANDOM@%h`.
        if let Request::Fence(record) | Request::Unfence(record) = &call.request
            && record.container == call.container
            && !self.pod.restarted
        {
            self.add(record.subscriptions.iter().map(|subscription| subscription.node.clone()))?;
        }
        // Claims are made before the first wait, so that pods which are called together learn of each other.
        let doubted = self.check_names().is_err();
        let young = self.pod.first_seen.elapsed() < YOUTH;
        if strangers || doubted {
            pidbox.call_roll(if young && !doubted { Duration::ZERO } else { WATCHFUL }).await?;
        } else {
            drop(pidbox.call_roll(if young && self.discovering { WATCHFUL } else { ROUTINE }));
        }
        self.adopt()?;
        while self.pod.nodes.is_empty() {
            self.check_names()?;
            let nobody = || Error::NoWorker(call.pod.clone());
            if !young {
                return Err(nobody());
            }
            timeout_at(self.line.deadline, pidbox.call_roll(Duration::ZERO)).await.map_err(|_| nobody())??;
            self.adopt()?;
        }
        self.check_names()?;
        if strangers || self.pod.was_shared { self.check_mailboxes().await } else { Ok(()) }
    }

    fn add(&mut self, names: impl Iterator<Item = Name>) -> Result<(), Error> {
        for name in names {
            if self.pod.nodes.len() >= MOST_WORKERS && !self.pod.nodes.contains_key(&name) {
                return Err(Error::TooManyWorkers(MOST_WORKERS));
            }
            self.pod.nodes.entry(name).or_insert_with_key(|name| Node::new(name.clone()));
        }
        Ok(())
    }

    fn adopt(&mut self) -> Result<(), Error> {
        if !self.discovering {
            return Ok(());
        }
        let heard = self.line.pidbox.roll().heard_on(&self.call.pod, self.pod.first_seen);
        self.add(heard.into_iter())
    }

    /// Fails if, by what is known already, a name is not this pod's alone.
    pub(super) fn check_names(&self) -> Result<(), Error> {
        let any = self.discovering.then(|| format!("*@{}", self.call.pod).into());
        lock(&self.celery.roster).claim(self.call, any.iter().chain(self.pod.nodes.keys()))?;
        let roll = self.line.pidbox.roll();
        self.pod
            .nodes
            .keys()
            .find(|node| roll.has_namesake(node))
            .map_or(Ok(()), |node| Err(Error::Namesakes(node.clone())))
    }

    /// On RabbitMQ namesakes take turns at one mailbox, so each question gets one answer, and the roll shows nothing.
    async fn check_mailboxes(&mut self) -> Result<(), Error> {
        let pidbox = self.line.pidbox;
        let check = async |node: &mut Node| {
            let readers = pidbox.readers(&node.name).await?;
            node.may_share = readers.is_some();
            if readers > Some(1) { Err(Error::Namesakes(node.name.clone())) } else { Ok(()) }
        };
        let outcome = each(self.pod.nodes.values_mut().filter(|node| node.may_share).map(check)).await;
        self.pod.was_shared = outcome.is_err();
        outcome.map(drop)
    }

    /// Looks afresh for workers and for namesakes.
    pub(super) async fn confirm_names(&mut self) -> Result<(), Error> {
        self.line.pidbox.call_roll(FRESH).await?;
        self.adopt()?;
        self.check_mailboxes().await?;
        self.check_names()
    }

    /// Before a proof: fails on any hint of a worker that has not answered, being busy in a solo pool or not yet up.
    pub(super) async fn vet(&mut self) -> Result<(), Error> {
        if !self.discovering {
            return self.confirm_names().await;
        }
        let youngest = self.pod.nodes.values().filter_map(|node| node.stats?.born).max();
        if let Some(grown) = youngest.map(|born| born + START_UP).filter(|grown| *grown > Instant::now()) {
            // The rest of the call needs some time too.
            let latest = self.line.deadline - 2 * FRESH;
            sleep_until(grown.min(latest)).await;
            if grown > latest {
                return Err(Error::Starting);
            }
        }
        self.confirm_names().await?;
        let mailboxes = self.line.pidbox.mailboxes_on(&self.call.pod).await;
        self.adopt()?;
        if let Some(unheard) = mailboxes.into_iter().find(|node| !self.pod.nodes.contains_key(node)) {
            return Err(Error::Unheard(unheard));
        }
        let (found, usual) = (self.pod.nodes.len(), lock(&self.celery.roster).usual_workers(self.call));
        if found < usual { Err(Error::FewerWorkers { found, usual }) } else { Ok(()) }
    }
}
