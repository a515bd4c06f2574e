//! One consumer called `mail`, with its broker, its workers and its controller.

use std::time::Duration;

use serde_json::{Value, json};
use tidegate_lab::{
    Celery, Cluster, Controller, Namespace, RabbitMq, Redis, Task, Tidegate, Tool, Workers, eventually, eventually_eq,
    throughout,
};

/// Several times as long as it takes to prove a pod and remove it.
const A_WHILE: Duration = Duration::from_secs(3);
const ARGUMENT: &str = "hush-hush";

#[derive(Clone, Copy)]
pub enum Broker {
    RabbitMq,
    Redis,
}

pub struct Scene {
    pub namespace: Namespace,
    pub app: Celery,
    pub tidegate: Tidegate,
}

pub struct Busy {
    pub pod: String,
    pub task: String,
}

pub struct Drain {
    pub controller: Controller,
    pub fenced: Busy,
    pub other: Busy,
}

impl Scene {
    pub async fn on(broker: Broker) -> Self {
        Self::of(match broker {
            Broker::RabbitMq => Celery::new(RabbitMq::shared().await.vhost().await),
            Broker::Redis => Celery::new(Redis::shared().await.database()),
        })
        .await
    }

    pub async fn of(app: Celery) -> Self {
        let namespace = Cluster::shared().await.namespace().await;
        let tidegate = Tidegate::new(env!("CARGO_BIN_EXE_tidegate")).namespace(&namespace);
        let tidegate = tidegate.env("TIDEGATE_SOURCE", app.broker().url()).env("TIDEGATE_RULES", "rules.json");
        let scene = Self { namespace, app, tidegate: tidegate.env("TIDEGATE_LOG_LEVEL", "debug") };
        scene.rule(json!({}));
        scene
    }

    /// Replaces the rule with these changes to the usual one, which wants one pod for up to ten tasks.
    pub fn rule(&self, changes: Value) {
        let mut rule = json!({
            "name": "mail", "min": 0, "max": 5, "workers": "celery",
            "queues": [{"name": "mail", "threshold": 10}],
            "scale_down": {"window": "1s"},
        });
        let keys = rule.as_object_mut().unwrap();
        keys.extend(changes.as_object().cloned().unwrap());
        keys.retain(|_, value| !value.is_null());
        self.tidegate.write("rules.json", json!({"consumers": [rule]}).to_string());
    }

    pub fn workers(&self, version: Tool) -> Workers {
        let workers = self.app.workers("mail").version(version).replicas(2).argument("--without-mingle");
        workers.with(|workload| workload.grace_period(5))
    }

    /// Deploys them, and waits for this many workers.
    pub async fn deploy(&self, workers: &Workers, count: usize) {
        workers.deploy(&self.namespace).await;
        self.app.wait_for_workers(count).await;
    }

    /// Sends a task that runs until it is released.
    pub async fn send(&self) -> String {
        self.app.send("mail", Task::held().argument(ARGUMENT)).await
    }

    pub async fn occupy(&self) -> Busy {
        let task = self.send().await;
        Busy { pod: self.app.wait_for_start(&task).await, task }
    }

    /// Gives each of two pods a task. A busy worker with early acks may prefetch one, so there is a spare to let through.
    pub async fn occupy_both(&self) -> [Busy; 2] {
        let first = self.occupy().await;
        let tasks = [self.send().await, self.send().await];
        let started = async || self.app.truth().running().get(1).map(|run| (run.pod.clone(), run.task.clone()));
        let (pod, task) = eventually("the other pod to take a task", started).await;
        tasks.iter().filter(|spare| **spare != task).for_each(|spare| self.app.release(spare));
        [first, Busy { pod, task }]
    }

    pub async fn mid_drain(&self, workers: &Workers) -> Drain {
        self.deploy(workers, 2).await;
        let mut busy = self.occupy_both().await;
        let controller = self.tidegate.run().await;
        let cancelled = async || {
            for (at, busy) in busy.iter().enumerate() {
                if self.namespace.pod_log(&busy.pod).await.contains("Canceling queue mail") {
                    return Some(at);
                }
            }
            None
        };
        let at = eventually("a worker to be fenced", cancelled).await;
        busy.swap(0, at);
        let [fenced, other] = busy;
        Drain { controller, fenced, other }
    }

    /// The pods that have not been told to stop.
    pub async fn pods(&self) -> Vec<String> {
        let pods = self.namespace.pods("mail").await.into_iter().map(|pod| pod.metadata);
        pods.filter(|pod| pod.deletion_timestamp.is_none()).filter_map(|pod| pod.name).collect()
    }

    pub async fn only_left(&self, pod: &str) {
        eventually_eq("the pods", vec![pod.to_owned()], async || self.pods().await).await;
    }

    pub async fn none_left(&self) {
        eventually_eq("the pods", Vec::new(), async || self.pods().await).await;
    }

    /// Checks that there are this many pods, and that none comes or goes for a while.
    pub async fn holds(&self, count: usize) {
        let pods = self.pods().await;
        assert_eq!(pods.len(), count, "{pods:?}");
        throughout(A_WHILE, "the same pods to stay", async || self.pods().await == pods).await;
    }

    pub async fn annotation(&self, pod: &str, key: &str) -> Option<String> {
        self.namespace.pod(pod).await.metadata.annotations?.remove(key)
    }

    /// Shows that a fence is gone: the pod ends its task and takes another, which the other pod is too busy for.
    pub async fn takes_work(&self, busy: &Busy) -> Busy {
        let task = self.send().await;
        self.app.release(&busy.task);
        assert_eq!(self.app.wait_for_start(&task).await, busy.pod);
        Busy { pod: busy.pod.clone(), task }
    }

    pub async fn is_restored(&self, pod: &str) {
        let restored = async || self.namespace.pod_log(pod).await.contains("Started consuming from mail");
        eventually("the worker to be unfenced", restored).await;
    }

    pub async fn view(&self, controller: &Controller) -> Value {
        let path = format!("/api/v1/consumers/{}/mail", self.namespace.name());
        controller.wait_until_ready().await;
        serde_json::from_str(&controller.get(&path).await).unwrap()
    }

    /// Waits until the controller gives this reason, and returns its sentence.
    pub async fn reason(&self, controller: &Controller, code: &str) -> String {
        let given = async || {
            let view = self.view(controller).await;
            let reason = view["reasons"].as_array().unwrap().iter().find(|reason| reason["code"] == code);
            reason.map(|reason| reason["text"].as_str().unwrap().to_owned()).ok_or_else(|| view["reasons"].to_string())
        };
        eventually(code, given).await
    }

    /// Lets every task end, and checks that each ran once and to its end.
    pub async fn finish(&self, controller: &Controller) {
        self.app.release_all();
        let truth = self.app.wait_until_done().await;
        assert_eq!((truth.interrupted(), truth.run_twice()), (vec![], vec![]));
        assert!(!(controller.process().log() + &self.view(controller).await.to_string()).contains(ARGUMENT));
    }
}
