//! What `wait` learns and says. How well it keeps a goal is tested in the simulator.

use tidegate_core::reading::{Depth, Probe, QueueProbe, Reading, Unknown};
use tidegate_core::reason::{Estimates, Wait};
use tidegate_core::rule::{Brake, Port, QueueSelector, Workers};
use tidegate_core::workload::Stage;
use tidegate_core::{Reason, Rule, Run};

use crate::story::{Story, celery, query, rule, secs};

fn waiting(mut rule: Rule) -> Rule {
    rule.wait = Some(secs(30));
    rule.queues[0].threshold = None;
    rule
}

fn probe() -> Probe {
    let selector = QueueSelector::Name("mail".into());
    Probe::Queue(QueueProbe { selector, group: None, offset_reset: None, counters: true })
}

fn show(story: &mut Story, ready: u32, running: u32, finished: f64) -> &mut Story {
    let depth = Depth { finished: Some(finished), ..Depth::new(ready.into(), running.into()) };
    story.read(probe(), Reading::Queue(depth))
}

/// Ten slots are busy, and end five tasks a second: each takes 2 s.
fn steady(story: &mut Story, finished: &mut f64, seconds: u32) {
    for _ in 0..seconds {
        show(story, 0, 10, *finished).wait(1);
        *finished += 5.0;
    }
    show(story, 0, 10, *finished).settle();
}

fn learned(story: &mut Story) -> f64 {
    let mut finished = 0.0;
    steady(story.resize("mail", 10), &mut finished, 120);
    finished
}

fn estimates(story: &Story) -> Estimates {
    let mut reasons = story.decision("mail").reasons.iter();
    reasons
        .find_map(|reason| if let Reason::Wait(Wait::Estimates(found)) = reason { Some(*found) } else { None })
        .unwrap()
}

#[track_caller]
fn assert_near(value: Option<f64>, expected: f64) {
    assert!(value.is_some_and(|value| (value / expected - 1.0).abs() < 0.1), "{value:?} is not about {expected}");
}

#[test]
fn with_no_estimate_each_task_gets_a_slot() {
    let mut story = Story::new([waiting(rule("mail", 0, 500))]);
    show(&mut story, 40, 0, 0.0).settle();
    assert_eq!(story.replicas("mail"), 40);
    assert_eq!(story.codes("mail"), ["wait_fallback", "wait_estimates"]);
}

#[test]
fn task_time_and_arrival_rate_are_learned_from_the_broker_alone() {
    let mut story = Story::new([waiting(rule("mail", 0, 500))]);
    learned(&mut story);
    assert_near(estimates(&story).task_seconds, 2.0);
    assert_near(Some(estimates(&story).arrivals_per_second), 5.0);
    assert_eq!(story.replicas("mail"), 10);
}

#[test]
fn a_rule_that_moves_from_celery_to_a_drain_url_learns_from_the_broker() {
    let mut story = Story::new([waiting(celery("mail", 1, 500))]);
    story.resize("mail", 1).app("mail").worker("mail-0").report.started = Some(0);
    show(&mut story, 0, 1, 0.0).wait(3).app("mail").worker("mail-0").report.started = None;
    let drain_url = Workers::Http { port: Port::Number(80), path: "/drain".into() };
    learned(story.edit_rules(|rules| rules.consumers[0].workers = Some(drain_url)));
    assert_near(estimates(&story).task_seconds, 2.0);
}

#[test]
fn a_backlog_that_will_start_in_time_adds_no_pod_and_a_larger_one_adds_few() {
    let mut story = Story::new([waiting(rule("mail", 0, 500))]);
    let finished = learned(&mut story);
    assert_eq!(show(&mut story, 80, 10, finished).settle().replicas("mail"), 10);
    show(&mut story, 400, 10, finished).pass();
    // Ten slots start 140 in time, and with start-up unknown a new one is trusted with six or seven.
    assert!((45..=60).contains(&story.replicas("mail")), "{}", story.decision("mail").sentence());
}

#[test]
fn one_wild_count_and_a_reset_leave_the_estimates_alone() {
    for leap in [1e9, 900.0, -600.0, f64::NAN] {
        let mut story = Story::new([waiting(rule("mail", 0, 500))]);
        let mut finished = learned(&mut story);
        show(&mut story, 0, 10, finished + leap).wait(1);
        finished += if leap.is_nan() { 0.0 } else { leap } + 5.0;
        steady(&mut story, &mut finished, 2);
        assert_near(estimates(&story).task_seconds, 2.0);
        assert_near(Some(estimates(&story).arrivals_per_second), 5.0);
        assert!(story.writes.is_empty(), "{leap}: {:?}", story.writes);
    }
}

#[test]
fn tasks_that_really_get_much_faster_are_believed() {
    let mut story = Story::new([waiting(rule("mail", 0, 500))]);
    let mut finished = learned(&mut story);
    for _ in 0..120 {
        finished += 500.0;
        show(&mut story, 0, 10, finished).wait(1);
    }
    assert_near(estimates(&story).task_seconds, 0.02);
}

#[test]
fn when_no_task_ends_each_gets_a_slot_again() {
    let mut story = Story::new([waiting(rule("mail", 0, 500))]);
    let finished = learned(&mut story);
    show(&mut story, 20, 10, finished).wait(31);
    assert_eq!(story.replicas("mail"), 30);
    assert!(story.decision("mail").sentence().contains("no task has ended"));
}

#[test]
fn the_next_leader_plans_from_the_saved_estimates_and_without_them_gives_each_task_a_slot() {
    for (is_restored, pods) in [(true, 10), (false, 90)] {
        let mut story = Story::new([waiting(rule("mail", 0, 500))]);
        let finished = learned(&mut story);
        let saved = story.fleet.learned(|_| is_restored);
        show(story.restart(Run::Live).restore(saved), 80, 10, finished).settle();
        assert_eq!(story.replicas("mail"), pods);
    }
}

#[test]
fn concurrency_comes_from_the_workers_or_from_what_full_pods_hold() {
    let mut story = Story::new([waiting(celery("mail", 0, 500))]);
    story.resize("mail", 1).app("mail").worker("mail-0").report.slots = Some(8);
    show(&mut story, 0, 0, 0.0).pass();
    assert_eq!(show(&mut story, 80, 0, 0.0).settle().replicas("mail"), 10);

    let mut story = Story::new([waiting(rule("mail", 0, 500))]);
    show(story.resize("mail", 2), 32, 8, 0.0).pass();
    assert_eq!(story.replicas("mail"), 10);
}

#[test]
fn pods_that_have_not_yet_taken_their_tasks_do_not_look_smaller() {
    let mut story = Story::new([waiting(rule("mail", 0, 500))]);
    assert_eq!(show(story.resize("mail", 2), 32, 8, 0.0).wait(3).replicas("mail"), 10);
}

#[test]
fn a_count_of_held_messages_that_runs_ahead_now_and_then_does_not_enlarge_the_pods() {
    let mut story = Story::new([waiting(rule("mail", 1, 1))]);
    story.resize("mail", 1);
    for held in [2, 2, 2, 9].into_iter().chain([2; 20]) {
        show(&mut story, 50, held, 0.0).wait(1);
    }
    assert_eq!(estimates(&story).slots, 2);
}

#[test]
fn a_start_up_longer_than_the_goal_is_named_and_a_reserve_is_kept() {
    let mut story = Story::new([waiting(rule("mail", 0, 16))]);
    show(&mut story, 16, 0, 0.0).pass();
    story.app("mail").workers.iter_mut().for_each(|worker| worker.pod.stage = Stage::Pending);
    story.wait(45).app("mail").workers.iter_mut().for_each(|worker| worker.pod.stage = Stage::Ready);
    story.edit_rules(|rules| rules.consumers[0].scale_down.window = Some(secs(600)));
    steady(story.wait(1), &mut 0.0, 500);
    assert_near(estimates(&story).startup_seconds, 45.0);
    let expected = "cannot meet the wait of 30s, since start-up takes 45.0s: keeps 16 for the steady load";
    assert!(story.decision("mail").sentence().contains(expected), "{}", story.decision("mail").sentence());
    assert_eq!(show(&mut story, 0, 0, 2_500.0).wait(3_000).replicas("mail"), 0);
}

#[test]
fn one_slow_start_does_not_put_the_goal_out_of_reach() {
    let mut story = Story::new([waiting(rule("mail", 0, 16))]);
    for (pods, seconds) in [(1, 12), (2, 35)] {
        show(&mut story, pods, 0, 0.0).pass();
        let name = format!("mail-{}", pods - 1);
        story.app("mail").worker(&name).pod.stage = Stage::Pending;
        story.wait(seconds).app("mail").worker(&name).pod.stage = Stage::Ready;
        story.wait(1);
    }
    assert_near(estimates(&story).startup_seconds, 23.5);
    assert!(!story.codes("mail").contains(&"wait_slow_startup"));
}

#[test]
fn a_goal_that_max_or_a_budget_holds_back_is_named() {
    let mut story = Story::new([waiting(rule("mail", 0, 5))]);
    show(&mut story, 40, 0, 0.0).settle();
    assert_eq!(story.codes("mail"), ["wait_fallback", "wait_estimates", "max", "wait_limited"]);

    let budgeted = Rule { uses: [("search".into(), 1)].into(), ..waiting(rule("mail", 0, 50)) };
    let mut story = Story::with_budgets([budgeted], &[("search", 7)]);
    show(&mut story, 40, 0, 0.0).settle();
    assert!(
        story.decision("mail").sentence().ends_with("cannot keep to the wait of 30s with 7 of the 40 pods it takes")
    );
}

#[test]
fn spare_pods_are_added_once() {
    let mut story = Story::new([Rule { spare: 2, ..waiting(rule("mail", 0, 500)) }]);
    let finished = learned(&mut story);
    assert_eq!(show(&mut story, 0, 10, finished).wait(5).replicas("mail"), 12);
}

#[test]
fn an_unknown_reading_holds_the_size() {
    let mut story = Story::new([waiting(rule("mail", 0, 500))]);
    learned(&mut story);
    story.read(probe(), Reading::Unknown(Unknown::failed("the broker is down"))).wait(120);
    assert_eq!(story.replicas("mail"), 10);
}

#[test]
fn a_brake_sheds_a_pod_a_minute_despite_the_short_window() {
    let brake = Brake { name: "lag".into(), query: query("lag"), hold_above: None, shed_above: Some(10.0) };
    let mut braked = Rule { brakes: vec![brake], ..waiting(rule("mail", 0, 500)) };
    braked.scale_down.window = None;
    let mut story = Story::new([braked]);
    let finished = learned(story.value("lag", 0.0));
    assert_eq!(show(story.value("lag", 99.0), 0, 10, finished).wait(50).replicas("mail"), 9);
}
