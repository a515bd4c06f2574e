//! Stories in which two parts of a rule meet: spare pods and metrics, windows and short tasks, shares and health.

use jiff::tz::TimeZone;
use tidegate_core::reading::{Abilities, Catalog, Depth, Partitions, Probe, Reading, Unknown};
use tidegate_core::rule::{Measure, MetricRule, Mode, QueueRule, QueueSelector, ResourceTarget, Schedule, TimeOfDay};
use tidegate_core::workload::TemporaryBounds;
use tidegate_core::{Fleet, Rule, RuleSet, Settings};

use crate::inputs::{counted_queue, cpu_metric, level_metric, make_stuck, sample_cpu};
use crate::story::{Story, celery, rule, secs};

fn with_metric(metric: MetricRule, spare: u32) -> Story {
    let mut story = Story::new([Rule { metrics: vec![metric], spare, ..rule("app", 0, 99) }]);
    story.resize("app", 4);
    story
}

#[test]
fn a_spare_pod_beside_a_level_or_cpu_is_added_once() {
    let mut story = with_metric(level_metric("latency", 2.0), 1);
    assert_eq!(story.value("latency", 2.2).wait(29).replicas("app"), 6);

    let mut story = with_metric(cpu_metric(), 1);
    sample_cpu(&mut story, "app", 0.55);
    assert_eq!(story.wait(29).replicas("app"), 6);
}

#[test]
fn a_level_that_is_not_over_its_threshold_does_not_creep_up_by_the_spare_pods() {
    for value in [1.9, 2.0] {
        let mut story = with_metric(level_metric("latency", 2.0), 1);
        assert_eq!(story.value("latency", value).wait(200).replicas("app"), 4);
    }
}

#[test]
fn spare_pods_do_not_compound_while_the_workers_word_is_awaited() {
    let mut story = Story::new([Rule { spare: 1, ..celery("app", 0, 99) }]);
    story.resize("app", 2).depth("app", Depth::new(0.0, 50.0));
    assert_eq!(story.wait(2).replicas("app"), 2);
}

#[test]
fn a_value_in_its_own_unit_is_all_of_the_work() {
    let mut story = Story::new([celery("app", 0, 50)]);
    story.resize("app", 1).app("app").worker("app-0").report.running = 10;
    assert_eq!(story.depth("app", Depth::whole(1.0)).wait(5).replicas("app"), 1);

    // Lag is in messages, and a consumer that commits early runs more than it shows.
    let lag = Depth { partitions: Some(Partitions { total: 12, with_work: 12 }), ..Depth::whole(1.0) };
    assert_eq!(story.depth("app", lag).wait(5).replicas("app"), 10);
}

fn with_window(mut app: Rule) -> Story {
    app.scale_down.window = Some(secs(10));
    let mut story = Story::new([app]);
    story.ready("app", 1).settle().ready("app", 0).writes.clear();
    story
}

#[test]
fn tasks_that_are_too_short_to_be_seen_keep_the_last_pod() {
    let mut story = with_window(celery("app", 0, 9));
    for started in 1..60 {
        story.app("app").worker("app-0").report.started = Some(started);
        assert_eq!(story.wait(3).decision("app").desired, 1);
    }
    assert_eq!(story.writes, []);
    assert_eq!(story.wait(15).replicas("app"), 0);
}

#[test]
fn without_workers_the_sources_count_of_finished_tasks_keeps_it() {
    let mut story = with_window(rule("app", 0, 9));
    for finished in 1..60 {
        story.depth("app", Depth { finished: Some(finished.into()), ..Depth::new(0.0, 0.0) }).wait(3);
    }
    assert_eq!(story.writes, []);
    assert_eq!([6, 1].map(|seconds| story.wait(seconds).replicas("app")), [1, 0]);
    story.depth("app", Depth { finished: Some(99.0), ..Depth::new(0.0, 0.0) });
    assert_eq!(story.wait(1).replicas("app"), 0);
}

#[test]
fn a_late_count_of_a_task_that_was_seen_does_not_lengthen_the_window() {
    let finished = |total| Depth { finished: Some(total), ..Depth::new(0.0, 0.0) };
    let mut story = with_window(rule("app", 0, 9));
    story.depth("app", finished(0.0)).wait(4).depth("app", finished(1.0));
    assert_eq!(story.wait(6).replicas("app"), 0);
}

#[test]
fn finished_tasks_are_asked_for_unless_the_workers_count_them() {
    let catalog = Catalog([("broker".into(), Abilities { wait: true, celery: true, ..Abilities::default() })].into());
    let mut fleet = Fleet::new(Settings::new("default", catalog));
    let mut consumers = vec![celery("asked", 0, 9), rule("plain", 0, 9), rule("standing", 1, 9)];
    consumers.iter_mut().for_each(|rule| rule.scale_down.window = None);
    fleet.set_rules(RuleSet { consumers, budgets: Vec::new() });
    assert_eq!(fleet.probes()["broker"], [Probe::queue("asked"), counted_queue("plain"), counted_queue("standing")]);
}

#[test]
fn cpu_and_memory_keep_no_pod_without_work() {
    let measure = Measure::Resource { target: ResourceTarget::MemoryBytes(1000), container: None };
    for metric in [cpu_metric(), MetricRule { name: "memory".into(), measure }] {
        let mut story = with_metric(metric, 0);
        sample_cpu(&mut story, "app", 0.01);
        assert_eq!(story.settle().replicas("app"), 0);
    }
}

#[test]
fn pods_that_use_cpu_stay_although_the_queue_looks_empty() {
    let mut story = with_metric(cpu_metric(), 0);
    sample_cpu(&mut story, "app", 0.45);
    assert_eq!(story.wait(5).replicas("app"), 4);
}

fn sharing(other: Rule) -> Story {
    let on_bulk = |rule| Rule { queues: vec![QueueRule::named("bulk", 1.0)], ..rule };
    Story::new([on_bulk(rule("live", 0, 50)), on_bulk(other)])
}

#[test]
fn an_observed_consumer_takes_only_the_share_that_its_pods_can_hold() {
    let mut story = sharing(Rule { mode: Mode::Observe, ..rule("other", 0, 50) });
    assert_eq!(story.ready("bulk", 10).settle().replicas("live"), 10);
    assert_eq!(story.decision("other").desired, 5, "what Tidegate would do");
    assert!(story.wait(400).troubles("other").is_empty());
    assert_eq!(story.resize("other", 2).settle().replicas("live"), 8);
}

#[test]
fn the_share_of_a_consumer_whose_pods_fail_goes_to_the_others() {
    let mut story = sharing(rule("other", 0, 50));
    story.ready("bulk", 10).settle().change_pods("other", 0, make_stuck).wait(5);
    assert_eq!(["live", "other"].map(|name| story.replicas(name)), [10, 5]);
}

#[test]
fn a_schedule_follows_a_corrected_clock_at_once() {
    // The story begins at 08:00 UTC.
    let schedule =
        Schedule { days: [true; 7], from: TimeOfDay(9 * 60), to: TimeOfDay(11 * 60), zone: TimeZone::UTC, min: 5 };
    let mut story = Story::new([Rule { schedules: vec![schedule], ..rule("app", 0, 9) }]);
    for (lead, pods) in [(0, 0), (7200, 5), (0, 0), (3590, 0)] {
        story.fleet.record_wall_clock(story.now + secs(lead), story.now);
        assert_eq!(story.settle().replicas("app"), pods, "{lead}");
    }
    story.wait(8);
    assert_eq!(story.fleet.decide(story.now).wake_at, story.now + secs(2));
}

#[test]
fn an_override_and_the_times_in_reasons_follow_a_corrected_clock() {
    let mut story = with_window(rule("app", 0, 9));
    let bounds = TemporaryBounds { min: Some(4), max: None, until: story.now + secs(3600) };
    story.app("app").workload.overrides.bounds = Some(bounds);
    assert_eq!(story.settle().replicas("app"), 4);
    story.fleet.record_wall_clock(story.now + secs(7200), story.now);
    assert_eq!(story.settle().replicas("app"), 1);
    story.assert_says("app", &format!("window until {}", story.now + secs(7210)));
}

#[test]
fn a_pattern_leaves_out_what_it_excludes_even_if_that_cannot_be_read() {
    let mut rule = rule("app", 0, 99);
    rule.queues[0].selector = QueueSelector::Pattern("mail*".into());
    rule.queues[0].exclude = vec!["*.dlq".into(), "mail-old".into()];
    let matches = [
        ("mail".into(), Ok(Depth::new(3.0, 0.0))),
        ("mail.dlq".into(), Ok(Depth::new(50.0, 0.0))),
        ("mail-old".into(), Err(Unknown::failed("it is locked"))),
    ];
    let mut story = Story::new([rule]);
    story.resize("app", 9).read(crate::story::pattern("mail*"), Reading::Matches(matches.into()));
    assert_eq!(story.wait(1).replicas("app"), 3);
    assert_eq!(
        story.edit_rules(|rules| _ = rules.consumers[0].queues[0].exclude.remove(0)).wait(1).replicas("app"),
        53
    );
}

#[test]
fn a_zero_that_has_not_lasted_neither_shrinks_nor_wakes() {
    let young_zero = Depth { unsettled: true, ..Depth::new(0.0, 0.0) };
    let mut story = Story::new([rule("app", 0, 9)]);
    assert_eq!(story.depth("app", young_zero).wait(5).replicas("app"), 0);
    assert_eq!(story.resize("app", 4).wait(5).replicas("app"), 4);
    assert!(story.codes("app").contains(&"unsettled"));
    assert_eq!(story.ready("app", 0).wait(1).replicas("app"), 0);
}
