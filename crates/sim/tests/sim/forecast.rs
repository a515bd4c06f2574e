//! `forecast` with pods that take 90 s to start, so that only a burst that was foreseen meets a goal of 30 s.

use fastrand::Rng;
use tidegate_sim::{Figures, Fortnight, Policy, Trace};

use crate::scene::{jobs, one, pods, replay};

const HOUR: f64 = 3_600.0;
const DAY: f64 = 24.0 * HOUR;
const BURST: usize = 40;

fn under(keys: &str, trace: &Trace) -> Figures {
    replay(Policy::Tidegate, one(&format!("min: 0, max: 400, {keys}")), trace, pods(90, 1))
}

fn with_a_goal(forecast: bool, trace: &Trace) -> Figures {
    under(&format!("wait: 30s, workers: celery, forecast: {forecast}, queues: [{{name: jobs}}]"), trace)
}

/// Each up to `jitter` seconds off its time.
fn bursts(times: impl IntoIterator<Item = f64>, jitter: f64) -> Trace {
    let mut random = Rng::with_seed(5);
    let mut tasks = Vec::new();
    for time in times {
        let start = 1_000.0 + time + jitter * (2.0 * random.f64() - 1.0);
        tasks.extend((0..BURST).map(|_| (start + 2.0 * random.f64(), 4.0 + 8.0 * random.f64())));
    }
    jobs(tasks)
}

fn every(period: f64, count: u32) -> impl Iterator<Item = f64> {
    (0..count).map(move |turn| f64::from(turn) * period)
}

fn late_bursts(figures: &Figures) -> u32 {
    (figures.waits.share_above(30.0) * figures.waits.tasks() as f64 / BURST as f64).round() as u32
}

#[test]
fn periods_from_minutes_to_a_week_are_found_within_a_few_bursts() {
    for (period, jitter, most_missed) in [
        (300.0, 1.0, 4),
        (600.0, 20.0, 5),
        (2_237.0, 1.0, 3),
        (HOUR, 1.0, 2),
        (HOUR + 20.0, 1.0, 3),
        (6.0 * HOUR, 20.0, 3),
        (DAY, 90.0, 3),
        (7.0 * DAY, 30.0, 2),
    ] {
        let missed = late_bursts(&with_a_goal(true, &bursts(every(period, 20), jitter)));
        assert!(missed <= most_missed, "every {period} s: {missed} were missed");
    }
    assert_eq!(late_bursts(&with_a_goal(false, &bursts(every(HOUR, 20), 1.0))), 20);
}

#[test]
fn it_serves_threshold_rules_and_rules_without_workers() {
    let trace = bursts(every(HOUR, 20), 1.0);
    for keys in [
        "workers: celery, queues: [{name: jobs, threshold: 2}]",
        "queues: [{name: jobs, threshold: 2}]",
        "wait: 30s, queues: [{name: jobs}]",
    ] {
        let (with, without) = (under(&format!("forecast: true, {keys}"), &trace), under(keys, &trace));
        assert_eq!((late_bursts(&with), late_bursts(&without)), (2, 20), "{keys}");
        assert!(with.pod_hours < 1.5 * without.pod_hours, "{keys}: {} against {}", with.pod_hours, without.pod_hours);
    }
}

#[test]
fn a_change_of_the_clocks_costs_one_burst_either_way() {
    let summer = |day: u32| if (10..20).contains(&day) { HOUR } else { 0.0 };
    let trace = bursts((0..30).map(|day| f64::from(day) * DAY + 9.0 * HOUR - summer(day)), 2.0);
    assert_eq!(late_bursts(&with_a_goal(true, &trace)), 2 + 2);
}

#[test]
fn nights_and_weekends_are_learned_and_not_paid_for() {
    let weekdays = |weeks: u32| (0..7 * weeks).filter(|day| day % 7 < 5).map(|day| f64::from(day) * DAY);
    for hours in [9..10, 9..14] {
        let times = |weeks| weekdays(weeks).flat_map(|day| hours.clone().map(move |hour| day + f64::from(hour) * HOUR));
        let [two_weeks, four_weeks] = [2, 4].map(|weeks| with_a_goal(true, &bursts(times(weeks), 2.0)));
        assert!(late_bursts(&two_weeks) <= 4 && late_bursts(&four_weeks) == late_bursts(&two_weeks), "{hours:?}");
        let per_burst = (four_weeks.pod_hours - two_weeks.pod_hours) / times(2).count() as f64;
        let every_day = with_a_goal(true, &bursts(every(DAY, 28), 2.0)).pod_hours / 28.0;
        assert!(per_burst < 1.1 * every_day, "{hours:?}: {per_burst} against {every_day}");
    }
}

#[test]
fn a_job_that_is_switched_off_is_paid_for_twice_more_and_is_foreseen_again_once_it_is_back() {
    let running = with_a_goal(true, &bursts(every(HOUR, 21), 1.0));
    let paused = with_a_goal(true, &bursts(every(HOUR, 10).chain(every(HOUR, 11).map(|at| at + 3.0 * DAY)), 1.0));
    assert_eq!(late_bursts(&paused), late_bursts(&running) + 1);
    assert!(paused.pod_hours < running.pod_hours * 23.0 / 21.0, "{} against {}", paused.pod_hours, running.pod_hours);
}

#[test]
fn a_large_daily_job_is_told_from_the_hourly_one_that_it_falls_on() {
    let midnights = every(DAY, 6).flat_map(|at| [at; 5]);
    assert!(late_bursts(&with_a_goal(true, &bursts(every(HOUR, 6 * 24).chain(midnights), 0.5))) <= 2 + 2 * 6 + 1);
}

#[test]
fn the_fortnights_meet_their_targets() {
    for (shape, pod_hours) in [(Fortnight::Office, 660.0), (Fortnight::Stops, 200.0)] {
        let figures = with_a_goal(true, &shape.trace(1, &["jobs"]));
        let (p95, used) = (figures.waits.percentile(95), figures.pod_hours);
        assert!(p95 <= 30.0 && used <= pod_hours, "{shape:?}: {p95} s, {used} pod-hours");
    }
}

#[test]
fn bursts_at_random_times_cost_next_to_nothing_more() {
    let mut random = Rng::with_seed(2);
    let trace = bursts((0..14 * 24).map(|_| 14.0 * DAY * random.f64()), 0.0);
    let [with, without] = [true, false].map(|forecast| with_a_goal(forecast, &trace).pod_hours);
    assert!(with <= 1.03 * without, "{with} against {without}");
}
