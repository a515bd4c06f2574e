//! The JSON API's routes. The OpenAPI document is derived from them and from [`crate::model`].

pub(crate) mod forward;
mod refusal;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::routing::get;
use axum::{Json, Router};
pub(crate) use refusal::Refusal;
use serde::Deserialize;
use tidegate_core::ConsumerId;
use utoipa::{IntoParams, OpenApi};

use crate::model::{ConsumerDetail, ConsumerList, Failure, History, Report, Status, Timeline};
use crate::{Shared, view};

type Answer<T> = Result<Json<T>, Refusal>;
type Parameters<T> = Result<Query<T>, QueryRejection>;
type ConsumerPath = Result<Path<(String, String)>, PathRejection>;

#[derive(OpenApi)]
#[openapi(
    info(title = "Tidegate", description = "What a running Tidegate sees, and why it acts. Read-only."),
    paths(status, consumers, consumer, consumer_timeline, timeline, history, report)
)]
struct Document;

pub(crate) async fn document() -> Json<utoipa::openapi::OpenApi> {
    Json(Document::openapi())
}

/// The routes that only a leader can answer.
pub(crate) fn router() -> Router<Arc<Shared>> {
    Router::new()
        .route("/api/v1/status", get(status))
        .route("/api/v1/consumers", get(consumers))
        .route("/api/v1/consumers/{namespace}/{name}", get(consumer))
        .route("/api/v1/consumers/{namespace}/{name}/timeline", get(consumer_timeline))
        .route("/api/v1/timeline", get(timeline))
        .route("/api/v1/history", get(history))
        .route("/api/v1/report", get(report))
}

/// Totals, problems, sources and budgets.
#[utoipa::path(get, path = "/api/v1/status", tag = "fleet", responses(
    (status = OK, description = "The fleet as a whole", body = Status),
    (status = "default", description = "Why not", body = Failure),
))]
async fn status(State(shared): State<Arc<Shared>>) -> Json<Status> {
    Json(view::status(&shared.read()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListFilter {
    /// Only this namespace.
    pub namespace: Option<String>,
    /// Only consumers of exactly this name.
    pub name: Option<String>,
    /// Words that must each occur, in any letter case, in the namespace, name, a queue or budget, or a reason's code.
    pub search: Option<String>,
    /// How many to skip.
    pub offset: Option<usize>,
    /// The most to return. Default: all.
    pub limit: Option<usize>,
    /// Include each consumer's `trend`.
    pub trend: Option<bool>,
}

/// Consumers and their decisions.
#[utoipa::path(get, path = "/api/v1/consumers", tag = "consumers", params(ListFilter), responses(
    (status = OK, description = "Those in trouble first", body = ConsumerList),
    (status = "default", description = "Why not", body = Failure),
))]
async fn consumers(State(shared): State<Arc<Shared>>, filter: Parameters<ListFilter>) -> Answer<ConsumerList> {
    const MAX_SEARCH_CHARACTERS: usize = 200;
    let Query(filter) = filter?;
    if filter.search.as_ref().is_some_and(|search| search.chars().count() > MAX_SEARCH_CHARACTERS) {
        return Err(Refusal::bad_request(format!("`search` may have at most {MAX_SEARCH_CHARACTERS} characters")));
    }
    Ok(Json(view::list(&shared.read(), &filter)))
}

/// One consumer's stages, queues and pods.
#[utoipa::path(get, path = "/api/v1/consumers/{namespace}/{name}", tag = "consumers",
    params(("namespace" = String, Path), ("name" = String, Path)),
    responses(
        (status = OK, description = "The latest decision in full", body = ConsumerDetail),
        (status = "default", description = "Why not", body = Failure),
    )
)]
async fn consumer(State(shared): State<Arc<Shared>>, path: ConsumerPath) -> Answer<ConsumerDetail> {
    let id = consumer_id(path)?;
    view::detail(&shared.read(), &id).map(Json).ok_or_else(|| Refusal::no_consumer(&id))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Range {
    /// How far back to go. Default: as far as is kept, which is six hours or the start of the process.
    seconds: Option<u32>,
}

/// One consumer's work and pods over time.
#[utoipa::path(get, path = "/api/v1/consumers/{namespace}/{name}/timeline", tag = "consumers",
    params(("namespace" = String, Path), ("name" = String, Path), Range),
    responses(
        (status = OK, description = "A point for each change", body = Timeline),
        (status = "default", description = "Why not", body = Failure),
    )
)]
async fn consumer_timeline(
    State(shared): State<Arc<Shared>>,
    path: ConsumerPath,
    range: Parameters<Range>,
) -> Answer<Timeline> {
    let (id, state) = (consumer_id(path)?, shared.read());
    state.fleet.consumer(&id).ok_or_else(|| Refusal::no_consumer(&id))?;
    Ok(Json(view::timeline(&state, Some(&id), range?.seconds)))
}

/// The whole fleet's work and pods over time.
#[utoipa::path(get, path = "/api/v1/timeline", tag = "fleet", params(Range), responses(
    (status = OK, description = "A point for each change; work counts as far as it is known", body = Timeline),
    (status = "default", description = "Why not", body = Failure),
))]
async fn timeline(State(shared): State<Arc<Shared>>, range: Parameters<Range>) -> Answer<Timeline> {
    Ok(Json(view::timeline(&shared.read(), None, range?.seconds)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct HistoryFilter {
    /// Only this namespace.
    namespace: Option<String>,
    /// Only consumers of exactly this name.
    name: Option<String>,
    /// How far back to go. Default: as far as is kept.
    seconds: Option<u64>,
    /// The most to return. Default: 100.
    limit: Option<usize>,
}

/// Changes that Tidegate made to replica counts, and those that it saw made to rules.
#[utoipa::path(get, path = "/api/v1/history", tag = "fleet", params(HistoryFilter), responses(
    (status = OK, description = "Newest first", body = History),
    (status = "default", description = "Why not", body = Failure),
))]
async fn history(State(shared): State<Arc<Shared>>, filter: Parameters<HistoryFilter>) -> Answer<History> {
    let (Query(filter), state) = (filter?, shared.read());
    let (namespace, name) = (filter.namespace.as_deref(), filter.name.as_deref());
    let since = filter.seconds.map(|seconds| state.on_wall_clock(state.now) - Duration::from_secs(seconds));
    let newest = |of_rules: bool| {
        let fitting = state.history.newest_first().filter(|change| view::fits(&change.consumer, namespace, name));
        let fitting = fitting.filter(move |change| since.is_none_or(|since| change.time >= since));
        fitting.filter(move |change| change.is_of_rule() == of_rules).take(filter.limit.unwrap_or(100))
    };
    Ok(Json(History {
        changes: newest(false).map(Into::into).collect(),
        rule_changes: newest(true).map(Into::into).collect(),
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReportFilter {
    /// Only this namespace.
    pub namespace: Option<String>,
    /// Only consumers of exactly this name.
    pub name: Option<String>,
    /// How far back to go. Default: seven days. Ninety are kept.
    pub seconds: Option<u64>,
    /// What one pod costs an hour, in any currency.
    pub pod_hour_price: Option<f64>,
}

/// Tasks, waits and pod-hours, and the saving against a fixed fleet.
#[utoipa::path(get, path = "/api/v1/report", tag = "fleet", params(ReportFilter), responses(
    (status = OK, description = "For each consumer, and in all", body = Report),
    (status = "default", description = "Why not", body = Failure),
))]
async fn report(State(shared): State<Arc<Shared>>, filter: Parameters<ReportFilter>) -> Answer<Report> {
    let Query(filter) = filter?;
    if filter.pod_hour_price.is_some_and(|price| !(0.0..1e12).contains(&price)) {
        return Err(Refusal::bad_request("`pod_hour_price` must be a number from 0 to 1e12".to_owned()));
    }
    Ok(Json(view::usage::report(&shared.read(), &filter)))
}

fn consumer_id(path: ConsumerPath) -> Result<ConsumerId, Refusal> {
    let Path((namespace, name)) = path?;
    Ok(ConsumerId { namespace: namespace.into(), name: name.into() })
}
