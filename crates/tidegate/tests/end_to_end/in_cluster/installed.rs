//! The chart on the real node, with its definitions and roles, and two teams that have only `edit`.

use serde_json::json;
use tidegate_lab::{Cluster, eventually_eq};

use super::teams::{Company, Team};
use crate::chart::{IMAGE, import_image, project};
use crate::site::succeed;

#[tokio::test]
async fn on_the_real_node_two_teams_keep_their_own_rules_and_share_a_budget() {
    let Some(cluster) = Cluster::with_real_node().await else { return };
    let (company, ()) = tokio::join!(Company::without_tidegate(), import_image(cluster));
    let Company { home, shop, search, broker, .. } = &company;
    let _cleanup = [home.cleanup(), shop.namespace.cleanup(), search.namespace.cleanup()];
    let (shop_name, search_name) = (shop.namespace.name(), search.namespace.name());
    let url = format!("--from-literal=TIDEGATE_SOURCE={}", broker.url());
    home.kubectl(&["create", "secret", "generic", "broker", &url]).await;
    let values = json!({
        "image": {"repository": IMAGE, "pullPolicy": "Never"},
        "fullnameOverride": "scaler",
        "namespaces": [shop_name, search_name],
        "envFrom": [{"secretRef": {"name": "broker"}}],
        "rulesFrom": {"cluster": {"enabled": true}},
    });
    let values = company.tidegate.write("values.json", values.to_string());
    let helm = async |arguments: &[&str]| {
        let mut helm = cluster.helm();
        helm.args(arguments).args(["--namespace", home.name(), "--wait"]);
        succeed(helm).await
    };
    let chart = project("deploy/chart");
    // Other tests may have applied the definitions.
    let install = ["install", "teams", chart.to_str().unwrap(), "-f", values.to_str().unwrap(), "--take-ownership"];
    helm(&install).await;
    company.wait_for_rights().await;

    tokio::join!(company.publish("orders", 3), company.publish("index", 2));
    let terms = json!({shop_name: {"maxPriority": 5}, search_name: {}});
    company.budget(json!({"limit": 4, "namespaces": terms})).await;
    shop.scale_on("orders", ", uses: {db: 1}, priority: 5").await;
    search.scale_on("index", ", uses: {db: 1}").await;
    tokio::join!(shop.reaches(3), search.reaches(1));
    shows_in_argo_cd(&company, shop, "Healthy").await;

    search.scale_on("index", ", uses: {db: 1}, priority: 9").await;
    assert!(search.is_told("Ready", "LastValidFormInForce").await.starts_with("spec.priority: 9 is more than"));
    shows_in_argo_cd(&company, search, "Degraded").await;
    company.publish("orders", 1).await;
    tokio::join!(shop.reaches(4), search.reaches(0));
    search.scale_on("index", ", uses: {db: 1}").await;
    shows_in_argo_cd(&company, search, "Healthy").await;

    shop.kubectl(&["delete", "scalingrule", "worker"]).await.success();
    search.reaches(2).await;
    assert_eq!(shop.namespace.replicas("worker").await, 4);

    helm(&["uninstall", "teams"]).await;
    assert!(search.namespace.kubectl(&["get", "scalingrules", "-o", "name"]).await.contains("worker"));
}

/// Runs the manual's health check in Redis, which has the same version of Lua as Argo CD.
async fn shows_in_argo_cd(company: &Company, team: &Team, expected: &str) {
    let manual = std::fs::read_to_string(project("docs/operating/running.md")).unwrap();
    let check = manual.split_once("tidegate.dev_ScalingRule: |").unwrap().1.split_once("```").unwrap().0;
    let script = format!("local obj = cjson.decode(ARGV[1]) return (function() {check} end)().status");
    eventually_eq("the rule's health", expected.to_owned(), async || {
        let rule = team.kubectl(&["get", "scalingrule", "worker", "-o", "json"]).await.success();
        company.broker.query::<String>(&["EVAL", &script, "0", &rule]).await
    })
    .await;
}
