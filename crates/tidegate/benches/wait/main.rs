//! `wait` on real Celery pods, in three runs. Name some to run them alone.
//!
//! - `agreement`: the same tasks on real pods, in `tidegate report` and in the simulator.
//! - `tripling`: tasks become three times as long halfway through.
//! - `forecast`: a burst every two minutes, and a failover.

#![expect(clippy::unwrap_used, reason = "a benchmark that cannot run has failed")]

mod fleet;
mod forecast;

use std::process::ExitCode;
use std::time::Duration;

use fastrand::Rng;
use tidegate_lab::percentile;

use self::fleet::{Fleet, Played};

const GOAL_SECONDS: f64 = 30.0;
const STARTUP_SECONDS: u32 = 6;
const RULES: &str = "consumers: [{name: jobs, min: 0, max: 12, wait: 30s, workers: celery, queues: [{name: jobs}]}]";

/// `(arrival, duration)` in seconds, in order.
type Tasks = Vec<(f64, f64)>;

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

/// Compares `tidegate report` with the tasks' own records and the pods that were seen.
fn report_agrees(played: &Played) -> bool {
    let compare = |what: &str, real: f64, reported: f64, allowed: f64| {
        let line = format!("  {what}: real {real:.1}, reported {reported:.1} (target: within {allowed:.1})");
        verdict(line, (reported - real).abs() <= allowed)
    };
    let reported = |key: &str| played.reported[key].as_f64().unwrap();
    let mut agrees =
        compare("pod-seconds", played.pod_seconds, 3_600.0 * reported("pod_hours"), 0.02 * played.pod_seconds);
    for (key, fraction) in [("wait_p50", 0.5), ("wait_p95", 0.95)] {
        let real = percentile(&played.truth.waits(), fraction).unwrap().as_secs_f64();
        agrees &= compare(key, real, reported(key), (0.2 * real).max(1.0));
    }
    println!("  tasks: real {}, reported {}", played.truth.runs().len(), reported("tasks"));
    agrees
}

async fn agreement() -> bool {
    let tasks = tasks(130.0, |at| (if at % 65.0 > 35.0 && at % 65.0 < 50.0 { 4.0 } else { 0.5 }, 2.5));
    let fleet = Fleet::deploy(RULES, STARTUP_SECONDS).await;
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
        & report_agrees(&real)
}

async fn tripling() -> bool {
    let tasks = tasks(160.0, |at| (1.5, if at < 80.0 { 1.5 } else { 4.5 }));
    let fleet = Fleet::deploy(RULES, STARTUP_SECONDS).await;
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
    let is_wanted = |run: &str| named(run) || !["agreement", "tripling", "forecast"].into_iter().any(named);
    let agrees = !is_wanted("agreement") || agreement().await;
    let recovers = !is_wanted("tripling") || tripling().await;
    let foresees = !is_wanted("forecast") || forecast::run().await;
    if agrees && recovers && foresees { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
