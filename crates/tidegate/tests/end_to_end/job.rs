//! The main job: three consumers, scaled by the rows of a team's own SQLite table.

use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};
use tidegate_lab::{ApiRequest, Options, PASSWORD, Prometheus, RabbitMq, Tidegate, Workload, eventually, throughout};

use crate::site::{A_WHILE, Site};

/// A consumer, its queue, that queue's depth and the pods for it.
const JOB: [(&str, &str, usize, i32); 3] =
    [("consumer-x-1", "x-queue-1", 250, 3), ("consumer-x-2", "x-queue-2", 10, 2), ("consumer-y", "y-queue", 5000, 10)];
const TABLE: [&str; 4] = ["--db", "sqlite:consumer_scaling.db", "--rules-table", "scaling_config"];

async fn site() -> Site {
    let site = Site::new().await;
    sql(&site, include_str!("../../../../examples/scaling_config.sql")).await;
    for (consumer, ..) in JOB {
        site.namespace.apply(Workload::new(consumer).pending().manifest()).await;
    }
    site
}

async fn fill_queues(site: &Site) {
    for (_, queue, depth, _) in JOB {
        site.vhost.declare(queue).await;
        site.vhost.publish(queue, depth).await;
    }
}

async fn sql(site: &Site, statements: &str) {
    let url = format!("sqlite:{}?mode=rwc", site.bare.dir().join("consumer_scaling.db").display());
    let mut database = SqliteConnection::connect(&url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut database).await.unwrap();
    database.close().await.unwrap();
}

fn reading(site: &Site, source: &str) -> Tidegate {
    site.bare.clone().args(TABLE).args(["--source", source])
}

async fn is_done(site: &Site) {
    for (consumer, _, _, pods) in JOB {
        site.reaches(consumer, pods).await;
    }
}

async fn plan(tidegate: &Tidegate) -> Value {
    serde_json::from_str(&tidegate.output(&["plan", "-o", "json"]).await.success()).unwrap()
}

#[tokio::test]
async fn rabbitmq_depths_scale_each_consumer_by_its_row() {
    let site = site().await;
    fill_queues(&site).await;
    let controller = reading(&site, &site.vhost.url()).run().await;
    is_done(&site).await;
    let event = "Scaled from 1 to 10: wants 25 for 5000 messages in y-queue; held to 10 by max";
    eventually("the Event", async || site.kubectl(&["describe", "deploy/consumer-y"]).await.contains(event)).await;

    for max in [20, 4] {
        sql(&site, &format!("UPDATE scaling_config SET max_pods = {max} WHERE consumer_name = 'consumer-y'")).await;
        site.reaches("consumer-y", max).await;
    }
    is_at_rest(&site, 5).await;
    assert_eq!(site.namespace.replicas("consumer-x-1").await, 3);

    assert!(controller.process().stop().await.success());
    assert_eq!(site.namespace.replicas("consumer-y").await, 4);
    assert!(!controller.process().log().contains(PASSWORD));
}

/// After this many changes, each with its Event, nothing is asked of the API server but watches and one last save.
async fn is_at_rest(site: &Site, changes: usize) {
    let events = || site.namespace.writes().iter().filter(|write| write.resource == "events").count();
    eventually("an Event for each change", async || events() == changes).await;
    // A change of rules prompts a look for KEDA a moment later, and so does an HPA that another test creates.
    let is_routine = |request: &ApiRequest| {
        request.verb == "watch" || request.saves_learned_state() || request.resource == "scaledobjects"
    };
    let requests = || site.namespace.requests().into_iter().filter(|it| !is_routine(it)).collect::<Vec<_>>();
    let before = requests().len();
    throughout(2 * A_WHILE, "no request is made", async || {
        let since = requests().split_off(before);
        if since.is_empty() { Ok(()) } else { Err(since) }
    })
    .await;
}

#[tokio::test]
async fn prometheus_serves_as_the_queues() {
    let (site, prometheus) = tokio::join!(site(), Prometheus::start());
    for (_, queue, depth, _) in JOB {
        prometheus.exporter().set(&format!(r#"queue_depth{{queue="{queue}"}}"#), depth as f64);
    }
    let _controller = reading(&site, &prometheus.url()).run().await;
    is_done(&site).await;
}

#[tokio::test]
async fn the_metric_of_rabbitmqs_own_plugin_serves_as_the_queues() {
    let site = site().await;
    fill_queues(&site).await;
    let plugin = Prometheus::job("rabbitmq", RabbitMq::shared().await.metrics_address(), "/metrics/per-object");
    let prometheus = Prometheus::start_with(Options { config: vec![plugin], ..Options::default() }).await;
    let query = format!(r#"sum(rabbitmq_queue_messages{{vhost="{}",queue="$queue"}})"#, site.vhost.name());
    let _controller = reading(&site, &format!("{}?queue_query={query}", prometheus.url())).run().await;
    is_done(&site).await;
}

#[tokio::test]
async fn a_plan_and_a_dry_run_decide_the_same_and_write_nothing() {
    let site = site().await;
    fill_queues(&site).await;
    let tidegate = reading(&site, &site.vhost.url());
    // On a busy machine, a plan's one reading can run out of time.
    let is_whole = |plan: &Value| plan["problems"] == json!([]);
    let plan = eventually("a whole reading", async || Some(plan(&tidegate).await).filter(is_whole)).await;
    let desired: Vec<_> = plan["consumers"].as_array().unwrap().iter().map(|it| &it["desired"]).collect();
    assert_eq!(desired, [3, 2, 10]);
    let reasons = json!([
        {"code": "demand", "text": "wants 25 for 5000 messages in y-queue"},
        {"code": "max", "text": "held to 10 by max"},
    ]);
    let namespace = site.namespace.name();
    let expected = json!({"namespace": namespace, "name": "consumer-y", "current": 1, "desired": 10, "known": true, "reasons": reasons});
    assert_eq!(plan["consumers"][2], expected);

    let controller = tidegate.args(["--dry-run"]).run().await;
    assert_eq!(site.reason(&controller, "consumer-y", "max").await, "held to 10 by max");
    controller.process().wait_for_log("would scale").await;
    assert!(controller.process().stop().await.success());
    assert_eq!(site.namespace.writes(), []);
}

#[tokio::test]
async fn each_bad_row_is_named_and_the_others_go_on() {
    let site = site().await;
    fill_queues(&site).await;
    site.consumer("no-queue", 2, 0).await;
    let bad = "('zero', 'y-queue', 0, 1, 5), ('upside-down', 'y-queue', 1, 9, 2), ('null', 'y-queue', 1, 1, NULL),
        ('no-deployment', 'no-queue', 1, 1, 5), ('no-queue', 'typo', 1, 1, 5)";
    sql(&site, &format!("INSERT INTO scaling_config VALUES {bad}")).await;
    let tidegate = reading(&site, &site.vhost.url());
    let controller = tidegate.run().await;
    is_done(&site).await;

    let is_read = |plan: &Value| plan["consumers"][2]["known"] == true;
    let plan = eventually("a reading", async || Some(plan(&tidegate).await).filter(is_read)).await;
    let problems: Vec<_> = plan["problems"].as_array().unwrap().iter().map(|it| it["text"].as_str().unwrap()).collect();
    let expected = [
        ["zero", "threshold"],
        ["upside-down", "min_pods"],
        ["null", "max_pods"],
        ["no-deployment", "does not exist; create it"],
        ["no-queue", "typo"],
    ];
    for words in expected {
        assert!(problems.iter().any(|text| words.iter().all(|word| text.contains(word))), "{words:?} in {problems:#?}");
        controller.process().wait_for_log(words[1]).await;
    }
    assert_eq!(site.namespace.replicas("no-queue").await, 2);

    sql(&site, "UPDATE scaling_config SET threshold = 0 WHERE consumer_name = 'consumer-x-1'").await;
    eventually("the row to be refused", async || controller.get("/api/v1/status").await.contains("consumer-x-1")).await;
    site.vhost.publish("x-queue-1", 150).await;
    site.reaches("consumer-x-1", 4).await;
}

#[tokio::test]
async fn a_wrong_password_is_named_but_not_shown_and_shrinks_nothing() {
    let site = site().await;
    site.namespace.scale("consumer-y", 7).await;
    let tidegate = reading(&site, &site.vhost.url().replace(PASSWORD, "wr0ng-s3cret"));
    let plan = plan(&tidegate).await;
    let consumer = &plan["consumers"][2];
    assert_eq!((&consumer["desired"], &consumer["known"]), (&json!(7), &json!(false)));

    let controller = tidegate.run().await;
    eventually("the cause", async || site.reason(&controller, "consumer-y", "unknown").await.contains("password"))
        .await;
    site.reaches("consumer-x-2", 2).await;
    assert_eq!(site.namespace.replicas("consumer-y").await, 7);
    let status = async || Some(controller.get("/api/v1/status").await).filter(|page| page.contains("password"));
    let status = eventually("the source's health", status).await;
    let said = [plan.to_string(), controller.process().log(), status];
    assert!(said.iter().all(|text| text.contains("password") && !text.contains("wr0ng")), "{said:#?}");
}
