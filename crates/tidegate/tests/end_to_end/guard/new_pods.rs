//! Pods that take tasks before the leader could label them, as during a failover or while it is throttled.

use kube::ResourceExt;
use serde_json::json;
use tidegate_core::guard::MARKED_WITHIN;
use tidegate_lab::eventually_within;

use super::scene::{DEPLOYMENT, GUARD, Guarded};
use crate::scale_in::Broker;

#[tokio::test]
async fn they_are_kept_from_their_replica_set_and_from_a_drain_while_other_workloads_pods_go() {
    let scene = Guarded::on(Broker::Redis).await;
    scene.deploy(&scene.workers(), 2).await;
    let busy = scene.occupy_both().await;
    let (tidegate, proxy) = scene.through_a_proxy().await;
    let mut writes = proxy.hold_writes();
    let controller = scene.webhook.served_by(&tidegate).run().await;
    let first_write = writes.next().await;

    scene.namespace.kubectl(&["scale", DEPLOYMENT, "--replicas=1"]).await;
    scene.keep_running(&busy).await;
    let drain = scene.namespace.start_drain(&[&busy[0].pod], &[]).await;
    drain.wait_for_log("has yet to label").await;
    can_shrink(&scene, "no-rule").await;
    scene.keep_running(&busy).await;
    assert!(scene.namespace.pods("mail").await.iter().all(|pod| !pod.labels().contains_key(GUARD)));

    drop((first_write, writes));
    scene.are_fenced(&busy[..1]).await;
    scene.goes_when_idle(&busy[0]).await;
    scene.settles(&controller, 2).await;
}

#[tokio::test]
async fn they_are_not_kept_where_the_rule_only_observes() {
    let scene = Guarded::on(Broker::Redis).await;
    scene.rule(json!({"mode": "observe"}));
    let _controller = scene.webhook.served_by(&scene.tidegate).run().await;
    can_shrink(&scene, "mail").await;
}

/// Well within the time for which a new pod would be kept.
async fn can_shrink(scene: &Guarded, name: &str) {
    let namespace = &scene.namespace;
    namespace.deployment(name, 1).await;
    namespace.kubectl(&["rollout", "status", &format!("deployment/{name}")]).await;
    namespace.kubectl(&["scale", &format!("deployment/{name}"), "--replicas=0"]).await;
    eventually_within(MARKED_WITHIN / 2, "its pod to go", async || namespace.pods(name).await.is_empty()).await;
}
