//! How long a burst waits when the leader goes: from the signal, sent just before the burst, to the new `replicas`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use tidegate_lab::{
    Cluster, Controller, Namespace, Process, RabbitMq, Tidegate, Vhost, Workload, eventually, percentile,
};

const ROUNDS: usize = 5;
const BURST: usize = 20;
const RULES: &str = "consumers: [{name: mailer, min: 0, max: 1000, queues: [{name: mail, threshold: 1}]}]";

struct Fault {
    name: &'static str,
    strike: fn(&Process),
    target: Option<Duration>,
}

const FAULTS: [Fault; 4] = [
    Fault { name: "none (baseline)", strike: |_| {}, target: None },
    Fault { name: "SIGTERM", strike: Process::terminate, target: Some(Duration::from_secs(2)) },
    Fault { name: "kill -9", strike: Process::kill, target: Some(Duration::from_secs(15)) },
    Fault { name: "frozen", strike: Process::freeze, target: Some(Duration::from_secs(15)) },
];

struct Bench {
    namespace: Namespace,
    vhost: Vhost,
    tidegate: Tidegate,
    leader: Controller,
    published: usize,
}

impl Bench {
    async fn burst(&mut self, strike: fn(&Process)) -> Duration {
        let start = Instant::now();
        strike(self.leader.process());
        self.vhost.publish("mail", BURST).await;
        self.published += BURST;
        while self.namespace.replicas("mailer").await != self.published as i32 {
            assert!(start.elapsed() < tidegate_lab::PATIENCE, "the burst was never served");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        start.elapsed()
    }

    async fn round(&mut self, fault: &Fault) -> Duration {
        let follower = self.tidegate.run().await;
        follower.wait_until_ready().await;
        // So that faults fall on every part of the Lease's rhythm.
        tokio::time::sleep(Duration::from_millis(self.published as u64 * 17 % 1500)).await;
        let took = self.burst(fault.strike).await;
        if fault.target.is_some() {
            assert!(follower.process().log().contains("leading"), "the old leader served the burst");
            std::mem::replace(&mut self.leader, follower).process().kill();
        }
        took
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = tidegate_lab::ClusterOptions { api_only: true, ..Default::default() };
    let (cluster, rabbit) = tokio::join!(Cluster::start_with(options), RabbitMq::start());
    let (namespace, vhost) = (cluster.namespace().await, rabbit.vhost().await);
    namespace.apply(Workload::new("mailer").manifest()).await;
    vhost.declare("mail").await;
    let tidegate = Tidegate::measured(env!("CARGO_BIN_EXE_tidegate")).namespace(&namespace);
    tidegate.write("rules.yaml", RULES);
    let tidegate = tidegate.args(["--leader-elect", "--rules", "rules.yaml", "--source", &vhost.url()]);
    let leader = tidegate.run().await;
    eventually("a leader", async || leader.process().log().contains("leading")).await;
    let mut bench = Bench { namespace, vhost, tidegate, leader, published: 0 };
    bench.burst(|_| {}).await;

    println!("Seconds from a fault of the leader to a burst of {BURST} being served, {ROUNDS} rounds each");
    println!("{:<16}{:>8}{:>8}{:>8}", "fault", "p50", "max", "target");
    let mut all_met = true;
    for fault in &FAULTS {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            times.push(bench.round(fault).await);
        }
        let [median, worst] = [0.5, 1.0].map(|fraction| percentile(&times, fraction).unwrap_or_default());
        let met = fault.target.is_none_or(|target| worst <= target);
        let target = fault.target.map(|target| target.as_secs().to_string()).unwrap_or_default();
        let (median, worst, verdict) = (median.as_secs_f64(), worst.as_secs_f64(), if met { "" } else { "  MISSED" });
        println!("{:<16}{median:>8.2}{worst:>8.2}{target:>8}{verdict}", fault.name);
        all_met &= met;
    }
    if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
