//! `fixed` and `--tune`.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tidegate_sim::{Policy, Request, Scenario, Trace};

use crate::scene::{compare, exponential, generated, jobs, one, only, pods, replay, rules};

fn bursts() -> Trace {
    generated(600, |random, task| (if task % 60 == 0 { 400.0 } else { 0.5 }, exponential(random, 4.0)))
}

#[test]
fn fixed_is_the_smallest_fleet_that_meets_the_goal() {
    // The 95th of 100 tasks must be in the fourth round.
    let rules = one("min: 0, max: 400, wait: 30s, queues: [{name: jobs}]");
    let comparison = compare(rules, &jobs([(0.0, 10.0); 100]), pods(10, 1), &only(Policy::Fixed));
    assert_eq!(comparison.outcomes[0].settings, ["24 pods"]);
}

#[test]
fn fixed_takes_few_replays_for_consumers_of_one_queue_with_different_goals() {
    let rules = rules(
        "consumers:
  - {name: patient, min: 0, max: 1000, wait: 24h, queues: [{name: jobs}]}
  - {name: urgent, min: 0, max: 1000, wait: 5s, queues: [{name: jobs}]}",
    );
    let scenario = Scenario::new(rules, jobs([(0.0, 10.0); 1_000]), pods(10, 1)).unwrap();
    let replayed = AtomicUsize::new(0);
    let count = |_, tasks| _ = replayed.fetch_add(tasks, Ordering::Relaxed);
    let comparison = tidegate_sim::compare(&scenario, &only(Policy::Fixed), &count);
    assert_eq!(comparison.outcomes[0].settings, ["0 pods", "950 pods"]);
    assert!(replayed.into_inner() <= 25 * 1_000);
}

#[test]
fn a_goal_that_no_fleet_within_max_meets_is_noted() {
    let rules = one("min: 0, max: 3, wait: 30s, queues: [{name: jobs}]");
    let comparison = compare(rules, &jobs([(0.0, 10.0); 100]), pods(10, 1), &only(Policy::Fixed));
    assert_eq!(comparison.outcomes[0].settings, ["3 pods"]);
    assert!(comparison.notes[0].contains("no setting keeps the p95 wait of worker within 30.0s"));
}

#[test]
fn tuning_meets_the_goal_with_fewer_pod_hours_under_every_policy() {
    let wasteful = || one("min: 0, max: 100, queues: [{name: jobs, threshold: 0.5}]");
    for policy in [Policy::Tidegate, Policy::Hpa, Policy::Keda] {
        let request = Request { tune: true, goal: Some(Duration::from_secs(45)), ..only(policy) };
        let tuned = compare(wasteful(), &bursts(), pods(10, 1), &request).outcomes.remove(0).replay.total;
        assert!(tuned.waits.percentile(95) <= 45.0);
        assert!(tuned.pod_hours < replay(policy, wasteful(), &bursts(), pods(10, 1)).pod_hours / 3.0);
    }
}

#[test]
fn the_printed_rules_give_the_figures_shown_and_keep_all_else() {
    let written = rules(
        "consumers:
  - {name: web, min: 1, max: 5, metrics: [{name: cpu, cpu_percent: 70}]}
  - name: worker
    min: 0
    max: 100
    wait: 40s
    workers: {http: {port: 8080}}
    queues: [{name: jobs, source: broker}]
    brakes: [{name: lag, source: db, query: lag, hold_above: 30}]",
    );
    let request = Request { tune: true, ..only(Policy::Tidegate) };
    let comparison = compare(written.clone(), &bursts(), pods(10, 1), &request);
    let tuned = rules(&tidegate_formats::print::yaml(comparison.tuned.as_ref().unwrap()));
    assert_eq!(tuned.consumers[0], written.consumers[0]);
    assert_eq!(tuned.consumers[1].brakes, written.consumers[1].brakes);
    assert_eq!(tuned.consumers[1].workers, written.consumers[1].workers);
    assert_eq!(replay(Policy::Tidegate, tuned, &bursts(), pods(10, 1)), comparison.outcomes[0].replay.total);
    assert_eq!(comparison.notes.len(), 3, "{:?}", comparison.notes);
}

#[test]
fn tuning_says_when_it_puts_a_threshold_in_the_place_of_wait() {
    // With no task time yet, `wait` gives each task a pod, which hindsight beats.
    let rules = one("min: 0, max: 400, wait: 60s, workers: celery, queues: [{name: jobs}]");
    let comparison =
        compare(rules, &jobs([(0.0, 2.0); 100]), pods(10, 1), &Request { tune: true, ..only(Policy::Tidegate) });
    assert!(
        comparison.notes[0].starts_with("tuning replaces `wait: 1m` of worker with a threshold"),
        "{:?}",
        comparison.notes
    );
    assert!(comparison.untunable.is_empty());
}

#[test]
fn the_headline_names_the_period_the_baseline_and_the_price() {
    let rules = one("min: 0, max: 400, queues: [{name: jobs, threshold: 1}], scale_down: {window: 0s}");
    let scenario = Scenario::new(rules, jobs([(0.0, 3_590.0), (36_000.0, 3_590.0)]), pods(10, 1)).unwrap();
    let comparison = tidegate_sim::compare(&scenario, &only(Policy::Tidegate), &|_, _| {});
    let expected = "Over this trace of 10.0h, Tidegate would use 2.0 pod-hours at a p95 wait of 10.5s: 82% less than the \
                    11.0 of a fixed fleet at its peak, which saves 18.00 at 2 a pod-hour.";
    assert_eq!(tidegate_sim::Report::new(&scenario, &comparison, Some(2.0)).headline, expected);
}
