//! `tidegate simulate`, which needs no server.

use serde_json::Value;
use tidegate_lab::Tidegate;

const RULES: &str = "consumers: [{name: mailer, min: 0, max: 50, wait: 30s, workers: celery, queues: [{name: mail}]}]";

fn with_trace(rows: &str) -> Tidegate {
    let tidegate = Tidegate::new(env!("CARGO_BIN_EXE_tidegate"));
    tidegate.write("rules.yaml", RULES);
    tidegate.write("trace.csv", format!("arrival,duration,queue\n{rows}"));
    tidegate
}

async fn simulate(tidegate: &Tidegate, more: &str) -> tidegate_lab::Output {
    let line = format!("simulate --rules rules.yaml {more}");
    tidegate.output(&line.split(' ').collect::<Vec<_>>()).await
}

#[tokio::test]
async fn json_has_each_policy_in_the_order_asked_for() {
    let tidegate = with_trace(&"0,20,mail\n".repeat(8));
    let flags = "--trace trace.csv --policy keda,tidegate --startup 5s --pod-hour-price 2 -o json --html page.html";
    let json: Value = serde_json::from_str(&simulate(&tidegate, flags).await.success()).unwrap();
    let (keda, ours) = (&json["policies"][0], &json["policies"][1]);
    assert_eq!([&keda["policy"], &ours["policy"]], ["keda", "tidegate"]);
    assert_eq!([&ours["wait_p50"], &ours["wait_p95"], &ours["interrupted"]], [5.0, 5.0, 0.0]);
    let pod_hours = ours["pod_hours"].as_f64().unwrap();
    assert!((8.0 * 25.0..8.0 * 28.0).contains(&(pod_hours * 3_600.0)));
    assert!((ours["cost"].as_f64().unwrap() - 2.0 * pod_hours).abs() < 1e-5);
    assert!(std::fs::read_to_string(tidegate.dir().join("page.html")).unwrap().contains("<h2>keda</h2>"));
}

#[tokio::test]
async fn rounding_down_starts_fewer_pods() {
    let tidegate = with_trace(&"0,600,mail\n".repeat(3));
    tidegate.write("rules.yaml", "consumers: [{name: mailer, min: 1, max: 9, queues: [{name: mail, threshold: 2}]}]");
    for (rounding, longest_wait) in [("up", 600.0), ("down", 1200.0)] {
        let flags = format!("--trace trace.csv --rounding {rounding} -o json");
        let json: Value = serde_json::from_str(&simulate(&tidegate, &flags).await.success()).unwrap();
        assert!((json["policies"][0]["wait_max"].as_f64().unwrap() / longest_wait - 1.0).abs() < 0.05, "{json}");
    }
}

#[tokio::test]
async fn the_example_day_needs_only_rules() {
    let table = simulate(&with_trace(""), "--trace example:day --concurrency mailer=4").await.success();
    assert!(table.contains("concurrency 1 (mailer: 4)") && table.contains("POD-HOURS"), "{table}");
}

#[tokio::test]
async fn the_whole_output_of_tuning_can_be_applied() {
    let tidegate = with_trace(&"0,2,mail\n".repeat(60));
    tidegate.write("tuned.yaml", simulate(&tidegate, "--trace trace.csv --tune --policy hpa").await.success());
    assert!(tidegate.output(&["apply", "-f", "tuned.yaml"]).await.success().contains("1 created"));
}

#[tokio::test]
async fn mistakes_name_their_file_and_leave_the_inputs_alone() {
    for (rows, flags, code, expected) in [
        ("0,1,mail\n1,-1,mail", "--trace trace.csv", 1, "trace.csv: line 3: the duration -1 is negative"),
        ("0,1,sms", "--trace trace.csv", 1, "trace.csv: line 2: no rule names the queue"),
        ("0,1,mail", "--trace trace.csv --html trace.csv", 1, "would overwrite trace.csv"),
        ("0,1,mail", "--trace trace.csv --startup maler=3s", 1, "no consumer with a queue is called \"maler\""),
        ("0,1,mail", "--trace example:week", 1, "use example:day"),
        ("0,1,mail", "--trace trace.csv --concurrency 0", 2, "from 1 to"),
    ] {
        let output = simulate(&with_trace(rows), flags).await;
        assert_eq!((output.code, output.stdout.as_str()), (Some(code), ""));
        assert!(output.stderr.contains(expected), "{}", output.stderr);
    }
}

#[tokio::test]
async fn the_queues_of_other_rules_can_be_left_out() {
    let flags = "--trace trace.csv -o json";
    let alone = simulate(&with_trace("0,20,mail\n5,1,mail"), flags).await.success();
    let mixed = with_trace("0,20,mail\n2,900,sms\n5,1,mail");
    assert_eq!(simulate(&mixed, &format!("{flags} --skip-other-queues")).await.success(), alone);
}

#[tokio::test]
async fn tuning_fails_when_no_setting_meets_the_goal() {
    let output =
        simulate(&with_trace(&"0,2,mail\n".repeat(60)), "--trace trace.csv --tune --goal 3s --startup 10m").await;
    assert_eq!(output.code, Some(1));
    assert!(output.stderr.contains("no setting meets the goal of mailer"), "{}", output.stderr);
}
