//! How many waiting tasks the pods will start within a time, at 95% confidence.
//!
//! Only the mean of the task times is known, so the count is the worse of two extremes. For a slot that is free for `t`:
//!
//! - If all tasks are alike, it starts at least `t / mean`, and nothing varies. By Wald's identity no distribution has a
//!   lower average.
//! - If times are exponential, it starts one and then a Poisson count around `t / mean`. That varies, as does the mean
//!   that was measured.

use std::time::Duration;

use super::startup::Startup;
use super::task_time::Estimate;
use crate::drain::Tracked;
use crate::policy::Pass;
use crate::policy::work::Tally;
use crate::workload::Stage;

/// 95% of a normal distribution lies below this many standard deviations.
pub const Z_95: f64 = 1.645;

/// One consumer's pods, without those that are terminating.
#[derive(Debug, Default)]
pub struct Pods {
    /// They take tasks, or would once unfenced.
    pub serving: u32,
    pub blocked: u32,
    /// How long ago the pods that still start were asked for, and how many each time.
    starting: Vec<(f64, u32)>,
    pub reported_slots: Option<f64>,
    /// Of the running tasks whose age is known, those that are younger than the goal, and their ages added up.
    young: u32,
    young_seconds: f64,
    /// A task that has outlasted the goal may be of any length, so its slot is not counted on.
    old: u32,
}

pub fn count(pass: &Pass<'_>, tally: &Tally, tracked: &Tracked, goal: Duration, startup: &mut Startup) -> Pods {
    let (now, asks_workers) = (pass.alarm.now, pass.rule.workers.is_some());
    let mut pods = Pods::default();
    let (mut slots, mut reporting) = (0.0, 0.0);
    let learned_until = startup.begin_pass(now);
    for pod in tracked.live() {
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
            && (learned_until..now).contains(&at)
        {
            startup.learn(took);
        }
        let Some(report) = pod.report() else { continue };
        if let Some(reported) = report.slots {
            (slots, reporting) = (slots + f64::from(reported), reporting + 1.0);
        }
        for &age in &report.ages {
            if age < goal {
                (pods.young, pods.young_seconds) = (pods.young + 1, pods.young_seconds + age.as_secs_f64());
            } else {
                pods.old += 1;
            }
        }
    }
    pods.starting.push((0.0, pass.current.saturating_sub(tracked.live_pods())));
    pods.blocked = tally.workers.blocked.min(pods.serving);
    pods.serving -= pods.blocked;
    pods.reported_slots = (slots > 0.0).then(|| slots / reporting);
    pods
}

pub struct Capacity<'a> {
    pub pods: &'a Pods,
    /// In one pod.
    pub slots: f64,
    pub running: f64,
    pub startup: f64,
    pub estimate: Estimate,
}

#[derive(Clone, Copy, Default)]
struct Starts {
    /// One for each free slot.
    first: f64,
    /// Those after it, at each extreme.
    regular: f64,
    random: f64,
}

impl Capacity<'_> {
    /// The pods to add now, so that `tasks` waiting tasks start within `seconds`.
    pub fn pods_missing(&self, tasks: f64, seconds: f64) -> u32 {
        let present = self.starts_within(seconds);
        let suffices = |added: u32| {
            let starts = self.with_free_slots(present, f64::from(added) * self.slots, seconds - self.startup);
            let deviation = (starts.random + starts.random.powi(2) / self.estimate.sample_size).sqrt();
            starts.first + starts.regular.min(starts.random - Z_95 * deviation).max(0.0) >= tasks
        };
        if suffices(0) {
            return 0;
        }
        let (mut too_few, mut enough) = (0, (tasks / self.slots).ceil() as u32);
        while enough - too_few > 1 {
            let middle = too_few + (enough - too_few) / 2;
            *(if suffices(middle) { &mut enough } else { &mut too_few }) = middle;
        }
        enough
    }

    fn starts_within(&self, seconds: f64) -> Starts {
        let (pods, mean) = (self.pods, self.estimate.bounded);
        // Where ages are not known, every running task may just have begun.
        let age = pods.young_seconds / f64::from(pods.young.max(1));
        let free_for = (seconds - (mean - age).max(0.0)).max(0.0);
        let turnover = (self.running - f64::from(pods.old)).max(0.0) / mean;
        let after_running = Starts { first: 0.0, regular: turnover * free_for, random: turnover * seconds };
        let idle = f64::from(pods.serving) * self.slots - self.running;
        let serving = self.with_free_slots(after_running, idle, seconds);
        pods.starting.iter().fold(serving, |starts, &(age, count)| {
            self.with_free_slots(starts, f64::from(count) * self.slots, seconds - (self.startup - age).max(0.0))
        })
    }

    fn with_free_slots(&self, starts: Starts, slots: f64, free_for: f64) -> Starts {
        let tasks = free_for / self.estimate.bounded;
        Starts {
            first: starts.first + slots,
            regular: starts.regular + slots * (tasks - 1.0).max(0.0),
            random: starts.random + slots * tasks,
        }
    }
}
