//! Short ways to set up and replay a scenario.

use std::time::Duration;

use fastrand::Rng;
use tidegate_core::RuleSet;
use tidegate_core::rule::Context;
use tidegate_sim::{Comparison, Conditions, Figures, PerConsumer, Policy, Request, Scenario, Trace};

pub fn rules(yaml: &str) -> RuleSet {
    let draft = tidegate_formats::rule_file::read("rules.yaml", yaml.as_bytes()).unwrap();
    let read = draft.settle(&Context::new("default"), &RuleSet::default());
    assert!(!read.problems.iter().any(|problem| problem.is_error()), "{:?}", read.problems);
    RuleSet::clone(&read.rules)
}

/// One consumer, `worker`, with these further keys.
pub fn one(keys: &str) -> RuleSet {
    rules(&format!("consumers: [{{name: worker, {keys}}}]"))
}

pub fn pods(startup_seconds: u64, concurrency: u32) -> Conditions {
    let startup = PerConsumer::all(Duration::from_secs(startup_seconds));
    Conditions { startup, concurrency: PerConsumer::all(concurrency), ..Conditions::default() }
}

/// `(arrival, duration)` pairs in the queue `jobs`.
pub fn jobs(tasks: impl IntoIterator<Item = (f64, f64)>) -> Trace {
    Trace::from_tasks(tasks.into_iter().map(|(arrival, seconds)| (arrival, seconds, "jobs")))
}

/// `task` gives the gap before a task, and its duration.
pub fn generated(count: usize, mut task: impl FnMut(&mut Rng, usize) -> (f64, f64)) -> Trace {
    let (mut random, mut arrival) = (Rng::with_seed(7), 0.0);
    jobs((0..count).map(|index| {
        let (gap, seconds) = task(&mut random, index);
        arrival += gap;
        (arrival, seconds)
    }))
}

pub fn exponential(random: &mut Rng, mean: f64) -> f64 {
    -mean * (1.0 - random.f64()).ln()
}

pub fn compare(rules: RuleSet, trace: &Trace, conditions: Conditions, request: &Request) -> Comparison {
    tidegate_sim::compare(&Scenario::new(rules, trace.clone(), conditions).unwrap(), request, &|_, _| {})
}

pub fn only(policy: Policy) -> Request {
    Request { policies: vec![policy], ..Request::default() }
}

pub fn replay(policy: Policy, rules: RuleSet, trace: &Trace, conditions: Conditions) -> Figures {
    compare(rules, trace, conditions, &only(policy)).outcomes.remove(0).replay.total
}

#[track_caller]
pub fn assert_within(percent: f64, value: f64, expected: f64) {
    assert!((value - expected).abs() <= expected * percent / 100.0, "{value} is not within {percent}% of {expected}");
}
