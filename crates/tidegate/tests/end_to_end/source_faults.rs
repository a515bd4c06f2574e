//! While a source hangs or is stopped, its consumer keeps its pods, the others go on, and it recovers unaided.

use std::time::Duration;

use serde_json::{Value, json};
use tidegate_lab::{
    Cluster, Controller, Namespace, Postgres, Prometheus, RabbitMq, Redis, Server, Tidegate, eventually, eventually_eq,
    throughout,
};

/// With no scale-down window, one false zero would be enough to lose a pod.
fn rule(name: &str) -> Value {
    let queues = json!([{"name": "jobs", "source": name, "threshold": 1}]);
    json!({"name": name, "min": 0, "max": 50, "queues": queues, "scale_down": {"window": "0s"}})
}

async fn until_source(controller: &Controller, name: &str, works: bool) {
    eventually(&format!("source {name} to show as working: {works}"), async || {
        let status: Value = serde_json::from_str(&controller.get("/api/v1/status").await).unwrap();
        status["sources"]
            .as_array()
            .unwrap()
            .iter()
            .any(|source| source["name"] == name && source["error"].is_null() == works)
    })
    .await;
}

async fn until_replicas(namespace: &Namespace, name: &str, replicas: i32) {
    eventually_eq(&format!("the replicas of {name}"), replicas, async || namespace.replicas(name).await).await;
}

#[tokio::test]
async fn nothing_shrinks_while_sources_hang_or_are_stopped_and_the_rest_goes_on() {
    let (cluster, rabbit, prometheus, redis, postgres) =
        tokio::join!(Cluster::shared(), RabbitMq::start(), Prometheus::start(), Redis::start(), Postgres::start());
    let (namespace, vhost, bystander) =
        (cluster.namespace().await, rabbit.vhost().await, RabbitMq::shared().await.vhost().await);
    let (list, table) = (redis.database(), postgres.database().await);
    vhost.declare("jobs").await;
    vhost.publish("jobs", 3).await;
    bystander.declare("jobs").await;
    prometheus.exporter().set(r#"queue_depth{queue="jobs"}"#, 3.0);
    list.query::<u32>(&["LPUSH", "jobs", "{}", "{}", "{}"]).await;
    list.query::<String>(&["SAVE"]).await;
    table.execute("CREATE TABLE jobs AS SELECT generate_series(1, 3) AS id").await;

    let faulty: [(&str, &Server); 4] = [
        ("rabbitmq", rabbit.server()),
        ("prometheus", prometheus.server()),
        ("redis", redis.server()),
        ("postgres", postgres.server()),
    ];
    let names = faulty.map(|(name, _)| name);
    let tidegate = Tidegate::new(env!("CARGO_BIN_EXE_tidegate")).namespace(&namespace);
    let sources = json!({
        "rabbitmq": vhost.url(), "prometheus": prometheus.url(), "redis": list.url(), "bystander": bystander.url(),
        "postgres": {"url": table.url(), "queries": {"jobs": "SELECT count(*) FROM jobs"}},
    });
    tidegate.write("config.yaml", json!({"sources": sources}).to_string());
    let mut rules = Vec::new();
    for name in names.into_iter().chain(["bystander"]) {
        namespace.deployment(name, 0).await;
        rules.push(rule(name));
    }
    tidegate.write("rules.json", json!({"consumers": rules}).to_string());
    let controller = tidegate.args(["--config", "config.yaml", "--rules", "rules.json"]).run().await;
    for name in names {
        until_replicas(&namespace, name, 3).await;
    }
    let scales = || namespace.writes().into_iter().filter(|write| names.contains(&&*write.name)).count();
    let scales_before = scales();

    let mut bystander_work = 0;
    let mut while_blind = async || {
        for name in names {
            until_source(&controller, name, false).await;
        }
        bystander_work += 2;
        bystander.publish("jobs", 2).await;
        until_replicas(&namespace, "bystander", bystander_work).await;
        throughout(Duration::from_secs(1), "no write to a blind consumer", async || scales() == scales_before).await;
    };
    let recovered = async || {
        for name in names {
            until_source(&controller, name, true).await;
        }
    };

    faulty.iter().for_each(|(_, server)| server.freeze());
    while_blind().await;
    faulty.iter().for_each(|(_, server)| server.thaw());
    recovered().await;

    futures::future::join_all(faulty.map(|(_, server)| server.stop())).await;
    while_blind().await;
    futures::future::join_all(faulty.map(|(_, server)| server.start())).await;
    recovered().await;
    assert_eq!(scales(), scales_before);

    vhost.purge("jobs").await;
    prometheus.exporter().set(r#"queue_depth{queue="jobs"}"#, 0.0);
    list.query::<u32>(&["DEL", "jobs"]).await;
    table.execute("DELETE FROM jobs").await;
    for name in names {
        until_replicas(&namespace, name, 0).await;
    }
}
