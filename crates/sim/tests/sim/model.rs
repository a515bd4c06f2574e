//! The broker, the pods and the peers.

use std::time::Duration;

use tidegate_sim::{Conditions, Policy, Report, Request, Scenario, Trace};

use crate::scene::{assert_within, compare, exponential, generated, jobs, one, only, pods, replay, rules};

const ONE_EACH: &str = "min: 0, max: 100, queues: [{name: jobs, threshold: 1}]";

/// The chance that a task must wait, with `load` erlangs offered to this many slots.
fn erlang_c(slots: u32, load: f64) -> f64 {
    let blocking = (1..=slots).fold(1.0, |blocking, slot| load * blocking / (f64::from(slot) + load * blocking));
    blocking / (1.0 - load / f64::from(slots) * (1.0 - blocking))
}

#[test]
fn waits_of_a_constant_fleet_agree_with_erlang_c() {
    for (count, concurrency, load) in [(1, 1, 0.6), (4, 1, 3.0), (3, 4, 9.0)] {
        let (slots, mean) = (count * concurrency, 0.05);
        let trace = generated(400_000, |random, _| (exponential(random, mean / load), exponential(random, mean)));
        let rules = one(&format!("min: {count}, max: {count}, queues: [{{name: jobs, threshold: 1}}]"));
        let figures = replay(Policy::Tidegate, rules, &trace, pods(10, concurrency));

        let waits_at_all = erlang_c(slots, load);
        assert_within(5.0, figures.waits.share_above(0.0), waits_at_all);
        for percent in [90, 95] {
            let tail = 1.0 - f64::from(percent) / 100.0;
            let expected = (waits_at_all / tail).ln() * mean / (f64::from(slots) - load);
            assert_within(5.0, figures.waits.percentile(percent), expected);
        }
        assert_within(1.0, figures.utilisation(), load / f64::from(slots));
    }
}

#[test]
fn a_pod_is_paid_for_from_its_request_until_its_window_ends() {
    let figures = replay(Policy::Tidegate, one(ONE_EACH), &jobs([(0.0, 20.0); 5]), pods(10, 1));
    assert_eq!(figures.waits.percentile(100), 10.0);
    assert_within(1.0, figures.pod_hours * 3_600.0, 5.0 * (10.0 + 20.0 + 60.0));
}

#[test]
fn a_window_of_many_hours_is_paid_for_in_full() {
    for policy in [Policy::Tidegate, Policy::Keda] {
        let rules = one(&format!("{ONE_EACH}, scale_down: {{window: 6h}}"));
        assert_within(1.0, replay(policy, rules, &jobs([(0.0, 20.0)]), pods(10, 1)).pod_hours, 6.0);
    }
}

#[test]
fn work_goes_unseen_until_the_next_reading() {
    let conditions = Conditions { reading_delay: Duration::from_secs(15), ..pods(10, 1) };
    let figures = replay(Policy::Tidegate, one(ONE_EACH), &jobs([(0.0, 1.0), (301.0, 1.0)]), conditions);
    assert_eq!(figures.waits.percentile(100), 14.0 + 10.0);
}

#[test]
fn peers_kill_long_tasks_which_begin_again_and_tidegate_does_not() {
    let trace = jobs((0..40).map(|task| (0.0, if task % 4 == 0 { 1_800.0 } else { 120.0 })));
    let safe = || one(&format!("{ONE_EACH}, workers: celery"));
    assert_eq!(replay(Policy::Tidegate, safe(), &trace, pods(10, 1)).interrupted, 0);
    for peer in [Policy::Hpa, Policy::Keda] {
        let killed = replay(peer, safe(), &trace, pods(10, 1));
        assert!(killed.interrupted > 0);
        assert_eq!((killed.waits.tasks(), killed.waits.never_started()), (40, 0));
        assert_within(0.01, killed.utilisation() * killed.pod_hours, trace.work_hours());

        let patient = Conditions { grace: Duration::from_secs(1_800), ..pods(10, 1) };
        assert_eq!(replay(peer, safe(), &trace, patient).interrupted, 0);
    }
}

#[test]
fn keda_goes_to_zero_and_wakes_at_its_next_poll_while_an_hpa_keeps_a_pod() {
    let trace = jobs([(0.0, 1.0), (3_601.0, 1.0)]);
    let keda = replay(Policy::Keda, one(ONE_EACH), &trace, pods(10, 1));
    assert_eq!(keda.waits.percentile(100), 29.0 + 10.0);
    assert_within(0.1, keda.pod_hours * 3_600.0, 2.0 * 300.0);
    let hpa = replay(Policy::Hpa, one(ONE_EACH), &trace, pods(10, 1));
    assert_eq!(hpa.waits.percentile(100), 0.0);
    assert_within(0.1, hpa.pod_hours, 1.0);
}

#[test]
fn an_hpa_remembers_the_syncs_that_the_simulator_skipped() {
    // Four pods are wanted for an hour in which nothing happens, and then kept for the window of five minutes.
    let figures = replay(Policy::Hpa, one(ONE_EACH), &jobs([(0.0, 3_600.0); 4]), pods(0, 1));
    assert_within(0.5, figures.pod_hours * 3_600.0, 4.0 * 3_900.0);
}

#[test]
fn a_peer_counts_a_queue_that_is_matched_twice_at_the_threshold_that_names_it() {
    let rules = one("min: 0, max: 100, queues: [{pattern: 'j*', threshold: 1}, {name: jobs, threshold: 10}]");
    let figures = replay(Policy::Hpa, rules, &jobs([(0.0, 100.0); 10]), pods(10, 1));
    // One pod takes them in turn.
    assert_eq!(figures.waits.percentile(100), 900.0);
}

#[test]
fn consumers_split_a_queue_by_share_and_stay_within_their_budget() {
    let shared = |limit: u32| {
        rules(&format!(
            "consumers:
  - {{name: a, min: 0, max: 99, uses: {{db: 1}}, workers: celery, queues: [{{name: jobs, threshold: 1, share: 3}}]}}
  - {{name: b, min: 0, max: 99, uses: {{db: 1}}, workers: celery, queues: [{{pattern: 'j*', threshold: 1}}]}}
budgets: [{{name: db, limit: {limit}}}]"
        ))
    };
    let run = |limit| compare(shared(limit), &jobs([(0.0, 100.0); 40]), pods(10, 1), &only(Policy::Tidegate));
    let free = run(99).outcomes.remove(0).replay;
    assert_within(1.0, free.consumers[0].1.pod_hours, 3.0 * free.consumers[1].1.pod_hours);
    // Ten pods at a time take four rounds.
    assert_eq!(run(10).outcomes[0].replay.total.waits.percentile(100), 310.0);
}

#[test]
fn schedules_follow_the_times_of_the_trace() {
    let scheduled =
        one(&format!("{ONE_EACH}, schedules: [{{days: mon, from: '08:00', to: '09:00', zone: UTC, min: 3}}]"));
    let trace = "arrival,duration,queue\n2025-03-03T07:00:00Z,1,jobs\n2025-03-03T08:30:00Z,1,jobs";
    let figures = replay(Policy::Tidegate, scheduled, &Trace::read(trace.as_bytes()).unwrap(), pods(10, 1));
    assert_eq!(figures.waits.percentile(50), 0.0);
    assert_within(2.0, figures.pod_hours, 3.0);
}

#[test]
fn tasks_that_never_start_are_reported_and_stay_in_the_percentiles() {
    let asleep = one(&format!("{ONE_EACH}, activate_above: 5"));
    let trace = jobs([(0.0, 1.0); 10].into_iter().chain([(9_000.0, 1.0); 2]));
    let comparison = compare(asleep, &trace, pods(10, 1), &only(Policy::Tidegate));
    let waits = &comparison.outcomes[0].replay.total.waits;
    assert_eq!((waits.never_started(), waits.percentile(50), waits.percentile(95)), (2, 10.0, f64::INFINITY));
    assert!(comparison.notes[0].starts_with("tidegate: 2 of 12 tasks never started"));
}

/// Stepping through the century would take hours.
#[test]
fn a_long_gap_is_skipped_under_every_policy() {
    let trace = jobs([0.0, 3e9].into_iter().flat_map(|start| (0..50).map(move |task| (start + f64::from(task), 5.0))));
    for keys in
        ["min: 1, wait: 30s, workers: celery", "min: 0, wait: 5s", "min: 0, wait: 30s, workers: celery, spare: 2"]
    {
        let rules = one(&format!("max: 20, queues: [{{name: jobs}}], {keys}"));
        let request = Request { policies: Policy::ALL.into(), ..Request::default() };
        for outcome in compare(rules, &trace, pods(10, 1), &request).outcomes {
            assert_eq!((outcome.replay.total.waits.tasks(), outcome.replay.total.waits.never_started()), (100, 0));
        }
    }
}

#[test]
fn the_same_input_gives_the_same_page_which_holds_names_as_text_and_fetches_nothing() {
    let page = || {
        let rules = one("min: 0, max: 50, queues: [{name: '<script>', threshold: 2}]");
        let trace = Trace::from_tasks((0..200).map(|task| (f64::from(task), 7.0, "<script>")));
        let scenario = Scenario::new(rules, trace, pods(10, 1)).unwrap();
        let request = Request { policies: Policy::ALL.into(), tune: true, goal: None };
        let comparison = tidegate_sim::compare(&scenario, &request, &|_, _| {});
        tidegate_sim::page(&scenario, &comparison, &Report::new(&scenario, &comparison, Some(0.05))).unwrap()
    };
    let first = page();
    assert_eq!(first, page());
    assert_eq!(first.matches("<svg").count(), 12);
    assert!(first.contains("script") && ["<script", "src=", "href=", "NaN"].iter().all(|part| !first.contains(part)));
}
