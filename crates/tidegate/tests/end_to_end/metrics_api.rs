//! The real HPA controller, fed through the real API server by the manifests of docs/guides/metrics-api.md.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::json;
use tidegate_lab::{
    ApiRequest, Celery, Cluster, ClusterOptions, Namespace, RabbitMq, Task, Tidegate, eventually, eventually_eq,
    free_address, throughout,
};

const PAGE: &str = include_str!("../../../../docs/guides/metrics-api.md");

fn tidegate() -> Tidegate {
    Tidegate::new(env!("CARGO_BIN_EXE_tidegate"))
}

/// The page's YAML block that holds this text.
fn example(holding: &str) -> String {
    let mut blocks = PAGE.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.find(|block| block.contains(holding)).unwrap().to_owned()
}

/// What kubectl printed: its result, or else its error.
async fn kubectl(cluster: &Cluster, namespace: &Namespace, arguments: &[&str]) -> Result<String, String> {
    let mut command = tokio::process::Command::from(cluster.kubectl());
    let output = command.args(["--namespace", namespace.name()]).args(arguments).output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

async fn register(cluster: &Cluster, namespace: &Namespace, server: SocketAddr) {
    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "tidegate"},
        "spec": {"type": "ExternalName", "externalName": "localhost"},
    });
    namespace.apply(service).await;
    let api_service = example("kind: APIService")
        .replace("namespace: tidegate", &format!("namespace: {}", namespace.name()))
        .replace("8643", &server.port().to_string());
    for manifest in [api_service, example("kind: HorizontalPodAutoscaler")] {
        let file = tidegate().write("manifest.yaml", manifest);
        kubectl(cluster, namespace, &["apply", "-f", file.to_str().unwrap()]).await.unwrap();
    }
}

#[tokio::test]
async fn an_hpa_follows_a_celery_queue_through_a_follower_and_holds_when_it_is_unknown() {
    let flags =
        ["--horizontal-pod-autoscaler-sync-period=1s", "--horizontal-pod-autoscaler-downscale-stabilization=1s"];
    let options = ClusterOptions { hpa: true, controller_flags: flags.map(String::from).into(), ..Default::default() };
    let (cluster, rabbit) = tokio::join!(Cluster::start_with(options), RabbitMq::shared());
    let (namespace, vhost) = tokio::join!(cluster.namespace(), rabbit.vhost());
    vhost.declare("reports").await;
    let broker = tidegate_lab::Proxy::to(rabbit.server().address());
    let replica = tidegate().namespace(&namespace).args(["--source", &broker.reroute(&vhost.url())]);
    replica.write("rules.yaml", example("mode: observe"));
    let replica = replica.args(["--rules", "rules.yaml", "--leader-elect"]);
    let app = Celery::new(vhost);
    app.workers("reports").replicas(10).pool("threads").deploy(&namespace).await;

    let leader = replica.clone().args(["--identity", "first"]).run().await;
    eventually("a leader", async || leader.get("/metrics").await.contains("tidegate_leader 1")).await;
    let address = free_address();
    let _follower = replica.args(["--identity", "second", "--metrics-api", &address.to_string()]).run().await;
    register(&cluster, &namespace, address).await;
    let replicas = async || namespace.replicas("reports").await;

    app.send_all("reports", (0..15).map(|_| Task::held())).await;
    eventually_eq("replicas for 15 tasks", 15, replicas).await;
    app.send_all("reports", (0..25).map(|_| Task::held())).await;
    eventually_eq("replicas for 40 tasks", 20, replicas).await;
    let wanted = format!(
        "/apis/external.metrics.k8s.io/v1beta1/namespaces/{}/tidegate-desired-pods?labelSelector=consumer=reports",
        namespace.name()
    );
    let answer = kubectl(&cluster, &namespace, &["get", "--raw", &wanted]).await.unwrap();
    assert!(answer.contains(r#""value":"20""#), "{answer}");

    broker.cut();
    eventually("the HPA to give the cause", async || {
        let described = kubectl(&cluster, &namespace, &["describe", "hpa", "reports"]).await?;
        if described.contains("the work of reports is unknown") { Ok(()) } else { Err(described) }
    })
    .await;
    app.release_all();
    throughout(Duration::from_secs(3), "the HPA holds", async || replicas().await == 20).await;
    broker.mend();
    eventually_eq("replicas for no task", 10, replicas).await;

    let writes = namespace.writes();
    let is_its_own = |write: &ApiRequest| write.saves_learned_state() || write.resource == "leases";
    assert!(!writes.is_empty() && writes.iter().all(is_its_own), "{writes:#?}");
}

#[tokio::test]
async fn bad_certificate_flags_stop_it_at_the_start() {
    let namespace = Cluster::shared().await.namespace().await;
    let tidegate = tidegate().namespace(&namespace).args(["--listen", "127.0.0.1:0", "--metrics-api", "127.0.0.1:0"]);
    tidegate.write("nonsense.pem", "nonsense");
    for (flags, code, hint) in [
        ("--metrics-api-cert-file nonsense.pem", 2, "--metrics-api-key-file"),
        ("--metrics-api-client-ca-file nonsense.pem", 2, "--metrics-api-allowed-name"),
        ("--metrics-api-cert-file absent.pem --metrics-api-key-file nonsense.pem", 1, "cannot read absent.pem"),
        (
            "--metrics-api-cert-file nonsense.pem --metrics-api-key-file nonsense.pem",
            1,
            "certificate is not in PEM form",
        ),
        ("--metrics-api-client-ca-file nonsense.pem --metrics-api-allowed-name a", 1, "CA is not in PEM form"),
    ] {
        let output = tidegate.clone().args(flags.split(' ')).output(&["run"]).await;
        assert!(output.code == Some(code) && output.stderr.contains(hint), "{flags}: {output:?}");
    }
}
