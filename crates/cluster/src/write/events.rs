//! Events on workloads, for each change of size, each leaving pod and trouble. They are sent behind the writes that matter more.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;
use tidegate_core::Name;
use tidegate_core::workload::WorkloadId;
use tokio::sync::Semaphore;

use super::{TermSender, WriteError, Writer};
use crate::api::{MANAGER, Request, Shape};
use crate::kind::{Resource, TargetError};
use crate::objects::Bare;
use crate::text;

/// Events beyond this many unsent ones are dropped.
const BACKLOG: u32 = 10_000;
const MESSAGE_LIMIT: usize = 1000;
const REASON_LIMIT: usize = 128;

pub struct Events {
    backlog: Arc<Semaphore>,
    /// Events take only this many of the writer's slots.
    in_flight: Semaphore,
    failing: AtomicBool,
}

impl Default for Events {
    fn default() -> Self {
        Self {
            backlog: Arc::new(Semaphore::new(BACKLOG as usize)),
            in_flight: Semaphore::new(2),
            failing: false.into(),
        }
    }
}

impl Writer {
    /// Leaves a Warning on the workload, in the background. A code such as `pods_failing` becomes the reason
    /// `PodsFailing`. Each call makes one Event, so call it when the trouble begins and not in every pass.
    pub fn warn(&self, id: &WorkloadId, code: &str, message: &str) {
        self.sender_for_current_term().record(Event::new(id, "Warning", reason(code), message), None);
    }

    /// Like [`Self::warn`], but the Event has the type Normal.
    pub fn inform(&self, id: &WorkloadId, code: &str, message: &str) {
        self.sender_for_current_term().record(Event::new(id, "Normal", reason(code), message), None);
    }

    /// Gives the Events that are not yet sent a moment, before the process ends.
    pub async fn flush(&self) {
        let all_sent = self.0.events.backlog.acquire_many(BACKLOG);
        let _ = tokio::time::timeout(Duration::from_millis(500), all_sent).await;
    }
}

impl TermSender {
    pub(super) fn record_scale_event(&self, id: &WorkloadId, uid: &Name, (from, to): (u32, u32), why: &str) {
        let reason = if to > from { "ScaledUp" } else { "ScaledDown" };
        let message = format!("Scaled from {from} to {to}: {why}");
        self.record(Event::new(id, "Normal", reason.to_owned(), &message), Some(uid.clone()));
    }

    fn record(&self, event: Event, uid: Option<Name>) {
        let Ok(backlog_permit) = self.shared.events.backlog.clone().try_acquire_owned() else { return };
        let sender = Self { holds_a_slot: false, ..self.clone() };
        tokio::spawn(async move {
            let events = &sender.shared.events;
            let _in_flight = events.in_flight.acquire().await;
            // Boxed, so that the request's large future is allocated only once the Event has stopped waiting.
            let sent = Box::pin(sender.send_event(&event, uid)).await;
            let was_failing = events.failing.swap(sent.is_err(), Ordering::Relaxed);
            if let (Err(WriteError::Api(error)), false) = (sent, was_failing) {
                tracing::warn!(%error, "cannot record an Event");
            }
            drop(backlog_permit);
        });
    }

    async fn send_event(&self, event: &Event, uid: Option<Name>) -> Result<(), WriteError> {
        let uid = match uid {
            Some(uid) => uid,
            None => self.uid_of(&event.id).await?,
        };
        self.send::<IgnoredAny>(event.request(&uid)).await.map(drop)
    }

    /// `kubectl describe` finds Events by uid. It is empty for a workload that is gone or may not be read, whose
    /// Events `kubectl get events` still shows.
    async fn uid_of(&self, id: &WorkloadId) -> Result<Name, WriteError> {
        let address = match self.shared.cluster.discovery.address(id).await {
            Err(TargetError::UnknownKind(_) | TargetError::NotScalable(_)) => return Ok(Name::default()),
            address => address?,
        };
        match self.send::<Bare>(address.get(Shape::Metadata)).await {
            Err(WriteError::Api(error)) if error.is(StatusCode::NOT_FOUND) || error.is(StatusCode::FORBIDDEN) => {
                Ok(Name::default())
            }
            workload => Ok(workload?.metadata.uid),
        }
    }
}

/// Kubernetes writes reasons in UpperCamelCase.
fn reason(code: &str) -> String {
    let mut reason = String::new();
    for word in code.split(|character: char| !character.is_ascii_alphanumeric()) {
        let Some((initial, rest)) = word.split_at_checked(1) else { continue };
        reason.push_str(&initial.to_ascii_uppercase());
        reason.push_str(rest);
    }
    reason.truncate(REASON_LIMIT);
    reason
}

struct Event {
    id: WorkloadId,
    severity: &'static str,
    reason: String,
    message: String,
    at: Timestamp,
}

impl Event {
    fn new(id: &WorkloadId, severity: &'static str, reason: String, message: &str) -> Self {
        Self { id: id.clone(), severity, reason, message: text::one_line(message, MESSAGE_LIMIT), at: Timestamp::now() }
    }

    fn request(&self, uid: &str) -> Request {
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
                "uid": uid,
            },
            "type": self.severity,
            "reason": self.reason,
            "message": self.message,
            "source": {"component": MANAGER},
            "reportingComponent": MANAGER,
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        });
        Resource::events().collection(Some(namespace)).create(&event)
    }
}
