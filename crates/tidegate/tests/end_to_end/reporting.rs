//! What a controller leaves for people to find later: Warning Events, and the history of observed consumers.

use serde_json::Value;
use tidegate_lab::{Postgres, Workload, eventually, throughout};

use crate::site::{A_WHILE, Site, one_for_one};

#[tokio::test]
async fn a_trouble_leaves_one_warning_on_its_workload_and_none_on_an_observed_one() {
    let site = Site::new().await;
    // Their queues do not exist.
    for name in ["mailer", "watched"] {
        site.namespace.apply(Workload::new(name).replicas(1).manifest()).await;
    }
    let _controller = site.with_rules(&one_for_one(&[("mailer", ""), ("watched", ", mode: observe")])).run().await;
    let is_shown = |line: &str| line.contains("Warning") && line.contains("Unknown") && line.contains("tidegate");
    eventually("the Event", async || site.kubectl(&["describe", "deploy/mailer"]).await.lines().any(is_shown)).await;

    let list = ["get", "events", "--field-selector=source=tidegate", "-o=jsonpath={.items[*].involvedObject.name}"];
    throughout(A_WHILE, "that to be the only Event", async || site.kubectl(&list).await == "mailer").await;
}

#[tokio::test]
async fn the_history_shows_what_would_have_been_done_and_keeps_it_through_a_restart() {
    let site = Site::new().await;
    site.consumer("watched", 1, 4).await;
    let tidegate = site.tidegate();
    tidegate.write("rules.yaml", one_for_one(&[("watched", ", mode: observe")]));
    tidegate.output(&["apply", "-f", "rules.yaml"]).await.success();
    let controller = tidegate.run().await;
    let history = async || tidegate.output(&["history", "--server", &controller.url()]).await.stdout;
    eventually("the change", async || history().await.contains("1 -> 4 (observed)")).await;
    assert!(controller.process().stop().await.success());

    tidegate.output(&["delete", "watched"]).await.success();
    let controller = tidegate.run().await;
    let stored = async || {
        let history: Value = serde_json::from_str(&controller.get("/api/v1/history").await).unwrap();
        history["changes"].get(0).cloned()
    };
    let change = eventually("the stored change", stored).await;
    assert_eq!((&change["observed"], &change["to"]), (&true.into(), &4.into()));
    assert!(site.namespace.writes().iter().all(|write| write.saves_learned_state()), "{:?}", site.namespace.writes());
}

#[tokio::test]
async fn the_log_and_the_history_say_what_sql_changed_in_a_rule() {
    let (site, postgres) = tokio::join!(Site::new(), Postgres::shared());
    let database = postgres.database().await;
    site.consumer("mailer", 0, 2).await;
    let tidegate = site.tidegate().env("TIDEGATE_DB", database.url());
    tidegate.write("rules.yaml", one_for_one(&[("mailer", "")]));
    tidegate.output(&["apply", "-f", "rules.yaml"]).await.success();
    let controller = tidegate.run().await;
    site.reaches("mailer", 2).await;
    database.execute("UPDATE tidegate_consumers SET max_pods = 3").await;
    controller.process().wait_for_log("max: 10 -> 3").await;
    let history = tidegate.output(&["history", "--server", &controller.url()]).await.success();
    assert!(history.contains("rule changed: max: 10 -> 3"), "{history}");
    let history: Value = serde_json::from_str(&controller.get("/api/v1/history").await).unwrap();
    assert_eq!(["changes", "rule_changes"].map(|list| history[list].as_array().unwrap().len()), [1, 1]);
}
