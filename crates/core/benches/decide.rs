//! One decision over 10,000 consumers and 100 budgets, beside one over 1,000 and 10.
//!
//! Every budget is short, a tenth of the queues are shared, and each consumer has three pods that can be asked.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use tidegate_core::reading::{Catalog, Depth, Reading, Sweep};
use tidegate_core::rule::{Budget, QueueRule, Workers};
use tidegate_core::worker::Report;
use tidegate_core::workload::{Pod, Stage, Workload};
use tidegate_core::{Action, Fleet, Name, Rule, RuleSet, Settings, Time};

const PASSES: usize = 200;

fn rules(consumers: usize) -> RuleSet {
    let budgets = consumers / 100;
    let budget = |at: usize| Name::from(format!("budget-{}", at % budgets));
    let consumer = |at: usize| {
        let mut queues = vec![QueueRule::named(format!("queue-{at}"), 2.0)];
        queues.extend(at.is_multiple_of(5).then(|| QueueRule::named(format!("shared-{}", at / 10), 5.0)));
        Rule {
            queues,
            workers: Some(Workers::Celery { source: None, nodes: Vec::new() }),
            uses: [(budget(at), 1), (budget(at / 100), 1)].into(),
            priority: (at % 3) as i32,
            ..Rule::new(format!("consumer-{at}"), 1, 20)
        }
    };
    let budgets = (0..budgets).map(|at| Budget { name: budget(at), limit: 600 }).collect();
    RuleSet { consumers: (0..consumers).map(consumer).collect(), budgets }
}

/// The median time of a pass. Every reading changes between passes.
fn measure(consumers: usize) -> Duration {
    let mut now = Time::from_millis(0);
    let mut fleet = Fleet::new(Settings::new("default", Catalog::default()));
    fleet.set_rules(rules(consumers));
    for id in fleet.workloads().map(|(id, _)| id.clone()).collect::<Vec<_>>() {
        let pod = |name: &str| Pod {
            name: name.into(),
            uid: name.into(),
            stage: Stage::Ready,
            container: Some("c".into()),
            ..Pod::default()
        };
        fleet.record_workload(
            &id,
            Ok((Workload { replicas: 3, ..Workload::default() }, ["a", "b", "c"].map(pod).into())),
            now,
        );
    }
    let mut rng = fastrand::Rng::with_seed(1);
    let mut times = Vec::new();
    for _ in 0..PASSES {
        now = now + Duration::from_millis(100);
        for (source, probes) in fleet.probes() {
            let readings =
                probes.into_iter().map(|probe| (probe, Reading::Queue(Depth::new(rng.u32(..30).into(), 3.0))));
            fleet.record_sweep(Sweep { source, fresh_for: Duration::from_secs(5), readings: readings.collect() }, now);
        }
        let started = Instant::now();
        let step = fleet.decide(now);
        times.push(started.elapsed());
        for action in step.actions {
            if let Action::Call(call) = action {
                fleet.record_reply(&call, Ok(Report { running: 1, ..Report::default() }), now);
            }
        }
    }
    times.sort();
    times[PASSES / 2]
}

fn main() -> ExitCode {
    let (small, large) = (measure(1_000), measure(10_000));
    let ratio = large.as_secs_f64() / small.as_secs_f64();
    println!(" 1,000 consumers,  10 budgets: {small:.2?} (median of {PASSES} passes)");
    println!("10,000 consumers, 100 budgets: {large:.2?} (target: 20ms), {ratio:.1} times as long (target: 15)");
    if large <= Duration::from_millis(20) && ratio <= 15.0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
