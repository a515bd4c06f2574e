//! A consumer's pods, by what they can do for a waiting task.

use std::ops::Range;
use std::time::Duration;

use super::Observation;
use super::startup::Startup;
use crate::Time;
use crate::workload::Stage;

/// Without those that are terminating.
#[derive(Debug, Default)]
pub struct Pods {
    /// They take tasks, or would once unfenced.
    pub serving: u32,
    pub blocked: u32,
    /// How long ago the pods that still start were asked for, and how many each time.
    pub starting: Vec<(f64, u32)>,
    pub reported_slots: Option<f64>,
    /// Of the running tasks whose age is known, those that are younger than the goal, and their ages added up.
    pub young: u32,
    pub young_seconds: f64,
    /// A task that has outlasted the goal may be of any length, so its slot is not counted on.
    pub old: u32,
}

/// Also learns from the pods that finished starting `since_last_pass`.
pub fn count(seen: &Observation<'_>, goal: Duration, since_last_pass: Range<Time>, startup: &mut Startup) -> Pods {
    let (now, asks_workers) = (since_last_pass.end, seen.rule.workers.is_some());
    let mut pods = Pods::default();
    let (mut slots, mut reporting) = (0.0, 0.0);
    for pod in seen.tracked.live() {
        let serves = if asks_workers { pod.report().is_some() } else { pod.pod.stage == Stage::Ready };
        if !serves {
            let age = pod.start.map_or(0.0, |start| now.since(start.seen).as_secs_f64());
            match pods.starting.last_mut() {
                Some((same, count)) if *same == age => *count += 1,
                _ => pods.starting.push((age, 1)),
            }
            continue;
        }
        pods.serving += 1;
        let finished = pod.start.and_then(|start| if asks_workers { start.answered } else { start.ready });
        if let Some((at, took)) = finished
            && since_last_pass.contains(&at)
        {
            startup.learn(took);
        }
        let Some(report) = pod.report() else { continue };
        if let Some(reported) = report.slots {
            slots += f64::from(reported);
            reporting += 1.0;
        }
        for &age in &report.ages {
            if age < goal {
                pods.young += 1;
                pods.young_seconds += age.as_secs_f64();
            } else {
                pods.old += 1;
            }
        }
    }
    let to_be_created = seen.current.saturating_sub(seen.tracked.live_pods());
    pods.starting.extend((to_be_created > 0).then_some((0.0, to_be_created)));
    pods.blocked = seen.tally.workers.blocked.min(pods.serving);
    pods.serving -= pods.blocked;
    pods.reported_slots = (slots > 0.0).then(|| slots / reporting);
    pods
}
