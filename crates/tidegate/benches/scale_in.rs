//! Removes pods from two fleets of real workers under the same mixed load: one through Tidegate, and one by
//! lowering `replicas`, as other autoscalers do. The tasks' own records say which were interrupted.
//!
//! Time runs about fifteen times faster than in production: the grace period is 2 s, and long tasks take 3 to 5 s.
#![allow(clippy::unwrap_used, reason = "a benchmark that cannot be set up should stop")]

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Deref;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, ValueEnum};
use serde_json::{Value, json};
use tidegate_lab::{
    App, Celery, Cluster, Framework, Namespace, RabbitMq, Records, Redis, Task, Tidegate, Truth, Workload, eventually,
    eventually_eq, percentile,
};
use tokio::time::sleep;

const MOST_PODS: usize = 12;
const FEWEST_PODS: usize = 2;
const WINDOW: Duration = Duration::from_secs(2);
const IDLE_PODS: usize = 8;
/// No younger worker is proved idle, in case its pod has another on the way. That shows only under a shorter window.
const WORKER_START_UP: Duration = Duration::from_secs(5);
/// A task is lost if no worker has run any for this long. Its broker may yet hand it back, minutes or hours later.
const LOST_AFTER: Duration = Duration::from_secs(20);
const IDLE_TARGET: Duration = Duration::from_secs(2);

#[derive(Parser)]
#[command(name = "./dev bench scale-in")]
struct Args {
    /// Pods to remove from each fleet
    #[arg(long, default_value_t = 200)]
    removals: usize,
    /// Use Redis as the broker, in place of RabbitMQ
    #[arg(long)]
    redis: bool,
    /// Use these workers, in place of Celery's with remote control
    #[arg(long, conflicts_with = "redis", value_parser = framework())]
    framework: Option<Framework>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

/// Those that have safe scale-in.
fn framework() -> impl TypedValueParser<Value = Framework> {
    let names = PossibleValuesParser::new(["sidekiq", "bullmq", "old-bullmq", "rq", "celery-sqs"]);
    names.try_map(|name| Framework::from_str(&name, false))
}

enum Jobs {
    Celery(Celery),
    Framework(App),
}

impl Jobs {
    async fn deploy(args: &Args, namespace: &Namespace) -> Self {
        let pods = |workload: Workload| workload.replicas(0).grace_period(2);
        if let Some(framework) = args.framework {
            let app = App::start(framework).await;
            app.deploy(namespace, "mail", pods).await;
            return Self::Framework(app);
        }
        let app = match args.redis {
            true => Celery::new(Redis::shared().await.database()),
            false => Celery::new(RabbitMq::shared().await.vhost().await),
        };
        app.workers("mail")
            .argument("--without-mingle")
            .argument("--without-gossip")
            .with(pods)
            .deploy(namespace)
            .await;
        Self::Celery(app)
    }

    /// The source's URL, and the rule's `workers`.
    fn for_tidegate(&self) -> (String, Value) {
        match self {
            Self::Celery(app) => (app.broker().url(), json!("celery")),
            Self::Framework(app) => (app.url(), app.workers_key()),
        }
    }

    async fn send_all(&self, tasks: impl IntoIterator<Item = Task>) -> Vec<String> {
        match self {
            Self::Celery(app) => app.send_all("mail", tasks).await,
            Self::Framework(app) => app.send_all("mail", tasks).await,
        }
    }
}

impl Deref for Jobs {
    type Target = Records;

    fn deref(&self) -> &Records {
        match self {
            Self::Celery(app) => app,
            Self::Framework(app) => app,
        }
    }
}

struct Fleet {
    namespace: Namespace,
    app: Jobs,
    /// Without it, `replicas` is set directly.
    tidegate: Option<Tidegate>,
}

impl Fleet {
    async fn new(args: &Args) -> Self {
        let namespace = Cluster::shared().await.namespace().await;
        Self { app: Jobs::deploy(args, &namespace).await, namespace, tidegate: None }
    }

    async fn allow(&self, min: usize, max: usize) {
        let Some(tidegate) = &self.tidegate else { return self.namespace.scale("mail", max as i32).await };
        let rule = json!({
            "name": "mail", "min": min, "max": max, "workers": self.app.for_tidegate().1,
            "queues": [{"name": "mail", "threshold": 1}],
            "scale_down": {"window": format!("{}s", WINDOW.as_secs())},
        });
        tidegate.write("rules.json", json!({"consumers": [rule]}).to_string());
    }

    /// The pods that have not been told to stop.
    async fn pods(&self) -> BTreeSet<String> {
        let pods = self.namespace.pods("mail").await.into_iter().map(|pod| pod.metadata);
        pods.filter(|pod| pod.deletion_timestamp.is_none()).filter_map(|pod| pod.name).collect()
    }

    /// For each of a few pods, the time from the end of its last task to its deletion, less the window.
    async fn idle_delays(&self) -> Vec<Duration> {
        self.allow(0, IDLE_PODS).await;
        let tasks = self.app.send_all(vec![Task::held(); IDLE_PODS]).await;
        eventually("every pod to be busy", async || self.app.truth().running().len() == IDLE_PODS).await;
        sleep(WORKER_START_UP).await;
        let mut delays = Vec::new();
        for (turn, task) in (1..).zip(&tasks) {
            // Out of step with the controller's questions.
            sleep(Duration::from_millis(turn * 230)).await;
            let (pod, ended) = (self.app.wait_for_start(task).await, Instant::now());
            self.app.release(task);
            eventually("the idle pod to go", async || !self.pods().await.contains(&pod)).await;
            delays.push(ended.elapsed().saturating_sub(WINDOW));
        }
        delays
    }

    /// Grows and shrinks until enough pods have gone. Returns how many did.
    async fn churn(&self, removals: usize) -> usize {
        let mut random = fastrand::Rng::with_seed(1);
        let mut removed = 0;
        while removed < removals {
            self.allow(MOST_PODS, MOST_PODS).await;
            let consuming = async || {
                let (pods, truth) = (self.pods().await, self.app.truth());
                (truth.worker_starts().iter().filter(|pod| pods.contains(*pod)).count() == MOST_PODS).then_some(pods)
            };
            let before = eventually("every worker to start", consuming).await;
            self.app.send_all((0..MOST_PODS).map(|_| task(&mut random, 0.4))).await;
            sleep(Duration::from_millis(500)).await;
            self.allow(FEWEST_PODS, FEWEST_PODS).await;
            eventually_eq("the number of pods", FEWEST_PODS, async || self.namespace.pods("mail").await.len()).await;
            removed += before.difference(&self.pods().await).count();
        }
        removed
    }

    /// Stops only between two tasks: one that is dropped on its way to the broker would count as sent, and lost.
    async fn trickle(&self, stop: &Cell<bool>) {
        let mut random = fastrand::Rng::with_seed(2);
        while !stop.get() {
            self.app.send_all([task(&mut random, 0.1)]).await;
            sleep(Duration::from_millis(random.u64(0..600))).await;
        }
    }

    async fn run(&self, removals: usize) -> (usize, Truth) {
        let stop = Cell::new(false);
        let churn = async {
            let removed = self.churn(removals).await;
            stop.set(true);
            removed
        };
        let (removed, ()) = tokio::join!(churn, self.trickle(&stop));
        self.app.release_all();
        let (mut finished, mut last_work) = (0, Instant::now());
        let are_over = async || {
            let truth = self.app.truth();
            if truth.finished().len() > finished || !truth.running().is_empty() {
                (finished, last_work) = (truth.finished().len(), Instant::now());
            }
            truth.unfinished().is_empty() || last_work.elapsed() > LOST_AFTER
        };
        eventually("the last tasks to end", are_over).await;
        (removed, self.app.truth())
    }
}

fn task(random: &mut fastrand::Rng, long_share: f64) -> Task {
    Task::seconds(if random.f64() < long_share { 3.0 + 2.0 * random.f64() } else { 0.3 * random.f64() })
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let args = Args::parse();
    let (mut safe, plain) = tokio::join!(Fleet::new(&args), Fleet::new(&args));
    let tidegate = Tidegate::measured(env!("CARGO_BIN_EXE_tidegate")).namespace(&safe.namespace);
    let tidegate = tidegate.args(["--rules", "rules.json", "--source", &safe.app.for_tidegate().0]);
    safe.tidegate = Some(tidegate.clone());
    safe.allow(0, IDLE_PODS).await;
    let _controller = tidegate.run().await;

    // The other frameworks' proofs wait for a heartbeat or for a fetch to end.
    let is_prompt = args.framework.is_some() || idle_pods_go_promptly(&safe).await;
    eprintln!("Removing {} pods from each fleet, under load...", args.removals);
    let (ours, theirs) = tokio::join!(safe.run(args.removals), plain.run(args.removals));

    println!(
        "{:<16}{:>14}{:>12}{:>13}{:>7}{:>11}",
        "", "pods removed", "tasks sent", "interrupted", "lost", "run twice"
    );
    let harm = |truth: &Truth| [truth.interrupted().len(), truth.unfinished().len(), truth.run_twice().len()];
    for (name, (removed, truth)) in [("tidegate", &ours), ("plain replicas", &theirs)] {
        let [interrupted, lost, twice] = harm(truth);
        println!("{name:<16}{removed:>14}{:>12}{interrupted:>13}{lost:>7}{twice:>11}", truth.sent().len());
    }
    for task in ours.1.unfinished() {
        println!(
            "Under Tidegate, {task} was lost. It was last fetched by {}.",
            ours.1.receiver(task).unwrap_or("no pod")
        );
    }
    let unharmed = harm(&ours.1) == [0; 3];
    println!("\ntarget: no task interrupted, lost or run twice: {}", verdict(unharmed));
    if unharmed && is_prompt { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn idle_pods_go_promptly(fleet: &Fleet) -> bool {
    eprintln!("Timing the removal of {IDLE_PODS} idle pods...");
    let delays = fleet.idle_delays().await;
    let [median, slowest] = [0.5, 1.0].map(|fraction| percentile(&delays, fraction).unwrap());
    println!(
        "target: an idle pod goes within {IDLE_TARGET:?} of its window's end: median {median:.2?}, slowest {slowest:.2?}: {}\n",
        verdict(slowest <= IDLE_TARGET)
    );
    slowest <= IDLE_TARGET
}
