//! The server behind `--listen`: which path leads where, and what every answer carries.

pub mod connections;
mod throttle;

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Router};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::throttle::Throttle;
use crate::api::{self, Refusal};
use crate::{MoreMetrics, Shared, dashboard, metrics};

/// The page may load its own files and ask its own API. It may not turn any string into markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

/// Serves the dashboard, the JSON API, `/metrics`, `/healthz` and `/readyz` until `stop`.
pub async fn serve(listener: TcpListener, shared: Arc<Shared>, stop: CancellationToken) {
    serve_with_metrics(listener, shared, Arc::new(|_| {}), stop).await;
}

/// The same, with the metrics of another part of the process.
pub async fn serve_with_metrics(
    listener: TcpListener,
    shared: Arc<Shared>,
    more: MoreMetrics,
    stop: CancellationToken,
) {
    let throttle = Throttle::new();
    let limit_time_layer = from_fn_with_state(throttle.clone(), throttle::limit_time);
    let router = api::router()
        .route_layer(limit_time_layer.clone())
        .route_layer(from_fn_with_state(shared.clone(), api::forward::to_leader))
        .route("/metrics", get(metrics::scrape).layer((limit_time_layer, Extension(more))))
        .route_layer(from_fn_with_state(throttle, throttle::limit_large))
        .route("/api/v1/openapi.json", get(api::document))
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .with_state(shared);
    connections::accept(
        listener,
        with_dashboard_and_headers(router),
        connections::Limits::default(),
        async |stream| Some(stream),
        stop,
    )
    .await;
}

fn with_dashboard_and_headers(router: Router) -> Router {
    router
        .merge(dashboard::router())
        .fallback(async || Refusal::not_found("there is no such path; /api/v1/openapi.json lists the API's"))
        .layer(map_response(async |mut response: Response| {
            response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
            response
        }))
}

/// A dead source or a broken rule does not fail this, because a restart would mend neither.
async fn health(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    if shared.read().is_stalled() { STALLED } else { FINE }
}

async fn readiness(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    let state = shared.read();
    match (state.is_stalled(), state.ready) {
        (true, _) => STALLED,
        (false, false) => (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n"),
        (false, true) => FINE,
    }
}

const FINE: (StatusCode, &str) = (StatusCode::OK, "ok\n");
const STALLED: (StatusCode, &str) = (StatusCode::SERVICE_UNAVAILABLE, "the control loop has stalled\n");

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tidegate_core::reading::Catalog;
    use tidegate_core::{Fleet, Settings, Time};

    use super::*;

    #[tokio::test]
    async fn both_probes_fail_while_the_loop_stalls() {
        let shared = Shared::new(Fleet::new(Settings::new("jobs", Catalog::default())));
        let probe = async || (health(State(shared.clone())).await, readiness(State(shared.clone())).await);
        shared.lock().ready = true;
        shared.lock().last_pass -= Duration::from_secs(31);
        assert_eq!(probe().await, (STALLED, STALLED));
        shared.lock().passed(Time::from_millis(1));
        assert_eq!(probe().await, (FINE, FINE));
    }
}
