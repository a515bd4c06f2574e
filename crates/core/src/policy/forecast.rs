//! `forecast`: has pods ready for the bursts that recur.
//!
//! [`burst`] cuts the arrivals into bursts. Those that no pattern explains are *strays*, among which [`search`] looks for
//! a period. A [`pattern`] then predicts its next turn and is scored on it, and pods are paid for only while it is too
//! good to be chance. Times here are seconds on the wall clock, which is the one that schedulers follow.

mod burst;
mod calendar;
mod pattern;
mod patterns;
mod search;

use std::ops::Range;
use std::time::Duration;

use self::burst::Detector;
pub use self::patterns::Patterns;
use super::estimate::{Estimates, Observation};
use crate::Time;
use crate::time::Alarm;

const HOUR: f64 = 3_600.0;
const DAY: f64 = 24.0 * HOUR;
const WEEK: f64 = 7.0 * DAY;
/// Until a pod has been seen to start.
const GUESSED_STARTUP: f64 = 60.0;
/// For the write, and for the pods to be created.
const HEAD_START: f64 = 2.0;

/// A burst that a pattern predicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expected {
    /// On the wall clock.
    pub at: Time,
    pub every: Duration,
    pub tasks: u32,
    pub pods: u32,
}

/// What a forecast expects, and how it has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outlook {
    /// The next burst that pods will be ready for.
    pub next: Option<Expected>,
    pub bursts_seen: u32,
    /// Of the bursts that pods were made ready for, those that came and those that did not.
    pub hits: u32,
    pub misses: u32,
}

#[derive(Debug, Default)]
pub struct Forecast {
    patterns: Patterns,
    detector: Detector,
    /// Since when every reading has been known. A burst that nobody could see is not held against its pattern.
    watching_since: Option<Time>,
    /// The largest burst that needs its pods now.
    due: Option<Expected>,
    next: Option<Expected>,
    /// While those two stand, unless a burst comes or the start-up changes.
    valid: Range<f64>,
    lead: f64,
}

impl Forecast {
    /// Returns whether it has learned something.
    pub fn observe(&mut self, seen: &Observation<'_>, estimates: &Estimates<'_>, alarm: &mut Alarm) -> bool {
        let now = alarm.on_wall_clock(alarm.now).as_seconds();
        self.watching_since = (!seen.tally.has_unknown).then(|| self.watching_since.unwrap_or(alarm.now));
        let ended = self.detector.observe(seen, estimates, alarm);
        let open = self.detector.open(alarm);
        let lead = estimates.startup.slow().unwrap_or(GUESSED_STARTUP) + HEAD_START;

        let mut has_learned = ended.is_some();
        if has_learned || open.is_some() || lead != self.lead || !self.valid.contains(&now) {
            let watched_from = self.watching_since.map_or(now, |since| alarm.on_wall_clock(since).as_seconds());
            if let Some(burst) = ended {
                self.patterns.score_until(burst.at, watched_from, None);
                self.patterns.learn(burst);
            }
            has_learned |= self.patterns.score_until(now, watched_from, open);
            self.look_ahead(now, lead, open);
        }
        alarm.wake_at(alarm.on_our_clock(Time::from_seconds(self.valid.end)));
        has_learned
    }

    fn look_ahead(&mut self, now: f64, lead: f64, open: Option<burst::Open>) {
        self.due = None;
        self.next = None;
        self.lead = lead;
        let mut changes_at = self.patterns.next_score_after(now).unwrap_or(now + WEEK);
        for (expected, arrives) in self.patterns.coming(open) {
            let ready = arrives.start - lead..arrives.end;
            if ready.contains(&now) && self.due.is_none_or(|due| due.pods < expected.pods) {
                self.due = Some(expected);
            }
            if now < ready.end && self.next.is_none_or(|next| expected.at < next.at) {
                self.next = Some(expected);
            }
            changes_at = [ready.start, ready.end].into_iter().filter(|&edge| edge > now).fold(changes_at, f64::min);
        }
        self.valid = now..changes_at;
    }

    pub fn due(&self) -> Option<Expected> {
        self.due
    }

    pub fn outlook(&self) -> Outlook {
        let Patterns { bursts_seen, hits, misses, .. } = self.patterns;
        Outlook { next: self.next, bursts_seen, hits, misses }
    }

    pub fn patterns(&self) -> &Patterns {
        &self.patterns
    }

    /// What was saved goes before the little that can have been learned while it was being read.
    pub fn restore(&mut self, patterns: Patterns) {
        if patterns.bursts_seen >= self.patterns.bursts_seen {
            self.patterns = patterns;
            self.valid = Range::default();
        }
    }
}
