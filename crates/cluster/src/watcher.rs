//! Wraps kube's watcher: it keeps only a few fields of each object, and also reports each watch that opens.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use http::StatusCode;
use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta};
use kube::runtime::watcher::{self, Event, watcher};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use tokio::sync::mpsc;

use crate::api::{Api, ApiError, PAGE_SIZE, Shape, WATCH_SECONDS};
use crate::kind::Resource;

/// An API server that is starting forbids everything for a moment, so only this many refusals in a row count.
pub const REFUSALS_BELIEVED: u32 = 5;
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(3);

/// What is read of an object. It is cut down as soon as it is parsed, so that not even a page of them is held.
pub trait Watchable: DeserializeOwned + 'static {
    const SHAPE: Shape;
    type Kept: Clone + Send;

    fn resource_version(&self) -> &str;
    fn keep(self) -> Self::Kept;
}

pub enum Step<T> {
    /// The first page of a list has come.
    Listing,
    Found(T),
    /// What the list did not hold is gone.
    Listed,
    /// The server has accepted a watch.
    Watching,
    /// Like `Watching`, after a watch that ended normally. So our resourceVersion was still valid.
    Renewed,
    Changed(T),
    Deleted(T),
}

pub struct Watcher<T: Watchable> {
    api: Api,
    events: BoxStream<'static, watcher::Result<Event<Slim<T>>>>,
    opened: mpsc::Receiver<()>,
    phase: Phase,
    /// The first step of a list, which waits behind [`Step::Listing`].
    first: Option<Step<T::Kept>>,
}

#[derive(PartialEq)]
enum Phase {
    AwaitingList,
    Watching,
    Other,
}

impl<T: Watchable> Watcher<T> {
    pub fn new(api: &Api, resource: &Resource, namespace: Option<&str>) -> Self {
        let (on_watch, opened) = mpsc::channel(1);
        let client = api.supervised(move || _ = on_watch.try_send(()));
        let objects = match namespace {
            Some(namespace) => kube::Api::namespaced_with(client, namespace, &**resource),
            None => kube::Api::all_with(client, &**resource),
        };
        let events = watcher(objects, watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE_SIZE)).boxed();
        Self { api: api.clone(), events, opened, phase: Phase::Other, first: None }
    }

    /// After an error, go on only if it [`is_resumable`].
    pub async fn next(&mut self) -> Result<Step<T::Kept>, ApiError> {
        if let Some(first) = self.first.take() {
            return Ok(first);
        }
        loop {
            let event = tokio::select! {
                biased;
                Some(()) = self.opened.recv() => {
                    let before = std::mem::replace(&mut self.phase, Phase::Watching);
                    return Ok(if before == Phase::Watching { Step::Renewed } else { Step::Watching });
                }
                Some(event) = self.events.next() => event,
            };
            let step = match event.map_err(|error| self.fail(error))? {
                Event::Init => {
                    self.phase = Phase::AwaitingList;
                    continue;
                }
                Event::InitApply(object) => Step::Found(object.kept),
                Event::InitDone => Step::Listed,
                Event::Apply(object) => Step::Changed(object.kept),
                Event::Delete(object) => Step::Deleted(object.kept),
            };
            if self.phase != Phase::AwaitingList {
                return Ok(step);
            }
            self.phase = Phase::Other;
            self.first = Some(step);
            return Ok(Step::Listing);
        }
    }

    fn fail(&mut self, error: watcher::Error) -> ApiError {
        use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
        // A watch that failed as it opened is not announced after its failure.
        let _ = self.opened.try_recv();
        self.phase = Phase::Other;
        match error {
            InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => self.api.explain(&cause),
            WatchError(status) => self.api.explain(&kube::Error::Api(status)),
            NoResourceVersion => ApiError::Decode(error.to_string()),
        }
    }
}

/// Our resourceVersion is known to stay valid only after a lost connection or a 429. After etcd is restored from a
/// backup, say, it is refused with a 504, and kube would retry it for ever.
pub fn is_resumable(error: &ApiError) -> bool {
    error.is_unanswered() || error.is(StatusCode::TOO_MANY_REQUESTS)
}

pub fn retry_delay(earlier_failures: u32, error: Option<&ApiError>) -> Duration {
    let backoff = (FIRST_RETRY * 2_u32.pow(earlier_failures.min(8))).min(LAST_RETRY);
    error.and_then(ApiError::retry_after).unwrap_or_default().max(backoff)
}

/// An object as kube sees it: a resourceVersion.
struct Slim<T: Watchable> {
    metadata: ObjectMeta,
    kept: T::Kept,
}

impl<'de, T: Watchable> Deserialize<'de> for Slim<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = T::deserialize(deserializer)?;
        let resource_version = Some(object.resource_version().to_owned());
        Ok(Self { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, kept: object.keep() })
    }
}

impl<T: Watchable> Clone for Slim<T> {
    fn clone(&self) -> Self {
        Self { metadata: self.metadata.clone(), kept: self.kept.clone() }
    }
}

impl<T: Watchable> fmt::Debug for Slim<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.metadata.fmt(formatter)
    }
}

impl<T: Watchable> kube::Resource for Slim<T> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn metadata_api() -> bool {
        T::SHAPE == Shape::Metadata
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
