//! One list-and-watch, kept going through every failure.

use std::convert::Infallible;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tidegate_core::Name;
use tokio::sync::{Notify, mpsc};

use super::Message;
use crate::Cluster;
use crate::api::{ApiError, PAGE_SIZE, Shape};
use crate::kind::{Kind, Resource, TargetError};
use crate::objects::pod::PodObject;
use crate::objects::replica_set::ReplicaSetObject;
use crate::objects::rival::RivalObject;
use crate::objects::workload::{AppsObject, CustomObject};
use crate::objects::{Object, Record};
use crate::watcher::{REFUSALS_BELIEVED, Step, Watchable, Watcher, is_resumable, retry_delay};

/// How often to ask again for something that we can do without, and may not read.
pub const OPTIONAL_RETRY: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Pods,
    ReplicaSets,
    Workloads(Kind),
    Rivals(RivalKind),
}

impl Subject {
    pub async fn resource(&self, cluster: &Cluster) -> Result<Resource, TargetError> {
        match self {
            Self::Pods => Ok(Resource::pods()),
            Self::ReplicaSets => Ok(Resource::replica_sets()),
            Self::Rivals(RivalKind::HorizontalPodAutoscaler) => Ok(Resource::hpas()),
            Self::Rivals(RivalKind::ScaledObject) => Ok(Resource::scaled_objects()),
            Self::Workloads(kind) if kind.is_built_in() => cluster.discovery.resource(kind).await,
            Self::Workloads(kind) => cluster.discovery.discover(kind).await,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RivalKind {
    HorizontalPodAutoscaler,
    ScaledObject,
}

#[derive(Clone)]
pub struct FeedId {
    pub subject: Subject,
    /// `None` for all namespaces.
    pub namespace: Option<Name>,
    /// Tells a feed from an earlier one, whose messages may still be on their way.
    pub serial: u32,
}

pub enum Event {
    Changes(Vec<Change>),
    /// A list is complete: what it did not hold is gone.
    Listed,
    Health(Health),
    /// The server was out of reach, and the watch could not be resumed after.
    Restarted,
}

#[derive(Clone)]
pub struct Change {
    pub namespace: Name,
    pub name: Name,
    pub record: Option<Record>,
}

#[derive(Clone, PartialEq)]
pub enum Health {
    Listing,
    Live,
    Forbidden(Name),
    /// The cluster has no such kind of workload.
    NoSuchKind(Name),
    Broken(Name),
}

pub struct Feed {
    pub id: FeedId,
    pub cluster: Cluster,
    pub messages: mpsc::Sender<Message>,
    /// Says that KEDA may have been installed.
    pub retry_keda: Arc<Notify>,
}

#[derive(Default)]
struct FeedState {
    reported: Option<Health>,
    failures: u32,
    /// How many of the latest failures in a row were refusals.
    refusals: u32,
    /// The server has been unreachable since it last accepted our resourceVersion.
    was_cut_off: bool,
}

impl Feed {
    pub async fn run(self) {
        match &self.id.subject {
            Subject::Pods => self.follow::<PodObject>().await,
            Subject::ReplicaSets => self.follow::<ReplicaSetObject>().await,
            Subject::Rivals(_) => self.follow::<RivalObject>().await,
            Subject::Workloads(kind) if kind.is_built_in() => self.follow::<AppsObject>().await,
            Subject::Workloads(_) => self.follow::<CustomObject>().await,
        }
    }

    async fn follow<T: Object>(&self) {
        let (mut state, mut watcher) = (FeedState::default(), None);
        loop {
            let Err(error) = self.attempt::<T>(&mut watcher, &mut state).await;
            if !matches!(&error, TargetError::Api(cause) if is_resumable(cause)) {
                watcher = None;
            }
            self.recover(&mut state, &error).await;
        }
    }

    async fn attempt<T: Object>(
        &self,
        watcher: &mut Option<Watcher<T>>,
        state: &mut FeedState,
    ) -> Result<Infallible, TargetError> {
        let watcher = match watcher {
            Some(watcher) => watcher,
            None => {
                let resource = self.id.subject.resource(&self.cluster).await?;
                watcher.insert(Watcher::new(&self.cluster.api, &resource, self.id.namespace.as_deref()))
            }
        };
        let mut page = Vec::new();
        loop {
            let step = watcher.next().await?;
            if matches!(step, Step::Renewed | Step::Changed(_) | Step::Deleted(_)) {
                state.failures = 0;
                state.was_cut_off = false;
            }
            match step {
                Step::Listing => {
                    if take(&mut state.was_cut_off) {
                        self.send(Event::Restarted).await;
                    }
                    // Only now, so that a list that keeps failing stays reported as broken.
                    self.report(state, Health::Listing).await;
                }
                Step::Found(change) => {
                    page.push(change);
                    if page.len() == PAGE_SIZE as usize {
                        self.send(Event::Changes(take(&mut page))).await;
                    }
                }
                Step::Listed => {
                    self.send(Event::Changes(take(&mut page))).await;
                    self.send(Event::Listed).await;
                }
                Step::Watching | Step::Renewed => self.report(state, Health::Live).await,
                Step::Changed(change) => self.send(Event::Changes(vec![change])).await,
                Step::Deleted(change) => self.send(Event::Changes(vec![Change { record: None, ..change }])).await,
            }
        }
    }

    async fn recover(&self, state: &mut FeedState, error: &TargetError) {
        let cause = if let TargetError::Api(cause) = error { Some(cause) } else { None };
        let is = |status| cause.is_some_and(|cause| cause.is(status));
        state.was_cut_off |= cause.is_some_and(ApiError::is_outage);
        // A watch that is cut or has expired is routine, and is reported only if the next attempt fails too.
        let routine = state.failures == 0 && (is(StatusCode::GONE) || matches!(cause, Some(ApiError::Send { .. })));
        let why = || self.describe(error).into();
        if is(StatusCode::FORBIDDEN) {
            self.report(state, Health::Forbidden(why())).await;
        } else if matches!(error, TargetError::UnknownKind(_)) {
            self.report(state, Health::NoSuchKind(why())).await;
        } else if !routine {
            self.report(state, Health::Broken(why())).await;
        }
        let delay = retry_delay(state.failures, cause);
        state.failures = state.failures.saturating_add(1);
        state.refusals =
            if is(StatusCode::FORBIDDEN) { state.refusals.saturating_add(1).min(state.failures) } else { 0 };
        tokio::time::sleep(delay).await;
        match self.id.subject {
            // Most clusters have no KEDA, and asking again and again would be polling.
            Subject::Rivals(RivalKind::ScaledObject) if is(StatusCode::NOT_FOUND) => self.retry_keda.notified().await,
            Subject::Rivals(_) if state.refusals >= REFUSALS_BELIEVED => {
                tokio::time::sleep(OPTIONAL_RETRY).await;
            }
            _ => {}
        }
    }

    fn describe(&self, error: &TargetError) -> String {
        match (error, &self.id.subject) {
            (TargetError::Api(_), Subject::Pods) => format!("cannot watch pods: {error}"),
            (TargetError::Api(_), Subject::ReplicaSets) => format!("cannot watch ReplicaSets: {error}"),
            (TargetError::Api(_), Subject::Workloads(kind)) => format!("cannot watch {}s: {error}", kind.name),
            (TargetError::Api(_), Subject::Rivals(kind)) => format!("cannot watch {kind:?}s: {error}"),
            _ => error.to_string(),
        }
    }

    async fn report(&self, state: &mut FeedState, health: Health) {
        if health == Health::Listing || state.reported.as_ref() != Some(&health) {
            state.reported = Some(health.clone());
            self.send(Event::Health(health)).await;
        }
    }

    async fn send(&self, event: Event) {
        // This fails only once the watch is dropped, which ends this task too.
        let _ = self.messages.send(Message::Feed(self.id.clone(), event)).await;
    }
}

impl<T: Object> Watchable for T {
    const SHAPE: Shape = <T as Object>::SHAPE;
    type Kept = Change;

    fn resource_version(&self) -> &str {
        &self.metadata().resource_version
    }

    fn keep(self) -> Change {
        let (namespace, name) = (self.metadata().namespace.clone(), self.metadata().name.clone());
        Change { namespace, name, record: self.into_record() }
    }
}
