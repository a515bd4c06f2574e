//! `./dev bench webhook`: how soon the guard's webhook answers in a large fleet, and what the guard costs at rest.
//!
//! The stage is that of `fleet`, with every rule guarded and every pod reported as running. No worker answers, so the
//! leader warns of that in Events, and goes on working at the evicted pods while later reviews are timed.
#![allow(clippy::expect_used, reason = "a benchmark that cannot be set up has nothing to report")]

mod guarded;
#[expect(dead_code, reason = "the broker is not measured here")]
#[path = "../fleet/rest.rs"]
mod rest;
mod reviews;
#[expect(dead_code, reason = "the broker is not disturbed here")]
#[path = "../fleet/stage.rs"]
mod stage;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use comfy_table::{Table, presets};
use tidegate_lab::Controller;

use self::rest::Rest;
use self::reviews::{Caller, timed};
use self::stage::{RuleOptions, Stage};

const MEBIBYTE: f64 = 1024.0 * 1024.0;
/// The kubelet's default limit.
const PODS_ON_A_NODE: usize = 110;
const TARGET: Duration = Duration::from_millis(10);

#[derive(Parser)]
#[command(bin_name = "./dev bench webhook")]
struct Args {
    /// Each kind of review is timed once for each. The target is set for 1,000
    #[arg(long, default_value_t = 1_000, value_parser = clap::value_parser!(u32).range(10..=10_000))]
    consumers: u32,
    /// For how many seconds to measure each rest. The default would show a check that came each minute
    #[arg(long, default_value_t = 70, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Args { consumers, seconds, .. } = Args::parse();
    let period = Duration::from_secs(seconds);
    eprintln!("Setting up {consumers} consumers");
    let stage = Stage::set_up(consumers, RuleOptions::default()).await;
    stage.add_workloads("unguarded", 1).await;
    guarded::run_pods(&stage).await;

    eprintln!("Measuring Tidegate at rest without the guard, then with it");
    guarded::write_rules(&stage, false);
    let controller = stage.start_tidegate().await;
    let without = Rest::measure(&stage, &controller, period).await;
    controller.process().stop().await;
    guarded::write_rules(&stage, true);
    let webhook = stage.namespace.webhook().await;
    let controller = webhook.served_by(&stage.tidegate).run().await;
    let pods = guarded::until_marked(&stage).await;
    let with = Rest::measure(&stage, &controller, period).await;

    eprintln!("Sending reviews");
    let caller = Caller::new(&stage.namespace, &controller);
    let unguarded = stage.namespace.pods("unguarded-0").await.remove(0);
    let baseline = timed(&pods, async |pod| caller.get(pod).await).await;
    let handshakes = timed(&pods, async |_| caller.no_review().await).await;
    let cpu_before = webhook_cpu(&controller);
    let answers = [
        ("a ReplicaSet's DELETE", timed(&pods, async |pod| caller.deletion(pod).await).await),
        ("an unguarded pod's eviction", timed(&pods, async |_| caller.eviction(&unguarded, true).await).await),
        ("a first eviction", timed(&pods, async |pod| caller.eviction(pod, false).await).await),
        ("a repeated eviction", timed(&pods, async |pod| caller.eviction(pod, false).await).await),
    ];
    let cpu = (webhook_cpu(&controller) - cpu_before).div_f64((answers.len() * pods.len()) as f64);
    let whole = timed(&pods, async |pod| caller.evict(pod).await).await;
    let (node, began) = (&pods[..pods.len().min(PODS_ON_A_NODE)], Instant::now());
    let (passed, burst) = (caller.evict_at_once(node).await, began.elapsed());

    let mut times = table([&format!("{consumers} guarded consumers"), "p50", "p99", "max", "target"]);
    times.add_row(time_row("baseline: a GET of the pod, on an open connection", &baseline, String::new()));
    times.add_row(time_row("baseline: a TLS handshake, and a request that is no review", &handshakes, String::new()));
    let guards_requests = |rest: &Rest| -> usize {
        let is_the_guards = |resource: &str| resource.starts_with("pods") || resource == "replicasets";
        rest.requests.iter().filter(|(resource, _)| is_the_guards(resource)).map(|(_, count)| count).sum()
    };
    let mut all_met = guards_requests(&with) == 0 && passed == 0;
    for (what, took) in answers {
        let met = percentile(&took, 99) <= TARGET;
        all_met &= met;
        times.add_row(time_row(&format!("{what}, with its TLS handshake"), &took, verdict("p99 <= 10 ms", met)));
    }
    times.add_row(time_row("a whole refused eviction, through the API server", &whole, String::new()));

    let mut costs = table([&format!("at rest, for {seconds} s"), "without the guard", "with it", "target"]);
    let mut cost = |what: &str, show: &dyn Fn(&Rest) -> String, verdict| {
        costs.add_row([what.to_owned(), show(&without), show(&with), verdict]);
    };
    let no_requests = verdict("none", guards_requests(&with) == 0);
    cost("API requests for pods and ReplicaSets", &|rest| guards_requests(rest).to_string(), no_requests);
    cost("all but watches and the Lease", &|rest| format!("{:?}", rest.requests), String::new());
    cost("memory", &|rest| format!("{:.1} MiB", rest.resident_bytes as f64 / MEBIBYTE), String::new());
    cost("CPU", &|rest| format!("{:.2} %", rest.cpu_percent), String::new());
    let peak = rest::peak_bytes(&controller) as f64 / MEBIBYTE;
    println!(
        "{}\n\n{}\n\nMemory at its peak, with every pod evicted: {peak:.1} MiB",
        times.trim_fmt(),
        costs.trim_fmt()
    );
    println!(
        "{} evictions at once took {burst:.2?}, and {passed} passed; {}",
        node.len(),
        verdict("none", passed == 0)
    );
    println!("The webhook's thread computed for {cpu:.2?} for each review");
    if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn webhook_cpu(controller: &Controller) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{}/task", controller.process().id())).expect("read /proc");
    let nanoseconds = threads.flatten().filter_map(|thread| {
        let read = |file| std::fs::read_to_string(thread.path().join(file)).ok();
        read("comm").filter(|name| name.trim() == "webhook")?;
        read("schedstat")?.split_whitespace().next()?.parse::<u64>().ok()
    });
    Duration::from_nanos(nanoseconds.sum())
}

fn table<const N: usize>(header: [&str; N]) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table
}

fn time_row(what: &str, sorted: &[Duration], verdict: String) -> [String; 5] {
    let [p50, p99, max] = [50, 99, 100].map(|rank| format!("{:.1} ms", percentile(sorted, rank).as_secs_f64() * 1e3));
    [what.to_owned(), p50, p99, max, verdict]
}

fn percentile(sorted: &[Duration], rank: usize) -> Duration {
    sorted[(sorted.len() * rank).div_ceil(100) - 1]
}

fn verdict(target: &str, met: bool) -> String {
    format!("{target}: {}", if met { "met" } else { "MISSED" })
}
