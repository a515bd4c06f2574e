//! `/metrics`, and the alerts, Grafana dashboard and page that depend on it.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;
use tidegate_lab::{Options, Prometheus, eventually_eq};

use crate::scene::{MARKUP, Scene, rule};

const ALERTS: &str = include_str!("../../../../deploy/chart/files/alerts.yaml");
const GRAFANA: &str = include_str!("../../../../deploy/chart/files/grafana-dashboard.json");
const PAGE: &str = include_str!("../../../../docs/operating/monitoring.md");

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    words.filter(|word| word.starts_with("tidegate_")).collect()
}

#[tokio::test]
async fn alerts_and_grafana_name_only_metrics_that_exist_and_the_page_names_them_all() {
    let scrape = Scene::with_everything().await.get("/metrics").await.1;
    let served: BTreeSet<_> = scrape.lines().filter(|line| !line.starts_with('#')).flat_map(metric_names).collect();
    for used in [ALERTS, GRAFANA].map(metric_names) {
        assert!(used.len() > 5 && used.is_subset(&served), "{:?} are not served", used.difference(&served));
    }
    let mut listed = metric_names(PAGE);
    // The webhook adds these, and no scene here serves one.
    listed.retain(|name| !name.starts_with("tidegate_guard_"));
    let family = |name: &'_ str| {
        ["_bucket", "_sum", "_count"].iter().fold(name, |name, end| name.trim_end_matches(end)).to_owned()
    };
    assert_eq!(listed.into_iter().map(family).collect::<BTreeSet<_>>(), served.into_iter().map(family).collect());
}

#[tokio::test]
async fn a_real_prometheus_reads_the_metrics_and_answers_every_grafana_query() {
    let mut scene = Scene::with_everything().await;
    let config = vec![Prometheus::job("tidegate", scene.address, "/metrics")];
    let prometheus = Prometheus::start_with(Options { config, ..Options::default() }).await;
    let mail = format!("tidegate_queue_ready{{queue={}}}", Value::from(MARKUP));
    eventually_eq(&mail, vec![40.0], async || prometheus.query(&mail).await).await;
    for (query, expected) in [
        (r#"tidegate_consumer_desired_pods{namespace="jobs", consumer="mailer"}"#, &[20.0][..]),
        (r#"tidegate_consumer_pods{consumer="indexer", state=~"busy|fenced"}"#, &[1.0, 1.0]),
        (r#"tidegate_consumer_changes_total{consumer="mailer", direction="up"}"#, &[1.0]),
        (r#"tidegate_consumer_known{consumer="webhooks"}"#, &[0.0]),
        (r#"tidegate_consumer_work{consumer="webhooks"} or tidegate_queue_ready{queue="hooks"}"#, &[]),
    ] {
        assert_eq!(prometheus.query(query).await, expected, "{query}");
    }

    let dashboard: Value = serde_json::from_str(GRAFANA).unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
        let query = ["$job", "$namespace", "$consumer"].iter().fold(query, |query, name| query.replace(name, ".*"));
        eventually_eq(&query, false, async || prometheus.query(&query).await.is_empty()).await;
    }

    scene.set_rules(vec![rule("webhooks", "hooks")]);
    scene.pass();
    let of_deleted = r#"{consumer=~"mailer|indexer"} or tidegate_queue_ready"#;
    eventually_eq(of_deleted, vec![], async || prometheus.query(of_deleted).await).await;
}

#[test]
fn the_alerts_pass_their_promtool_tests() {
    let Some(promtool) = crate::program(&["promtool"]) else { return };
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/../../monitoring/alerts.test.yaml");
    let output = Command::new(promtool).args(["test", "rules", tests]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}
