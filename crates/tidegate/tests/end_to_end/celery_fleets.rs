//! The rule files in `examples/`, on real Celery queues.

use kube::ResourceExt;
use tidegate_lab::{Celery, Task, Workload, eventually, eventually_eq};

use crate::site::Site;

#[tokio::test]
async fn thirty_task_types_on_ten_workers_keep_to_their_bounds() {
    let site = Site::new().await;
    let app = Celery::new(site.vhost.clone());
    let rules = include_str!("../../../../examples/celery-fleet.yaml");
    let queues: Vec<_> =
        rules.split("{name: ").skip(1).map(|rest| rest.split_once(',').unwrap().0.to_owned()).collect();
    assert_eq!(queues.len(), 30);
    app.broker().declare(&queues).await;
    let workers: Vec<_> = queues.chunks(3).map(|three| three[0].split_once('.').unwrap().0).collect();
    // The pods stay Pending, so that the depths stay what they were set to.
    for name in &workers {
        site.namespace.apply(Workload::new(name).replicas(0).pending().manifest()).await;
    }
    let controller = site.with_rules(rules).run().await;

    for (queue, more, pods) in [("reports.render", 3, 10), ("reports.export", 12, 15), ("reports.schedule", 485, 20)] {
        app.send_all(queue, (0..more).map(|_| Task::held())).await;
        let work = format!("for {} messages", app.truth().sent().len());
        eventually(&work, async || site.reason(&controller, "reports", "demand").await.contains(&work)).await;
        site.reaches("reports", pods).await;
    }
    for (name, pods) in workers.iter().zip([20, 1, 0, 1, 0, 2, 0, 0, 1, 0]) {
        site.reaches(name, pods).await;
    }
    assert_eq!(site.reason(&controller, "reports", "max").await, "held to 20 by max");
    let fleet = controller.get("/api/v1/consumers").await;
    assert!(fleet.contains(r#""trouble":false"#) && !fleet.contains(r#""trouble":true"#), "{fleet}");
}

#[tokio::test]
async fn the_indexer_takes_a_budget_over_as_the_backfills_tasks_end() {
    let site = Site::new().await;
    let app = Celery::new(site.vhost.clone());
    for (name, queue) in [("indexer", "index"), ("backfill", "backfill")] {
        app.workers(name).queues(&[queue]).pool("threads").replicas(0).deploy(&site.namespace).await;
    }
    let controller = site.with_rules(include_str!("../../../../examples/shared-budget.yaml")).run().await;
    let running = async |queue| app.truth().of_queue(queue).running().len();
    app.send_all("backfill", (0..300).map(|_| Task::held())).await;
    eventually_eq("the backfill's running tasks", 12, async || running("backfill").await).await;

    app.send_all("index", (0..4).map(|_| Task::held())).await;
    site.reason(&controller, "indexer", "budget_in_use").await;
    site.reason(&controller, "backfill", "draining").await;
    site.stays_at("indexer", 0).await;
    assert_eq!(site.namespace.replicas("backfill").await, 12);

    // Only the tasks of the pods that are being drained come to their end.
    eventually_eq("the indexer's running tasks", 4, async || {
        for pod in site.namespace.pods("backfill").await {
            if pod.annotations().get("tidegate/fence").is_some_and(|fence| fence.contains(r#""lifted":false"#)) {
                let truth = app.truth();
                truth.running().iter().filter(|run| run.pod == pod.name_any()).for_each(|run| app.release(&run.task));
            }
        }
        running("index").await
    })
    .await;
    eventually_eq("the backfill's running tasks", 8, async || running("backfill").await).await;
    assert_eq!((site.namespace.replicas("indexer").await, site.namespace.replicas("backfill").await), (4, 8));

    let truth = app.truth();
    assert_eq!(truth.peak_concurrency(), 12);
    assert!(truth.interrupted().is_empty() && truth.run_twice().is_empty(), "{truth}");
}
