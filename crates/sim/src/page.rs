//! The report as one HTML page, with no script and nothing to fetch.
//!
//! Each policy gets a row of plots. The plots of a column share their scales, so that their areas can be compared.

use std::fmt::Write;

use askama::Template;

use crate::clock;
use crate::timeline::{Period, Timeline};
use crate::{Comparison, Report, Scenario};

/// The plotting area, in the units of the template's `viewBox`.
const WIDTH: f64 = 340.0;
const HEIGHT: f64 = 110.0;
const TIME_UNITS: [(f64, &str); 4] = [(86_400.0, "d"), (3_600.0, "h"), (60.0, "m"), (1.0, "s")];

struct Measure {
    title: &'static str,
    /// Of a period, given its length in seconds.
    value: fn(&Period, f64) -> f64,
    is_wait: bool,
}

const MEASURES: [Measure; 3] = [
    Measure { title: "Tasks waiting", value: |period, _| period.largest_backlog as f64, is_wait: false },
    Measure { title: "Pods", value: |period, seconds| period.pod_seconds / seconds, is_wait: false },
    Measure { title: "Longest wait, seconds", value: |period, _| clock::seconds(period.longest_wait), is_wait: true },
];

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    notes: &'a [String],
    tuned_rules: Option<String>,
    time_ticks: Vec<Tick>,
    policies: Vec<(&'static str, Vec<Plot>)>,
}

struct Plot {
    title: &'static str,
    outline: String,
    ticks: Vec<Tick>,
    goal: Option<Tick>,
}

struct Tick {
    at: String,
    label: String,
}

pub fn page(scenario: &Scenario, comparison: &Comparison, report: &Report) -> Result<String, askama::Error> {
    let timelines = || comparison.outcomes.iter().map(|outcome| &outcome.replay.timeline);
    let span =
        timelines().map(|timeline| timeline.periods.len() as f64 * clock::seconds(timeline.width)).fold(1.0, f64::max);
    let rules = &scenario.rules.consumers;
    let common_goal =
        rules.first().and_then(|first| first.wait).filter(|goal| rules.iter().all(|rule| rule.wait == Some(*goal)));

    let mut policies: Vec<_> = comparison.outcomes.iter().map(|outcome| (outcome.policy.name(), Vec::new())).collect();
    for measure in &MEASURES {
        let goal = if measure.is_wait { common_goal.map(|goal| goal.as_secs_f64()) } else { None };
        let highest =
            timelines().flat_map(|timeline| values(timeline, measure)).fold(goal.unwrap_or(0.0).max(1.0), f64::max);
        let step = round_step(highest / 4.0);
        let top = (highest / step).ceil() * step;
        let tick = |value: f64, label| Tick { at: format!("{:.1}", HEIGHT * (1.0 - value / top)), label };
        for ((_, plots), timeline) in policies.iter_mut().zip(timelines()) {
            plots.push(Plot {
                title: measure.title,
                outline: outline(timeline, measure, span, top),
                ticks: multiples(step, top).map(|value| tick(value, short(value))).collect(),
                goal: goal.map(|goal| tick(goal, "goal".into())),
            });
        }
    }
    let tuned_rules = comparison.tuned.as_ref().map(tidegate_formats::print::yaml);
    Page { report, notes: &comparison.notes, tuned_rules, time_ticks: time_ticks(span), policies }.render()
}

fn values<'a>(timeline: &'a Timeline, measure: &'a Measure) -> impl Iterator<Item = f64> + 'a {
    timeline.periods.iter().map(|period| (measure.value)(period, clock::seconds(timeline.width)))
}

/// An SVG path around the area under a step for each period.
fn outline(timeline: &Timeline, measure: &Measure, span: f64, top: f64) -> String {
    let period_width = WIDTH * clock::seconds(timeline.width) / span;
    let mut path = format!("M0 {HEIGHT}");
    for (value, count) in values(timeline, measure).zip(1..) {
        // Writing to a string cannot fail.
        let _ = write!(path, "V{:.1}H{:.1}", HEIGHT * (1.0 - value / top), period_width * f64::from(count));
    }
    format!("{path}V{HEIGHT}Z")
}

fn time_ticks(span: f64) -> Vec<Tick> {
    let (size, unit) = TIME_UNITS.into_iter().find(|(size, _)| span >= 3.0 * size).unwrap_or((1.0, "s"));
    let tick = |count: f64| Tick { at: format!("{:.1}", WIDTH * count * size / span), label: format!("{count}{unit}") };
    multiples(round_step(span / size / 7.0), span / size).map(tick).collect()
}

/// The smallest of 1, 2, 5, 10, 20 and so on that is at least this.
fn round_step(at_least: f64) -> f64 {
    let decade = 10_f64.powf(at_least.max(1.0).log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|digit| digit * decade).find(|&step| step >= at_least).unwrap_or(10.0 * decade)
}

fn multiples(step: f64, limit: f64) -> impl Iterator<Item = f64> {
    (0..).map(move |count| f64::from(count) * step).take_while(move |&value| value <= limit)
}

fn short(value: f64) -> String {
    match value {
        1e6.. => format!("{}M", value / 1e6),
        1e3.. => format!("{}k", value / 1e3),
        _ => value.to_string(),
    }
}
