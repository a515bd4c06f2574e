//! Finding all of a pod's workers, and none of another's.

use serde_json::json;
use tidegate_core::worker::Call;
use tidegate_lab::{Tool, eventually};

use crate::fleet::{Broker, Fleet, fence_and_unfence, inspect, queues, silence};

async fn a_busy_solo_worker_that_never_answered_holds_its_pod(broker: Broker) {
    let fleet = Fleet::new(broker, Tool::Celery, json!({})).await;
    let _workers =
        tokio::join!(fleet.worker("a@web-1", "-P threads -Q mail"), fleet.worker("b@web-1", "-P solo -Q images"));
    fleet.occupy("long", "images").await;
    let call = inspect("web-1", &[]);
    let partial = fleet.report(&call).await;
    assert_eq!(queues(&partial), ["mail"]);
    let (fence, _) = fence_and_unfence(&call, &partial);
    silence(&fleet.caller, &fence, "b@web-1 is known to the broker").await;

    fleet.release("long");
    assert_eq!(queues(&fleet.report(&fence).await), ["images"]);
}

#[tokio::test]
async fn a_busy_solo_worker_that_never_answered_holds_its_pod_on_rabbitmq() {
    a_busy_solo_worker_that_never_answered_holds_its_pod(Broker::RabbitMq).await;
}

#[tokio::test]
async fn a_busy_solo_worker_that_never_answered_holds_its_pod_on_redis() {
    a_busy_solo_worker_that_never_answered_holds_its_pod(Broker::Redis).await;
}

#[tokio::test]
async fn a_pod_waits_for_as_many_workers_as_its_siblings_run_and_one_silent_worker_silences_it() {
    let fleet = Fleet::new(Broker::Redis, Tool::Celery, json!({})).await;
    let start = |node| fleet.worker(node, "-P threads -c 2 -Q mail");
    let (_a, b, _other) = tokio::join!(start("a@web-1"), start("b@web-1"), start("a@web-2"));
    let (whole, starting) = (inspect("web-1", &[]), inspect("web-2", &[]));
    let both = fleet.until(&whole, "both workers", |report| report.intake.len() == 2).await;
    assert_eq!(both.slots, Some(4));
    let (fence, _) = fence_and_unfence(&starting, &fleet.report(&starting).await);
    silence(&fleet.caller, &fence, "1 of the 2 workers").await;

    let (fence, unfence) = fence_and_unfence(&whole, &both);
    fleet.proof(&fence).await;
    b.freeze();
    silence(&fleet.new_caller(), &unfence, "b@web-1 does not answer").await;
    let answering = fleet.new_caller();
    let restored = async || answering.call(inspect("web-1", &["a@{pod}"])).await.is_ok_and(|a| a.intake.len() == 1);
    eventually("the worker that answers to be restored all the same", restored).await;
}

#[tokio::test]
async fn a_name_that_two_consumers_claim_is_silence_for_both_and_gets_no_command() {
    let fleet = Fleet::new(Broker::RabbitMq, Tool::Celery, json!({})).await;
    let worker = fleet.worker("celery@web-0", "-P solo -Q mail").await;
    let call = inspect("web-0", &[]);
    let (fence, _) = fence_and_unfence(&call, &fleet.report(&call).await);
    let mut elsewhere = fence.clone();
    elsewhere.workload.namespace = "staging".into();
    let fixed = |pod| Call { request: fence.request.clone(), ..inspect(pod, &["celery@web-0"]) };
    for (first, second) in [(fence.clone(), elsewhere), (fixed("web-5"), fixed("web-6"))] {
        let caller = fleet.new_caller();
        let claimed = "could also be a worker of pod";
        tokio::join!(silence(&caller, &first, claimed), silence(&caller, &second, claimed));
    }
    assert!(!worker.log().contains("Canceling queue"));
}

async fn a_namesake_that_no_rule_names_gets_no_command(broker: Broker) {
    let fleet = Fleet::new(broker, Tool::OldCelery, json!({})).await;
    let first = fleet.worker("celery@web-0", "-P solo -Q mail").await;
    let call = inspect("web-0", &[]);
    let (fence, _) = fence_and_unfence(&call, &fleet.report(&call).await);
    let second = fleet.worker("celery@web-0", "-P solo -Q mail").await;
    silence(&fleet.new_caller(), &fence, "more than one worker is named celery@web-0").await;
    assert!(!(first.log() + &second.log()).contains("Canceling queue"));
}

#[tokio::test]
async fn a_namesake_that_no_rule_names_gets_no_command_on_rabbitmq() {
    a_namesake_that_no_rule_names_gets_no_command(Broker::RabbitMq).await;
}

#[tokio::test]
async fn a_namesake_that_no_rule_names_gets_no_command_on_redis() {
    a_namesake_that_no_rule_names_gets_no_command(Broker::Redis).await;
}

#[tokio::test]
async fn a_worker_that_comes_back_under_another_name_does_not_silence_its_pod() {
    let fleet = Fleet::new(Broker::RabbitMq, Tool::Celery, json!({})).await;
    let worker = fleet.worker("1234@web-1", "-P solo -Q mail").await;
    let call = inspect("web-1", &[]);
    let before = fleet.report(&call).await;
    worker.kill();
    let _worker = fleet.worker("5678@web-1", "-P solo -Q mail").await;
    let (carried_over, _) = fence_and_unfence(&Call { container: "second".into(), ..call }, &before);
    assert_eq!(&*fleet.report(&carried_over).await.intake[0].node, "5678@web-1");
}

#[tokio::test]
async fn settings_are_read_without_the_rest_of_the_configuration() {
    let settings = json!({
        "task_acks_late": true,
        "broker_transport_options": {"visibility_timeout": 7200},
        "payment_gateway": "hush-hush",
    });
    let fleet = Fleet::new(Broker::Redis, Tool::OldCelery, settings).await;
    let _worker = fleet.worker("celery@web-1", "-P threads -c 3 --prefetch-multiplier 2").await;
    let call = inspect("web-1", &[]);
    let all = eventually("settings", async || fleet.caller.settings(&call).await.ok()).await;
    let [found] = all.as_slice() else { panic!("{all:?}") };
    assert_eq!((found.version.as_deref(), found.pool.as_deref()), (Some("5.4.0"), Some("thread")));
    assert_eq!((found.concurrency, found.prefetch, found.acks_late), (Some(3), Some(6), Some(true)));
    assert_eq!(found.visibility_timeout.map(|timeout| timeout.as_secs()), Some(7200));
    assert_eq!(found.broadcast_queues.len(), 1);
    assert!(!format!("{found:?}").contains("hush-hush"));
}
