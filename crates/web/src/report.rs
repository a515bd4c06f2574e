//! A report in words and cells, the same for the terminal and for its page.

use askama::Template;

use crate::model::{Report, Usage};

const STYLE: &str = include_str!("../assets/style.css");

pub(crate) fn headline(total: Option<&Usage>, consumers: usize, price: Option<f64>) -> String {
    let Some(total) = total else { return "Nothing has been recorded for this period.".to_owned() };
    let [from, to] = [total.from, total.to].map(|time| time.strftime("%Y-%m-%d %H:%M"));
    let work = total.tasks.map_or_else(|| "used".to_owned(), |tasks| format!("ran {} on", count(tasks, "task")));
    let mut text = format!(
        "From {from} to {to} UTC, {} {work} {} pod-hours, {} less than the {} of a fixed fleet at {}",
        count(consumers as u64, "consumer"),
        hours(total.pod_hours),
        saved_share(total),
        hours(total.baseline_pod_hours),
        if consumers == 1 { "its peak" } else { "each one's peak" },
    );
    if let Some((price, saved)) = price.zip(total.saved_cost) {
        text += &format!(", which saves {saved:.2} at {price} a pod-hour");
    }
    match (total.met_goal, total.wait_p95) {
        (Some(met), _) => format!("{text}; {} of the tasks with a goal started within it.", share(met)),
        (None, Some(p95)) => format!("{text}; 95% of the tasks started within {}.", seconds(p95.max(1.0))),
        (None, None) => format!("{text}."),
    }
}

pub fn header(report: &Report) -> Vec<&'static str> {
    let mut header =
        vec!["Consumer", "Tasks", "Wait p50", "p95", "Goal", "Met", "Pod-hours", "Peak", "At peak", "Saved"];
    header.extend(report.pod_hour_price.iter().flat_map(|_| ["Cost", "Saving"]));
    header
}

/// One for each consumer, and one for all of them if there are several.
pub fn rows(report: &Report) -> Vec<Vec<String>> {
    let each =
        report.consumers.iter().map(|it| row(format!("{}/{}", it.namespace, it.name), it.goal_seconds, &it.usage));
    let total = if report.consumers.len() > 1 { report.total.as_ref() } else { None };
    each.chain(total.map(|total| row("(all)".to_owned(), None, total))).collect()
}

fn row(name: String, goal: Option<f64>, usage: &Usage) -> Vec<String> {
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
    let mut cells = vec![name, or_dash(usage.tasks.map(|tasks| tasks.to_string()))];
    cells.extend([usage.wait_p50, usage.wait_p95, goal].map(|time| or_dash(time.map(seconds))));
    cells.push(or_dash(usage.met_goal.map(share)));
    cells.extend([hours(usage.pod_hours), usage.peak_pods.to_string(), hours(usage.baseline_pod_hours)]);
    cells.push(saved_share(usage));
    cells.extend([usage.cost, usage.saved_cost].into_iter().flatten().map(|money| format!("{money:.2}")));
    cells
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    header: Vec<&'static str>,
    rows: Vec<Vec<String>>,
    /// Each label, value and remark.
    tiles: Vec<(&'static str, String, String)>,
}

/// One page, with no script and nothing to fetch.
pub fn page(report: &Report) -> Result<String, askama::Error> {
    let tiles = report.total.iter().flat_map(|total| {
        let known = |value: Option<String>| value.unwrap_or_else(|| "unknown".to_owned());
        let saved =
            total.saved_cost.map_or(format!("{} pod-hours", hours(total.saved_pod_hours)), |it| format!("{it:.2}"));
        let met = total.met_goal.map(|met| format!("{} met their goal", share(met)));
        [
            ("Saved", saved_share(total), saved),
            ("Pod-hours", hours(total.pod_hours), format!("of {} at peak", hours(total.baseline_pod_hours))),
            ("Tasks", known(total.tasks.map(|tasks| tasks.to_string())), String::new()),
            ("Wait p95", known(total.wait_p95.map(seconds)), met.unwrap_or_default()),
        ]
    });
    Page { report, header: header(report), rows: rows(report), tiles: tiles.collect() }.render()
}

pub(crate) fn count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn saved_share(usage: &Usage) -> String {
    let saved = if usage.baseline_pod_hours > 0.0 { usage.saved_pod_hours / usage.baseline_pod_hours } else { 0.0 };
    format!("{:.0}%", 100.0 * saved)
}

/// Rounded down, so that a goal that was missed never reads as met.
fn share(part: f64) -> String {
    format!("{}%", (1_000.0 * part + 1e-9).floor() / 10.0)
}

fn hours(hours: f64) -> String {
    format!("{hours:.*}", if hours < 100.0 { 2 } else { 0 })
}

fn seconds(seconds: f64) -> String {
    format!("{seconds:.*}s", usize::from(seconds < 10.0))
}
