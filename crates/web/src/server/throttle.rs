//! Bounds on the time and memory that answers take from the control loop, which shares their thread.

use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

use crate::api::Refusal;

/// After each answer the loop gets this many times as long, so readers take at most a quarter of the thread.
const REST_FACTOR: u32 = 3;
const LARGE_BYTES: u64 = 128 * 1024;
/// Large answers that may be waiting for their readers at once.
const MAX_LARGE_ANSWERS: usize = 4;

pub(crate) struct Throttle {
    next_turn: Mutex<Instant>,
    large_answers: Arc<Semaphore>,
}

impl Throttle {
    pub(crate) fn new() -> Arc<Self> {
        let large_answers = Arc::new(Semaphore::new(MAX_LARGE_ANSWERS));
        Arc::new(Self { next_turn: Mutex::new(Instant::now()), large_answers })
    }
}

/// Runs handlers one at a time, in order of arrival, with a rest after each.
pub(crate) async fn limit_time(State(throttle): State<Arc<Throttle>>, request: Request, next: Next) -> Response {
    let mut next_turn = throttle.next_turn.lock().await;
    sleep_until(*next_turn).await;
    let began = Instant::now();
    let response = next.run(request).await;
    *next_turn = Instant::now() + began.elapsed() * REST_FACTOR;
    response
}

/// Ties each large answer to a permit, which comes back when its last byte is sent or its connection ends.
pub(crate) async fn limit_large(State(throttle): State<Arc<Throttle>>, request: Request, next: Next) -> Response {
    let response = next.run(request).await;
    if response.body().size_hint().lower() < LARGE_BYTES {
        return response;
    }
    let Ok(permit) = throttle.large_answers.clone().try_acquire_owned() else {
        return Refusal::unavailable("other clients are still reading large answers; try again shortly")
            .into_response();
    };
    let (head, body) = response.into_parts();
    match axum::body::to_bytes(body, usize::MAX).await {
        Ok(bytes) => Response::from_parts(head, Body::from(Bytes::from_owner(Permitted { bytes, _permit: permit }))),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

struct Permitted {
    bytes: Bytes,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Permitted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
