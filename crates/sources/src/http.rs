//! The HTTP client that sources share: their TLS settings and credentials, no redirects, and a limit on replies.

use std::net::IpAddr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, StatusCode};
use secrecy::ExposeSecret;

use crate::{Access, Address, TlsError};

/// RabbitMQ lists about 250,000 queues in this.
const LARGEST_REPLY: usize = 32 << 20;
/// RabbitMQ closes a connection that is idle for 5 s, and a request that races with that would fail.
const IDLE: Duration = Duration::from_secs(4);

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("the token or a header is not one line of text")]
    Header,
    #[error("cannot set up an HTTP client")]
    Client(#[source] reqwest::Error),
    #[error("the request to {0} failed")]
    Request(String, #[source] reqwest::Error),
    #[error("the reply from {0} is larger than {limit} MiB", limit = LARGEST_REPLY >> 20)]
    TooLarge(String),
}

pub struct Http {
    client: Client,
    /// With no credentials, and no slash at the end.
    pub base: String,
}

impl Http {
    /// A token wins over the address's user and password, and an `Authorization` header over both.
    pub fn new(access: &Access, address: &Address) -> Result<Self, HttpError> {
        let basic = address.user.as_ref().map(|user| {
            let password = address.password.as_ref().map_or("", ExposeSecret::expose_secret);
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
        });
        let bearer = access.token.as_ref().map(|token| format!("Bearer {}", token.expose_secret()));
        let mut headers = HeaderMap::new();
        if let Some(credentials) = bearer.or(basic) {
            headers.insert(AUTHORIZATION, sensitive(&credentials)?);
        }
        for (name, value) in &access.headers {
            headers
                .insert(HeaderName::try_from(name).map_err(|_| HttpError::Header)?, sensitive(value.expose_secret())?);
        }
        let host = address.host();
        let mut builder = Client::builder()
            .tls_backend_preconfigured(access.tls.client_config()?)
            .user_agent(concat!("tidegate/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .redirect(reqwest::redirect::Policy::none())
            .pool_idle_timeout(IDLE);
        let scheme = if address.scheme.ends_with("https") { "https" } else { "http" };
        // A proxy would read the credentials of a plain request, and has a loopback of its own.
        if scheme == "http" || host.name == "localhost" || host.name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
            builder = builder.no_proxy();
        }
        let base = format!("{scheme}://{host}{}", address.path.trim_end_matches('/'));
        Ok(Self { client: builder.build().map_err(HttpError::Client)?, base })
    }

    pub async fn get(&self, path: &str, limit: Duration) -> Result<(StatusCode, Vec<u8>), HttpError> {
        self.send(self.client.get(format!("{}{path}", self.base)).timeout(limit)).await
    }

    pub async fn post(&self, path: &str, form: &[(&str, &str)]) -> Result<(StatusCode, Vec<u8>), HttpError> {
        self.send(self.client.post(format!("{}{path}", self.base)).form(form)).await
    }

    async fn send(&self, request: RequestBuilder) -> Result<(StatusCode, Vec<u8>), HttpError> {
        let failed = |error: reqwest::Error| HttpError::Request(self.base.clone(), error.without_url());
        let mut response = request.send().await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > LARGEST_REPLY {
                return Err(HttpError::TooLarge(self.base.clone()));
            }
            body.extend_from_slice(&chunk);
        }
        Ok((response.status(), body))
    }
}

fn sensitive(text: &str) -> Result<HeaderValue, HttpError> {
    let mut value = HeaderValue::try_from(text).map_err(|_| HttpError::Header)?;
    value.set_sensitive(true);
    Ok(value)
}
