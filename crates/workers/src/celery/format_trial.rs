//! Finds out whether a silent pod's workers accept only the other format.
//!
//! Nothing shows a worker's `accept_content` but trying, and it logs each message that it refuses. So the other format
//! is tried only on a worker that has a mailbox and ignores the usual one, and ever more seldom.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, Shared};
use futures::stream::{FuturesUnordered, StreamExt};
use tidegate_core::Name;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::command::Command;
use super::pidbox::{Awaited, Pidbox};
use super::pings::host;
use super::reply::Accepted;
use crate::Permit;
use crate::broker::Format;

/// Nearly all workers have answered by then.
const HEAD_START: Duration = Duration::from_millis(300);
/// Pods of a template that has answered are merely starting or busy, unless it was changed and kept its name.
const HEAD_START_IF_KNOWN: Duration = Duration::from_secs(600);
/// For the usual format. With the head start, it leaves time to ask the pod again in the same call.
const PATIENCE: Duration = Duration::from_millis(1200);
const GROWTH: u32 = 4;

/// Ends in a format that a worker has answered. It moves on only while a call to its pod polls it.
pub(super) type FormatTrial = Shared<BoxFuture<'static, Format>>;

pub(super) struct Subject {
    pub pod: Name,
    /// The rule's `nodes`, if it has any.
    pub nodes: Vec<Name>,
    pub usual: Format,
    /// A pod of the same template has answered in the usual format.
    pub is_known: bool,
}

pub(super) fn begin(pidbox: Arc<Pidbox>, subject: Subject) -> FormatTrial {
    let start = Instant::now() + if subject.is_known { HEAD_START_IF_KNOWN } else { HEAD_START };
    sleep_until(start).then(|()| run(pidbox, subject)).boxed().shared()
}

async fn run(pidbox: Arc<Pidbox>, subject: Subject) -> Format {
    // They all stay open, since a busy solo worker answers late.
    let mut pings = FuturesUnordered::new();
    let mut pause = PATIENCE;
    loop {
        let suspects = suspects(&pidbox, &subject).await;
        if suspects.is_empty() {
            sleep(PATIENCE).await;
            continue;
        }
        pause = pause.saturating_mul(GROWTH);
        for (format, wait) in [(subject.usual, PATIENCE), (subject.usual.other(), pause)] {
            for node in suspects.iter() {
                if !pidbox.may_try(format) {
                    break;
                }
                let [ping] = pidbox.ask(node, format, [Command::Ping], &Permit::always());
                pings.push(answered(ping, format));
            }
            let first_answer = async {
                while let Some(outcome) = pings.next().await {
                    if let Some(format) = outcome {
                        return format;
                    }
                }
                std::future::pending().await
            };
            if let Ok(format) = timeout(wait, first_answer).await {
                return format;
            }
        }
    }
}

async fn answered(mut ping: Awaited, format: Format) -> Option<Format> {
    ping.arrival().await;
    ping.take::<Accepted>().is_ok().then_some(format)
}

/// The pod's workers that have a mailbox. If the broker will not say, those that it is likely to have.
async fn suspects(pidbox: &Pidbox, Subject { pod, nodes, usual, .. }: &Subject) -> Vec<Name> {
    let mut suspects = Vec::new();
    if nodes.is_empty() {
        suspects = pidbox.mailboxes_on(pod, *usual).await.unwrap_or_else(|| vec![format!("celery@{pod}").into()]);
    }
    for node in nodes {
        if pidbox.mailboxes_on(host(node), *usual).await.is_none_or(|mailboxes| mailboxes.contains(node)) {
            suspects.push(node.clone());
        }
    }
    suspects.retain(|node| pidbox.foreign_format(node).is_none());
    suspects
}
