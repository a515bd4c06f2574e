//! The ways in which a drain is called off, cut short or guarded.

use serde_json::json;
use tidegate_lab::{Task, Tool, eventually, eventually_eq};

use super::scene::{Broker, Drain, Scene};

#[tokio::test]
async fn returning_demand_unfences_a_pod_and_adds_none() {
    let scene = Scene::on(Broker::Redis).await;
    let Drain { controller, fenced, .. } = scene.mid_drain(&scene.workers(Tool::Celery)).await;
    scene.app.send_all("mail", vec![Task::held(); 12]).await;
    scene.is_restored(&fenced.pod).await;
    scene.app.release(&fenced.task);
    let busy_again =
        async || scene.app.truth().running().iter().any(|run| run.pod == fenced.pod && run.task != fenced.task);
    eventually("the pod to take a task", busy_again).await;
    assert_eq!((scene.pods().await.len(), scene.app.truth().worker_starts().len()), (2, 2));
    scene.finish(&controller).await;
}

#[tokio::test]
async fn sigterm_lifts_fences() {
    let scene = Scene::on(Broker::RabbitMq).await;
    let Drain { controller, fenced, .. } = scene.mid_drain(&scene.workers(Tool::Celery)).await;
    assert!(controller.process().stop().await.success());
    scene.takes_work(&fenced).await;
}

#[tokio::test]
async fn the_next_controller_lifts_a_fence_that_is_no_longer_wanted() {
    let scene = Scene::on(Broker::Redis).await;
    let Drain { controller, fenced, .. } = scene.mid_drain(&scene.workers(Tool::OldCelery)).await;
    controller.process().kill();
    scene.tidegate.output(&["pause", "mail"]).await.success();
    let controller = scene.tidegate.run().await;
    scene.takes_work(&fenced).await;
    scene.finish(&controller).await;
    scene.holds(2).await;
}

#[tokio::test]
async fn release_undoes_what_a_killed_controller_left() {
    let scene = Scene::on(Broker::RabbitMq).await;
    let Drain { controller, fenced, .. } = scene.mid_drain(&scene.workers(Tool::OldCelery)).await;
    controller.process().kill();
    assert!(scene.annotation(&fenced.pod, "tidegate/fence").await.is_some());
    scene.tidegate.output(&["release", "mail"]).await.success();
    assert_eq!(scene.annotation(&fenced.pod, "tidegate/fence").await, None);
    scene.takes_work(&fenced).await;
}

#[tokio::test]
async fn a_drain_that_times_out_holds_unfences_or_removes_as_the_rule_says() {
    let scene = Scene::on(Broker::RabbitMq).await;
    let then = |then| scene.rule(json!({"drain": {"timeout": "2s", "then": then}}));
    then("hold");
    let Drain { controller, fenced, .. } = scene.mid_drain(&scene.workers(Tool::Celery)).await;
    assert!(scene.reason(&controller, "drain_timeout").await.contains(&fenced.pod));
    scene.holds(2).await;
    then("unfence");
    scene.is_restored(&fenced.pod).await;
    scene.holds(2).await;
    then("remove");
    eventually_eq("the number of pods", 1, async || scene.pods().await.len()).await;
    eventually_eq("the interrupted tasks", 1, async || scene.app.truth().interrupted().len()).await;
}

#[tokio::test]
async fn a_pod_is_shielded_from_node_autoscalers_only_during_a_long_task() {
    let scene = Scene::on(Broker::Redis).await;
    scene.rule(json!({"min": 1, "protect": {"after": "2s"}}));
    scene.deploy(&scene.workers(Tool::Celery).replicas(1), 1).await;
    let _controller = scene.tidegate.run().await;
    let sent = std::time::Instant::now();
    let busy = scene.occupy().await;
    let shield = async || scene.annotation(&busy.pod, "cluster-autoscaler.kubernetes.io/safe-to-evict").await;
    eventually_eq("the shield", Some("false".to_owned()), shield).await;
    assert!(sent.elapsed().as_secs() >= 2);
    scene.app.release(&busy.task);
    eventually_eq("the shield", None, shield).await;
}
