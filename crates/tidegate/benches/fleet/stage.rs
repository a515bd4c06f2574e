//! The servers, and the fleet on them.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::api::PostParams;
use serde_json::{Value, json};
use tidegate_lab::{
    Cluster, ClusterOptions, Controller, Namespace, PATIENCE, RabbitMq, Tidegate, Vhost, Workload, eventually_eq,
    eventually_within,
};

pub const MAX_PODS: i32 = 20;
const CREATES_AT_ONCE: usize = 32;

#[derive(Clone, Copy, Default, clap::Args)]
pub struct RuleOptions {
    /// Keep the rules as ScalingRules, in place of a file
    #[arg(long)]
    pub in_cluster: bool,
    /// Give every rule `forecast: true`
    #[arg(long)]
    pub forecast: bool,
}

pub struct Stage {
    pub consumers: u32,
    pub rabbit: RabbitMq,
    pub vhost: Vhost,
    pub namespace: Namespace,
    pub tidegate: Tidegate,
    rules: RuleOptions,
    _cluster: Cluster,
}

/// Of a consumer, its queue and its Deployment.
pub fn name(number: u32) -> String {
    format!("consumer-{number}")
}

impl Stage {
    pub async fn set_up(consumers: u32, rules: RuleOptions) -> Self {
        let options = ClusterOptions { api_only: true, ..ClusterOptions::default() };
        let (cluster, rabbit) = tokio::join!(Cluster::start_with(options), RabbitMq::start());
        let (namespace, vhost) = (cluster.namespace().await, rabbit.vhost().await);
        let bare = Tidegate::measured(env!("CARGO_BIN_EXE_tidegate")).namespace(&namespace);
        let store = if rules.in_cluster { "--rules-in-cluster" } else { "--rules=rules.yaml" };
        let tidegate = bare.clone().args([store, "--source", &vhost.url(), "--leader-elect"]);
        let stage = Self { consumers, rabbit, vhost, namespace, tidegate, rules, _cluster: cluster };
        if rules.in_cluster {
            let definitions = bare.write("crds.yaml", bare.output(&["crd"]).await.success());
            stage.namespace.kubectl(&["apply", "--server-side", "-f", &definitions.to_string_lossy()]).await;
            stream::iter(0..consumers).for_each_concurrent(CREATES_AT_ONCE, |number| stage.apply_rule(number, 1)).await;
        } else {
            stage.write_rules(0);
        }
        tokio::join!(stage.vhost.declare_all((0..consumers).map(name)), stage.add_workloads("consumer", consumers));
        stage
    }

    /// Gives a consumer a `min` of 2. Call it for 0, then 1, and so on.
    pub async fn raise_min(&self, number: u32) {
        if self.rules.in_cluster { self.apply_rule(number, 2).await } else { self.write_rules(number + 1) }
    }

    async fn apply_rule(&self, number: u32, min: u32) {
        let mut spec = json!({"min": min, "max": MAX_PODS, "queues": [{"name": name(number), "threshold": 1}]});
        if self.rules.forecast {
            spec["forecast"] = true.into();
        }
        let (version, metadata) = ("tidegate.dev/v1alpha1", json!({"name": name(number)}));
        self.namespace
            .apply(json!({"apiVersion": version, "kind": "ScalingRule", "metadata": metadata, "spec": spec}))
            .await;
    }

    /// The first `raised` consumers have a `min` of 2.
    fn write_rules(&self, raised: u32) {
        let more = if self.rules.forecast { ", forecast: true" } else { "" };
        let rule = |number| {
            let (name, min) = (name(number), if number < raised { 2 } else { 1 });
            format!("- {{name: {name}, min: {min}, max: {MAX_PODS}, queues: [{{name: {name}, threshold: 1}}]{more}}}\n")
        };
        self.tidegate.write("rules.yaml", format!("consumers:\n{}", (0..self.consumers).map(rule).collect::<String>()));
    }

    /// Creates Deployments called `{prefix}-0` and so on, and the pod that each one's controller would.
    pub async fn add_workloads(&self, prefix: &str, count: u32) {
        let (deployments, pods) = (&self.namespace.api::<Deployment>(), &self.namespace.api::<Pod>());
        let create = |number| async move {
            let name = format!("{prefix}-{number}");
            let manifest = Workload::new(&name).pending().manifest();
            let pod = serde_json::from_value(pod_of(&name, &manifest)).expect("a pod");
            let deployment = serde_json::from_value(manifest).expect("a Deployment");
            deployments.create(&PostParams::default(), &deployment).await.expect("create a Deployment");
            pods.create(&PostParams::default(), &pod).await.expect("create a pod");
        };
        stream::iter(0..count).for_each_concurrent(CREATES_AT_ONCE, create).await;
    }

    /// Returns once it leads, and knows every consumer's queue and pod.
    pub async fn start_tidegate(&self) -> Controller {
        let controller = self.tidegate.run().await;
        controller.wait_until_ready().await;
        // It is ready a moment before it leads, and answers 503 in between.
        controller.process().wait_for_log("leading").await;
        self.until_known(&controller, true).await;
        if self.rules.in_cluster {
            self.until_all_are_reported_on().await;
        }
        controller
    }

    async fn until_all_are_reported_on(&self) {
        // The first statuses are written at a bounded rate.
        let limit = PATIENCE + Duration::from_millis(100) * self.consumers;
        let statuses = r#"jsonpath={.items[*].status.conditions[?(@.type=="Healthy")].status}"#;
        eventually_within(limit, "every rule to have a status", async || {
            let statuses = self.namespace.kubectl(&["get", "scalingrules", "-o", statuses]).await;
            statuses.split_whitespace().filter(|status| *status != "Unknown").count() == self.consumers as usize
        })
        .await;
    }

    /// Waits until the last consumer has its pod, and its reading is known, or is not.
    pub async fn until_known(&self, controller: &Controller, known: bool) {
        let last = format!("/api/v1/consumers/{}/{}", self.namespace.name(), name(self.consumers - 1));
        eventually_eq("the last consumer's `known`, and its pods", (Some(known), Some(1)), async || {
            let consumer: Value = serde_json::from_str(&controller.get(&last).await).expect("JSON");
            (consumer["known"].as_bool(), consumer["pods"].as_array().map(Vec::len))
        })
        .await;
    }

    /// How long after the broker's return from a hang, and from a restart, it is read again.
    pub async fn recoveries(&self, controller: &Controller) -> [Duration; 2] {
        let broker = self.rabbit.server();
        let recovery = async || {
            let returned = Instant::now();
            self.until_known(controller, true).await;
            returned.elapsed()
        };
        broker.freeze();
        self.until_known(controller, false).await;
        broker.thaw();
        let from_a_hang = recovery().await;
        broker.stop().await;
        self.until_known(controller, false).await;
        broker.start().await;
        [from_a_hang, recovery().await]
    }
}

fn pod_of(name: &str, deployment: &Value) -> Value {
    let mut pod = deployment["spec"]["template"].clone();
    let replica_set = format!("{name}-5d8f7c9b64");
    pod["metadata"]["name"] = format!("{replica_set}-x7k2p").into();
    pod["metadata"]["labels"]["pod-template-hash"] = "5d8f7c9b64".into();
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": replica_set, "uid": replica_set, "controller": true}]);
    pod
}
