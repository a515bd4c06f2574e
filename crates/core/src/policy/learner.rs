//! All that one consumer learns as it runs: its estimates, its forecast and its usage.

use std::time::Duration;

use super::Pass;
use super::estimate::{self, Estimates, Estimator, Observation};
use super::forecast::{Forecast, Outlook};
use crate::drain::TrackedPod;
use crate::learned::{Learned, Urgency};
use crate::time::{Alarm, Moment};
use crate::usage::Usage;
use crate::worker::Report;
use crate::{Reason, Rule, Time};

#[derive(Debug, Default)]
pub struct Learner {
    estimator: Box<Estimator>,
    forecast: Option<Box<Forecast>>,
    pub usage: Usage,
    pub sees_tasks_end: bool,
    /// The source's total of finished tasks, if the last pass found no work and left nothing to follow up.
    at_rest: Option<Option<f64>>,
    unsaved: Option<Urgency>,
}

impl Learner {
    /// Takes a report before it replaces the pod's last one.
    pub fn hear(&mut self, rule: &Rule, pod: &TrackedPod, report: &Report, now: Time) {
        let at_birth;
        let (before, apart) = match pod.last_heard() {
            Some((before, at)) => (before, now.since(at)),
            // A pod that was there before this leader may have started its tasks at any time.
            None if pod.start.is_none() => return,
            None => {
                at_birth = Report { started: Some(0), ..Report::default() };
                (&at_birth, report.ages.iter().max().copied().unwrap_or(Duration::ZERO))
            }
        };
        if before.started != report.started || before.load() > 0 || report.load() > 0 {
            self.at_rest = None;
        }
        self.usage.advance_to(now);
        self.estimator.hear(rule, before, report, apart, &mut self.usage);
    }

    /// Returns the estimates, unless the rule has no use for them and nothing has happened.
    pub(super) fn observe(&mut self, seen: &Observation<'_>, alarm: &mut Alarm) -> Option<Estimates<'_>> {
        let Observation { rule, tally, tracked, .. } = seen;
        if tracked.visible().is_some() {
            self.usage.record_pods(tracked.live_pods() + tracked.outgoing_pods(), alarm.moment());
        }
        if !rule.forecast {
            self.forecast = None;
        }
        let rest = (tally.work == 0.0 && !tally.has_unknown).then_some(tally.flow.finished);
        let plans_by_estimates = rule.wait.is_some() || rule.forecast;
        // Most of a large fleet is at rest, and its estimators stay out of the processor's caches.
        if rule.queues.is_empty() || (!plans_by_estimates && rest.is_some() && rest == self.at_rest) {
            return None;
        }
        if !tally.has_unknown {
            self.sees_tasks_end = estimate::sees_tasks_end(rule, tally);
        }
        self.usage.advance(alarm.moment());
        let estimates = self.estimator.observe(seen, &mut self.usage, alarm);
        self.at_rest = if estimates.is_settled { rest } else { None };
        if rule.forecast && self.forecast.get_or_insert_default().observe(seen, &estimates, alarm) {
            self.unsaved = Some(Urgency::Soon);
        }
        Some(estimates)
    }

    /// Raises the count for a burst that is expected.
    pub(super) fn add_forecast(&self, pass: &mut Pass<'_>, pods: u32) -> u32 {
        match self.forecast.as_ref().and_then(|forecast| forecast.due()).filter(|due| due.pods > pods) {
            Some(due) => {
                let reason = Reason::Forecast { pods: due.pods, tasks: due.tasks, at: due.at, every: due.every };
                pass.because(due.pods, reason)
            }
            None => pods,
        }
    }

    pub fn outlook(&self) -> Option<Outlook> {
        self.forecast.as_ref().map(|forecast| forecast.outlook())
    }

    /// Another workload may start and work at another pace.
    pub fn forget_pods(&mut self) {
        *self.estimator = Estimator::default();
    }

    /// How soon what has been learned since the last call should be saved.
    pub fn take_unsaved(&mut self) -> Option<Urgency> {
        self.unsaved.take().max(self.usage.take_changed().then_some(Urgency::InTime))
    }

    pub fn learned(&self, moment: Moment) -> Learned {
        Learned {
            saved_at: moment.wall,
            pods: self.usage.pods(),
            usage: self.usage.periods(moment),
            estimates: self.estimator.retained(moment),
            forecast: self.forecast.as_ref().map(|forecast| forecast.patterns().clone()),
        }
    }

    pub fn restore(&mut self, learned: Learned, rule: &Rule, moment: Moment) {
        self.usage.restore(learned.usage, learned.pods.map(|pods| (learned.saved_at, pods)), moment);
        self.estimator.restore(learned.estimates, learned.saved_at, moment);
        if let Some(patterns) = learned.forecast
            && rule.forecast
        {
            self.forecast.get_or_insert_default().restore(patterns);
        }
    }
}
