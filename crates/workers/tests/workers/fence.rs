//! What a report says, and that a proof is true.

use std::time::Duration;

use serde_json::json;
use tidegate_lab::{Tool, eventually, throughout};

use crate::fleet::{Broker, Fleet, fence_and_unfence, inspect, queues, silence};

const HOUR: Duration = Duration::from_secs(3600);

async fn drains_and_restores(broker: Broker, version: Tool, pool: &str, acks_late: bool) {
    let settings = json!({"task_acks_late": acks_late, "worker_direct": true});
    let fleet = Fleet::new(broker, version, settings).await;
    let worker = fleet.worker("celery@web-1", &format!("-c 1 -P {pool}")).await;
    let call = inspect("web-1", &[]);
    let idle = fleet.report(&call).await;
    assert_eq!(queues(&idle), ["celery@web-1.dq2", "images", "mail"]);
    assert_eq!((idle.load(), idle.slots, idle.started), (0, Some(1), Some(0)));

    fleet.occupy("running", "mail").await;
    let image = |name| json!({"name": name, "seconds": 0, "queue": "images", "routing_key": "image.png"});
    fleet.send(json!([image("held"), {"name": "later", "countdown": 3600}])).await;
    let busy = fleet.until(&call, "all three tasks", |report| report.held + report.deferred == 2).await;
    assert_eq!((busy.running, busy.held, busy.deferred, busy.started, busy.ages.len()), (1, 1, 1, Some(1), 1));
    assert_eq!(busy.by_queue, [("images".into(), 1), ("mail".into(), 1)]);
    assert!(busy.next_due.is_some_and(|due| due < HOUR && due > HOUR * 9 / 10), "{:?}", busy.next_due);

    let (fence, unfence) = fence_and_unfence(&call, &idle);
    let draining = fleet.until(&fence, "a fence", |report| report.intake.is_empty()).await;
    assert_eq!((draining.running, &draining.by_queue), (1, &busy.by_queue));
    // A task that only this worker can run still reaches it while it is busy.
    let direct = json!({"name": "direct", "seconds": 0, "exchange": "C.dq2", "routing_key": "celery@web-1"});
    fleet.send(json!([image("after"), direct])).await;
    fleet.until(&fence, "the direct task to be held", |report| report.held == 2).await;
    fleet.release("running");
    assert_eq!(fleet.proof(&fence).await.deferred, 1);
    assert_eq!((fleet.count("start"), fleet.count("end"), fleet.has("after", "start")), (3, 3, false));
    assert!(fleet.report(&call).await.intake.is_empty());
    assert_eq!(worker.log().matches("Canceling queue").count(), 3, "the broadcast queue must stay");

    // A new leader has only the record to go by.
    let leader = fleet.new_caller();
    let restored = eventually("the unfence", async || leader.call(unfence.clone()).await.ok()).await;
    assert_eq!(restored.intake, idle.intake);
    eventually("the waiting task to run", async || fleet.has("after", "end")).await;
}

#[tokio::test]
async fn drains_and_restores_prefork_with_late_acks_on_rabbitmq() {
    drains_and_restores(Broker::RabbitMq, Tool::Celery, "prefork", true).await;
}

#[tokio::test]
async fn drains_and_restores_old_threads_with_early_acks_on_rabbitmq() {
    drains_and_restores(Broker::RabbitMq, Tool::OldCelery, "threads", false).await;
}

#[tokio::test]
async fn drains_and_restores_threads_with_early_acks_on_redis() {
    drains_and_restores(Broker::Redis, Tool::Celery, "threads", false).await;
}

#[tokio::test]
async fn drains_and_restores_old_prefork_with_late_acks_on_redis() {
    drains_and_restores(Broker::Redis, Tool::OldCelery, "prefork", true).await;
}

/// This pins a blind spot that the manual lists: the broker counts a prefetch for each consumer, and this one is new.
#[tokio::test]
async fn a_worker_that_is_unfenced_while_busy_prefetches_anew() {
    let settings = json!({"task_acks_late": true, "worker_prefetch_multiplier": 1});
    let fleet = Fleet::new(Broker::RabbitMq, Tool::Celery, settings).await;
    let _worker = fleet.worker("celery@web-1", "-c 1").await;
    let call = inspect("web-1", &[]);
    fleet.occupy("running", "mail").await;
    fleet.send(json!([{"name": "next", "queue": "mail"}])).await;
    let busy = fleet.report(&call).await;
    assert_eq!((busy.running, busy.held), (1, 0));

    let (fence, unfence) = fence_and_unfence(&call, &busy);
    fleet.until(&fence, "a fence", |report| report.intake.is_empty()).await;
    fleet.until(&unfence, "the next task to be held", |report| (report.running, report.held) == (1, 1)).await;
}

/// Fences a worker again and again while tasks stream in, some with a countdown that ends during the fence.
async fn no_task_outlives_a_proof(broker: Broker, version: Tool, pool: &str, acks_late: bool) {
    let fleet =
        Fleet::new(broker, version, json!({"task_acks_late": acks_late, "worker_prefetch_multiplier": 2})).await;
    let _worker = fleet.worker("celery@web-1", &format!("-c 1 -P {pool} -Q mail")).await;
    let call = inspect("web-1", &["celery@{pod}"]);
    let (fence, unfence) = fence_and_unfence(&call, &fleet.report(&call).await);
    let task = |n: u32| json!({"name": n.to_string(), "seconds": 0.02, "pause": 0.01, "countdown": n.is_multiple_of(5).then_some(0.1)});
    let _sender = fleet.start_sending((0..1500).map(task).collect());
    let mut started = 0;
    for _ in 0..10 {
        eventually("tasks to flow", async || fleet.count("start") > started).await;
        fleet.until(&fence, "a proof", |report| report.intake.is_empty() && report.load() + report.deferred == 0).await;
        started = fleet.count("start");
        let is_still = async || (fleet.count("start"), fleet.count("end")) == (started, started);
        throughout(Duration::from_millis(150), "nothing to run after the proof", is_still).await;
        fleet.until(&unfence, "the unfence", |report| !report.intake.is_empty()).await;
    }
}

#[tokio::test]
async fn no_task_outlives_a_proof_with_old_prefork_on_rabbitmq() {
    no_task_outlives_a_proof(Broker::RabbitMq, Tool::OldCelery, "prefork", false).await;
}

#[tokio::test]
async fn no_task_outlives_a_proof_with_solo_on_rabbitmq() {
    no_task_outlives_a_proof(Broker::RabbitMq, Tool::Celery, "solo", true).await;
}

#[tokio::test]
async fn no_task_outlives_a_proof_with_prefork_on_redis() {
    no_task_outlives_a_proof(Broker::Redis, Tool::Celery, "prefork", true).await;
}

#[tokio::test]
async fn no_task_outlives_a_proof_with_old_solo_on_redis() {
    no_task_outlives_a_proof(Broker::Redis, Tool::OldCelery, "solo", false).await;
}

#[tokio::test]
async fn a_busy_solo_worker_is_silent_and_is_left_no_command_to_apply_later() {
    let fleet = Fleet::new(Broker::RabbitMq, Tool::OldCelery, json!({})).await;
    let worker = fleet.worker("celery@web-1", "-P solo -Q mail").await;
    let call = inspect("web-1", &[]);
    let (fence, _) = fence_and_unfence(&call, &fleet.report(&call).await);
    fleet.occupy("long", "mail").await;
    silence(&fleet.caller, &fence, "celery@web-1 does not answer").await;
    fleet.release("long");
    assert_eq!(queues(&fleet.report(&call).await), ["mail"]);
    assert!(!worker.log().contains("Canceling queue"));
}

#[tokio::test]
async fn a_restarted_worker_shows_the_queue_that_the_record_lacks() {
    let fleet = Fleet::new(Broker::Redis, Tool::Celery, json!({})).await;
    let worker = fleet.worker("celery@web-1", "-P solo -Q mail").await;
    let call = inspect("web-1", &["celery@{pod}"]);
    let (fence, _) = fence_and_unfence(&call, &fleet.report(&call).await);
    fleet.proof(&fence).await;
    worker.kill();
    let _worker = fleet.worker("celery@web-1", "-P solo -Q mail,images").await;
    assert_eq!(queues(&fleet.report(&fence).await), ["images"]);
}
