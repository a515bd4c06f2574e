//! `./dev bench fleet`: what a large fleet costs at rest, and how soon its bursts are served.
//!
//! Each consumer has a classic queue, a Deployment and one pod, on a real RabbitMQ and a real API server. No controller
//! manager runs, so a burst ends at `spec.replicas`.
#![allow(clippy::expect_used, reason = "a benchmark that cannot be set up has nothing to report")]

mod bursts;
mod edits;
mod rest;
mod stage;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use comfy_table::{Table, presets};

use self::edits::Edits;
use self::rest::Rest;
use self::stage::{RuleOptions, Stage};

const MEBIBYTE: f64 = 1024.0 * 1024.0;

#[derive(Parser)]
#[command(bin_name = "./dev bench fleet")]
struct Args {
    /// Targets are set for 1,000 and for 10,000
    #[arg(long, default_value_t = 1_000, value_parser = clap::value_parser!(u32).range(20..=10_000))]
    consumers: u32,
    /// How many Deployments that no rule names to add, each with a pod
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(..=20_000))]
    unrelated: u32,
    /// For how many seconds to measure each rest
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    #[command(flatten)]
    rules: RuleOptions,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

struct Report {
    table: Table,
    all_met: bool,
}

impl Report {
    fn row(&mut self, what: &str, unit: &str, figures: &[f64], target: Option<f64>) {
        let met = target.is_none_or(|target| figures.iter().all(|figure| *figure <= target));
        self.all_met &= met;
        let show = |figure: f64| format!("{} {unit}", (figure * 100.0).round() / 100.0);
        let (alone, crowded) = (figures.iter().rev().nth(1), figures.last());
        let [alone, crowded] = [alone, crowded].map(|figure| figure.copied().map(show).unwrap_or_default());
        let verdict = target.map(|target| format!("<= {}: {}", show(target), if met { "met" } else { "MISSED" }));
        self.table.add_row([what.into(), alone, crowded, verdict.unwrap_or_default()]);
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let Args { consumers, unrelated, seconds, rules, .. } = Args::parse();
    let RuleOptions { in_cluster, forecast } = rules;
    let period = Duration::from_secs(seconds);
    eprintln!("Setting up {consumers} consumers");
    let stage = Stage::set_up(consumers, rules).await;
    eprintln!("Measuring the broker by itself, then Tidegate at rest");
    let idle_broker = rest::broker_alone(&stage, period).await;
    let controller = stage.start_tidegate().await;
    let alone = Rest::measure(&stage, &controller, period).await;
    controller.process().stop().await;

    eprintln!("Adding {unrelated} unrelated workloads, and measuring a fresh Tidegate among them");
    stage.add_workloads("unrelated", unrelated).await;
    let controller = stage.start_tidegate().await;
    let crowded = Rest::measure(&stage, &controller, period).await;
    eprintln!("Editing rules");
    let edits = Edits::measure(&stage, &controller, &crowded).await;
    eprintln!("Sending bursts");
    let together = bursts::all_at_once(&stage).await;
    let single = bursts::one_at_a_time(&stage).await;
    eprintln!("Freezing and restarting the broker");
    let [from_a_hang, from_a_restart] = stage.recoveries(&controller).await;

    let small_memory = if forecast { 64.0 } else { 50.0 };
    let [memory, cpu, reaction] = if consumers <= 1_000 { [small_memory, 5.0, 1.5] } else { [300.0, 25.0, 10.0] };
    let both = |figure: &dyn Fn(&Rest) -> f64| [figure(&alone), figure(&crowded)];
    let mut report = Report { table: Table::new(), all_met: true };
    let header =
        [format!("{consumers} consumers"), "alone".into(), format!("among {unrelated} others"), "target".into()];
    report.table.load_style(presets::NOTHING).set_header(header);
    report.row("memory at rest", "MiB", &both(&|rest| rest.resident_bytes as f64 / MEBIBYTE), Some(memory));
    report.row("CPU at rest", "%", &both(&|rest| rest.cpu_percent), Some(cpu));
    report.row("broker connections", "", &both(&|rest| rest.connections as f64), Some(4.0));
    report.row(
        "API requests but watches and the Lease",
        "",
        &both(&|rest| rest.requests.values().sum::<usize>() as f64),
        Some(0.0),
    );
    report.row("broker's CPU without Tidegate", "%", &[idle_broker; 2], None);
    report.row("broker's CPU added by polling", "%", &both(&|rest| rest.broker_percent - idle_broker), Some(25.0));
    report.row("edit of a rule to its effect, max", "s", &[edits.slowest.as_secs_f64()], in_cluster.then_some(1.0));
    report.row("CPU for one edit", "ms", &[edits.cpu.as_secs_f64() * 1e3], in_cluster.then_some(50.0));
    report.row("burst to full count, p50", "s", &[single[single.len() / 2].as_secs_f64()], None);
    report.row("burst to full count, max", "s", &[single[single.len() - 1].as_secs_f64()], Some(reaction));
    report.row(&format!("{} bursts at once, all written", together.count), "s", &[together.took.as_secs_f64()], None);
    report.row("longest gap between Lease renewals then", "s", &[together.lease_gap.as_secs_f64()], Some(10.0));
    report.row("reading again after the broker hung", "s", &[from_a_hang.as_secs_f64()], Some(10.0));
    report.row("reading again after it restarted", "s", &[from_a_restart.as_secs_f64()], Some(10.0));
    report.row("memory at its peak", "MiB", &[rest::peak_bytes(&controller) as f64 / MEBIBYTE], Some(memory));
    println!("{}", report.table.trim_fmt());
    for (resource, count) in alone.requests.iter().chain(&crowded.requests) {
        println!("At rest: {count} requests for {resource}");
    }
    if report.all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
