use serde_json::{Value, json};
use tidegate_cluster::Leadership;
use tidegate_core::action::Outcome;
use tidegate_core::workload::Removal;

use crate::scene::{Observer, connect, definition, deployment, id, kubectl, namespace, pending};
use crate::write::scale;

pub fn scalable(kind: &str) -> Value {
    let paths = json!({
        "specReplicasPath": ".spec.size",
        "statusReplicasPath": ".status.size",
        "labelSelectorPath": ".spec.selector",
    });
    definition("test.example", "v1", kind, json!({"scale": paths}))
}

pub fn object(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": "test.example/v1", "kind": kind, "metadata": {"name": "night"}, "spec": spec})
}

#[tokio::test]
async fn a_kind_that_is_installed_later_is_seen_and_scaled() {
    let namespace = namespace().await;
    let crew = id(&namespace, "test.example/v1", "Crew", "night");
    let mut observer = Observer::of(&namespace, &[&crew]);
    observer.until_error(&crew, "has no kind Crew").await;

    namespace.apply(scalable("Crew")).await;
    namespace.apply(object("Crew", json!({}))).await;
    observer.until_error(&crew, "cannot read the scale").await;
    namespace.apply(object("Crew", json!({"size": 2}))).await;
    let (seen, _) = observer.until(&crew, |workload, _| workload.replicas == 2).await;
    assert_eq!(seen.removal, Removal::Any);

    let writer = connect(namespace.kubeconfig()).writer(Leadership::sole());
    assert_eq!(writer.write(&scale(&crew, &seen, 0)).await, Outcome::Done);
    let (emptied, _) = observer.until(&crew, |workload, _| workload.replicas == 0).await;
    assert_eq!(emptied.other_writer, None);
    assert_eq!(writer.write(&scale(&crew, &seen, 5)).await, Outcome::Conflict);
}

#[tokio::test]
async fn a_custom_kind_has_the_pods_that_it_selects_unless_they_are_anothers() {
    let namespace = namespace().await;
    namespace.apply(scalable("Gang")).await;
    namespace.apply(object("Gang", json!({"size": 3, "selector": "app in (own,foreign,bare)"}))).await;
    let uid = kubectl(&namespace, &["get", "gangs.test.example/night", "-o", "jsonpath={.metadata.uid}"]).await;
    let mut own = pending("own", 2);
    own["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "test.example/v1", "kind": "Gang", "name": "night", "uid": uid, "controller": true}]);
    namespace.apply(own).await;
    namespace.apply(pending("foreign", 1)).await;
    let spec = &pending("bare", 1)["spec"]["template"]["spec"];
    let metadata = json!({"name": "bare", "labels": {"app": "bare"}});
    namespace.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})).await;
    let foreign = deployment(&namespace, "foreign");
    Observer::of(&namespace, &[&foreign]).settled(&foreign, 1).await;

    let gang = id(&namespace, "test.example/v1", "Gang", "night");
    let (_, pods) = Observer::of(&namespace, &[&gang]).until(&gang, |_, pods| pods.len() >= 3).await;
    let makers: Vec<_> = pods.iter().map(|pod| pod.name.split('-').next().unwrap()).collect();
    assert_eq!(makers, ["bare", "own", "own"]);
}

#[tokio::test]
async fn a_deployment_keeps_its_pods_when_an_owner_of_the_same_name_stops_selecting_them() {
    let namespace = namespace().await;
    namespace.apply(scalable("Troupe")).await;
    namespace.apply(object("Troupe", json!({"size": 2, "selector": "app=night"}))).await;
    let uid = kubectl(&namespace, &["get", "troupes.test.example/night", "-o", "jsonpath={.metadata.uid}"]).await;
    let mut manifest = pending("night", 2);
    manifest["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "test.example/v1", "kind": "Troupe", "name": "night", "uid": uid, "controller": true}]);
    namespace.apply(manifest).await;
    let (troupe, night) = (id(&namespace, "test.example/v1", "Troupe", "night"), deployment(&namespace, "night"));
    let mut observer = Observer::of(&namespace, &[&troupe, &night]);
    observer.until(&troupe, |_, pods| pods.len() == 2).await;

    namespace.apply(object("Troupe", json!({"size": 2, "selector": "app=day"}))).await;
    observer.until(&troupe, |_, pods| pods.is_empty()).await;
    // One more pod brings a view that is sure to be newer.
    kubectl(&namespace, &["scale", "deployment/night", "--replicas=3"]).await;
    observer.settled(&night, 3).await;
}

/// As Argo's controller makes them. Kubernetes's own then makes the pods.
fn rollout_replica_set(hash: &str, replicas: i32) -> Value {
    let mut manifest = pending("night", replicas);
    let labels = json!({"app": "night", "rollouts-pod-template-hash": hash});
    manifest["kind"] = "ReplicaSet".into();
    manifest["metadata"]["name"] = format!("night-{hash}").into();
    manifest["spec"]["selector"]["matchLabels"] = labels.clone();
    manifest["spec"]["template"]["metadata"]["labels"] = labels;
    manifest
}

#[tokio::test]
async fn an_argo_rollout_loses_pods_by_cost_while_they_have_one_replica_set() {
    let namespace = namespace().await;
    let paths = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.HPAReplicas"});
    namespace.apply(definition("argoproj.io", "v1alpha1", "Rollout", json!({"scale": paths}))).await;
    let mut manifest = object("Rollout", json!({"replicas": 2}));
    manifest["apiVersion"] = "argoproj.io/v1alpha1".into();
    namespace.apply(manifest).await;
    let rollout = id(&namespace, "argoproj.io/v1alpha1", "Rollout", "night");
    let mut observer = Observer::of(&namespace, &[&rollout]);

    let steps = [("stable", 2, 2, Removal::ByCost), ("canary", 1, 3, Removal::Any), ("stable", 0, 1, Removal::ByCost)];
    for (hash, replicas, total, removal) in steps {
        namespace.apply(rollout_replica_set(hash, replicas)).await;
        let (seen, _) = observer.until(&rollout, |_, pods| pods.len() == total).await;
        assert_eq!(seen.removal, removal, "with {total} pods");
    }
}
