//! One seeded workload on real Celery pods, under each policy in turn.
//!
//! All have the same workers, bounds and grace period. The real HorizontalPodAutoscaler controller reads the same live
//! count of work as Tidegate does, from Tidegate's external metrics server, so only the policy differs. Pod-seconds
//! are counted over the same span for all: until the last task would end if none had to wait.

mod arrivals;
mod plot;
mod policy;

use std::path::PathBuf;
use std::time::Duration;

use tidegate_lab::{
    Celery, Cluster, ClusterOptions, RabbitMq, Task, Truth, eventually_within, on_real_node, unix_time,
};
use tokio::time::{Instant, sleep_until};

use self::arrivals::Day;
use self::policy::Policy;
use crate::{seconds, verdict};

/// The name of the queue, the Deployment and the rule.
const NAME: &str = "worker";
const MAX_PODS: u32 = 12;

#[derive(clap::Args)]
pub struct Args {
    /// For how long tasks arrive, under each policy
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u32).range(1..=60))]
    minutes: u32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The scale-down window in seconds, of Tidegate's threshold and of the tuned HPA
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(..=600))]
    window: u32,
    /// The policies to run
    #[arg(long, value_delimiter = ',', default_value = "threshold,wait,hpa,hpa-tuned")]
    policy: Vec<Policy>,
    /// Where to write the plot
    #[arg(long, value_name = "FILE", default_value = "target/day.svg")]
    plot: PathBuf,
}

/// How one policy did.
struct Outcome {
    policy: Policy,
    title: String,
    /// When the day began, in seconds since 1970.
    start: f64,
    truth: Truth,
    pods: Vec<(f64, u32)>,
    pod_seconds: f64,
}

impl Outcome {
    fn wait(&self, fraction: f64) -> f64 {
        seconds(&self.truth.waits(), fraction)
    }
}

pub async fn run(args: Args) -> bool {
    let day = Day::generate(args.minutes, args.seed);
    println!(
        "{} tasks in {} minutes, {:.0} s of work, 1 to {MAX_PODS} {}; each policy takes {:.0} s or more\n",
        day.arrivals.len(),
        args.minutes,
        day.arrivals.iter().map(|arrival| arrival.seconds).sum::<f64>(),
        if on_real_node() { "pods on the real node" } else { "process pods" },
        day.length,
    );
    let cluster = Cluster::start_on_any_node(ClusterOptions { hpa: true, ..ClusterOptions::default() }).await;

    println!("{:<36}  wait p50  wait p95  pod-seconds  interrupted", "");
    let mut outcomes = Vec::new();
    for policy in args.policy {
        let outcome = live_through(&day, policy, args.window, &cluster).await;
        let (p50, p95, interrupted) = (outcome.wait(0.5), outcome.wait(0.95), outcome.truth.interrupted().len());
        println!("{:<36}{p50:>8.1} s{p95:>8.1} s{:>13.0}{interrupted:>13}", outcome.title, outcome.pod_seconds);
        outcomes.push(outcome);
    }

    let folder = args.plot.parent().expect("the plot is a file");
    let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&args.plot, plot::svg(&day, &outcomes)));
    written.expect("write the plot");
    println!("\nPlot: {}\n", args.plot.display());
    judge(&outcomes)
}

async fn live_through(day: &Day, policy: Policy, window: u32, cluster: &Cluster) -> Outcome {
    let namespace = cluster.namespace().await;
    let app = Celery::new(RabbitMq::shared().await.vhost().await);
    let census = namespace.census();
    app.workers(NAME).deploy(&namespace).await;
    app.wait_for_workers(1).await;
    let controller = policy.start(window, &namespace, app.broker()).await;

    let (start, clock) = (unix_time(), Instant::now());
    for arrival in &day.arrivals {
        sleep_until(clock + Duration::from_secs_f64(arrival.time)).await;
        app.send(NAME, Task::seconds(arrival.seconds)).await;
    }
    sleep_until(clock + Duration::from_secs_f64(day.length)).await;
    eventually_within(Duration::from_secs(900), "the last task", async || app.truth().unfinished().is_empty()).await;
    let pod_seconds = census.pod_seconds(NAME, start, start + day.length);
    let (title, pods) = (policy.title(window), census.steps(&[NAME]));
    let outcome = Outcome { policy, title, start, truth: app.truth(), pods, pod_seconds };

    // Nothing of this policy may use the machine during the next. An HPA leaves a workload at zero alone.
    controller.process().stop().await;
    namespace.scale(NAME, 0).await;
    namespace.wait_for_pods(NAME, 0).await;
    outcome
}

fn judge(outcomes: &[Outcome]) -> bool {
    let (peers, ours): (Vec<_>, Vec<_>) = outcomes.iter().partition(|outcome| outcome.policy.is_hpa());
    let mut met = true;
    for our in ours {
        let title = &our.title;
        met &= verdict(&format!("{title}: no task interrupted"), our.truth.interrupted().is_empty());
        for peer in &peers {
            let ahead = our.wait(0.95) < peer.wait(0.95) && our.pod_seconds < peer.pod_seconds;
            met &= verdict(&format!("{title}: lower p95 and pod-seconds than {}", peer.title), ahead);
            if (our.policy, peer.policy) == (Policy::Wait, Policy::HpaTuned) {
                let part = 100.0 * our.pod_seconds / peer.pod_seconds;
                let target =
                    format!("{title}: p95 within 10 s at up to 80% of the tuned HPA's pod-seconds ({part:.0}%)");
                met &= verdict(&target, our.wait(0.95) <= 10.0 && part <= 80.0);
            }
            if peer.wait(0.5) < our.wait(0.5) {
                println!("        {} has the lower p50", peer.title);
            }
        }
    }
    met
}
