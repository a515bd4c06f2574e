//! Plays the recorded metric values to the real HPA controller again, at its own pace of one sync in 15 s.
//!
//! A pure test holds the simulator's model to the recording; this holds the recording to Kubernetes. With `--record`
//! it stores what Kubernetes did instead. The metric is a queue's depth, served by Tidegate's metrics API.

#![expect(clippy::unwrap_used, reason = "a benchmark that cannot run has failed")]

use std::process::ExitCode;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use serde_json::{Value, json};
use tidegate_lab::{Cluster, ClusterOptions, Namespace, RabbitMq, Tidegate, Vhost, Workload, eventually, free_address};

const RECORDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../sim/tests/sim/hpa_recording.json");

fn autoscaler(case: &Value) -> Value {
    let name = &case["name"];
    let mut spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "minReplicas": case["min"],
        "maxReplicas": case["max"],
        "metrics": [{"type": "External", "external": {
            "metric": {"name": "tidegate-work", "selector": {"matchLabels": {"consumer": name}}},
            "target": {"type": "AverageValue", "averageValue": case["target"].to_string()},
        }}],
    });
    for (side, direction) in [("up", "scaleUp"), ("down", "scaleDown")] {
        if let Some(seconds) = case["behavior"].get(format!("{side}_window")) {
            spec["behavior"][direction]["stabilizationWindowSeconds"] = seconds.clone();
        }
        if let Some(pods) = case["behavior"].get(format!("{side}_step")) {
            spec["behavior"][direction]["policies"] = json!([{"type": "Pods", "value": pods, "periodSeconds": 15}]);
        }
    }
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name}, "spec": spec})
}

/// The replica count after each sync. The next value is put in place as soon as the status shows a sync, so no two
/// values in a row may give the same average.
async fn play(case: &Value, namespace: &Namespace, vhost: &Vhost) -> Value {
    let name = case["name"].as_str().unwrap();
    let autoscalers = namespace.api::<HorizontalPodAutoscaler>();
    let (mut replicas, mut seen) = (Vec::new(), None);
    for value in case["values"].as_array().unwrap() {
        vhost.purge(name).await;
        vhost.publish(name, value.as_u64().unwrap() as usize).await;
        if replicas.is_empty() {
            namespace.apply(autoscaler(case)).await;
        }
        seen = eventually("the next sync", async || {
            let metrics = autoscalers.get(name).await.unwrap().status.and_then(|status| status.current_metrics);
            let metric = metrics.and_then(|metrics| metrics.first()?.external.clone());
            (metric.is_some() && metric != seen).then_some(metric)
        })
        .await;
        replicas.push(namespace.replicas(name).await);
    }
    json!(replicas)
}

async fn register_metrics_api(cluster: &Cluster, namespace: &Namespace, tidegate: &Tidegate, port: u16) {
    let service = json!({"type": "ExternalName", "externalName": "localhost"});
    namespace
        .apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "metrics"}, "spec": service}))
        .await;
    let api_service = json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": "v1beta1.external.metrics.k8s.io"},
        "spec": {
            "group": "external.metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
            "service": {"namespace": namespace.name(), "name": "metrics", "port": port}, "insecureSkipTLSVerify": true,
        },
    });
    let file = tidegate.write("api-service.json", api_service.to_string());
    assert!(cluster.kubectl().args(["apply", "-f"]).arg(&file).output().unwrap().status.success());
    assert!(
        cluster
            .kubectl()
            .args(["wait", "--for=condition=Available", "-f"])
            .arg(file)
            .output()
            .unwrap()
            .status
            .success()
    );
}

#[tokio::main]
async fn main() -> ExitCode {
    let mut cases: Vec<Value> = serde_json::from_str(&std::fs::read_to_string(RECORDING).unwrap()).unwrap();
    let options = ClusterOptions { hpa: true, ..Default::default() };
    let (cluster, rabbit) = tokio::join!(Cluster::start_with(options), RabbitMq::start());
    let (namespace, vhost) = (cluster.namespace().await, rabbit.vhost().await);
    let mut consumers = Vec::new();
    for case in &cases {
        let (name, start) = (case["name"].as_str().unwrap(), case["start"].as_i64().unwrap());
        vhost.declare(name).await;
        namespace.apply(Workload::new(name).pending().replicas(start as i32).manifest()).await;
        consumers.push(
            json!({"name": name, "mode": "observe", "min": 0, "max": 1, "queues": [{"name": name, "threshold": 1}]}),
        );
    }
    let address = free_address();
    let tidegate = Tidegate::measured(env!("CARGO_BIN_EXE_tidegate")).namespace(&namespace);
    tidegate.write("rules.json", json!({"consumers": consumers}).to_string());
    let tidegate =
        tidegate.args(["--rules", "rules.json", "--source", &vhost.url(), "--metrics-api", &address.to_string()]);
    let controller = tidegate.run().await;
    controller.wait_until_ready().await;
    register_metrics_api(&cluster, &namespace, &tidegate, address.port()).await;

    let played = futures::future::join_all(cases.iter().map(|case| play(case, &namespace, &vhost))).await;
    let mut all_agree = true;
    for (case, real) in cases.iter_mut().zip(played) {
        let agrees = case["replicas"] == real;
        println!("{}: {}", case["name"], if agrees { "PASS" } else { "FAIL" });
        println!("  values    {}\n  recorded  {}\n  now       {real}", case["values"], case["replicas"]);
        all_agree &= agrees;
        case["replicas"] = real;
    }
    if std::env::args().any(|argument| argument == "--record") {
        let lines: Vec<_> = cases.iter().map(Value::to_string).collect();
        std::fs::write(RECORDING, format!("[\n{}\n]\n", lines.join(",\n"))).unwrap();
        println!("recorded");
        return ExitCode::SUCCESS;
    }
    if all_agree { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
