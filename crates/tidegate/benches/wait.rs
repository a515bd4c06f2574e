//! `wait` on real Celery pods, in two runs of about three minutes. Name one to run it alone.
//!
//! - `agreement`: the same tasks on real pods and in the simulator.
//! - `tripling`: tasks become three times as long halfway through.

#![expect(clippy::unwrap_used, reason = "a benchmark that cannot run has failed")]

use std::process::ExitCode;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use tidegate_lab::{
    Celery, Census, Cluster, Namespace, RabbitMq, Task, Tidegate, Truth, eventually, percentile, unix_time,
};

const NAME: &str = "jobs";
const GOAL_SECONDS: f64 = 30.0;
const RULES: &str = "consumers: [{name: jobs, min: 0, max: 12, wait: 30s, workers: celery, queues: [{name: jobs}]}]";
/// Stands for an application's imports. Without it, start-up is mostly the pods' contest for this machine's cores.
const SLOW_CELERY: &str = "import runpy, time; up = time.time() + 6; import celery.apps.worker, celery.bin.celery; \
                           time.sleep(max(0, up - time.time())); runpy.run_module('celery', run_name='__main__')";
const CALIBRATION_PODS: usize = 3;

/// `(arrival, duration)` in seconds, in order.
type Tasks = Vec<(f64, f64)>;

struct Fleet {
    namespace: Namespace,
    app: Celery,
    census: Census,
    tidegate: Tidegate,
}

struct Played {
    truth: Truth,
    began: f64,
    pod_seconds: f64,
    explanation: String,
}

impl Fleet {
    async fn deploy() -> Self {
        let (cluster, rabbit) = tokio::join!(Cluster::shared(), RabbitMq::shared());
        let (namespace, app) = (cluster.namespace().await, Celery::new(rabbit.vhost().await));
        app.broker().declare(&[NAME.into()]).await;
        let mut manifest = app.workers(NAME).replicas(0).pool("threads").argument("--without-mingle").manifest();
        let command = manifest["spec"]["template"]["spec"]["containers"][0]["command"].as_array_mut().unwrap();
        let module = command.iter().position(|word| word == "-m").unwrap();
        command.splice(module..module + 2, [json!("-c"), json!(SLOW_CELERY)]);
        namespace.apply(manifest).await;
        let tidegate = Tidegate::new(env!("CARGO_BIN_EXE_tidegate")).namespace(&namespace);
        tidegate.write("rules.yaml", RULES);
        Self { census: namespace.census(), namespace, app, tidegate }
    }

    async fn wait_until_empty(&self) {
        eventually("every pod to go", async || self.census.steps(&[NAME]).last().is_some_and(|step| step.1 == 0)).await;
    }

    /// Start-up and shutdown, in seconds, measured before the run as a user would measure them.
    async fn calibrate(&self) -> (f64, f64) {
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

    async fn play(&self, tasks: &Tasks) -> Played {
        let source = self.app.broker().url();
        let controller = self.tidegate.clone().args(["--rules", "rules.yaml", "--source", &source]).run().await;
        controller.wait_until_ready().await;
        let (began, start) = (unix_time(), tokio::time::Instant::now());
        for &(arrival, seconds) in tasks {
            tokio::time::sleep_until(start + Duration::from_secs_f64(arrival)).await;
            self.app.send(NAME, Task::seconds(seconds)).await;
        }
        let explanation = self.tidegate.output(&["explain", NAME, "--server", &controller.url()]).await.success();
        let truth = self.app.wait_until_done().await;
        self.wait_until_empty().await;
        Played { truth, began, pod_seconds: self.census.pod_seconds(NAME, began, unix_time()), explanation }
    }

    async fn simulate(&self, tasks: &Tasks, flags: &str) -> Value {
        let rows: String = tasks.iter().map(|(arrival, seconds)| format!("{arrival},{seconds},{NAME}\n")).collect();
        self.tidegate.write("trace.csv", format!("arrival,duration,queue\n{rows}"));
        let line = format!("simulate --rules rules.yaml --trace trace.csv -o json {flags}");
        let output = self.tidegate.output(&line.split(' ').collect::<Vec<_>>()).await.success();
        serde_json::from_str::<Value>(&output).unwrap()["policies"][0].take()
    }
}

/// Poisson arrivals at a rate, and durations within half of a mean, both of which depend on the time.
fn tasks(until: f64, load: impl Fn(f64) -> (f64, f64)) -> Tasks {
    let mut random = Rng::with_seed(1);
    let (mut tasks, mut arrival) = (Vec::new(), 0.0);
    while arrival < until {
        let (per_second, mean) = load(arrival);
        tasks.push((arrival, mean * (0.5 + random.f64())));
        arrival -= (1.0 - random.f64()).ln() / per_second;
    }
    tasks
}

fn p95_wait(played: &Played, arrivals: std::ops::Range<f64>) -> f64 {
    let runs = played.truth.runs().iter().filter(|run| arrivals.contains(&(run.due - played.began)));
    let waits: Vec<_> = runs.map(|run| Duration::from_secs_f64(run.start - run.due)).collect();
    percentile(&waits, 0.95).unwrap().as_secs_f64()
}

fn verdict(what: String, met: bool) -> bool {
    println!("{what:<90}{}", if met { "PASS" } else { "FAIL" });
    met
}

async fn agreement() -> bool {
    let tasks = tasks(130.0, |at| (if at % 65.0 > 35.0 && at % 65.0 < 50.0 { 4.0 } else { 0.5 }, 2.5));
    let fleet = Fleet::deploy().await;
    let (startup, shutdown) = fleet.calibrate().await;
    println!("agreement: {} tasks; pods start in {startup:.1} s and stop in {shutdown:.1} s", tasks.len());
    let real = fleet.play(&tasks).await;
    let model = fleet.simulate(&tasks, &format!("--startup {startup:.2}s --shutdown {shutdown:.2}s")).await;
    let compare = |what: &str, real: f64, model: f64| {
        let off = 100.0 * (model / real - 1.0);
        verdict(format!("  {what}: real {real:.1}, simulated {model:.1} ({off:+.1}%; target 15%)"), off.abs() <= 15.0)
    };
    compare("pod-seconds", real.pod_seconds, 3_600.0 * model["pod_hours"].as_f64().unwrap())
        & compare("p95 wait in seconds", p95_wait(&real, 0.0..f64::MAX), model["wait_p95"].as_f64().unwrap())
}

async fn tripling() -> bool {
    let tasks = tasks(160.0, |at| (1.5, if at < 80.0 { 1.5 } else { 4.5 }));
    let fleet = Fleet::deploy().await;
    let real = fleet.play(&tasks).await;
    println!(
        "tripling: {} tasks, of 1.5 s and from 80 s on of 4.5 s; {:.0} pod-seconds",
        tasks.len(),
        real.pod_seconds
    );
    for (what, arrivals) in [("before", 0.0..80.0), ("in the 40 s after", 80.0..120.0)] {
        println!("  p95 wait {what} the change: {:.1} s", p95_wait(&real, arrivals));
    }
    real.explanation.lines().filter(|line| line.contains("estimates")).for_each(|line| println!("  {}", line.trim()));
    fleet.tidegate.write("rules.yaml", RULES.replace("min: 0, max: 12", "min: 3, max: 3"));
    let unhelped = fleet.simulate(&tasks, "--policy fixed").await["wait_p95"].as_f64().unwrap();
    println!("  baseline, simulated: the 3 pods that suit the first half give a p95 wait of {unhelped:.1} s");
    let (late, interrupted) = (p95_wait(&real, 120.0..f64::MAX), real.truth.interrupted().len());
    verdict(format!("  p95 wait in the last 40 s: {late:.1} s (target {GOAL_SECONDS} s)"), late <= GOAL_SECONDS)
        & verdict(format!("  interrupted: {interrupted} (target 0)"), interrupted == 0)
}

#[tokio::main]
async fn main() -> ExitCode {
    let named = |run: &str| std::env::args().any(|argument| argument == run);
    let agrees = named("tripling") || agreement().await;
    let recovers = named("agreement") || tripling().await;
    if agrees && recovers { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
