//! What the JSON API answers. The server, its OpenAPI document and the command line all use these types, and their
//! comments are the API's documentation. Fields may be added, but never renamed or removed.

mod consumer;
mod guard;
mod status;
mod usage;

pub use consumer::{Consumer, ConsumerDetail, ConsumerList, Pod, Queue, Reason, Stage, Target};
pub use guard::{Guard, Leaving};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
pub use status::{Budget, BudgetUser, Problem, Rejection, Source, Status, Totals};
pub use usage::{ConsumerUsage, ExpectedBurst, Forecast, Report, Usage};
use utoipa::ToSchema;

/// The body of every refusal.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    pub error: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct History {
    /// Newest first.
    pub changes: Vec<Change>,
    /// Newest first. The limit applies to each list.
    #[serde(default)]
    pub rule_changes: Vec<RuleChange>,
}

/// A rule that was added, changed or deleted while this Tidegate ran.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RuleChange {
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    pub namespace: String,
    pub name: String,
    /// Such as `rule changed: max: 5 -> 10`.
    pub text: String,
}

/// A change that Tidegate made to a replica count, or would have made.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Change {
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    pub namespace: String,
    pub name: String,
    pub from: u32,
    pub to: u32,
    /// It was not made, because the consumer is only observed. The first of `codes` is then `would_scale`.
    #[serde(default)]
    pub observed: bool,
    /// The codes of the decision's reasons.
    pub codes: Vec<String>,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Timeline {
    /// The present, in seconds since the Unix epoch.
    pub time: u32,
    /// Oldest first. Each holds until the next, so the first may be older than was asked for.
    pub points: Vec<Point>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Point {
    /// Seconds since the Unix epoch.
    pub time: u32,
    /// Null while unknown.
    pub work: Option<f32>,
    /// Null while the workload cannot be seen. The fleet's is the sum of those that can.
    pub current: Option<u32>,
    pub desired: Option<u32>,
    /// Some work was unknown, so `work` is at most a lower bound.
    #[serde(default)]
    pub partial: bool,
    /// Older points are merged. This one has the highest values of the time until the next.
    #[serde(default)]
    pub peak: bool,
}
