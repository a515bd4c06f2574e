//! Workers that answer for themselves over HTTP. `docs/guides/drain-url.md` is the contract.

use std::net::SocketAddr;

use http::header::{ACCEPT, CONTENT_TYPE, HOST};
use http::{Method, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tidegate_core::worker::{Call, Report, Request, Subscription};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};
use url::{Position, Url};

use crate::{Error, Permit};

/// Outlasts the gap between a proof and the pod's SIGTERM, and a change of leader.
const FENCE_SECONDS: u32 = 30;
const LARGEST_BODY: usize = 64 * 1024;

#[derive(Deserialize)]
pub(crate) struct DrainState {
    busy: u32,
    fenced: bool,
}

impl DrainState {
    pub fn parse(body: &[u8]) -> Option<Self> {
        // Serde would also take `[0, true]` for the struct.
        if !body.trim_ascii_start().starts_with(b"{") {
            return None;
        }
        serde_json::from_slice(body).ok()
    }

    pub fn report(self) -> Report {
        let intake = (!self.fenced).then(Subscription::whole_pod).into_iter().collect();
        Report { intake, running: self.busy, ..Report::default() }
    }
}

/// Each call has a connection of its own: there would otherwise be an idle one for every pod.
pub(crate) async fn call(call: &Call, path: &str, permit: &Permit, deadline: Instant) -> Result<Report, Error> {
    let address = SocketAddr::from(call.address.ok_or(Error::NoAddress)?);
    let failure = |problem: String| Error::DrainUrl { address, problem };
    let request = http_request(address, path, &call.request).ok_or_else(|| failure("is not a valid URL".into()))?;
    let steps = async {
        let stream = TcpStream::connect(address).await.map_err(|error| failure(failed(&error)))?;
        // Only now, because connecting can take seconds.
        if call.request != Request::Inspect && !permit.is_valid() {
            return Err(Error::NotPermitted);
        }
        exchange(stream, request).await.map_err(failure)
    };
    let answer = timeout_at(deadline, steps).await.map_err(|_| failure("does not answer".into()))??;
    Ok(answer.report())
}

fn http_request(address: SocketAddr, path: &str, request: &Request) -> Option<http::Request<String>> {
    let url = url(address, path)?;
    let head = http::Request::builder()
        .uri(&url[Position::BeforePath..Position::AfterQuery])
        .header(HOST, address.to_string())
        .header(ACCEPT, "*/*");
    let request = match request {
        Request::Inspect => head.method(Method::GET).body(String::new()),
        Request::Fence(_) => {
            let body = serde_json::json!({"ttl_seconds": FENCE_SECONDS});
            head.method(Method::PUT).header(CONTENT_TYPE, "application/json").body(body.to_string())
        }
        Request::Unfence(_) => head.method(Method::DELETE).body(String::new()),
    };
    request.ok()
}

/// Drives the connection in this task, so that nothing else runs before the request is sent.
async fn exchange(stream: TcpStream, request: http::Request<String>) -> Result<DrainState, String> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(|error| failed(&error))?;
    let response = sender.send_request(request);
    let answer = async { read(response.await.map_err(|error| failed(&error))?).await };
    // A connection that fails also fails the answer, and one that ends may have delivered it.
    let connection = async {
        let _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        answer = answer => answer,
        never = connection => never,
    }
}

async fn read(response: Response<Incoming>) -> Result<DrainState, String> {
    if !response.status().is_success() {
        return Err(format!("answered {}", response.status()));
    }
    let body = match Limited::new(response.into_body(), LARGEST_BODY).collect().await {
        Ok(body) => body.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => {
            return Err(format!("answered with more than {} KiB", LARGEST_BODY >> 10));
        }
        Err(error) => return Err(failed(&*error)),
    };
    DrainState::parse(&body).ok_or_else(|| r#"did not answer in the form {"busy": 2, "fenced": false}"#.into())
}

/// The path comes from a rule, whose author must not be able to choose the host.
fn url(address: SocketAddr, path: &str) -> Option<Url> {
    let mut url = Url::parse(&format!("http://{address}")).ok()?;
    let (path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
    url.set_path(path);
    url.set_query(query);
    Some(url)
}

fn failed(error: &dyn std::error::Error) -> String {
    format!("failed: {}", tidegate_core::causes::root_cause(error))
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
