//! One decision over 10,000 consumers and 100 budgets, beside one over 1,000 and 10.
//!
//! Every budget is short, a tenth of the queues are shared, and each consumer has three pods that can be asked.
//!
//! The two fleets take turns, so that both find the processor's caches filled by other work, as a controller does that
//! decides a few times a second. The small fleet is also timed alone, where it never leaves the caches.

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

struct Subject {
    fleet: Fleet,
    now: Time,
    rng: fastrand::Rng,
    times: Vec<Duration>,
}

impl Subject {
    fn new(consumers: usize) -> Self {
        let mut fleet = Fleet::new(Settings::new("default", Catalog::default()));
        fleet.set_rules(rules(consumers));
        let pod = |name: &str| Pod {
            name: name.into(),
            uid: name.into(),
            stage: Stage::Ready,
            container: Some("c".into()),
            ..Pod::default()
        };
        for id in fleet.workloads().map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            let seen = (Workload { replicas: 3, ..Workload::default() }, ["a", "b", "c"].map(pod).into());
            fleet.record_workload(&id, Ok(seen), Time::default());
        }
        Self { fleet, now: Time::default(), rng: fastrand::Rng::with_seed(1), times: Vec::new() }
    }

    /// Changes every reading, and times one decision.
    fn pass(&mut self) {
        self.now = self.now + Duration::from_millis(100);
        for (source, probes) in self.fleet.probes() {
            let mut reading = || Reading::Queue(Depth::new(self.rng.u32(..30).into(), 3.0));
            let readings = probes.into_iter().map(|probe| (probe, reading())).collect();
            self.fleet.record_sweep(Sweep { source, fresh_for: Duration::from_secs(5), readings }, self.now);
        }
        let started = Instant::now();
        let step = self.fleet.decide(self.now);
        self.times.push(started.elapsed());
        for action in step.actions {
            if let Action::Call(call) = action {
                self.fleet.record_reply(&call, Ok(Report { running: 1, ..Report::default() }), self.now);
            }
        }
    }

    fn median(mut self) -> Duration {
        self.times.sort();
        self.times[self.times.len() / 2]
    }
}

fn main() -> ExitCode {
    let mut subjects = [1_000, 1_000, 10_000].map(Subject::new);
    (0..PASSES).for_each(|_| subjects[0].pass());
    (0..PASSES).for_each(|_| subjects[1..].iter_mut().for_each(Subject::pass));
    let [cached, small, large] = subjects.map(Subject::median);
    let ratio = large.div_duration_f64(small);
    println!("Median of {PASSES} decisions");
    println!(" 1,000 consumers,  10 budgets: {small:.2?}");
    println!("10,000 consumers, 100 budgets: {large:.2?} (target: 20ms), {ratio:.1} times as long (target: 15)");
    println!(
        " 1,000 alone, in the caches:   {cached:.2?}; 10,000 take {:.1} times that",
        large.div_duration_f64(cached)
    );
    if large <= Duration::from_millis(20) && ratio <= 15.0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
