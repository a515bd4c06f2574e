//! Looks for workers whose name ends in `@<pod>`: among the answers to a roll call, or by pinging listed mailboxes.

use std::time::Duration;

use futures::future::join_all;
use tidegate_core::Name;
use tokio::time::Instant;

use super::PodCall;
use crate::Error;
use crate::celery::backoff::Backoff;
use crate::celery::command::Command;
use crate::celery::context::Context;
use crate::celery::pidbox::{Listing, PING_WAIT};
use crate::celery::reply::Accepted;

impl PodCall<'_> {
    /// Adds the workers that a search finds. It began no more than `max_age` ago.
    pub(super) async fn search(&mut self, max_age: Duration) -> Result<(), Error> {
        let Context { pidbox, format, .. } = self.context;
        pidbox.connect().await?;
        if !self.needs_search() {
            return Ok(());
        }
        let listing = pidbox.search(format, max_age).await?;
        self.ping_mailboxes(listing, PING_WAIT).await?;
        self.add_from_roll_call()
    }

    /// The same, but what has not come yet is left to a later call.
    pub(super) async fn search_without_waiting(&mut self, max_age: Duration) -> Result<(), Error> {
        if !self.needs_search() {
            return Ok(());
        }
        let search = self.context.pidbox.search(self.context.format, max_age);
        if let Some(Ok(listing)) = search.peek().cloned() {
            self.ping_mailboxes(listing, Duration::ZERO).await?;
        }
        self.add_from_roll_call()
    }

    /// Where messages are broadcast anyway, a ping also shows who else listens, and on Redis any duplicate name.
    fn needs_search(&self) -> bool {
        self.is_discovering() || !self.context.pidbox.is_direct()
    }

    /// A mailbox on the pod's host whose worker has not answered. Call [`Self::search`] first.
    pub(super) async fn silent_mailbox(&mut self) -> Result<Option<Name>, Error> {
        let Context { pidbox, format, .. } = self.context;
        let mut mailboxes: Vec<_> = self.pod.unheard.keys().cloned().collect();
        // On a direct link, the search has just asked for them.
        if !pidbox.is_direct() {
            mailboxes = pidbox.mailboxes_on(&self.call.pod, format).await.unwrap_or_default();
        }
        self.add_from_roll_call()?;
        Ok(mailboxes.into_iter().find(|node| !self.pod.nodes.contains_key(node)))
    }

    fn add_from_roll_call(&mut self) -> Result<(), Error> {
        if !self.is_discovering() {
            return Ok(());
        }
        let heard = self.context.pidbox.pings(self.context.format).heard_on(&self.call.pod, self.pod.first_seen);
        self.add(heard)
    }

    /// A mailbox can outlive its worker, so its name is added only when it answers.
    async fn ping_mailboxes(&mut self, listing: Listing, wait: Duration) -> Result<(), Error> {
        if !self.is_discovering() {
            return Ok(());
        }
        let Some(listing) = listing else { return Ok(()) };
        let pod = &mut *self.pod;
        let listed = listing.get(&self.call.pod).map_or(&[][..], Vec::as_slice);
        for node in listed {
            pod.unheard.entry(node.clone()).or_default();
        }
        pod.unheard.retain(|node, _| listed.contains(node) && !pod.nodes.contains_key(node));
        let context = Context { deadline: Instant::now() + wait, ..self.context };
        let pings = pod.unheard.iter_mut().map(|(node, backoff)| ping(context, node, backoff));
        let answered = join_all(pings).await;
        self.add(answered.into_iter().flatten())
    }
}

/// The node, if it answers this ping or has answered an earlier one.
async fn ping(context: Context<'_>, node: &Name, backoff: &mut Backoff) -> Option<Name> {
    let answer: Result<Accepted, _> = match backoff.last_answer(context.deadline).await {
        Some(answer) => answer,
        None => backoff.ask(context, node, Command::Ping).await,
    };
    answer.is_ok().then(|| node.clone())
}
