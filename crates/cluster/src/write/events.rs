//! An Event for each change of size, sent behind the writes that matter more.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;
use tidegate_core::Name;
use tidegate_core::workload::WorkloadId;
use tokio::sync::Semaphore;

use super::{Turn, WriteError, Writer};
use crate::api::{MANAGER, Request};
use crate::kind::Resource;

/// Events beyond this many unsent ones are dropped.
const BACKLOG: u32 = 10_000;
const MESSAGE_LIMIT: usize = 1000;

pub struct Events {
    room: Arc<Semaphore>,
    /// Events take only this many of the writer's slots.
    lanes: Semaphore,
    failing: AtomicBool,
}

impl Default for Events {
    fn default() -> Self {
        Self { room: Arc::new(Semaphore::new(BACKLOG as usize)), lanes: Semaphore::new(2), failing: false.into() }
    }
}

impl Writer {
    /// Gives the Events that are not yet sent a moment, before the process ends.
    pub async fn flush(&self) {
        let _ = tokio::time::timeout(Duration::from_millis(500), self.0.events.room.acquire_many(BACKLOG)).await;
    }
}

impl Turn {
    pub(super) fn announce(&self, id: &WorkloadId, uid: &Name, (from, to): (u32, u32), why: &str) {
        let Ok(room) = self.shared.events.room.clone().try_acquire_owned() else { return };
        let message = format!("Scaled from {from} to {to}: {}", &why[..why.floor_char_boundary(MESSAGE_LIMIT)]);
        let event = Event { id: id.clone(), uid: uid.clone(), grew: to > from, message, at: Timestamp::now() };
        let turn = self.clone();
        tokio::spawn(async move {
            let events = &turn.shared.events;
            let _lane = events.lanes.acquire().await;
            // Boxed, so that a waiting Event does not hold the room of a request.
            let sent = Box::pin(turn.send::<IgnoredAny>(event.request())).await;
            let was_failing = events.failing.swap(sent.is_err(), Ordering::Relaxed);
            if let (Err(WriteError::Api(error)), false) = (sent, was_failing) {
                tracing::warn!(%error, "cannot record an Event");
            }
            drop(room);
        });
    }
}

struct Event {
    id: WorkloadId,
    uid: Name,
    grew: bool,
    message: String,
    at: Timestamp,
}

impl Event {
    fn request(&self) -> Request {
        let WorkloadId { namespace, target } = &self.id;
        let at = format!("{:.0}", self.at);
        let stem = target.name[..target.name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
        let event = json!({
            "metadata": {"name": format!("{stem}.{:x}", self.at.as_nanosecond())},
            "involvedObject": {
                "apiVersion": target.api_version,
                "kind": target.kind,
                "namespace": namespace,
                "name": target.name,
                "uid": self.uid,
            },
            "type": "Normal",
            "reason": if self.grew { "ScaledUp" } else { "ScaledDown" },
            "message": self.message,
            "source": {"component": MANAGER},
            "reportingComponent": MANAGER,
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        });
        Request::create(Resource::events().collection(Some(namespace)), &event)
    }
}
