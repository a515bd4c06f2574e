use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub version: String,
    /// The time of the latest pass.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// The replica that made these decisions. Null without leader election.
    pub leader: Option<String>,
    pub dry_run: bool,
    pub ready: bool,
    /// The control loop has stopped turning, so everything here is old.
    pub stalled: bool,
    pub totals: Totals,
    /// What is wrong with the rules or their store.
    pub problems: Vec<Problem>,
    /// What keeps estimates, forecasts and reports from outliving this leader, and what was lost of them. Scaling goes on.
    #[serde(default)]
    pub learned_state_problems: Vec<Problem>,
    /// Up to 100 consumers whose rule was not taken.
    #[serde(default)]
    pub rejected: Vec<Rejection>,
    pub sources: Vec<Source>,
    pub budgets: Vec<Budget>,
}

/// Sums over all consumers.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Totals {
    pub consumers: usize,
    /// Consumers that need a person.
    pub trouble: usize,
    /// Consumers whose rule was not taken, and that `trouble` does not count.
    #[serde(default)]
    pub rejected: usize,
    /// Consumers with an unknown reading.
    pub unknown: usize,
    /// As far as it is known.
    pub work: f64,
    pub current: u64,
    /// Pods that are ready, counting no more than `current` for each consumer.
    #[serde(default)]
    pub ready: u64,
    pub desired: u64,
    /// Pods that take no new task.
    pub fenced: usize,
    /// Pods that Kubernetes wants gone, and that the guard keeps.
    #[serde(default)]
    pub leaving: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Source {
    pub name: String,
    pub kind: String,
    /// Why it cannot be read now.
    pub error: Option<String>,
    /// Null until it has been read. A source that no rule uses never is.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_read: Option<Timestamp>,
    /// How long the latest good sweep took.
    pub sweep_seconds: f64,
    /// At the present pace. Null unless the source bills for them, as SQS does.
    #[serde(default)]
    pub requests_per_month: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Budget {
    pub name: String,
    pub limit: u32,
    /// Units held by pods, with those that are draining or terminating.
    pub used: u64,
    /// Units that would be taken if there were no limit.
    pub wanted: u64,
    /// Up to ten of its consumers: those that lack the most units, and then those that hold the most.
    #[serde(default)]
    pub consumers: Vec<BudgetUser>,
    /// How many it has in all.
    #[serde(default)]
    pub consumer_count: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BudgetUser {
    pub namespace: String,
    pub name: String,
    pub held: u64,
    pub wanted: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Rejection {
    pub namespace: String,
    pub name: String,
    /// Its first problem.
    pub text: String,
    /// An earlier rule of that name stays in force.
    pub has_rule: bool,
}
