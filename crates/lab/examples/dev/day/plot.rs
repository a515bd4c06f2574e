//! One panel for each policy, on the same scales: running and waiting tasks as areas, pods as a line.

use tidegate_lab::RunEnd;

use super::Outcome;
use super::arrivals::Day;

const WIDTH: f64 = 880.0;
const LEFT: f64 = 40.0;
const RIGHT: f64 = WIDTH - 20.0;
const LEGEND_HEIGHT: f64 = 34.0;
const PANEL_HEIGHT: f64 = 150.0;
const PLOT_HEIGHT: f64 = 112.0;

const WAITING: &str = "#f0a848";
const RUNNING: &str = "#a9cdea";
const PODS: &str = "#12395b";
const INTERRUPTED: &str = "#c8102e";

/// A count over time: each value holds from its time, in seconds into the day, until the next.
type Steps = Vec<(f64, f64)>;

pub fn svg(day: &Day, outcomes: &[Outcome]) -> String {
    let counts = outcomes.iter().flat_map(|outcome| [tasks(outcome, true), pods(outcome)]).flatten();
    let scale = Scale { length: day.length, most: counts.map(|(_, count)| count).fold(1.0, f64::max) };
    let height = LEGEND_HEIGHT + PANEL_HEIGHT * outcomes.len() as f64 + 22.0;
    let mut parts = vec![
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img" font-family="sans-serif" font-size="12" fill="#24292f">"##
        ),
        "<title>Waiting tasks, running tasks and pods over time, under each policy</title>".into(),
        r##"<rect width="100%" height="100%" rx="6" fill="#fff"/>"##.into(),
    ];
    let keys = [("■", WAITING, "waiting tasks"), ("■", RUNNING, "running tasks"), ("━", PODS, "pods")];
    for (index, (mark, colour, meaning)) in keys.into_iter().chain([("✕", INTERRUPTED, "task interrupted")]).enumerate()
    {
        let x = LEFT + 120.0 * index as f64;
        parts.push(format!(r#"<text x="{x}" y="22"><tspan fill="{colour}">{mark}</tspan> {meaning}</text>"#));
    }
    for (index, outcome) in outcomes.iter().enumerate() {
        let baseline = LEGEND_HEIGHT + PANEL_HEIGHT * (index + 1) as f64;
        parts.push(format!(r#"<g transform="translate(0 {baseline})">{}</g>"#, panel(outcome, &scale)));
    }
    for minute in 0..=(day.length / 60.0) as u32 {
        let (x, y) = (scale.x(f64::from(minute) * 60.0), height - 7.0);
        parts.push(format!(r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{minute} min</text>"#));
    }
    parts.join("\n") + "\n</svg>\n"
}

/// Drawn upwards from y = 0.
fn panel(outcome: &Outcome, scale: &Scale) -> String {
    let (top, interrupted) = (-PLOT_HEIGHT - 8.0, outcome.truth.interrupted());
    let mut parts = vec![
        format!(r#"<text x="{LEFT}" y="{top}" font-size="14" font-weight="bold">{}</text>"#, outcome.title),
        format!(
            r#"<text x="{RIGHT}" y="{top}" text-anchor="end">wait p95 {:.1} s · {:.0} pod-seconds · {} interrupted</text>"#,
            outcome.wait(0.95),
            outcome.pod_seconds,
            interrupted.len()
        ),
    ];
    for count in (0..=scale.most as u32).step_by(6) {
        let (x, y) = (LEFT - 6.0, scale.y(count.into()));
        parts.push(format!(r##"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="#e1e4e8"/>"##));
        parts.push(format!(r#"<text x="{x}" y="{y:.1}" dy="4" text-anchor="end">{count}</text>"#));
    }
    for (with_waiting, colour) in [(true, WAITING), (false, RUNNING)] {
        parts.push(format!(r#"<path d="{}V0Z" fill="{colour}"/>"#, scale.path(&tasks(outcome, with_waiting))));
    }
    parts.push(format!(r#"<path d="{}" fill="none" stroke="{PODS}" stroke-width="1.6"/>"#, scale.path(&pods(outcome))));
    for run in interrupted {
        let x = scale.x(end_of(run.end) - outcome.start);
        parts.push(format!(r#"<path d="M{x:.1} -9m-4-4l8 8m0-8l-8 8" stroke="{INTERRUPTED}" stroke-width="2"/>"#));
    }
    parts.join("\n")
}

struct Scale {
    length: f64,
    most: f64,
}

impl Scale {
    fn x(&self, time: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * (time / self.length).clamp(0.0, 1.0)
    }

    fn y(&self, count: f64) -> f64 {
        -PLOT_HEIGHT * count / self.most
    }

    fn path(&self, steps: &Steps) -> String {
        let within = steps.iter().filter(|&&(time, _)| time < self.length);
        let moves: String = within.map(|&(time, count)| format!("H{:.1}V{:.1}", self.x(time), self.y(count))).collect();
        format!("M{LEFT} 0{moves}H{RIGHT}")
    }
}

fn pods(outcome: &Outcome) -> Steps {
    outcome.pods.iter().map(|&(time, count)| (time - outcome.start, count.into())).collect()
}

/// The running tasks or, `with_waiting`, all that were sent and have not finished.
fn tasks(outcome: &Outcome, with_waiting: bool) -> Steps {
    let runs = if with_waiting { outcome.truth.finished() } else { outcome.truth.runs().iter().collect() };
    let spans = runs.iter().map(|run| (if with_waiting { run.due } else { run.start }, end_of(run.end)));
    let mut changes: Steps = spans.flat_map(|(from, to)| [(from, 1.0), (to, -1.0)]).collect();
    changes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let step = |count: &mut f64, (time, by): (f64, f64)| {
        *count += by;
        Some((time - outcome.start, *count))
    };
    changes.into_iter().scan(0.0, step).collect()
}

fn end_of(end: RunEnd) -> f64 {
    match end {
        RunEnd::StillRunning => f64::INFINITY,
        RunEnd::Finished(time) | RunEnd::Interrupted(time) => time,
    }
}
