//! What a consumer reports of its tasks and pods. The simulator compares it with the truth on whole traces.

use std::time::Duration;

use tidegate_core::reading::Depth;
use tidegate_core::usage::Period;
use tidegate_core::{Rule, Run};

use crate::story::{Story, celery, consumer_id, rule, secs};

const DAY: Duration = Duration::from_hours(24);

fn periods(story: &Story) -> Vec<Period> {
    story.fleet.consumer(&consumer_id("mail")).unwrap().usage()
}

fn sum(story: &Story) -> Period {
    Period::sum(periods(story)).unwrap()
}

fn show(story: &mut Story, ready: u32, running: u32, finished: u32) -> &mut Story {
    story.depth("mail", Depth { finished: Some(finished.into()), ..Depth::new(ready.into(), running.into()) })
}

fn later(story: &mut Story, time: Duration) -> &mut Story {
    story.now = story.now + time;
    story.settle()
}

#[test]
fn waits_follow_from_the_order_in_which_tasks_came() {
    let mut story = Story::new([rule("mail", 10, 10)]);
    show(&mut story, 0, 0, 0).wait(1);
    show(&mut story, 10, 0, 0).wait(50);
    show(&mut story, 20, 0, 0).wait(10);
    show(&mut story, 10, 10, 0).wait(2);
    show(&mut story, 0, 10, 10).wait(2);
    show(&mut story, 0, 0, 20).wait(5);
    let sum = sum(&story);
    let [p50, p95] = [50, 95].map(|percent| sum.waits.percentile(percent).unwrap());
    assert!((p50 / 12.0 - 1.0).abs() < 0.125 && (p95 / 60.0 - 1.0).abs() < 0.125, "{p50} {p95}");
    assert_eq!((sum.waits.count(), sum.tasks, sum.with_goal), (20, 20, 0));
}

#[test]
fn a_source_that_shows_no_task_end_gives_pod_hours_and_no_waits() {
    let mut story = Story::new([rule("mail", 0, 10)]);
    story.ready("mail", 4).wait(30).ready("mail", 0).wait(30);
    assert!(!story.fleet.consumer(&consumer_id("mail")).unwrap().sees_tasks_end());
    assert_eq!((sum(&story).pod_seconds, sum(&story).peak_pods, sum(&story).waits.count()), (120.0, 4, 0));
}

#[test]
fn workers_that_give_ages_show_the_spread_of_task_times() {
    let mut story = Story::new([celery("mail", 1, 1)]);
    story.resize("mail", 1);
    for second in 0..=100 {
        // One task runs for 100 s, beside others of 4 s each.
        let report = &mut story.app("mail").worker("mail-0").report;
        report.ages = if second < 100 { vec![secs(second), secs(second % 4)] } else { Vec::new() };
        (report.running, report.started) = (report.ages.len() as u32, Some(2 + second.min(99) / 4));
        show(&mut story, 0, 2, 0).settle();
        story.now = story.now + secs(1);
    }
    let totals = story.fleet.consumer(&consumer_id("mail")).unwrap().totals().unwrap();
    let filled: Vec<_> = totals.task_times.counts().into_iter().filter(|&(_, count)| count > 0).collect();
    assert_eq!(filled, [(5.0, 25), (120.0, 1)]);
}

#[test]
fn a_year_of_changes_keeps_ninety_days_in_a_bounded_number_of_periods() {
    let mut story = Story::new([rule("mail", 0, 10)]);
    for hour in 0..365 * 24 {
        later(story.ready("mail", hour % 2 * 2).settle(), Duration::from_hours(1));
    }
    let (sum, periods) = (sum(&story), periods(&story));
    assert!(periods.len() <= 100, "{}", periods.len());
    assert!((90 * DAY..=97 * DAY).contains(&sum.to.since(sum.from)));
    assert_eq!(sum.seconds, sum.to.since(sum.from).as_secs_f64());
    assert!((sum.pod_seconds / sum.seconds - 1.0).abs() < 0.001);
    assert!(periods.iter().rev().take(24).all(|period| period.seconds <= 3_600.0));
}

#[test]
fn a_consumer_at_rest_has_nothing_to_save_and_loses_no_pod_hour_in_a_crash() {
    for (pods_found, hours) in [(2, 30.0 * 24.0 * 2.0), (5, 0.0)] {
        let mut story = Story::new([Rule { scale_down: Default::default(), ..rule("mail", 2, 10) }]);
        assert_eq!(story.settle().fleet.take_unsaved().count(), 1);
        let learned = story.fleet.learned(|_| true);
        assert_eq!(later(&mut story, 30 * DAY).fleet.take_unsaved().count(), 0);
        // If somebody else has scaled it meanwhile, nothing is known of that time.
        story.resize("mail", pods_found).restart(Run::Live).restore(learned).settle();
        assert_eq!(Period::sum(periods(&story)).map_or(0.0, |sum| sum.pod_seconds / 3_600.0), hours);
    }
}

#[test]
fn tasks_too_short_for_any_queue_are_booked_to_the_hour_in_which_they_ran() {
    let mut story = Story::new([celery("mail", 1, 1)]);
    story.resize("mail", 1).app("mail").worker("mail-0").report.started = Some(0);
    later(story.wait(20), DAY / 2).app("mail").worker("mail-0").report.started = Some(7);
    assert_eq!(periods(story.wait(20)).last().unwrap().tasks, 7);
}
