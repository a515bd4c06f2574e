//! Workers that answer for themselves over HTTP. `docs/drain-url.md` is the contract.

use std::error::Error as _;
use std::net::SocketAddr;
use std::sync::OnceLock;

use reqwest::{Client, Url, redirect};
use serde::Deserialize;
use tidegate_core::worker::{Call, Report, Request, Subscription};
use tokio::time::{Instant, timeout_at};

use crate::Error;

/// Outlasts the gap between a proof and the pod's SIGTERM, and a change of leader.
const FENCE_SECONDS: u32 = 30;
const LARGEST_BODY: usize = 64 * 1024;

#[derive(Default)]
pub(crate) struct DrainUrls {
    client: OnceLock<reqwest::Result<Client>>,
}

#[derive(Deserialize)]
pub(crate) struct Answer {
    busy: u32,
    fenced: bool,
}

impl Answer {
    pub fn parse(body: &[u8]) -> Option<Self> {
        // Serde would also take `[0, true]` for the struct.
        serde_json::from_slice(body).ok().filter(|_| body.trim_ascii_start().starts_with(b"{"))
    }

    pub fn report(self) -> Report {
        let intake = (!self.fenced).then(Subscription::whole_pod).into_iter().collect();
        Report { intake, running: self.busy, ..Report::default() }
    }
}

impl DrainUrls {
    pub async fn call(&self, call: &Call, path: &str, deadline: Instant) -> Result<Report, Error> {
        let address = SocketAddr::from(call.address.ok_or(Error::NoAddress)?);
        let answer = timeout_at(deadline, self.ask(address, path, &call.request))
            .await
            .unwrap_or_else(|_| Err("does not answer".into()))
            .map_err(|problem| Error::DrainUrl { address, problem })?;
        Ok(answer.report())
    }

    async fn ask(&self, address: SocketAddr, path: &str, request: &Request) -> Result<Answer, String> {
        let client = self.client.get_or_init(client).as_ref().map_err(failed)?;
        let url = url(address, path).ok_or("is not a valid URL")?;
        let request = match request {
            Request::Inspect => client.get(url),
            Request::Fence(_) => client.put(url).json(&serde_json::json!({"ttl_seconds": FENCE_SECONDS})),
            Request::Unfence(_) => client.delete(url),
        };
        let mut response = request.send().await.map_err(|error| failed(&error))?;
        if !response.status().is_success() {
            return Err(format!("answered {}", response.status()));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| failed(&error))? {
            if body.len() + chunk.len() > LARGEST_BODY {
                return Err(format!("answered with more than {} KiB", LARGEST_BODY >> 10));
            }
            body.extend_from_slice(&chunk);
        }
        Answer::parse(&body).ok_or_else(|| r#"did not answer in the form {"busy": 2, "fenced": false}"#.into())
    }
}

#[expect(deprecated, reason = "ring is the one provider that we link")]
fn client() -> reqwest::Result<Client> {
    // This fails only if a provider is installed already. The client wants one even for plain HTTP.
    let _ = rustls::crypto::ring::default_provider().install_default();
    // No idle connections: there would be one for every pod.
    Client::builder().no_proxy().redirect(redirect::Policy::none()).pool_max_idle_per_host(0).tls_certs_only([]).build()
}

/// The path comes from a rule, whose author must not be able to choose the host.
fn url(address: SocketAddr, path: &str) -> Option<Url> {
    let mut url = Url::parse(&format!("http://{address}")).ok()?;
    let (path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
    url.set_path(path);
    url.set_query(query);
    Some(url)
}

fn failed(error: &reqwest::Error) -> String {
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
    format!("failed: {}", root.map_or_else(|| error.to_string(), ToString::to_string))
}

#[cfg(test)]
mod tests {
    use super::url;

    #[test]
    fn a_path_cannot_change_the_host() {
        for path in ["@elsewhere.invalid/", "//elsewhere.invalid/", "\\\\elsewhere.invalid", "0/drain"] {
            let url = url("127.0.0.1:808".parse().unwrap(), path).unwrap();
            assert_eq!((url.host_str(), url.port()), (Some("127.0.0.1"), Some(808)), "{path}");
        }
    }

    #[test]
    fn a_query_and_an_ipv6_address_are_kept() {
        assert_eq!(url("[::1]:81".parse().unwrap(), "/drain?pool=a").unwrap().as_str(), "http://[::1]:81/drain?pool=a");
    }
}
