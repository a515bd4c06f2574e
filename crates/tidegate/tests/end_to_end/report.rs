//! `tidegate report` on real Celery workers, across a restart. `./dev bench wait forecast` measures its accuracy.

use serde_json::{Value, json};
use tidegate_lab::{Celery, Cluster, Controller, RabbitMq, Task, Tidegate, eventually, eventually_eq};

#[tokio::test]
async fn the_report_outlives_a_restart_and_state_from_a_later_version_is_set_aside() {
    let (namespace, app) =
        (Cluster::shared().await.namespace().await, Celery::new(RabbitMq::shared().await.vhost().await));
    app.workers("mail").pool("threads").deploy(&namespace).await;
    app.wait_for_workers(1).await;
    let cli = Tidegate::new(env!("CARGO_BIN_EXE_tidegate")).namespace(&namespace);
    let rule = "{name: mail, min: 1, max: 1, wait: 1m, forecast: true, workers: celery, queues: [{name: mail}]}";
    cli.write("rules.yaml", format!("consumers: [{rule}]"));
    let tidegate = cli.clone().args(["--rules", "rules.yaml", "--leader-elect", "--source", &app.broker().url()]);
    let ask = async |controller: &Controller, words: &[&str]| {
        cli.output(&[words, &["--server", &controller.url()]].concat()).await.stdout
    };
    let tasks = async |controller: &Controller| {
        let report = serde_json::from_str::<Value>(&ask(controller, &["report", "-o", "json"]).await);
        report.map_or(Value::Null, |mut report| report["total"]["tasks"].take())
    };

    let first = tidegate.run().await;
    eventually("the worker to answer", async || ask(&first, &["explain", "mail"]).await.contains("idle")).await;
    app.send_all("mail", (0..12).map(|_| Task::seconds(0.3))).await;
    eventually_eq("every task", json!(12), async || tasks(&first).await).await;
    assert!(first.process().stop().await.success());

    let second = tidegate.run().await;
    eventually_eq("the same tasks", json!(12), async || tasks(&second).await).await;
    let explained = ask(&second, &["explain", "mail"]).await;
    assert!(
        explained.contains("Forecast: Expects no burst") && !explained.contains("task time not known"),
        "{explained}"
    );
    let page = cli.write("report.html", "");
    let text = ask(&second, &["report", "mail", "--pod-hour-price", "2", "--html", &page.to_string_lossy()]).await;
    assert!(text.starts_with("From ") && text.contains("ran 12 tasks") && text.contains("SAVING"), "{text}");
    assert!(std::fs::read_to_string(page).unwrap().contains("at 2 a pod-hour"));
    assert!(second.process().stop().await.success());

    // {"version":2}, in gzip and base64.
    let later = "H4sIAAAAAAACA6tWKkstKs7Mz1OyMqoFAPDJHVoNAAAA";
    let stored =
        namespace.kubectl(&["get", "configmaps", "-l", "app.kubernetes.io/component=learned", "-o", "name"]).await;
    let patch = json!({"binaryData": {"state.json.gz": later}}).to_string();
    namespace.kubectl(&["patch", stored.trim(), "-p", &patch]).await;
    let third = tidegate.run().await;
    eventually("a word about it", async || ask(&third, &["status"]).await.contains("it has version 2")).await;
    let kept = async |key: &str| {
        namespace.kubectl(&["get", stored.trim(), "-o", &format!("jsonpath={{.binaryData.{key}}}")]).await
    };
    eventually("a fresh state", async || kept(r"state\.json\.gz").await != later).await;
    assert_eq!((kept(r"set-aside\.json\.gz").await.as_str(), tasks(&third).await), (later, json!(0)));
}

#[tokio::test]
async fn a_span_that_is_not_kept_is_refused_with_the_limit() {
    let refusal = Tidegate::new(env!("CARGO_BIN_EXE_tidegate")).output(&["report", "--since", "91d"]).await;
    assert!(refusal.code == Some(2) && refusal.stderr.contains("90d or less"), "{}", refusal.stderr);
}
