//! Kinds of workload, and the other things in a cluster that have a say in their size.

use serde_json::json;
use tidegate_lab::{Proxy, RabbitMq, Workload, eventually, eventually_eq};

use crate::site::{Site, one_for_one};

#[tokio::test]
async fn any_kind_with_a_scale_goes_from_zero_and_back() {
    let site = Site::new().await;
    site.vhost.declare_all(["fleet", "store"]).await;
    site.namespace.apply(Workload::new("store").stateful("Parallel").replicas(0).pending().manifest()).await;
    let rules = one_for_one(&[
        ("fleet", ", target: {apiVersion: jobs.example/v1, kind: Pool, name: night}"),
        ("store", ", target: {apiVersion: apps/v1, kind: StatefulSet, name: store}"),
    ]);
    let controller = site.with_rules(&rules).run().await;
    eventually("the cause", async || site.reason(&controller, "fleet", "no_workload").await.contains("no kind Pool"))
        .await;

    let version = json!({
        "name": "v1",
        "served": true,
        "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        "subresources": {"scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}},
    });
    let names = json!({"kind": "Pool", "plural": "pools"});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "pools.jobs.example"},
        "spec": {"group": "jobs.example", "scope": "Namespaced", "names": names, "versions": [version]},
    });
    site.namespace.apply(definition).await;
    let pool = json!({"apiVersion": "jobs.example/v1", "kind": "Pool", "metadata": {"name": "night"}, "spec": {"replicas": 0}});
    site.namespace.apply(pool).await;

    let query = ["get", "pools.jobs.example/night", "statefulset/store", "-o", "jsonpath={.items[*].spec.replicas}"];
    site.vhost.publish("fleet", 4).await;
    site.vhost.publish("store", 2).await;
    eventually_eq("their replicas", "4 2".to_owned(), async || site.kubectl(&query).await).await;
    site.vhost.purge("fleet").await;
    site.vhost.purge("store").await;
    eventually_eq("their replicas", "0 0".to_owned(), async || site.kubectl(&query).await).await;
}

#[tokio::test]
async fn a_rollouts_surge_does_not_move_the_count() {
    let site = Site::new().await;
    site.consumer("mailer", 1, 4).await;
    let _controller = site.with_rules(&one_for_one(&[("mailer", "")])).run().await;
    site.reaches("mailer", 4).await;
    site.kubectl(&["set", "env", "deployment/mailer", "RELEASE=2"]).await;
    let counted = async || site.kubectl(&["get", "deployment/mailer", "-o", "jsonpath={.status.replicas}"]).await;
    eventually_eq("the pods with the surge", "5".to_owned(), counted).await;
    site.stays_at("mailer", 4).await;
    site.vhost.publish("mailer", 2).await;
    site.reaches("mailer", 6).await;
}

#[tokio::test]
async fn fallback_pods_start_when_the_source_fails_at_zero() {
    let site = Site::new().await;
    site.consumer("mailer", 1, 0).await;
    let network = Proxy::to(RabbitMq::shared().await.server().address());
    let management = Proxy::to(RabbitMq::shared().await.management_address());
    let tidegate = site.with_rules(&one_for_one(&[("mailer", ", on_unknown: {replicas: 3, after: 1s}")]));
    let url = management.reroute(&network.reroute(&site.vhost.url()));
    let _controller = tidegate.env("TIDEGATE_SOURCE_DEFAULT", url).run().await;
    site.reaches("mailer", 0).await;

    [&network, &management].iter().for_each(|link| link.cut());
    site.reaches("mailer", 3).await;
    [&network, &management].iter().for_each(|link| link.mend());
    site.reaches("mailer", 0).await;
}

#[tokio::test]
async fn a_tool_that_keeps_resetting_replicas_is_named() {
    let site = Site::new().await;
    site.consumer("mailer", 1, 5).await;
    let controller = site.with_rules(&one_for_one(&[("mailer", "")])).run().await;
    let manifest = site.bare.write("mailer.json", Workload::new("mailer").pending().manifest().to_string());
    for _ in 0..2 {
        site.reaches("mailer", 5).await;
        let sync = ["apply", "--server-side", "--force-conflicts", "--field-manager=argocd-controller", "-f"];
        site.kubectl(&[&sync[..], &[manifest.to_str().unwrap()]].concat()).await;
    }
    let reason = site.reason(&controller, "mailer", "other_writer").await;
    assert!(reason.starts_with("argocd-controller keeps resetting replicas"), "{reason}");
}

#[tokio::test]
async fn it_only_observes_beside_an_hpa_or_a_second_rule_or_when_told_to() {
    let site = Site::new().await;
    for name in ["mailer", "twin", "watched"] {
        site.consumer(name, 1, 5).await;
    }
    site.vhost.declare("double").await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "mailer"});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 3});
    let hpa = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "old"}, "spec": spec});
    site.namespace.apply(hpa).await;
    let double = ("double", ", target: {apiVersion: apps/v1, kind: Deployment, name: twin}");
    let rules = one_for_one(&[("mailer", ""), ("twin", ""), double, ("watched", ", mode: observe")]);
    let controller = site.with_rules(&rules).run().await;

    assert!(site.reason(&controller, "mailer", "rival").await.contains("HorizontalPodAutoscaler old"));
    assert!(site.reason(&controller, "twin", "rival").await.contains("/double"));
    site.reason(&controller, "watched", "observe").await;
    assert!(site.reason(&controller, "watched", "demand").await.starts_with("wants 5"));
    site.stays_at("mailer", 1).await;
    assert!(site.namespace.writes().iter().all(|write| write.saves_learned_state()), "{:?}", site.namespace.writes());

    site.kubectl(&["delete", "hpa/old"]).await;
    site.reaches("mailer", 5).await;
    let _ = site.with_rules(&one_for_one(&[("twin", ""), ("watched", "")]));
    site.reaches("twin", 5).await;
    site.reaches("watched", 5).await;
}
