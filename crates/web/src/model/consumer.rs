use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Forecast, Guard, Leaving, Usage};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ConsumerList {
    /// How many consumers fit the request, before `offset` and `limit`.
    pub total: usize,
    /// Those in trouble first, then by namespace and name.
    pub consumers: Vec<Consumer>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Consumer {
    pub namespace: String,
    pub name: String,
    /// The workload can be seen. If not, `current` and `desired` are 0 and mean nothing.
    pub visible: bool,
    /// The workload's `spec.replicas`.
    pub current: u32,
    /// Its pods that are ready, and neither terminating nor detached. Null unless `visible`.
    pub ready: Option<u32>,
    /// Where it is going. A drain may take a while to get there.
    pub desired: u32,
    /// Every reading is whole and fresh.
    pub known: bool,
    /// Its part of the work in its queues. Only a lower bound unless `known`.
    pub work: f64,
    /// In force now, with schedules and overrides.
    pub min: u32,
    /// In force now, with overrides.
    pub max: u32,
    /// One of its reasons needs a person.
    pub trouble: bool,
    pub reasons: Vec<Reason>,
    /// Null unless its rule has `guard`.
    pub guard: Option<Guard>,
    /// Its pods that Kubernetes wants gone, and that the guard keeps.
    #[serde(default)]
    pub leaving: usize,
    /// The most work in each five seconds of the last five minutes, oldest first. Only if asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trend: Vec<Option<f32>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reason {
    /// Stable, for programs.
    pub code: String,
    /// For people. Its wording may change.
    pub text: String,
    pub stage: String,
    pub trouble: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ConsumerDetail {
    #[serde(flatten)]
    pub consumer: Consumer,
    /// The time of the latest pass.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// Tidegate is still starting or has stalled, so nothing here should be acted on.
    pub stale: bool,
    pub target: Target,
    /// The rule's `mode`: `scale` or `observe`.
    pub mode: String,
    /// In the order in which a decision goes through them.
    pub stages: Vec<Stage>,
    /// Unknown ones first, then the deepest.
    pub queues: Vec<Queue>,
    /// Leaving ones first, then failing, pending, silent, fenced and busy.
    pub pods: Vec<Pod>,
    /// Units of each budget that one pod takes.
    pub uses: BTreeMap<String, u32>,
    /// Of the last 24 hours. Null until something has been recorded.
    pub usage: Option<Usage>,
    /// Null unless its rule has `forecast`.
    pub forecast: Option<Forecast>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Target {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Stage {
    pub name: String,
    /// The count as it left this stage.
    pub pods: u32,
}

/// A whole queue, also where several consumers share it. A count that the source cannot tell is null.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Queue {
    pub source: String,
    pub name: String,
    pub group: Option<String>,
    /// Messages that wait for a worker.
    pub ready: Option<f64>,
    /// Delivered and not yet acknowledged.
    pub in_flight: Option<f64>,
    /// Due in the future.
    pub deferred: Option<f64>,
    /// Why it cannot be read.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Pod {
    pub name: String,
    /// `pending`, `starting`, `failing`, `busy`, `idle`, `fenced`, `silent`, `terminating`, or `running` where workers
    /// are not asked.
    pub state: String,
    /// What Kubernetes says of a pod that is `failing` or `pending`.
    pub message: Option<String>,
    /// Tasks that it runs or holds, if it has said.
    pub tasks: Option<u32>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub fenced_since: Option<Timestamp>,
    /// It has the guard's label, and the guard is not down.
    #[serde(default)]
    pub guarded: bool,
    pub leaving: Option<Leaving>,
}
