//! A client for kube's watcher and discovery, whose requests get our deadlines, limits and errors.
//!
//! By itself the watcher waits for a list without end, opens a silent watch again without a word, and drops `Retry-After`.
//! A server that hangs would then look like one where nothing changes.

use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::{Request, Response, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, Limited, StreamBody};
use kube::client::Body;
use tokio::time::{Instant, sleep_until};

use super::{Api, ApiError, READ_DEADLINE, REPLY_LIMIT};
use crate::text;

/// The server is asked to end each watch after this long.
pub const WATCH_SECONDS: u32 = 25;
/// A watch that stays silent for this long has stalled. kube would give it up, quietly, a second later.
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 4);
/// A server that ends every watch at once must not make us spin.
const BETWEEN_WATCHES: Duration = Duration::from_millis(200);

/// Its cause is hidden from kube, which takes a cut connection for the regular end of a watch.
#[derive(Debug, thiserror::Error)]
#[error("the request failed")]
struct Failure(ApiError);

type Chunks = BoxStream<'static, Result<Bytes, ApiError>>;

impl Api {
    /// `on_watch` is called whenever the server has accepted a watch.
    pub fn supervised(&self, on_watch: impl Fn() + Clone + Send + 'static) -> kube::Client {
        let (api, mut next_watch) = (self.clone(), Instant::now());
        let service = tower::service_fn(move |request: Request<Body>| {
            let (api, on_watch) = (api.clone(), on_watch.clone());
            let is_watch = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
            let start = next_watch.max(Instant::now());
            if is_watch {
                next_watch = start + BETWEEN_WATCHES;
            }
            async move {
                let chunks = if is_watch {
                    sleep_until(start).await;
                    api.open_watch(request).await.inspect(|_| on_watch())
                } else {
                    api.read(request, READ_DEADLINE).await.map(|body| stream::iter([Ok(body)]).boxed())
                };
                let frames = chunks.map_err(Failure)?.map_ok(Frame::data).map_err(Failure);
                Ok::<_, Failure>(Response::new(StreamBody::new(frames)))
            }
        });
        kube::Client::new(service, self.client.default_namespace())
    }

    async fn open_watch(self, request: Request<Body>) -> Result<Chunks, ApiError> {
        let body = self.timed(READ_DEADLINE, async { self.body_of(self.exchange(request).await?).await }).await?;
        // kube sets no limit on one event. A busy watch that reaches this one is resumed, as after a lost connection.
        let chunks = Limited::new(body, REPLY_LIMIT).into_data_stream();
        let next = async |(api, mut chunks): (Self, http_body_util::BodyDataStream<Limited<Body>>)| {
            let chunk = api.timed(SILENCE, async { chunks.try_next().await.map_err(|error| api.send_error(&*error)) });
            Ok(chunk.await?.map(|chunk| (chunk, (api, chunks))))
        };
        Ok(stream::try_unfold((self, chunks), next).boxed())
    }

    /// What an error of a supervised client means.
    pub fn explain(&self, error: &kube::Error) -> ApiError {
        match error {
            kube::Error::Service(cause) if let Some(Failure(ours)) = cause.downcast_ref() => ours.clone(),
            kube::Error::ReadEvents(io) if let Some(cause) = io.get_ref().and_then(|it| it.downcast_ref()) => {
                self.explain(cause)
            }
            kube::Error::Api(status) => ApiError::Refused {
                status: StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
                message: text::one_line(&status.message, 500),
                retry_after: None,
            },
            kube::Error::SerdeError(cause) => ApiError::Decode(cause.to_string()),
            other => self.send_error(other),
        }
    }
}
