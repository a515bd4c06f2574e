//! A new version is deployed while the old one's tasks run.

use serde_json::json;
use tidegate_lab::{Task, eventually};

use super::scene::{DEPLOYMENT, Guarded, is_detached};
use crate::scale_in::{Broker, Busy};

fn is_new(pod: &str, old: &[Busy]) -> bool {
    old.iter().all(|busy| busy.pod != pod)
}

#[tokio::test]
async fn a_rolling_update_finishes_while_old_tasks_run_and_old_pods_take_no_more_on_any_node() {
    let scene = Guarded::on(Broker::RabbitMq).await;
    let (controller, old) = scene.start_busy(&scene.workers()).await;
    scene.roll_out("2").await;
    scene.rollout_finishes().await;
    scene.app.wait_for_workers(3).await;
    scene.are_fenced(&old).await;
    let reason = scene.reason(&controller, "leaving").await;
    assert!(reason.starts_with("2 pods are leaving for a rollout"), "{reason}");

    // An old pod that still consumed would fetch some of these, busy as it is.
    for task in scene.app.send_all("mail", vec![Task::seconds(0.0); 8]).await {
        assert!(is_new(&scene.app.wait_for_receipt(&task).await, &old));
    }
    scene.keep_running(&old).await;
    scene.goes_when_idle(&old[0]).await;
    scene.keep_running(&old[1..]).await;
    scene.settles(&controller, 2).await;
}

#[tokio::test]
async fn a_version_that_crashes_leaves_consumers_and_is_rolled_back() {
    let scene = Guarded::on(Broker::Redis).await;
    let (controller, old) = scene.start_busy(&scene.workers()).await;
    // With no probe its pods are ready until they exit, so Kubernetes gives up old ones for them.
    scene.workers().argument("--no-such-flag").deploy(&scene.namespace).await;
    scene.reason(&controller, "awaits_successor").await;
    let backs_off = async || {
        let pods = scene.namespace.pods("mail").await;
        let mut containers = pods.into_iter().filter_map(|pod| pod.status?.container_statuses).flatten();
        containers.any(|container| container.restart_count > 0 && !container.ready)
    };
    eventually("a new pod to crash again", backs_off).await;

    let old = [scene.takes_work(&old[0]).await, scene.takes_work(&old[1]).await];
    scene.namespace.kubectl(&["rollout", "undo", DEPLOYMENT]).await;
    scene.rollout_finishes().await;
    scene.keep_running(&old).await;
    scene.settles(&controller, 2).await;
    scene.occupy_both().await;
}

#[tokio::test]
async fn a_second_rollout_on_the_first_keeps_the_tasks_of_both_older_versions() {
    let scene = Guarded::on(Broker::Redis).await;
    let (controller, first) = scene.start_busy(&scene.workers()).await;
    let mut old = Vec::from(first);
    scene.roll_out("2").await;
    scene.rollout_finishes().await;
    scene.are_fenced(&old).await;
    old.push(scene.occupy_one(|pod| is_new(pod, &old)).await);

    scene.roll_out("3").await;
    scene.rollout_finishes().await;
    scene.are_fenced(&old).await;
    let newest = scene.occupy_one(|pod| is_new(pod, &old)).await;
    let pod = scene.namespace.pod(&newest.pod).await.spec.unwrap();
    assert!(pod.containers[0].env.iter().flatten().any(|variable| variable.value.as_deref() == Some("3")));
    scene.keep_running(&old).await;
    scene.settles(&controller, 2).await;
}

#[tokio::test]
async fn recreate_waits_for_the_last_old_task() {
    let scene = Guarded::on(Broker::RabbitMq).await;
    let workers = scene.workers().with(|workload| workload.spec("strategy", json!({"type": "Recreate"})));
    let (controller, old) = scene.start_busy(&workers).await;
    scene.roll_out("2").await;
    scene.are_fenced(&old).await;
    scene.goes_when_idle(&old[0]).await;
    scene.keep_running(&old[1..]).await;
    assert_eq!(scene.pods().await, [old[1].pod.as_str()], "no new pod runs beside an old one");

    scene.goes_when_idle(&old[1]).await;
    scene.rollout_finishes().await;
    scene.occupy().await;
    scene.settles(&controller, 2).await;
}

#[tokio::test]
async fn a_stateful_set_replaces_each_pod_when_its_task_has_ended() {
    let scene = Guarded::on(Broker::Redis).await;
    scene.rule(json!({"target": {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "mail"}}));
    let workers = scene.workers().with(|workload| workload.stateful("OrderedReady"));
    let (controller, mut old) = scene.start_busy(&workers).await;
    old.sort_by(|a, b| a.pod.cmp(&b.pod));
    scene.namespace.kubectl(&["set", "env", "statefulset/mail", "RELEASE=2"]).await;
    scene.are_fenced(&old[1..]).await;
    scene.keep_running(&old).await;
    assert!(!scene.is_fenced("mail-0").await, "its turn has not come");

    scene.goes_when_idle(&old[1]).await;
    scene.are_fenced(&old[..1]).await;
    scene.keep_running(&old[..1]).await;
    scene.goes_when_idle(&old[0]).await;
    scene.namespace.kubectl(&["rollout", "status", "statefulset/mail"]).await;
    scene.settles(&controller, 2).await;
}

#[tokio::test]
async fn a_new_leader_finishes_the_rollout_of_one_that_was_killed() {
    let scene = Guarded::on(Broker::RabbitMq).await;
    scene.deploy(&scene.workers(), 2).await;
    let old = scene.occupy_both().await;
    let leader = scene.start(&["--leader-elect", "--identity=first"]).await;
    let follower = scene.start(&["--leader-elect", "--identity=second"]).await;
    follower.wait_until_ready().await;
    // A review that a replica is killed in fails open. The chart has a second Deployment for that, and this has none.
    scene.webhook.pass_over_first_replica();

    // One old pod is detached when a new pod takes tasks, and the other only after `minReadySeconds`.
    let strategy = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
    let slow = scene
        .workers()
        .with(|workload| workload.spec("strategy", strategy).spec("minReadySeconds", json!(20)).env("RELEASE", "2"));
    slow.deploy(&scene.namespace).await;
    let pods = async || scene.namespace.pods("mail").await;
    eventually("a pod to be detached", async || pods().await.iter().any(is_detached)).await;
    leader.process().kill();
    assert_eq!(pods().await.iter().filter(|pod| is_detached(pod)).count(), 1, "the rollout must be half done");

    scene.rollout_finishes().await;
    scene.are_fenced(&old).await;
    scene.keep_running(&old).await;
    scene.settles(&follower, 2).await;
}
