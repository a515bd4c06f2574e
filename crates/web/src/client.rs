//! Reads another Tidegate's JSON API: for the command line, and for a follower that asks its leader.

use std::time::Duration;

use reqwest::{StatusCode, Url, redirect};
use serde::de::DeserializeOwned;

use crate::model::{ConsumerDetail, ConsumerList, Failure, History, Report, Status};

/// Marks a request that a follower has passed on, so that two followers never pass one back and forth.
pub(crate) const FORWARDED: &str = "tidegate-forwarded";
/// A list of 10,000 consumers is about 5 MiB.
const MAX_ANSWER_BYTES: usize = 64 * 1024 * 1024;
const DEADLINE: Duration = Duration::from_secs(10);
/// Shorter, so that a follower can still tell its own caller what went wrong.
const FORWARD_DEADLINE: Duration = Duration::from_secs(4);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("the server's address must look like http://127.0.0.1:8640")]
    ParseAddress,
    #[error("could not set up an HTTP client")]
    Build(#[source] reqwest::Error),
    #[error("could not reach Tidegate at {server}: {cause}")]
    Reach { server: String, cause: String },
    #[error("the answer from {server} is larger than {} MiB", MAX_ANSWER_BYTES >> 20)]
    TooLarge { server: String },
    #[error("{server} answered {status}, and not as Tidegate's API does")]
    Understand { server: String, status: StatusCode },
    #[error("{text}")]
    Refused { status: StatusCode, text: String },
}

#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    server: Url,
}

impl Client {
    /// `server` may lack its scheme, and may carry a path prefix, or a user and password for a proxy.
    pub fn new(server: &str) -> Result<Self, ClientError> {
        let server = parse_address(server)?;
        let mut builder = reqwest::Client::builder().timeout(DEADLINE);
        if server.scheme() == "http" {
            builder = without_roots(builder);
        }
        if matches!(server.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            builder = builder.no_proxy();
        }
        Self::build(builder, server)
    }

    pub(crate) fn for_leader(address: &str) -> Result<Self, ClientError> {
        let mark = (http::HeaderName::from_static(FORWARDED), http::HeaderValue::from_static("1"));
        let builder =
            reqwest::Client::builder().timeout(FORWARD_DEADLINE).default_headers([mark].into_iter().collect());
        Self::build(without_roots(builder).no_proxy(), parse_address(address)?)
    }

    fn build(builder: reqwest::ClientBuilder, server: Url) -> Result<Self, ClientError> {
        Ok(Self { http: builder.redirect(redirect::Policy::none()).build().map_err(ClientError::Build)?, server })
    }

    pub async fn status(&self) -> Result<Status, ClientError> {
        self.get(&["status"], &[]).await
    }

    /// `filter` holds the query parameters of `GET /api/v1/consumers`; those without a value are left out.
    pub async fn consumers(&self, filter: &[(&str, Option<&str>)]) -> Result<ConsumerList, ClientError> {
        self.get(&["consumers"], filter).await
    }

    pub async fn consumer(&self, namespace: &str, name: &str) -> Result<ConsumerDetail, ClientError> {
        self.get(&["consumers", namespace, name], &[]).await
    }

    /// `filter` is as for [`Self::consumers`].
    pub async fn history(&self, filter: &[(&str, Option<&str>)]) -> Result<History, ClientError> {
        self.get(&["history"], filter).await
    }

    /// `filter` is as for [`Self::consumers`].
    pub async fn report(&self, filter: &[(&str, Option<&str>)]) -> Result<Report, ClientError> {
        self.get(&["report"], filter).await
    }

    async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, Option<&str>)]) -> Result<T, ClientError> {
        let mut url = self.server.clone();
        url.path_segments_mut()
            .map_err(|()| ClientError::ParseAddress)?
            .pop_if_empty()
            .extend(["api", "v1"])
            .extend(path);
        url.query_pairs_mut().extend_pairs(query.iter().filter_map(|(key, value)| Some((key, (*value)?))));
        let (status, body) = self.fetch(url).await?;
        let foreign = |_| ClientError::Understand { server: self.shown_address(), status };
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(foreign);
        }
        Err(ClientError::Refused { status, text: serde_json::from_slice::<Failure>(&body).map_err(foreign)?.error })
    }

    /// Asks the server what a caller asked us, and returns its answer as it came.
    pub(crate) async fn forward(&self, asked: &http::Uri) -> Result<(StatusCode, Vec<u8>), ClientError> {
        let mut url = self.server.clone();
        url.set_path(asked.path());
        url.set_query(asked.query());
        self.fetch(url).await
    }

    async fn fetch(&self, url: Url) -> Result<(StatusCode, Vec<u8>), ClientError> {
        let unreachable = |error| ClientError::Reach { server: self.shown_address(), cause: root_cause(error) };
        let mut response = self.http.get(url).send().await.map_err(unreachable)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            if body.len() + chunk.len() > MAX_ANSWER_BYTES {
                return Err(ClientError::TooLarge { server: self.shown_address() });
            }
            body.extend_from_slice(&chunk);
        }
        Ok((response.status(), body))
    }

    /// Without its user and password.
    fn shown_address(&self) -> String {
        self.server.origin().ascii_serialization()
    }
}

/// Plain HTTP needs no trust store, and a small image may have none to load.
fn without_roots(builder: reqwest::ClientBuilder) -> reqwest::ClientBuilder {
    builder.tls_certs_only([])
}

fn parse_address(text: &str) -> Result<Url, ClientError> {
    let text = text.trim();
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(ClientError::ParseAddress)
}

fn root_cause(error: reqwest::Error) -> String {
    tidegate_core::causes::root_cause(&error.without_url())
}
