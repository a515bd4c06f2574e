//! A comparison in words and cells, the same for the terminal and for the page.

use tidegate_core::time::Brief;

use crate::{Comparison, Figures, PerConsumer, Scenario};

pub struct Report {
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
        Self { summary: summary(scenario), header, rows }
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
