//! What really happens inside a pod.

use std::sync::LazyLock;

use tidegate_core::worker::{Report, Request, Subscription};

use super::world::Safeguard;

const DRAIN_URL_TTL: i64 = 30_000;

static QUEUES: LazyLock<[Subscription; 2]> = LazyLock::new(|| {
    ["a", "b"].map(|queue| Subscription { node: "celery".into(), queue: queue.into(), binding: None })
});

#[derive(Clone, Default)]
pub struct Worker {
    /// Counts its containers.
    pub life: u32,
    pub up: bool,
    pub cancelled: [bool; 2],
    /// Queues that were added back, which an older Celery forgets when it reconnects.
    pub readded: [bool; 2],
    pub fence_lapses: Option<i64>,
    pub busy_until: i64,
    /// When its latest reply reaches the controller.
    pub heard_at: i64,
}

impl Worker {
    pub fn takes(&self, queue: usize, now: i64) -> bool {
        self.up && (!self.cancelled[queue] || self.fence_lapses.is_some_and(|at| now >= at))
    }

    pub fn is_busy(&self, now: i64) -> bool {
        self.up && now < self.busy_until
    }

    pub fn obey(&mut self, request: &Request, has_drain_url: bool, without: Option<Safeguard>, now: i64) -> Report {
        let fencing = matches!(request, Request::Fence(_));
        if let Request::Fence(record) | Request::Unfence(record) = request {
            for queue in (0..2).filter(|&queue| has_drain_url || record.subscriptions.contains(&QUEUES[queue])) {
                self.readded[queue] |= !fencing && self.cancelled[queue] && !has_drain_url;
                self.cancelled[queue] = fencing && without != Some(Safeguard::Fence);
            }
            self.fence_lapses = (fencing && has_drain_url).then_some(now + DRAIN_URL_TTL);
        }
        let hidden = fencing && without == Some(Safeguard::Fence);
        let intake = (0..2).filter(|&queue| self.takes(queue, now) && !hidden).map(|queue| QUEUES[queue].clone());
        let running = self.is_busy(now) && !(fencing && without == Some(Safeguard::Proof));
        Report { intake: intake.collect(), running: running.into(), ..Report::default() }
    }
}
