//! Waits, savings and forecasts, in the API, the metrics and the report's page.

use serde_json::json;
use tidegate_web::{model, report};

use crate::scene::{MARKUP, Scene};

#[tokio::test]
async fn the_report_has_each_consumer_and_the_total_and_leads_with_a_sentence() {
    let mut scene = Scene::usual().await;
    scene.add_hourly_bursts();
    let all = scene.api("report?pod_hour_price=0.5").await;
    let batch = all["consumers"].as_array().unwrap().iter().find(|it| it["name"] == "batch").unwrap();
    assert_eq!([&batch["tasks"], &batch["peak_pods"], &batch["met_goal"]], [&json!(16), &json!(2), &json!(0.5)]);
    assert_eq!(all["total"]["tasks"], 16);
    assert!(
        all["notes"].to_string().contains("worked out")
            && all["notes"].to_string().contains("3 consumers are left out")
    );

    let expected = "From 2027-01-15 08:00 to 2027-01-15 12:00 UTC, 1 consumer ran 16 tasks on 0.13 pod-hours, 98% less than \
                    the 8.00 of a fixed fleet at its peak, which saves 3.93 at 0.5 a pod-hour; 50% of the tasks with a \
                    goal started within it.";
    assert_eq!(scene.api("report?name=batch&pod_hour_price=0.5").await["headline"], expected);
    assert_eq!(scene.api("report?name=batch&seconds=3000").await["total"]["tasks"], 4);
    assert_eq!(scene.api("report?namespace=other").await["headline"], "Nothing has been recorded for this period.");
    for price in ["-1", "NaN", "inf", "cheap"] {
        assert_eq!(scene.get(&format!("/api/v1/report?pod_hour_price={price}")).await.0, 400, "{price}");
    }
}

#[tokio::test]
async fn a_consumer_shows_its_next_burst_and_its_record() {
    let mut scene = Scene::usual().await;
    scene.add_hourly_bursts();
    let expected = "Expects about 4 tasks at 2027-01-15T12:00:07Z, as every 1h, for 4 pods. Of 4 bursts seen, 2 had pods \
                    ready; 0 expected ones did not come.";
    assert_eq!(scene.api("consumers/jobs/batch").await["forecast"]["text"], expected);
    let plain = scene.api("consumers/jobs/mailer").await;
    assert!(
        plain["forecast"].is_null() && plain["usage"]["tasks"].is_null() && plain["usage"]["pod_hours"].is_number()
    );
}

#[tokio::test]
async fn the_metrics_have_histograms_and_counters_only_where_tasks_are_seen_to_end() {
    let mut scene = Scene::usual().await;
    scene.add_hourly_bursts();
    let scrape = scene.get("/metrics").await.1;
    for (series, value) in [("wait_seconds_count", 16), ("tasks_total", 16), ("late_tasks_total", 8)] {
        let line = format!("tidegate_consumer_{series}{{namespace=\"jobs\",consumer=\"batch\"}} {value}\n");
        assert!(scrape.contains(&line), "{line}");
        assert!(!scrape.contains(&format!("tidegate_consumer_{series}{{namespace=\"jobs\",consumer=\"mailer\"")));
    }
}

#[tokio::test]
async fn the_page_keeps_text_as_text_and_fetches_nothing() {
    let mut scene = Scene::usual().await;
    scene.add_hourly_bursts();
    let mut answer: model::Report = serde_json::from_value(scene.api("report").await).unwrap();
    answer.consumers[0].name = MARKUP.into();
    answer.notes.push(MARKUP.into());
    let page = report::page(&answer).unwrap();
    assert!(page.contains("ran 16 tasks") && page.contains("jobs/batch"));
    assert!(["<img", "<script", "<link", "url("].iter().all(|fetching| !page.contains(fetching)));
}

#[tokio::test]
async fn the_history_can_be_cut_to_a_time() {
    let mut scene = Scene::usual().await;
    (0..100).for_each(|_| scene.pass());
    scene.record_change("mailer", 20, 4);
    assert_eq!(scene.api("history?seconds=50").await["changes"].as_array().unwrap().len(), 1);
    assert_eq!(scene.api("history?seconds=150").await["changes"].as_array().unwrap().len(), 2);
}
