//! Pods behave alike as local processes and on the real node. The names put them in both of `./dev test`'s passes.

mod scale_in {
    use std::time::Duration;

    use tidegate_lab::{
        Broker, Celery, Cluster, RabbitMq, Redis, Task, Tool, Workload, eventually, eventually_eq, throughout,
    };

    #[tokio::test]
    async fn a_task_that_outlasts_the_grace_period_is_seen_to_be_interrupted() {
        let namespace = Cluster::shared().await.namespace().await;
        let app = Celery::new(RabbitMq::shared().await.vhost().await);
        app.workers("mail").with(|workload| workload.grace_period(2)).deploy(&namespace).await;
        let task = app.send("mail", Task::held()).await;
        let pod = app.wait_for_start(&task).await;
        assert_eq!(namespace.wait_for_pods("mail", 1).await, [pod]);
        assert_eq!(app.truth().running().len(), 1);

        namespace.scale("mail", 0).await;
        namespace.wait_for_pods("mail", 0).await;
        assert_eq!(app.truth().interrupted().len(), 1);

        app.release(&task);
        namespace.scale("mail", 1).await;
        assert_eq!(app.wait_until_done().await.run_twice(), [task]);
    }

    #[tokio::test]
    async fn tasks_that_end_within_the_grace_period_finish() {
        let namespace = Cluster::shared().await.namespace().await;
        let app = Celery::new(Broker::Redis(Redis::shared().await.database()));
        let workers = app.workers("mail").version(Tool::OldCelery).nodes(&["a@{pod}", "b@{pod}"]);
        workers.with(|workload| workload.grace_period(600)).deploy(&namespace).await;
        let later = app.send("mail", Task::seconds(0.0).after(Duration::from_secs(3600))).await;
        app.wait_for_workers(2).await;
        app.send_all("mail", [Task::held(), Task::held()]).await;
        eventually_eq("running tasks", 2, async || app.truth().running().len()).await;

        namespace.scale("mail", 0).await;
        eventually("SIGTERM", async || namespace.pod_log(&app.truth().runs()[0].pod).await.contains("Warm shutdown"))
            .await;
        app.release_all();
        namespace.wait_for_pods("mail", 0).await;
        let truth = app.truth();
        assert_eq!((truth.finished().len(), truth.peak_concurrency()), (2, 2));
        assert_eq!(truth.unfinished(), [later]);
    }

    #[tokio::test]
    async fn a_pod_can_be_made_unready_frozen_or_to_crash() {
        let namespace = Cluster::shared().await.namespace().await;
        let ticks = ["-u", "-c", "import time\nwhile True: print('tick'); time.sleep(0.02)"];
        let workload = Workload::new("clock").python(Tool::Celery, &ticks).readiness_switch(&namespace);
        namespace.apply(workload.manifest()).await;
        let pod = namespace.wait_for_pods("clock", 1).await.remove(0);
        namespace.set_ready(&pod, false).await;
        namespace.set_ready(&pod, true).await;

        namespace.crash(&pod).await;
        assert_eq!(namespace.pod(&pod).await.status.unwrap().container_statuses.unwrap()[0].restart_count, 1);

        eventually("a tick", async || namespace.pod_log(&pod).await.contains("tick")).await;
        namespace.set_frozen(&pod, true).await;
        let log = eventually("silence", async || {
            let before = namespace.pod_log(&pod).await;
            tokio::time::sleep(Duration::from_millis(500)).await;
            (namespace.pod_log(&pod).await == before).then_some(before)
        })
        .await;
        namespace.set_frozen(&pod, false).await;
        eventually("more ticks", async || namespace.pod_log(&pod).await != log).await;
    }

    #[tokio::test]
    async fn a_pod_that_fits_no_node_stays_pending() {
        let namespace = Cluster::shared().await.namespace().await;
        namespace.apply(Workload::new("stuck").pending().manifest()).await;
        namespace.apply(Workload::new("fine").stateful("OrderedReady").replicas(2).manifest()).await;
        assert_eq!(namespace.wait_for_pods("fine", 2).await, ["fine-0", "fine-1"]);

        let phase = async || namespace.pods("stuck").await.pop()?.status?.phase;
        eventually("the pod", async || phase().await).await;
        throughout(Duration::from_millis(500), "it is Pending", async || phase().await.unwrap() == "Pending").await;
    }
}
