//! What the fleet reports of itself, beside what the simulated world knows to be true.

use std::time::Duration;

use tidegate_core::rule::{QueueRule, Workers};
use tidegate_core::usage::Period;

use super::*;
use crate::replay::replay;
use crate::{Conditions, PerConsumer, Trace};

impl Scaler for &mut Tidegate {
    fn initial_pods(&self) -> Vec<u32> {
        (**self).initial_pods()
    }

    fn next_turn(&self, world: &World) -> Micros {
        (**self).next_turn(world)
    }

    fn take_turn(&mut self, world: &mut World) {
        (**self).take_turn(world);
    }
}

fn traces() -> [(&'static str, Trace); 3] {
    let mut random = fastrand::Rng::with_seed(3);
    let mut generate = |count: u32, gap: fn(u32) -> f64, mean: f64| {
        let mut at = 0.0;
        Trace::from_tasks((0..count).map(|task| {
            at -= gap(task) * (1.0 - random.f64()).ln();
            (at, mean * (0.5 + random.f64()), "jobs")
        }))
    };
    [
        ("steady", generate(3_000, |_| 0.3, 5.0)),
        ("sparse", generate(400, |_| 8.0, 6.0)),
        ("bursts", generate(2_000, |task| if task % 100 == 0 { 400.0 } else { 0.02 }, 8.0)),
    ]
}

fn rules() -> Vec<Rule> {
    let threshold = |work| Rule { queues: vec![QueueRule::named("jobs", work)], ..Rule::new("worker", 0, 200) };
    let mut waiting = Rule { wait: Some(Duration::from_secs(30)), ..threshold(1.0) };
    waiting.queues[0].threshold = None;
    let celery = Some(Workers::Celery { source: None, nodes: Vec::new() });
    let rules = [threshold(1.0), threshold(5.0), waiting].into_iter();
    // Real workers always give their tasks' ages, and simulated ones only to a rule that has a use for them.
    let protect_after = Some(Duration::from_hours(1));
    rules.flat_map(|rule| [Rule { workers: celery.clone(), protect_after, ..rule.clone() }, rule]).collect()
}

#[test]
fn reported_waits_tasks_and_pod_hours_agree_with_the_true_ones() {
    let mut wrong = Vec::new();
    for (shape, trace) in traces() {
        for (rule, concurrency) in rules().into_iter().flat_map(|rule| [(rule.clone(), 1), (rule, 4)]) {
            let conditions = Conditions { concurrency: PerConsumer::all(concurrency), ..Conditions::default() };
            let rules = RuleSet { consumers: vec![rule.clone()], budgets: Vec::new() };
            let scenario = Scenario::new(rules, trace.clone(), conditions).unwrap();
            let mut scaler = Tidegate::new(&scenario, &scenario.rules.consumers);
            let truth = replay(&scenario, &mut scaler, &|_| {}).total;
            let reported = Period::sum(scaler.fleet.consumers().next().unwrap().usage()).unwrap();

            let mut compare = |what: &str, reported: f64, real: f64, part: f64, least: f64| {
                if (reported - real).abs() > (part * real).max(least) {
                    let (threshold, workers) = (rule.queues[0].threshold, rule.workers.is_some());
                    wrong.push(format!(
                        "{shape}, {threshold:?}, {workers}, {concurrency}: {what} {reported}, not {real}"
                    ));
                }
            };
            for percent in [50, 95] {
                compare("wait", reported.waits.percentile(percent).unwrap(), truth.waits.percentile(percent), 0.2, 1.0);
            }
            compare("pod-hours", reported.pod_seconds / 3_600.0, truth.pod_hours, 0.02, 0.0);
            compare("tasks", reported.tasks as f64, trace.tasks() as f64, 0.02, 0.0);
            compare("starts", reported.waits.count() as f64, trace.tasks() as f64, 0.1, 0.0);
            compare("hours of work", reported.task_seconds / 3_600.0, trace.work_hours(), 0.2, 0.0);
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
