//! Real Celery pods that start slowly, and the Tidegate that scales them.

use std::time::Duration;

use serde_json::{Value, json};
use tidegate_lab::{
    Celery, Census, Cluster, Controller, Namespace, RabbitMq, Task, Tidegate, Truth, eventually, unix_time,
};

use crate::Tasks;

pub const NAME: &str = "jobs";
const CALIBRATION_PODS: usize = 3;

/// Stands for an application's imports. Without it, start-up is mostly the pods' contest for this machine's cores.
fn slow_celery(seconds: u32) -> String {
    format!(
        "import runpy, time; up = time.time() + {seconds}; import celery.apps.worker, celery.bin.celery; \
         time.sleep(max(0, up - time.time())); runpy.run_module('celery', run_name='__main__')"
    )
}

pub struct Fleet {
    namespace: Namespace,
    pub app: Celery,
    census: Census,
    pub tidegate: Tidegate,
}

pub struct Played {
    pub truth: Truth,
    pub began: f64,
    pub pod_seconds: f64,
    pub explanation: String,
    /// The total of `tidegate report`.
    pub reported: Value,
}

impl Fleet {
    pub async fn deploy(rules: &str, startup_seconds: u32) -> Self {
        let (cluster, rabbit) = tokio::join!(Cluster::shared(), RabbitMq::shared());
        let (namespace, app) = (cluster.namespace().await, Celery::new(rabbit.vhost().await));
        app.broker().declare(&[NAME.into()]).await;
        let mut manifest = app.workers(NAME).replicas(0).pool("threads").argument("--without-mingle").manifest();
        let command = manifest["spec"]["template"]["spec"]["containers"][0]["command"].as_array_mut().unwrap();
        let module = command.iter().position(|word| word == "-m").unwrap();
        command.splice(module..module + 2, [json!("-c"), json!(slow_celery(startup_seconds))]);
        namespace.apply(manifest).await;
        let tidegate = Tidegate::measured(env!("CARGO_BIN_EXE_tidegate")).namespace(&namespace);
        tidegate.write("rules.yaml", rules);
        Self { census: namespace.census(), namespace, app, tidegate }
    }

    async fn wait_until_empty(&self) {
        eventually("every pod to go", async || self.census.steps(&[NAME]).last().is_some_and(|step| step.1 == 0)).await;
    }

    /// Start-up and shutdown, in seconds, measured before the run as a user would measure them.
    pub async fn calibrate(&self) -> (f64, f64) {
        let began = unix_time();
        self.namespace.scale(NAME, CALIBRATION_PODS as i32).await;
        let mut startup = 0.0;
        for count in 1..=CALIBRATION_PODS {
            self.app.wait_for_workers(count).await;
            startup += (unix_time() - began) / CALIBRATION_PODS as f64;
        }
        let stopped = unix_time();
        self.namespace.scale(NAME, 0).await;
        self.wait_until_empty().await;
        (startup, self.census.pod_seconds(NAME, stopped, unix_time()) / CALIBRATION_PODS as f64)
    }

    pub async fn start(&self, flags: &[&str]) -> Controller {
        let source = self.app.broker().url();
        let tidegate = self.tidegate.clone().args(["--rules", "rules.yaml", "--source", &source]);
        let controller = tidegate.args(flags.iter().copied()).run().await;
        controller.wait_until_ready().await;
        controller
    }

    pub async fn play(&self, tasks: &Tasks) -> Played {
        let controller = self.start(&[]).await;
        let (began, start) = (unix_time(), tokio::time::Instant::now());
        for &(arrival, seconds) in tasks {
            tokio::time::sleep_until(start + Duration::from_secs_f64(arrival)).await;
            self.app.send(NAME, Task::seconds(seconds)).await;
        }
        self.finish(began, &controller).await
    }

    /// Call once the last task has been sent.
    pub async fn finish(&self, began: f64, controller: &Controller) -> Played {
        let url = controller.url();
        let explanation = self.tidegate.output(&["explain", NAME, "--server", &url]).await.success();
        let truth = self.app.wait_until_done().await;
        self.wait_until_empty().await;
        let pod_seconds = self.census.pod_seconds(NAME, began, unix_time());
        let report = self.tidegate.output(&["report", "-o", "json", "--server", &url]).await.success();
        let reported = serde_json::from_str::<Value>(&report).unwrap()["total"].take();
        Played { truth, began, pod_seconds, explanation, reported }
    }

    pub async fn simulate(&self, tasks: &Tasks, flags: &str) -> Value {
        let rows: String = tasks.iter().map(|(arrival, seconds)| format!("{arrival},{seconds},{NAME}\n")).collect();
        self.tidegate.write("trace.csv", format!("arrival,duration,queue\n{rows}"));
        let line = format!("simulate --rules rules.yaml --trace trace.csv -o json {flags}");
        let output = self.tidegate.output(&line.split(' ').collect::<Vec<_>>()).await.success();
        serde_json::from_str::<Value>(&output).unwrap()["policies"][0].take()
    }
}
