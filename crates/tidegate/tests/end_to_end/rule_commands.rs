//! `validate`, `apply`, `get`, `set`, `delete` and `import`.

use std::io::{Seek, Write};

use serde_json::{Value, json};
use tidegate_lab::{Cluster, Tidegate, eventually, eventually_eq};

const THREE_CONSUMERS: &str = include_str!("../../../../examples/three-consumers.yaml");
const EVERY_KEY: &str = include_str!("../../../../examples/every-key.yaml");

fn with_rules(rules: &str) -> Tidegate {
    let tidegate = Tidegate::new(env!("CARGO_BIN_EXE_tidegate"));
    tidegate.write("rules.yaml", rules);
    tidegate
}

async fn succeed(tidegate: &Tidegate, command: &str) -> String {
    tidegate.output(&command.split(' ').collect::<Vec<_>>()).await.success()
}

/// What a command that ends with this status says on standard error.
async fn fail(tidegate: &Tidegate, command: &str, code: i32) -> String {
    let output = tidegate.output(&command.split(' ').collect::<Vec<_>>()).await;
    assert_eq!(output.code, Some(code), "{command}: {}", output.stderr);
    output.stderr
}

#[tokio::test]
async fn rules_stay_in_the_namespace_that_they_were_applied_to() {
    let rule = |keys| format!("- {{{keys}, min: 0, max: 1, queues: [{{name: q, threshold: 1}}]}}\n");
    let rules = ["name: a", "name: b, Namespace: ''", "name: c, namespace: mail"].map(rule).concat();
    let tidegate = with_rules(&format!("consumers:\n{rules}"));
    succeed(&tidegate, "apply -f rules.yaml -n search").await;
    let table = succeed(&tidegate, "get -n elsewhere").await;
    let ids: Vec<String> =
        table.lines().map(|row| row.split_whitespace().take(2).collect::<Vec<_>>().join("/")).collect();
    assert_eq!(ids[1..], ["mail/c", "search/a", "search/b"]);
}

#[tokio::test]
async fn pruning_keeps_to_the_namespace_that_is_given_if_the_file_does() {
    let tidegate = with_rules(EVERY_KEY);
    succeed(&tidegate, "apply -f rules.yaml").await;
    let rule = |keys| format!("- {{{keys}, min: 0, max: 1, queues: [{{name: q, threshold: 1}}]}}\n");
    tidegate.write("team.yaml", format!("consumers:\n{}", rule("name: new")));
    tidegate.write("wide.yaml", format!("consumers:\n{}", rule("name: new, namespace: mail")));

    let wide = tidegate.output(&["apply", "-f", "wide.yaml", "--prune", "-n", "search", "--dry-run"]).await;
    assert!(wide.stderr.contains("--prune deletes in every namespace"), "{}", wide.stderr);
    assert!(wide.success().contains("1 created, 4 deleted"));
    assert!(succeed(&tidegate, "apply -f team.yaml --prune --dry-run").await.contains("1 created, 4 deleted"));

    let team = tidegate.output(&["apply", "-f", "team.yaml", "--prune", "-n", "search"]).await;
    assert!(team.stderr.contains("only in namespace search, and leaves budgets alone"), "{}", team.stderr);
    assert_eq!(team.success(), "+ consumer search/new\n- consumer search/indexer\n1 created, 1 deleted\n");
}

#[tokio::test]
async fn rules_are_applied_changed_and_deleted() {
    let tidegate = with_rules(THREE_CONSUMERS);
    assert_eq!(succeed(&tidegate, "validate -f rules.yaml").await, "valid: 3 consumers, 0 budgets\n");
    assert!(succeed(&tidegate, "apply -f rules.yaml").await.ends_with("+ consumer consumer-y\n3 created\n"));
    assert_eq!(
        succeed(&tidegate, "set default/consumer-y --max 30 --threshold 0.5").await,
        "~ consumer consumer-y\n    max: 10 -> 30\n    queues[0].threshold: 200 -> 0.5\n1 changed\n"
    );
    assert_eq!(
        succeed(&tidegate, "delete consumer-x-1 consumer-x-2").await,
        "- consumer consumer-x-1\n- consumer consumer-x-2\n2 deleted\n"
    );
    let table = succeed(&tidegate, "get").await;
    let rows: Vec<String> = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows[1..], ["default consumer-y 1 30 y-queue (0.5 a pod) - scale"]);
}

#[tokio::test]
async fn set_turns_the_guard_on_and_off() {
    let tidegate = with_rules(EVERY_KEY);
    succeed(&tidegate, "apply -f rules.yaml").await;
    for (value, difference, shown) in [
        ("24h", "guard: (unset) -> true", "celery (guard 24h)"),
        ("6h", "guard: true -> {timeout: 6h}", "celery (guard 6h)"),
        ("90m", "guard.timeout: 6h -> 1h30m", "celery (guard 1h30m)"),
        ("off", "guard: {timeout: 1h30m} -> (unset)", "celery  "),
    ] {
        let said = succeed(&tidegate, &format!("set mailer --guard-timeout {value}")).await;
        assert_eq!(said, format!("~ consumer mailer\n    {difference}\n1 changed\n"));
        assert!(succeed(&tidegate, "get mailer").await.contains(shown), "{value}");
    }
    assert!(fail(&tidegate, "set mailer --guard-timeout 0", 1).await.contains("use 1s to 30d"));
}

#[tokio::test]
async fn what_get_prints_apply_reads_back_unchanged() {
    let tidegate = with_rules(EVERY_KEY);
    succeed(&tidegate, "apply -f rules.yaml").await;
    for (command, unchanged) in [("get -o yaml", 4), ("get -o json", 4), ("get indexer -o yaml", 2)] {
        let mut printed = tempfile::tempfile().unwrap();
        printed.write_all(succeed(&tidegate, command).await.as_bytes()).unwrap();
        printed.rewind().unwrap();
        let applied = tidegate.command(&["apply", "-f", "-"]).stdin(printed).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&applied.stdout), format!("{unchanged} unchanged\n"));
    }
}

#[tokio::test]
async fn a_mistake_is_named_and_changes_nothing() {
    let tidegate = with_rules(&THREE_CONSUMERS.replace("threshold: 50", "threshold: 0"));
    for command in ["validate -f rules.yaml", "apply -f rules.yaml"] {
        assert!(
            fail(&tidegate, command, 1)
                .await
                .starts_with("error: rules.yaml:14: consumer consumer-x-2: queues[0].threshold: is 0;")
        );
    }
    assert!(!tidegate.dir().join("tidegate.db").exists());

    tidegate.write("rules.yaml", EVERY_KEY);
    assert!(
        fail(&tidegate, "apply -f rules.yaml --source amqp://127.0.0.1", 1).await.contains("there is no source `prom`")
    );
    succeed(&tidegate, "apply -f rules.yaml").await;
    let before = succeed(&tidegate, "get -o yaml").await;
    assert!(fail(&tidegate, "set mailer --min 51", 1).await.contains("min: 51 is above the maximum of 50"));
    assert!(
        fail(&tidegate, "set indexer --threshold 2", 1).await.contains("choose with --queue: index, reindex-*, bulk")
    );
    assert!(fail(&tidegate, "delete mailer indexr", 1).await.contains("did you mean search/indexer?"));
    assert!(fail(&tidegate, "delete indexer -n default", 1).await.contains("there is no rule for default/indexer"));
    assert!(fail(&tidegate, "set mailer --max 9 --rules rules.yaml", 1).await.contains("never writes to rules.yaml"));
    fail(&tidegate, "set mailer", 2).await;
    fail(&tidegate, "set mailer --spare 1 --for 1h", 2).await;
    assert_eq!(succeed(&tidegate, "get -o yaml").await, before);
}

#[tokio::test]
async fn set_for_a_while_overrides_a_rule_file_on_the_workload() {
    let namespace = Cluster::shared().await.namespace().await;
    namespace.deployment("web", 1).await;
    let rules =
        "consumers: [{name: front, target: {name: web}, min: 1, max: 5, metrics: [{name: cpu, cpu_percent: 70}]}]";
    let tidegate = with_rules(rules).namespace(&namespace).args(["--rules", "rules.yaml"]);
    let desired = async || {
        let plan: Value = serde_json::from_str(&succeed(&tidegate, "plan -o json").await).unwrap();
        plan["consumers"][0]["desired"].clone()
    };
    assert!(fail(&tidegate, "set front --min 7 --for 2h", 1).await.contains("above the maximum of 5"));
    assert!(succeed(&tidegate, "set front --min 7 --max 8 --for 2h").await.contains("/web: min 7 and max 8 until 20"));
    assert_eq!(desired().await, 7);
    succeed(&tidegate, "set front --for 0s").await;
    assert_eq!(desired().await, 1);
}

#[tokio::test]
async fn an_hpa_is_imported_from_the_cluster_as_a_valid_rule_file() {
    let namespace = Cluster::shared().await.namespace().await;
    let target = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 9, "behavior": {"scaleDown": {"stabilizationWindowSeconds": 60}}});
    namespace.apply(json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "old"}, "spec": spec})).await;
    let tidegate = with_rules("").namespace(&namespace);
    let imported = tidegate.output(&["import", "-n", namespace.name(), "-o", "json"]).await;
    assert!(
        imported.stderr.contains(&format!("kubectl delete hpa old -n {}", namespace.name())),
        "{}",
        imported.stderr
    );
    let rule = json!({
        "name": "web", "namespace": namespace.name(), "target": target, "min": 1, "max": 9,
        "metrics": [{"name": "cpu", "cpu_percent": 80}], "scale_up": {"window": "0s"}, "scale_down": {"window": "1m"},
    });
    assert_eq!(serde_json::from_str::<Value>(&imported.stdout).unwrap()["consumers"], json!([rule]));
    tidegate.write("rules.yaml", imported.success());
    succeed(&tidegate, "validate -f rules.yaml").await;
    assert!(fail(&tidegate, "import -f rules.yaml", 1).await.contains("found no HorizontalPodAutoscaler"));
}

/// The steps of docs/start/migrating.md.
#[tokio::test]
async fn an_imported_rule_takes_over_when_the_printed_command_is_run() {
    let cluster = Cluster::shared().await;
    let namespace = cluster.namespace().await;
    namespace.deployment("web", 1).await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": 3, "maxReplicas": 9});
    namespace.apply(json!({"apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "old"}, "spec": spec})).await;
    let tidegate = with_rules("").namespace(&namespace);
    let imported = tidegate.output(&["import", "-n", namespace.name()]).await;
    tidegate.write("rules.yaml", &imported.stdout);

    let tidegate = tidegate.args(["--rules", "rules.yaml"]);
    let checked = tidegate.output(&["doctor"]).await;
    assert!(checked.stdout.contains("HorizontalPodAutoscaler old"), "{}{}", checked.stdout, checked.stderr);
    assert!(succeed(&tidegate, "plan").await.contains("HorizontalPodAutoscaler old"));
    let controller = tidegate.run().await;
    eventually("the HPA to be named", async || controller.process().log().contains("HorizontalPodAutoscaler old"))
        .await;
    assert_eq!(namespace.replicas("web").await, 1);

    let command = imported.stderr.lines().find_map(|line| line.trim().strip_prefix("kubectl ")).unwrap();
    assert!(cluster.kubectl().args(command.split(' ')).output().unwrap().status.success());
    eventually_eq("the replicas", 3, async || namespace.replicas("web").await).await;
}
