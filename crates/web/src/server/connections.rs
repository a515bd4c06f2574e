//! The accept loop, with limits that keep slow or numerous clients from costing the controller much.
//!
//! At the limit it closes the oldest connection instead of refusing the newest: otherwise clients that only hold
//! connections open could fail the liveness probe, and so restart the controller.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use http::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

/// Roomy enough for the cookies of an authenticating proxy.
const MAX_HEAD_BYTES: usize = 32 * 1024;
/// For a TLS handshake, and for each request's head.
const HEAD_DEADLINE: Duration = Duration::from_secs(5);
const LONGEST_LIFE: Duration = Duration::from_secs(30);
/// Accepting fails when the process is out of descriptors, which trying again at once would not mend.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub connections: usize,
    /// The first request after this time is a connection's last.
    pub reuse_for: Duration,
}

impl Default for Limits {
    /// Leaves a client at least 15 s to read its last answer.
    fn default() -> Self {
        Self { connections: 128, reuse_for: Duration::from_secs(10) }
    }
}

/// Serves until `stop`. `admit` wraps each new connection, or turns it away.
pub async fn accept<Admission, Stream>(
    listener: TcpListener,
    router: Router,
    limits: Limits,
    admit: impl Fn(TcpStream) -> Admission,
    stop: CancellationToken,
) where
    Admission: Future<Output = Option<Stream>> + Send + 'static,
    Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let mut open = VecDeque::<tokio::task::JoinHandle<()>>::new();
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::debug!(%error, "could not accept a connection");
                sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        open.retain(|task| !task.is_finished());
        if open.len() >= limits.connections
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        // Without this only latency suffers.
        let _ = stream.set_nodelay(true);
        let (admission, router) = (admit(stream), router.clone());
        open.push_back(tokio::spawn(async move {
            if let Ok(Some(stream)) = timeout(HEAD_DEADLINE, admission).await {
                serve_connection(stream, router, limits.reuse_for).await;
            }
        }));
        // Lets the new connection run before a flood of later ones can evict it.
        tokio::task::yield_now().await;
    }
    open.iter().for_each(tokio::task::JoinHandle::abort);
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    reuse_for: Duration,
) {
    let (opened, routes) = (Instant::now(), TowerToHyperService::new(router));
    // The end is announced in an answer. Just hanging up would race with the client's next request.
    let service = service_fn(move |request| {
        let (answer, is_last) = (routes.call(request), opened.elapsed() >= reuse_for);
        async move {
            let mut response = answer.await?;
            if is_last {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_DEADLINE)
        .max_header_size(MAX_HEAD_BYTES)
        .max_buf_size(MAX_HEAD_BYTES)
        // Queues bodies instead of copying them, so that a large one holds its permit until it is sent.
        .writev(true)
        .serve_connection(TokioIo::new(stream), service);
    // A connection's errors and timeouts affect only its client.
    let _ = timeout(LONGEST_LIFE, connection).await;
}
