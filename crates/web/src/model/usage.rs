use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What consumers did and cost.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Report {
    /// The whole of it in a sentence, with the period, the baseline and the price.
    pub headline: String,
    pub pod_hour_price: Option<f64>,
    /// Null if nothing has been recorded.
    pub total: Option<Usage>,
    /// The most pod-hours first.
    pub consumers: Vec<ConsumerUsage>,
    /// What a reader must know to judge the figures.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ConsumerUsage {
    pub namespace: String,
    pub name: String,
    /// The rule's present `wait`.
    pub goal_seconds: Option<f64>,
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// History is kept by the hour, day or week, so this may be earlier than was asked for.
    #[schema(value_type = String, format = DateTime)]
    pub from: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub to: Timestamp,
    /// Those that ended. Null where neither the source nor the workers show that.
    pub tasks: Option<u64>,
    /// Their mean.
    pub task_seconds: Option<f64>,
    /// In seconds. Null unless a task has started.
    pub wait_p50: Option<f64>,
    pub wait_p95: Option<f64>,
    /// No source says how long a task waited. It follows from the counts, if the first to come is the first to start.
    pub waits_are_worked_out: bool,
    /// Of the tasks that had a goal, the part that met it, from 0 to 1.
    pub met_goal: Option<f64>,
    /// With pods that start, drain or terminate.
    pub pod_hours: f64,
    /// For several consumers, the sum of their peaks.
    pub peak_pods: u64,
    /// Of a fixed fleet with `peak_pods`, over the same time.
    pub baseline_pod_hours: f64,
    pub saved_pod_hours: f64,
    /// Null without a price.
    pub cost: Option<f64>,
    pub saved_cost: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Forecast {
    /// What is expected next and the record so far, in a sentence.
    pub text: String,
    /// Null while no burst is known to recur.
    pub next: Option<ExpectedBurst>,
    pub bursts_seen: u32,
    /// Of the bursts that pods were made ready for, those that came and those that did not.
    pub hits: u32,
    pub misses: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ExpectedBurst {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub every_seconds: u64,
    pub tasks: u32,
    /// Before `max` and budgets.
    pub pods: u32,
}
