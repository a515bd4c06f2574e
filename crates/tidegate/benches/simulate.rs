//! The time and memory that `tidegate simulate` takes, from a CSV file to its figures.

#![expect(clippy::unwrap_used, reason = "a benchmark that cannot run has failed")]

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use tidegate_lab::Tidegate;

const MILLION: usize = 1_000_000;
const MOST_SECONDS: f64 = 5.0;
const MOST_MEBIBYTES: f64 = 200.0;
const YEAR: f64 = 365.0 * 86_400.0;
const WAIT: &str = "wait: 30s, workers: celery, queues: [{name: jobs}]";
const THRESHOLD: &str = "workers: celery, queues: [{name: jobs, threshold: 1}]";

/// Poisson arrivals and exponential durations.
#[derive(Clone, Copy)]
struct Load {
    tasks: usize,
    per_second: f64,
    mean_seconds: f64,
    gap_halfway: f64,
}

struct Cost {
    seconds: f64,
    mebibytes: f64,
}

fn write_trace(tidegate: &Tidegate, load: Load) {
    let mut file = BufWriter::new(File::create(tidegate.dir().join("trace.csv")).unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    let mut exponential = |mean: f64| -mean * (1.0 - random.f64()).ln();
    writeln!(file, "arrival,duration,queue").unwrap();
    let mut arrival = 0.0;
    for task in 0..load.tasks {
        arrival += exponential(1.0 / load.per_second) + if task == load.tasks / 2 { load.gap_halfway } else { 0.0 };
        writeln!(file, "{arrival:.3},{:.3},jobs", exponential(load.mean_seconds)).unwrap();
    }
    file.flush().unwrap();
}

/// Processor time, which a busy machine disturbs less than the clock. The replay has one thread.
fn measure(tidegate: &Tidegate, rule: &str, policy: &str) -> Cost {
    tidegate.write("rules.yaml", format!("consumers: [{{name: worker, min: 0, max: 400, {rule}}}]"));
    let mut command =
        tidegate.command(&["simulate", "--rules", "rules.yaml", "--trace", "trace.csv", "--policy", policy]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let folder = format!("/proc/{}", child.id());
    let number = |file: &str, after: &str| {
        let text = fs::read_to_string(format!("{folder}/{file}")).ok()?;
        text.split_once(after)?.1.split_whitespace().next()?.parse::<f64>().ok()
    };
    let mut kibibytes = 0.0;
    // A process that has ended has no memory, but keeps its times until it is waited for.
    while let Some(peak) = number("status", "VmHWM:") {
        kibibytes = peak;
        std::thread::sleep(Duration::from_millis(10));
    }
    let seconds = number("schedstat", "").unwrap() / 1e9;
    assert!(child.wait().unwrap().success());
    Cost { seconds, mebibytes: kibibytes / 1024.0 }
}

fn main() -> ExitCode {
    let tidegate = Tidegate::measured(env!("CARGO_BIN_EXE_tidegate"));
    let mut all_met = true;
    let mut show = |what: &str, cost: &Cost, target: &str, met: Option<bool>| {
        let verdict = met.map_or("", |met| if met { "PASS" } else { "FAIL" });
        println!("{what:<58}{:>7.2} s{:>6.0} MiB  {target:<22}{verdict}", cost.seconds, cost.mebibytes);
        all_met &= met != Some(false);
    };

    let usual = Load { tasks: MILLION, per_second: 20.0, mean_seconds: 5.0, gap_halfway: 0.0 };
    for (per_second, mean_seconds) in [(100.0, 1.0), (20.0, 5.0), (5.0, 12.0), (1.0, 5.0)] {
        write_trace(&tidegate, Load { per_second, mean_seconds, ..usual });
        let load = format!("1M tasks, {per_second}/s of {mean_seconds} s");
        show(&format!("{load}: hpa"), &measure(&tidegate, THRESHOLD, "hpa"), "baseline", None);
        for (name, rule) in [("wait: 30s", WAIT), ("threshold: 1", THRESHOLD)] {
            let cost = measure(&tidegate, rule, "tidegate");
            let met = cost.seconds <= MOST_SECONDS && cost.mebibytes <= MOST_MEBIBYTES;
            show(&format!("{load}: tidegate, {name}"), &cost, "5 s, 200 MiB", Some(met));
        }
    }

    let [plain, with_gap, tenfold] =
        [usual, Load { gap_halfway: YEAR, ..usual }, Load { tasks: 10 * MILLION, ..usual }].map(|load| {
            write_trace(&tidegate, load);
            measure(&tidegate, WAIT, "tidegate")
        });
    show("1M tasks, 20/s of 5 s: tidegate, wait: 30s", &plain, "baseline", None);
    show(
        "the same with a gap of a year",
        &with_gap,
        "the same, within 10%",
        Some(with_gap.seconds <= 1.1 * plain.seconds),
    );
    show("the same with 10M tasks", &tenfold, "12 times as long", Some(tenfold.seconds <= 12.0 * plain.seconds));
    if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
