//! `wait` with real Celery workers: it learns from them, or from their broker, and lets a backlog stand.

use tidegate_lab::{Broker, Celery, Cluster, RabbitMq, Redis, Task, Tidegate, eventually, eventually_eq};

async fn learns_and_lets_a_backlog_stand(broker: impl Into<Broker>, workers: &str) {
    let (namespace, app) = (Cluster::shared().await.namespace().await, Celery::new(broker));
    app.workers("mail").pool("threads").concurrency(2).deploy(&namespace).await;
    app.wait_for_workers(1).await;
    let tidegate = Tidegate::new(env!("CARGO_BIN_EXE_tidegate")).namespace(&namespace);
    let rules = |max| {
        format!("consumers: [{{name: mail, min: 1, max: {max}, wait: 10m, queues: [{{name: mail}}], {workers}}}]")
    };
    tidegate.write("rules.yaml", rules(1));
    let controller = tidegate.clone().args(["--rules", "rules.yaml", "--source", &app.broker().url()]).run().await;
    let explained = async |wanted: fn(&str) -> bool| {
        let text = tidegate.output(&["explain", "mail", "--server", &controller.url()]).await.stdout;
        if wanted(&text) { Ok(()) } else { Err(text) }
    };

    app.send_all("mail", (0..8).map(|_| Task::held())).await;
    let falls_back = |text: &str| text.contains("wants 4 for 8") && text.contains("cannot keep to the wait of 10m");
    eventually("one slot for each task, and a word about max", async || explained(falls_back).await).await;

    app.release_all();
    app.send_all("mail", (0..300).map(|_| Task::seconds(0.5))).await;
    let learned = |text: &str| text.contains("wants 1 for a wait of 10m");
    eventually("an estimate that one pod will do", async || explained(learned).await).await;

    tidegate.write("rules.yaml", rules(3).replace("10m", "10s"));
    eventually_eq("pods for a tighter goal", 3, async || namespace.replicas("mail").await).await;
    assert!(app.truth().interrupted().is_empty());
}

#[tokio::test]
async fn it_learns_from_the_workers_on_redis() {
    learns_and_lets_a_backlog_stand(Redis::shared().await.database(), "workers: celery").await;
}

#[tokio::test]
async fn it_learns_from_rabbitmq_alone() {
    learns_and_lets_a_backlog_stand(RabbitMq::shared().await.vhost().await, "").await;
}
