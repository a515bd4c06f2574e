//! When a consumer last had a task. A task of 10 ms shows in no depth and in no list of running tasks, only in totals.

use std::time::Duration;

use super::Pass;
use super::work::Tally;
use crate::drain::TrackedPod;
use crate::reason::KeepOne;
use crate::worker::Report;
use crate::{Reason, Rule, Time};

/// A broker refreshes its totals every five seconds, and they are read every two.
const COUNTER_LAG: Duration = Duration::from_secs(7);

#[derive(Debug, Default)]
pub struct Activity {
    /// When a worker's total was last seen to rise, and when the source's was.
    pub last_reported: Option<Time>,
    last_counted: Option<Time>,
    /// The same, without the tasks that the queues had shown. The scale-down window has those already, and on time.
    last_counted_unseen: Option<Time>,
    finished: Option<f64>,
    /// When the queues were first found empty after they last showed work. `None` while they show some.
    empty_since: Option<Time>,
    /// In the last pass, a task was recent enough to keep the last pod.
    pub is_keeping_a_pod: bool,
}

impl Activity {
    /// Takes a report before it replaces the pod's last one.
    pub fn hear(&mut self, pod: &TrackedPod, report: &Report, now: Time) {
        let before = match pod.report() {
            Some(earlier) => earlier.started,
            None if pod.start.is_some() => None,
            // It was there before this leader, and its tasks may be of any age.
            None => return,
        };
        if report.started.unwrap_or(0) > before.unwrap_or(0) {
            self.last_reported = Some(now);
        }
    }

    pub fn observe(&mut self, tally: &Tally, now: Time) {
        if tally.has_unknown {
            return;
        }
        self.empty_since = if tally.work > 0.0 { None } else { self.empty_since.or(Some(now)) };
        if self.finished.zip(tally.finished).is_some_and(|(before, after)| after > before) {
            self.last_counted = Some(now);
            if self.empty_since.is_some_and(|since| now > since + COUNTER_LAG) {
                self.last_counted_unseen = Some(now);
            }
        }
        self.finished = tally.finished;
    }

    pub fn last_task(&self) -> Option<Time> {
        self.last_reported.max(self.last_counted)
    }

    /// Until when tasks that have ended keep the last pod.
    fn keeps_a_pod_until(&self, rule: &Rule) -> Option<Time> {
        let last = if rule.has_counting_workers() { self.last_reported } else { self.last_counted_unseen };
        Some(last? + window(rule)?)
    }

    /// Keeps the last pod of a consumer whose queues only look empty.
    pub(super) fn keep_one(&mut self, pass: &mut Pass<'_>, pods: u32, tally: &Tally) -> u32 {
        let until = self.keeps_a_pod_until(pass.rule).unwrap_or(pass.alarm.now);
        self.is_keeping_a_pod = pass.current > 0 && pass.alarm.now < until;
        if self.is_keeping_a_pod && pods == 0 && tally.work == 0.0 {
            pass.alarm.wake_at(until);
            return pass.because(1, Reason::KeepOne(KeepOne::RecentTasks));
        }
        pods
    }
}

/// For how long a task keeps the last pod. A `wait` goal leaves time to start one again, unless the rule sets a window.
fn window(rule: &Rule) -> Option<Duration> {
    let may_sleep = rule.min == 0 && rule.spare == 0;
    let has_a_window = rule.wait.is_none() || rule.scale_down.window.is_some();
    (may_sleep && has_a_window).then(|| rule.down_window())
}
