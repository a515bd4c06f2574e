//! Where a quorum queue's counts come from. A new leader reports zeros until it has first counted.

use tidegate_core::Name;
use tokio::time::Instant;

use super::QUORUM_DELAY;
use crate::rabbitmq::census::Census;
use crate::rabbitmq::management::{QueueType, Totals};

#[derive(Default)]
pub enum Leader {
    #[default]
    Unseen,
    /// The queue has been read since then, and no census has come yet.
    Awaited(Instant),
    Absent,
    On {
        node: Option<Name>,
        /// When it was first seen there, if it may have been elected just before. That census may have begun long ago.
        since: Option<Instant>,
    },
}

impl Leader {
    /// A first census that is long in coming is held up by a lost node, which also causes elections.
    pub fn miss_census(&mut self, now: Instant) {
        match *self {
            Self::Unseen => *self = Self::Awaited(now),
            Self::Awaited(since) if now >= since + QUORUM_DELAY => *self = Self::Absent,
            _ => {}
        }
    }

    pub fn follow(&mut self, queue: &Totals, now: Instant) {
        if queue.kind != QueueType::Quorum {
            return;
        }
        *self = match self {
            _ if queue.trouble().is_some() || queue.messages_ready.is_none() => Self::Absent,
            Self::On { node, .. } if *node == queue.node => return,
            Self::Unseen | Self::Awaited(_) => Self::On { node: queue.node.clone(), since: None },
            Self::Absent | Self::On { .. } => Self::On { node: queue.node.clone(), since: Some(now) },
        };
    }

    /// The census may be newer than the last one that was followed.
    pub fn is_new_in(&self, census: &Census, queue: &Totals) -> bool {
        match self {
            _ if queue.kind != QueueType::Quorum => false,
            Self::Unseen | Self::Awaited(_) => false,
            Self::Absent => true,
            Self::On { node, since } => {
                *node != queue.node || since.is_some_and(|since| census.started < since + QUORUM_DELAY)
            }
        }
    }
}
