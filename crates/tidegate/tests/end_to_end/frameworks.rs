//! Sidekiq, BullMQ, RQ and Celery on SQS as pods, with their own defaults.

use std::time::Duration;

use kube::ResourceExt;
use serde_json::{Value, json};
use tidegate_lab::{App, Cluster, Framework, Namespace, Task, Tidegate, eventually, eventually_eq, throughout};

use crate::scale_in::FENCE;

/// Longer than the grace period.
const A_WHILE: Duration = Duration::from_secs(3);

struct Scene {
    app: App,
    namespace: Namespace,
    tidegate: Tidegate,
}

impl Scene {
    async fn new(framework: Framework, replicas: i32) -> Self {
        let (app, cluster) = tokio::join!(App::start(framework), Cluster::shared());
        let namespace = cluster.namespace().await;
        app.deploy(&namespace, "mail", |pods| pods.replicas(replicas).grace_period(1)).await;
        app.wait_for_workers(replicas as usize).await;
        let tidegate = Tidegate::new(env!("CARGO_BIN_EXE_tidegate")).namespace(&namespace);
        let tidegate = tidegate.args(["--rules=rules.json", "--config=config.yaml", "--source", &app.url()]);
        tidegate.write("config.yaml", format!("namespaces: [{}]", namespace.name()));
        Self { app, namespace, tidegate }
    }

    fn rule(&self, mut rule: Value) {
        rule["name"] = "mail".into();
        rule["workers"] = self.app.workers_key();
        rule["queues"] = json!([{"name": "mail", "threshold": 10}]);
        rule["scale_down"] = json!({"window": "1s"});
        self.tidegate.write("rules.json", json!({"consumers": [rule]}).to_string());
    }

    async fn pods(&self) -> Vec<String> {
        self.namespace.pods("mail").await.iter().map(ResourceExt::name_any).collect()
    }

    async fn is_recorded_as_fenced(&self, pod: &str) -> bool {
        self.namespace.pod(pod).await.annotations().contains_key(FENCE)
    }

    async fn has_harmed_nothing(&self) {
        let truth = self.app.wait_until_done().await;
        assert_eq!((truth.interrupted().len(), truth.run_twice().len()), (0, 0));
    }
}

async fn a_guarded_rollout_lets_a_job_finish(framework: Framework) {
    let scene = Scene::new(framework, 1).await;
    let Scene { app, namespace, .. } = &scene;
    let task = app.send("mail", Task::held()).await;
    let old = app.wait_for_start(&task).await;
    scene.rule(json!({"min": 1, "max": 2, "guard": true}));
    let webhook = namespace.webhook().await;
    let _controller = webhook.served_by(&scene.tidegate).run().await;
    eventually("the pod to be guarded", async || namespace.pod(&old).await.labels().contains_key("tidegate/guard"))
        .await;

    namespace.kubectl(&["set", "env", "deployment/mail", "RELEASE=2"]).await;
    namespace.kubectl(&["rollout", "status", "deployment/mail"]).await;
    eventually("the old pod to be fenced", async || scene.is_recorded_as_fenced(&old).await).await;
    throughout(A_WHILE, "the job runs on", async || app.truth().running().len() == 1).await;
    app.release(&task);
    eventually("the old pod to go", async || !scene.pods().await.contains(&old)).await;
    app.send("mail", Task::seconds(0.0)).await;
    scene.has_harmed_nothing().await;
}

#[tokio::test]
async fn a_guarded_rollout_of_sidekiq() {
    a_guarded_rollout_lets_a_job_finish(Framework::Sidekiq).await;
}

#[tokio::test]
async fn a_guarded_rollout_of_bullmq() {
    a_guarded_rollout_lets_a_job_finish(Framework::Bullmq).await;
}

#[tokio::test]
async fn a_guarded_rollout_of_rq() {
    a_guarded_rollout_lets_a_job_finish(Framework::Rq).await;
}

#[tokio::test]
async fn a_guarded_rollout_of_celery_on_sqs() {
    a_guarded_rollout_lets_a_job_finish(Framework::CelerySqs).await;
}

#[tokio::test]
async fn a_quiet_sidekiq_that_is_wanted_again_is_replaced_and_a_due_job_wakes_it_from_zero() {
    let scene = Scene::new(Framework::Sidekiq, 1).await;
    let first = scene.pods().await.remove(0);
    scene.rule(json!({"min": 0, "max": 1}));
    let _controller = scene.tidegate.run().await;
    eventually("the pod to be fenced", async || scene.is_recorded_as_fenced(&first).await).await;
    scene.rule(json!({"min": 1, "max": 1}));
    scene.app.wait_for_workers(2).await;
    eventually("the quiet pod to go", async || !scene.pods().await.contains(&first)).await;

    scene.app.send("mail", Task::seconds(0.0).after(Duration::from_secs(3600))).await;
    scene.rule(json!({"min": 0, "max": 1}));
    eventually_eq("the pods", 0, async || scene.pods().await.len()).await;
    scene.app.send("mail", Task::held().after(Duration::from_secs(1))).await;
    eventually_eq("the pods", 1, async || scene.pods().await.len()).await;
}

#[tokio::test]
async fn an_adapter_is_printed_as_a_config_map_that_holds_its_file() {
    let (namespace, tidegate) =
        (Cluster::shared().await.namespace().await, Tidegate::new(env!("CARGO_BIN_EXE_tidegate")));
    for (name, file) in [("bullmq", "tidegate_bullmq.cjs"), ("rq", "tidegate_rq.py"), ("celery", "tidegate_celery.py")]
    {
        let manifest = tidegate.write("adapter.yaml", tidegate.output(&["adapter", name]).await.success());
        let stored = namespace.kubectl(&["apply", "-o", "json", "-f", &manifest.to_string_lossy()]).await;
        let source = std::fs::read_to_string(format!("{}/../../adapters/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&stored).unwrap()["data"][file], source);
        assert_eq!(tidegate.output(&["adapter", name, "--file"]).await.success(), source);
    }
}

#[tokio::test]
async fn every_recipe_of_the_manual_is_a_valid_rule_for_its_source() {
    let tidegate = Tidegate::new(env!("CARGO_BIN_EXE_tidegate"));
    let mut checked = 0;
    for section in include_str!("../../../../docs/guides/frameworks.md").split("\n##") {
        let Some((_, rule)) = section.split_once("```yaml\n- ") else { continue };
        tidegate.write("rules.yaml", format!("consumers:\n- {}", rule.split("```").next().unwrap()));
        let url = section.split_once("`--source ").and_then(|(_, rest)| rest.split('`').next());
        let url = url.map_or("redis://redis", |url| url.trim_matches('\''));
        tidegate.output(&["validate", "-f", "rules.yaml", "--source", url]).await.success();
        checked += 1;
    }
    assert_eq!(checked, 9);
}
