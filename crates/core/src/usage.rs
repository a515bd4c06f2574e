//! What a consumer has done and cost: its tasks, their waits, and its pods over time.
//!
//! Pods are charged for only when their number changes or somebody asks, so a consumer at rest costs nothing here.

mod histogram;
mod period;
mod totals;

use std::time::Duration;

pub use self::histogram::Histogram;
pub(crate) use self::period::is_plausible;
pub use self::period::{KEPT_FOR, Period};
pub use self::totals::{Buckets, Totals};
use crate::Time;
use crate::time::Moment;

/// Across a hand-over this short, the pods are taken to have stayed as they were saved.
const SHORT_GAP: Duration = Duration::from_secs(120);

#[derive(Debug, Default)]
pub(crate) struct Usage {
    /// Oldest first.
    periods: Vec<Period>,
    /// The pods, and since when they have not been charged for.
    pods: Option<(Time, u32)>,
    charged_pod_seconds: f64,
    /// Boxed, since many consumers never have a task.
    tasks: Option<Box<Tasks>>,
    /// On the wall clock: the pods that the last leader saved, and those that this one first saw.
    saved_pods: Option<(Time, u32)>,
    first_pods: Option<(Time, u32)>,
    /// Tasks are booked to this time.
    present: Moment,
    has_changed: bool,
}

#[derive(Debug, Default)]
struct Tasks {
    totals: Totals,
    /// A share of a queue has fractions of tasks, which are carried over.
    part_started: f64,
    part_ended: f64,
}

impl Usage {
    pub fn advance(&mut self, moment: Moment) {
        self.present = moment;
    }

    /// Between passes.
    pub fn advance_to(&mut self, now: Time) {
        self.present = self.present.until(now);
    }

    pub fn record_pods(&mut self, pods: u32, moment: Moment) {
        if self.pods.is_some_and(|(_, before)| before == pods) {
            return;
        }
        self.advance(moment);
        self.charged_pod_seconds = self.pod_seconds(moment.now);
        if let Some((since, before)) = self.pods.replace((moment.now, pods)) {
            period::charge(&mut self.periods, before, moment.wall - moment.now.since(since)..moment.wall, moment.wall);
        }
        self.first_pods.get_or_insert((moment.wall, pods));
        self.bridge_gap();
        self.has_changed = true;
    }

    pub fn record_waits(&mut self, wait: Duration, tasks: f64, goal: Option<Duration>) {
        let all = self.tasks.get_or_insert_default();
        let tasks = whole(&mut all.part_started, tasks);
        if tasks == 0 {
            return;
        }
        let late = if goal.is_some_and(|goal| wait > goal) { tasks } else { 0 };
        all.totals.waits.add(wait.as_secs_f64(), tasks);
        all.totals.late = all.totals.late.saturating_add(late);
        let period = period::at(&mut self.periods, self.present.wall, self.present.wall);
        period.waits.add(wait.as_secs_f64(), tasks);
        period.with_goal = period.with_goal.saturating_add(if goal.is_some() { tasks } else { 0 });
        period.late = period.late.saturating_add(late);
        self.has_changed = true;
    }

    pub fn record_ends(&mut self, seconds_each: f64, tasks: f64) {
        if tasks <= 0.0 {
            return;
        }
        let all = self.tasks.get_or_insert_default();
        let tasks = whole(&mut all.part_ended, tasks);
        all.totals.task_times.add(seconds_each, tasks);
        let period = period::at(&mut self.periods, self.present.wall, self.present.wall);
        period.tasks = period.tasks.saturating_add(tasks);
        period.task_seconds += seconds_each * tasks as f64;
        self.has_changed = true;
    }

    pub fn periods(&self, moment: Moment) -> Vec<Period> {
        let mut periods = self.periods.clone();
        if let Some((since, pods)) = self.pods {
            period::charge(&mut periods, pods, moment.wall - moment.now.since(since)..moment.wall, moment.wall);
        }
        period::compact(&mut periods, moment.wall);
        periods
    }

    pub fn totals(&self) -> Option<&Totals> {
        self.tasks.as_ref().map(|tasks| &tasks.totals)
    }

    pub fn pods(&self) -> Option<u32> {
        self.pods.map(|(_, pods)| pods)
    }

    pub fn pod_seconds(&self, now: Time) -> f64 {
        let uncharged = self.pods.map_or(0.0, |(since, pods)| f64::from(pods) * now.since(since).as_secs_f64());
        self.charged_pod_seconds + uncharged
    }

    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    pub fn restore(&mut self, periods: Vec<Period>, saved_pods: Option<(Time, u32)>, moment: Moment) {
        self.periods.reserve_exact(periods.len());
        self.periods.extend(periods);
        self.periods.sort_by_key(|period| period.from);
        if let Some(newest) = self.periods.last() {
            // A fleet that has made no pass does not know the time yet.
            let now = moment.wall.max(newest.from);
            period::compact(&mut self.periods, now);
        }
        self.saved_pods = saved_pods;
        self.bridge_gap();
    }

    /// Charges for the time between the last save and this leader's first look. A consumer at rest is never saved, and
    /// pods stay as they are while nobody scales them. If they have changed in a long gap, that time is left out.
    fn bridge_gap(&mut self) {
        let Some((seen_at, seen)) = self.first_pods else { return };
        if let Some((saved_at, saved)) = self.saved_pods.take()
            && (saved == seen || seen_at.since(saved_at) < SHORT_GAP)
        {
            period::charge(&mut self.periods, saved, saved_at..seen_at, self.present.wall);
        }
    }
}

/// Adds to `part`, and takes the whole tasks out of it.
fn whole(part: &mut f64, tasks: f64) -> u64 {
    let whole = (*part + tasks).round().max(0.0);
    *part += tasks - whole;
    whole as u64
}
