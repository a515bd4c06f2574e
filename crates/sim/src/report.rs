//! A comparison in words and cells, the same for the terminal and for the page.

use tidegate_core::time::Brief;

use crate::{Comparison, Figures, PerConsumer, Policy, Scenario};

pub struct Report {
    /// The result in a sentence, with the period, the baseline and the price.
    pub headline: String,
    /// The trace and the conditions, in a sentence.
    pub summary: String,
    pub header: Vec<&'static str>,
    /// A row for each policy. With several consumers, each policy's total is followed by a row for each.
    pub rows: Vec<Vec<String>>,
}

impl Report {
    pub fn new(scenario: &Scenario, comparison: &Comparison, pod_hour_price: Option<f64>) -> Self {
        let several = scenario.rules.consumers.len() > 1;
        let mut header = vec!["Policy"];
        header.extend(several.then_some("Consumer"));
        header.extend(["Wait p50", "p95", "Max", "Pod-hours"]);
        header.extend(pod_hour_price.map(|_| "Cost"));
        header.extend(["Utilisation", "Interrupted", "Setting"]);

        let row = |policy: &str, consumer: &str, figures: &Figures, setting: &str| {
            let mut cells = vec![policy.to_owned()];
            cells.extend(several.then(|| consumer.to_owned()));
            cells.extend([50, 95, 100].map(|percent| seconds(figures.waits.percentile(percent))));
            cells.push(format!("{:.2}", figures.pod_hours));
            cells.extend(pod_hour_price.map(|price| format!("{:.2}", price * figures.pod_hours)));
            cells.push(format!("{:.0}%", 100.0 * figures.utilisation()));
            cells.extend([figures.interrupted.to_string(), setting.to_owned()]);
            cells
        };
        let mut rows = Vec::new();
        for outcome in &comparison.outcomes {
            if several {
                rows.push(row(outcome.policy.name(), "(all)", &outcome.replay.total, ""));
            }
            let policy = if several { "" } else { outcome.policy.name() };
            let consumers = outcome.replay.consumers.iter().zip(&outcome.settings);
            rows.extend(consumers.map(|((name, figures), setting)| row(policy, name, figures, setting)));
        }
        let headline = headline(scenario, comparison, pod_hour_price).unwrap_or_default();
        Self { headline, summary: summary(scenario), header, rows }
    }
}

/// Of Tidegate, or else of the first policy. The baseline is the cheapest other one, or else a fixed fleet at its peak.
fn headline(scenario: &Scenario, comparison: &Comparison, price: Option<f64>) -> Option<String> {
    let outcomes = &comparison.outcomes;
    let subject = outcomes.iter().find(|outcome| outcome.policy == Policy::Tidegate).or(outcomes.first())?;
    let total = &subject.replay.total;
    let others = outcomes.iter().filter(|outcome| outcome.policy != subject.policy);
    let (baseline, hours) = match others.min_by(|a, b| a.replay.total.pod_hours.total_cmp(&b.replay.total.pod_hours)) {
        Some(other) => {
            let p95 = seconds(other.replay.total.waits.percentile(95));
            (format!("{} (p95 wait {p95})", in_words(other.policy)), other.replay.total.pod_hours)
        }
        None => ("a fixed fleet at its peak".to_owned(), total.peak_pod_hours),
    };
    let difference = (hours - total.pod_hours).abs();
    let (less, saves) = if total.pod_hours <= hours { ("less", "saves") } else { ("more", "adds") };
    let share = if hours > 0.0 { format!("{:.0}% ", 100.0 * difference / hours) } else { String::new() };
    let money = price.map(|price| format!(", which {saves} {:.2} at {price} a pod-hour", price * difference));
    Some(format!(
        "Over this trace of {}, {} would use {:.1} pod-hours at a p95 wait of {}: {share}{less} than the {hours:.1} of \
         {baseline}{}.",
        seconds(scenario.trace.span_hours() * 3_600.0),
        in_words(subject.policy),
        total.pod_hours,
        seconds(total.waits.percentile(95)),
        money.unwrap_or_default(),
    ))
}

fn in_words(policy: Policy) -> &'static str {
    match policy {
        Policy::Tidegate => "Tidegate",
        Policy::Hpa => "a model of the HPA",
        Policy::Keda => "a model of KEDA",
        Policy::Fixed => "the smallest fixed fleet for the goal",
    }
}

fn summary(scenario: &Scenario) -> String {
    let (trace, conditions) = (&scenario.trace, &scenario.conditions);
    format!(
        "{} task{} over {}, {} of work. Start-up {}, concurrency {}, grace period {}.",
        trace.tasks(),
        if trace.tasks() == 1 { "" } else { "s" },
        seconds(trace.span_hours() * 3_600.0),
        seconds(trace.work_hours() * 3_600.0),
        per_consumer(&conditions.startup, |&startup| Brief(startup).to_string()),
        per_consumer(&conditions.concurrency, u32::to_string),
        Brief(conditions.grace),
    )
}

fn per_consumer<T>(values: &PerConsumer<T>, show: impl Fn(&T) -> String) -> String {
    let named: Vec<_> = values.named.iter().map(|(name, value)| format!("{name}: {}", show(value))).collect();
    if named.is_empty() { show(&values.default) } else { format!("{} ({})", show(&values.default), named.join(", ")) }
}

fn seconds(seconds: f64) -> String {
    match seconds {
        ..1_000.0 => format!("{seconds:.1}s"),
        ..3_000.0 => format!("{:.1}m", seconds / 60.0),
        ..f64::INFINITY => format!("{:.1}h", seconds / 3_600.0),
        _ => "never".to_owned(),
    }
}
