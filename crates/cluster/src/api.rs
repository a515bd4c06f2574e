//! Requests to the API server. Each has a deadline and a limit on its reply, and none is retried here.

mod request;
mod supervised;

use std::time::Duration;

use bytes::Bytes;
use http::header::{RETRY_AFTER, USER_AGENT, WARNING};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use kube::api::{ListParams, ObjectList};
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tidegate_core::Name;

pub use self::request::{Address, Collection, Request, Shape};
pub use self::supervised::WATCH_SECONDS;
use crate::text;

/// Our name in `managedFields` and in Events.
pub const MANAGER: &str = "tidegate";
/// A page of objects of 1 MiB each, which is about the most that etcd stores.
const REPLY_LIMIT: usize = (PAGE_SIZE as usize) << 20;
/// Small enough that a page of pods is a few megabytes, and is parsed without holding up the loop.
pub const PAGE_SIZE: u32 = 250;
const READ_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("cannot reach the API server at {server}: {cause}")]
    Send { server: Name, cause: String },
    #[error("the API server at {server} did not answer within {}s", .after.as_secs())]
    Deadline { server: Name, after: Duration },
    #[error("{message}{}", advice(*.status))]
    Refused { status: StatusCode, message: String, retry_after: Option<Duration> },
    #[error("cannot understand the API server's answer: {0}")]
    Decode(String),
}

fn advice(status: StatusCode) -> &'static str {
    match status {
        StatusCode::UNAUTHORIZED => "; the API server does not accept these credentials, so renew them",
        StatusCode::FORBIDDEN => "; grant it with a Role (`tidegate doctor` lists what is missing)",
        _ => "",
    }
}

impl ApiError {
    pub fn is_forbidden(&self) -> bool {
        self.is(StatusCode::FORBIDDEN)
    }

    pub fn is_not_found(&self) -> bool {
        self.is(StatusCode::NOT_FOUND)
    }

    pub(crate) fn is(&self, expected: StatusCode) -> bool {
        matches!(self, Self::Refused { status, .. } if *status == expected)
    }

    pub(crate) fn is_unanswered(&self) -> bool {
        matches!(self, Self::Send { .. } | Self::Deadline { .. })
    }

    /// The server, or a load balancer in its place, did not serve the request at all.
    pub(crate) fn is_outage(&self) -> bool {
        self.is_unanswered() || matches!(self, Self::Refused { status, .. } if status.is_server_error())
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    pub(crate) fn unsent(why: impl ToString) -> Self {
        Self::refusal(StatusCode::BAD_REQUEST, why.to_string().as_bytes(), None)
    }

    /// A refusal's body is a Status object, or plain text when it comes from flow control or a proxy.
    fn refusal(status: StatusCode, body: &[u8], retry_after: Option<Duration>) -> Self {
        #[derive(Deserialize)]
        struct Status {
            code: u16,
            message: String,
        }
        let (status, message) = match serde_json::from_slice::<Status>(body) {
            Ok(body) => (StatusCode::from_u16(body.code).unwrap_or(status), body.message),
            Err(_) => (status, format!("{status}: {}", String::from_utf8_lossy(body).trim())),
        };
        Self::Refused { status, message: text::one_line(&message, 500), retry_after }
    }
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    server: Name,
}

impl Api {
    pub fn new(client: kube::Client, server: Name) -> Self {
        Self { client, server }
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T, ApiError> {
        let body = self.read(request.http.map_err(ApiError::unsent)?.map(Body::from), request.deadline).await?;
        serde_json::from_slice(&body).map_err(|error| ApiError::Decode(error.to_string()))
    }

    /// The warnings of an answer, and whether that was a refusal. It fails if no answer comes.
    pub async fn call_for_warnings(&self, request: Request) -> Result<(Vec<String>, Result<(), ApiError>), ApiError> {
        self.timed(request.deadline, async {
            let response = self.exchange(request.http.map_err(ApiError::unsent)?.map(Body::from)).await?;
            let warnings = response.headers().get_all(WARNING).iter().filter_map(warning).collect();
            // Read to its end, so that the connection can be used again.
            let result = async { self.collect(self.body_of(response).await?).await }.await;
            Ok((warnings, result.map(drop)))
        })
        .await
    }

    pub fn pages(&self, collection: Collection, shape: Shape) -> Pages<'_> {
        Pages { api: self, collection, shape, next: Some(ListParams::default().limit(PAGE_SIZE)) }
    }

    async fn read(&self, request: http::Request<Body>, deadline: Duration) -> Result<Bytes, ApiError> {
        self.timed(deadline, async { self.collect(self.body_of(self.exchange(request).await?).await?).await }).await
    }

    async fn exchange(&self, mut request: http::Request<Body>) -> Result<Response<Body>, ApiError> {
        let agent = HeaderValue::from_static(concat!("tidegate/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().insert(USER_AGENT, agent);
        self.client.send(request).await.map_err(|error| self.send_error(&error))
    }

    async fn body_of(&self, response: Response<Body>) -> Result<Body, ApiError> {
        let (head, body) = response.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
        // The API server asks for at most 32 s; a proxy must not be able to ask for a day.
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds.min(32)));
        Err(ApiError::refusal(head.status, &self.collect(body).await?, retry_after))
    }

    async fn collect(&self, body: Body) -> Result<Bytes, ApiError> {
        Ok(Limited::new(body, REPLY_LIMIT).collect().await.map_err(|error| self.send_error(&*error))?.to_bytes())
    }

    async fn timed<T>(&self, after: Duration, work: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let late = |_| ApiError::Deadline { server: self.server.clone(), after };
        tokio::time::timeout(after, work).await.map_err(late)?
    }

    fn send_error(&self, error: &(dyn std::error::Error + 'static)) -> ApiError {
        ApiError::Send { server: self.server.clone(), cause: tidegate_core::causes::root_cause(error) }
    }
}

/// The API server sends each as `299 - "text"`, with a backslash before any quote or backslash in the text.
fn warning(header: &HeaderValue) -> Option<String> {
    let quoted = header.as_bytes().strip_prefix(b"299 - ")?;
    Some(text::one_line(&serde_json::from_slice::<String>(quoted).ok()?, 500))
}

/// One list, a page at a time.
pub struct Pages<'a> {
    api: &'a Api,
    collection: Collection,
    shape: Shape,
    next: Option<ListParams>,
}

impl Pages<'_> {
    pub async fn next<T: DeserializeOwned + Clone>(&mut self) -> Result<Option<Vec<T>>, ApiError> {
        let Some(which) = self.next.take() else { return Ok(None) };
        let page: ObjectList<T> = self.api.call(self.collection.list(&which, self.shape)).await?;
        self.next = page.metadata.continue_.filter(|token| !token.is_empty()).map(|token| which.continue_token(&token));
        Ok(Some(page.items))
    }
}
