//! `wait` on loads of many shapes, for several goals, start-up times and concurrencies.

use tidegate_core::RuleSet;
use tidegate_sim::{Policy, Trace};

use crate::scene::{assert_within, compare, exponential, generated, one, only, pods, replay, rules};

fn waiting(goal: u64, more: &str) -> RuleSet {
    one(&format!("min: 0, max: 1000, wait: {goal}s, queues: [{{name: jobs}}], {more}"))
}

fn steady() -> Trace {
    generated(4_000, |random, _| (exponential(random, 0.3), exponential(random, 5.0)))
}

fn shapes() -> Vec<(&'static str, Trace)> {
    let batches = |seconds| {
        generated(1_500, |random, task| (if task % 100 == 0 { exponential(random, 90.0) } else { 0.0 }, seconds))
    };
    let heavy_tail = generated(2_000, |random, task| {
        (
            exponential(random, if task % 50 == 0 { 60.0 } else { 0.3 }),
            (1.5 / (1.0 - random.f64()).powf(0.8)).min(1_800.0),
        )
    });
    vec![
        ("steady", steady()),
        ("short tasks", generated(20_000, |random, _| (exponential(random, 0.02), exponential(random, 0.2)))),
        ("sparse", generated(300, |random, _| (exponential(random, 8.0), exponential(random, 6.0)))),
        ("batches of 8 s", batches(8.0)),
        ("batches of 25 s", batches(25.0)),
        ("all of 45 s", generated(800, |random, _| (exponential(random, 1.0), 45.0))),
        ("heavy tail", heavy_tail),
    ]
}

#[test]
fn a_guard_changes_nothing() {
    let figures = |keys| replay(Policy::Tidegate, waiting(30, keys), &steady(), pods(10, 1));
    assert_eq!(figures("workers: celery, guard: true"), figures("workers: celery"));
}

#[test]
fn the_goal_is_met_and_no_task_is_interrupted() {
    for (shape, trace) in shapes() {
        for (goal, startup, concurrency) in [(30, 10, 1), (30, 10, 4), (15, 10, 1), (10, 3, 2), (120, 45, 1)] {
            let figures =
                replay(Policy::Tidegate, waiting(goal, "workers: celery"), &trace, pods(startup, concurrency));
            let case = format!("{shape}, goal {goal}, start-up {startup}, concurrency {concurrency}");
            assert!(figures.waits.percentile(95) <= goal as f64, "{case}: {}", figures.waits.percentile(95));
            assert_eq!(figures.interrupted, 0, "{case}");
        }
    }
}

#[test]
fn the_goal_is_met_from_the_brokers_counters_alone() {
    for (shape, trace) in shapes() {
        for concurrency in [1, 4] {
            let waits = replay(Policy::Tidegate, waiting(30, ""), &trace, pods(10, concurrency)).waits;
            assert!(waits.percentile(95) <= 30.0, "{shape}, concurrency {concurrency}: {}", waits.percentile(95));
        }
    }
}

#[test]
fn a_steady_load_costs_little_more_than_its_work_and_a_longer_goal_costs_less() {
    let utilisation =
        |goal| replay(Policy::Tidegate, waiting(goal, "workers: celery"), &steady(), pods(10, 1)).utilisation();
    let [tight, usual, loose] = [13, 30, 120].map(utilisation);
    assert!(tight < usual && usual < loose && usual > 0.9, "{tight} {usual} {loose}");
}

#[test]
fn the_goal_holds_when_durations_triple_halfway() {
    let trace = generated(2_000, |random, task| {
        (exponential(random, 0.3), (0.5 + random.f64()) * if task < 1_000 { 3.0 } else { 9.0 })
    });
    for workers in ["workers: celery", ""] {
        assert!(replay(Policy::Tidegate, waiting(30, workers), &trace, pods(10, 1)).waits.percentile(95) <= 30.0);
    }
}

#[test]
fn bursts_that_each_bring_other_tasks_are_learned_from() {
    let trace = generated(12_000, |random, task| {
        (if task % 150 == 0 { 200.0 } else { 0.05 }, (0.5 + random.f64()) * [1.0, 8.0, 3.0, 15.0][task / 150 % 4])
    });
    let waits = replay(Policy::Tidegate, waiting(30, "workers: celery"), &trace, pods(10, 1)).waits;
    assert!(waits.percentile(95) <= 30.0, "{}", waits.percentile(95));
}

#[test]
fn a_steady_load_meets_a_goal_shorter_than_start_up_from_the_reserve() {
    let figures = replay(Policy::Tidegate, waiting(3, "workers: celery"), &steady(), pods(20, 1));
    assert!(figures.waits.percentile(95) <= 3.0 && figures.utilisation() > 0.5, "{}", figures.utilisation());
}

#[test]
fn a_shared_queue_meets_the_goal_by_share_and_when_one_consumer_is_full() {
    let shared = |max: u32| {
        let rules = rules(&format!(
            "consumers:
  - {{name: a, min: 0, max: {max}, wait: 30s, workers: celery, queues: [{{name: jobs, share: 3}}]}}
  - {{name: b, min: 0, max: 200, wait: 30s, workers: celery, queues: [{{name: jobs}}]}}"
        ));
        let replay = compare(rules, &steady(), pods(10, 1), &only(Policy::Tidegate)).outcomes.remove(0).replay;
        assert!(replay.total.waits.percentile(95) <= 30.0 && replay.total.utilisation() > 0.85);
        replay.consumers[0].1.pod_hours / replay.total.pod_hours
    };
    assert_within(10.0, shared(200), 0.75);
    assert!(shared(2) < 0.15);
}

fn threshold(work: f64, window: u64) -> RuleSet {
    let keys = format!("queues: [{{name: jobs, threshold: {work}}}], scale_down: {{window: {window}s}}");
    one(&format!("min: 0, max: 1000, workers: celery, {keys}"))
}

#[test]
fn a_light_steady_load_does_not_flap() {
    for (gap, seconds) in [(1.0, 0.5), (0.5, 1.0), (2.0, 3.0)] {
        let trace = generated((1_500.0 / gap) as usize, |random, _| (exponential(random, gap), seconds));
        let figures = replay(Policy::Tidegate, waiting(30, "workers: celery"), &trace, pods(3, 1));
        assert!(figures.changes <= 60, "a task of {seconds} s every {gap} s: {} changes", figures.changes);
    }
}

#[test]
fn sparse_tasks_share_a_start_up_and_cost_less_than_under_a_threshold() {
    let trace = generated(300, |random, _| (exponential(random, 30.0), 2.5 + 5.0 * random.f64()));
    let figures = replay(Policy::Tidegate, waiting(30, "workers: celery"), &trace, pods(10, 1));
    assert!(figures.waits.percentile(95) <= 30.0);
    for (work, window) in [(1.0, 1), (2.0, 1), (8.0, 1), (8.0, 15)] {
        let peer = replay(Policy::Tidegate, threshold(work, window), &trace, pods(10, 1));
        assert!(figures.pod_hours < peer.pod_hours, "{} against {} at {work}", figures.pod_hours, peer.pod_hours);
    }
}

#[test]
fn where_the_goal_is_out_of_reach_no_threshold_is_both_faster_and_cheaper() {
    let trace = generated(40 * 120, |random, task| {
        (if task % 120 == 0 { exponential(random, 3_600.0) } else { 0.02 }, 4.0 + 8.0 * random.f64())
    });
    let ours = replay(Policy::Tidegate, waiting(30, "workers: celery"), &trace, pods(90, 1));
    for (work, window) in [2.0, 3.0, 4.0, 5.0].into_iter().flat_map(|work| [(work, 1), (work, 20)]) {
        let peer = replay(Policy::Tidegate, threshold(work, window), &trace, pods(90, 1));
        let is_better = peer.waits.percentile(95) < ours.waits.percentile(95) && peer.pod_hours < ours.pod_hours;
        assert!(!is_better, "{work}, {window} s: {} against {}", peer.pod_hours, ours.pod_hours);
    }
}

#[test]
fn a_burst_after_a_quiet_hour_is_planned_from_the_task_time_that_was_learned() {
    for workers in ["workers: celery", ""] {
        let cost = |bursts: usize| {
            let trace = generated(bursts * 200, |_, task| (if task % 200 == 0 { 3_600.0 } else { 0.0 }, 4.0));
            replay(Policy::Tidegate, waiting(30, workers), &trace, pods(10, 1)).pod_hours
        };
        // The first gets a slot for each task.
        assert!(cost(2) - cost(1) < 0.6 * cost(1), "{workers}: {} and {}", cost(1), cost(2));
    }
}
