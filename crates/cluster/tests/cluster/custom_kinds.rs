use serde_json::{Value, json};
use tidegate_cluster::Leadership;
use tidegate_core::action::Outcome;
use tidegate_core::workload::Removal;

use crate::scene::{Observer, connect, definition, deployment, id, kubectl, namespace, pending};
use crate::write::scale;

fn scalable(kind: &str) -> Value {
    let paths = json!({
        "specReplicasPath": ".spec.size",
        "statusReplicasPath": ".status.size",
        "labelSelectorPath": ".spec.selector",
    });
    definition("test.example", "v1", kind, json!({"scale": paths}))
}

fn object(kind: &str, spec: Value) -> Value {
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
