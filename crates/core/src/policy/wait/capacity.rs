//! How many waiting tasks the pods will start within a time, at 95% confidence.
//!
//! Only the mean of the task times is known, so the count is the worse of two extremes. For a slot that is free for `t`:
//!
//! - If all tasks are alike, it starts at least `t / mean`, and nothing varies. By Wald's identity no distribution has a
//!   lower average.
//! - If times are exponential, it starts one and then a Poisson count around `t / mean`. That varies, as does the mean
//!   that was measured.

use crate::policy::estimate::{Pods, TaskEstimate};

#[derive(Clone, Copy)]
pub struct Capacity<'a> {
    pub pods: &'a Pods,
    /// In one pod.
    pub slots: f64,
    pub running: f64,
    pub startup: f64,
    pub estimate: TaskEstimate,
    /// Standard deviations of margin.
    pub confidence: f64,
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
    /// The pods to ask for after `delay` seconds, so that `tasks` waiting tasks start within `seconds` from now.
    pub fn pods_missing(&self, tasks: f64, seconds: f64, delay: f64) -> u32 {
        let present = self.starts_within(seconds);
        let suffices = |added: u32| {
            let starts = self.with_free_slots(present, f64::from(added) * self.slots, seconds - delay - self.startup);
            let deviation = (starts.random + starts.random.powi(2) / self.estimate.sample_size).sqrt();
            starts.first + starts.regular.min(starts.random - self.confidence * deviation).max(0.0) >= tasks
        };
        if suffices(0) {
            return 0;
        }
        let (mut too_few, mut enough) = (0, (tasks / self.slots).ceil() as u32);
        while enough - too_few > 1 {
            let middle = too_few + (enough - too_few) / 2;
            if suffices(middle) {
                enough = middle;
            } else {
                too_few = middle;
            }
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
