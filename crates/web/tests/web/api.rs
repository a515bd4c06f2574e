use serde_json::{Value, json};
use tidegate_core::reading::{Depth, Reading};
use tidegate_web::Role;

use crate::scene::{MARKUP, Scene, column};

#[tokio::test]
async fn a_starting_controller_is_healthy_but_not_ready() {
    let scene = Scene::empty().await;
    assert_eq!((scene.get("/healthz").await.0, scene.get("/readyz").await.0), (200, 503));
    scene.shared.lock().ready = true;
    assert_eq!(scene.get("/readyz").await.0, 200);
}

#[tokio::test]
async fn status_adds_the_fleet_up() {
    let status = Scene::usual().await.api("status").await;
    let totals = json!({"consumers": 3, "trouble": 1, "rejected": 0, "unknown": 1, "work": 44.0, "current": 5, "ready": 5, "desired": 21, "fenced": 1, "leaving": 0});
    assert_eq!(status["totals"], totals);
    let consumers = json!([{"namespace": "jobs", "name": "indexer", "held": 4, "wanted": 2}]);
    let budget =
        json!({"name": "search", "limit": 10, "used": 4, "wanted": 2, "consumers": consumers, "consumer_count": 1});
    assert_eq!(status["budgets"], json!([budget]));
    assert_eq!(column(&status["sources"], "sweep_seconds"), json!([0.004]));
}

#[tokio::test]
async fn the_list_puts_trouble_first_and_can_be_searched_and_cut() {
    let scene = Scene::usual().await;
    for (query, total, names) in [
        ("", 3, json!(["webhooks", "indexer", "mailer"])),
        ("offset=1&limit=1", 3, json!(["indexer"])),
        ("search=ONERROR+jobs/", 1, json!(["mailer"])),
        ("search=draining", 1, json!(["indexer"])),
        ("name=index", 0, json!([])),
        ("namespace=other", 0, json!([])),
    ] {
        let list = scene.api(&format!("consumers?{query}")).await;
        assert_eq!((&list["total"], column(&list["consumers"], "name")), (&json!(total), names), "{query}");
    }
}

#[tokio::test]
async fn a_consumer_shows_each_stage_its_queues_and_its_pods() {
    let scene = Scene::usual().await;
    let mailer = scene.api("consumers/jobs/mailer").await;
    assert_eq!(column(&mailer["stages"], "pods"), json!([42, 42, 42, 42, 20, 20, 20]));
    assert_eq!(column(&mailer["reasons"], "code"), json!(["demand", "max"]));
    let queue = json!({
        "source": "default", "name": MARKUP, "group": null, "ready": 40.0, "in_flight": 2.0, "deferred": 7.0, "error": null,
    });
    assert_eq!(mailer["queues"], json!([queue]));
    assert_eq!(column(&scene.api("consumers/jobs/indexer").await["pods"], "state"), json!(["fenced", "busy"]));

    let blind = &scene.api("consumers/jobs/webhooks").await["queues"][0];
    assert_eq!((&blind["ready"], &blind["error"]), (&Value::Null, &json!("the broker refused the password")));
}

#[tokio::test]
async fn a_workload_that_cannot_be_seen_is_told_from_one_at_zero() {
    let mut scene = Scene::usual().await;
    scene.hide("mailer");
    scene.pass();
    assert_eq!(scene.api("consumers/jobs/mailer").await["visible"], false);
    assert_eq!(scene.api("consumers/jobs/webhooks").await["visible"], true);
    let timeline = scene.api("consumers/jobs/mailer/timeline").await;
    let latest = timeline["points"].as_array().unwrap().last().unwrap();
    assert!(latest["current"].is_null() && latest["desired"].is_null(), "{latest}");
}

#[tokio::test]
async fn a_timeline_has_a_point_for_each_change_and_none_for_rest() {
    let mut scene = Scene::usual().await;
    scene.read("hooks", Reading::Queue(Depth::new(3.0, 0.0)));
    (0..10).for_each(|_| scene.pass());
    let all = scene.api("consumers/jobs/webhooks/timeline").await;
    assert_eq!(column(&all["points"], "work"), json!([null, 3.0]));
    let recent = scene.api("consumers/jobs/webhooks/timeline?seconds=2").await;
    assert_eq!(column(&recent["points"], "desired"), json!([3]));
    assert_eq!(column(&scene.api("timeline?seconds=2").await["points"], "work"), json!([47.0]));
}

#[tokio::test]
async fn history_is_newest_first_and_outlives_a_rule() {
    let scene = Scene::usual().await;
    scene.record_change("indexer", 2, 1);
    scene.set_rules(Vec::new());
    for (query, to) in [("", json!([1, 20])), ("limit=1", json!([1])), ("namespace=jobs&name=mailer", json!([20]))] {
        assert_eq!(column(&scene.api(&format!("history?{query}")).await["changes"], "to"), to, "{query}");
    }
}

#[tokio::test]
async fn a_bad_request_is_told_what_is_wrong_in_json() {
    let scene = Scene::usual().await;
    for (path, status, hint) in [
        ("consumers?limit=-1", 400, "limit"),
        ("consumers?serach=a", 400, "`search`"),
        (&format!("consumers?search={}", "a".repeat(201)), 400, "200 characters"),
        ("consumers/jobs/%FF", 400, "UTF-8"),
        ("consumers/jobs/a%2Fb", 404, "jobs/a/b"),
        ("consumers/jobs/nobody/timeline", 404, "jobs/nobody"),
        ("nothing", 404, "openapi.json"),
    ] {
        let (got, body) = scene.get(&format!("/api/v1/{path}")).await;
        let error = serde_json::from_str::<Value>(&body).unwrap()["error"].to_string();
        assert!(got == status && error.contains(hint), "{path}: {got} {error}");
    }
    let written = tidegate_lab::http().delete(scene.url("/api/v1/consumers/jobs/mailer")).send().await.unwrap();
    assert_eq!(written.status(), 405);
}

#[tokio::test]
async fn every_documented_path_answers_and_every_schema_is_defined() {
    let scene = Scene::usual().await;
    let document = scene.api("openapi.json").await;
    let paths = document["paths"].as_object().unwrap();
    assert_eq!(paths.len(), 7);
    for path in paths.keys() {
        assert_eq!(scene.get(&path.replace("{namespace}", "jobs").replace("{name}", "mailer")).await.0, 200, "{path}");
        assert!(
            include_str!("../../../../docs/reference/api.md").contains(&format!("`{path}`")),
            "docs/reference/api.md lacks {path}"
        );
    }
    for reference in document.to_string().split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name}");
    }
}

#[tokio::test]
async fn a_follower_answers_with_the_leaders_view_but_its_own_metrics() {
    let leader = Scene::usual().await;
    leader.shared.lock().role = Role::Leader { identity: "tidegate-0".into() };
    let follower = Scene::following(Some(leader.address)).await;
    for path in ["/api/v1/status", "/api/v1/consumers?search=mail", "/api/v1/consumers/jobs/a%2Fb"] {
        assert_eq!(follower.get(path).await, leader.get(path).await, "{path}");
    }
    let metrics = follower.get("/metrics").await.1;
    assert!(metrics.contains("tidegate_leader 0") && !metrics.contains("consumer"), "{metrics}");
}

#[tokio::test]
async fn a_follower_that_cannot_ask_says_who_leads() {
    let follower = Scene::following(None).await;
    let other = Scene::following(Some(follower.address)).await;
    let hangs_up = tidegate_lab::Proxy::to(other.address);
    hangs_up.cut();
    for (leader, hint) in [
        (None, "no replica leads".to_owned()),
        (
            Some(hangs_up.address()),
            format!(
                "tidegate-0 leads, and this replica could not ask it (could not reach Tidegate at http://{}",
                hangs_up.address()
            ),
        ),
        (Some(other.address), "the lead is changing hands".to_owned()),
    ] {
        follower.follow(leader);
        let (status, body) = follower.get("/api/v1/status").await;
        assert!(status == 503 && body.contains(&hint), "{status} {body}");
    }
}
