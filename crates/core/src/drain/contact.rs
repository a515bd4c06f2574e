//! The calls to one pod's workers, and what they answered. Nothing here outlives the leader, so no proof does.

use std::time::Duration;

use crate::worker::{CALL_DEADLINE, Report, Request, Silence};
use crate::workload::FenceRecord;
use crate::{Name, Time};

/// An unfence that got no answer, or that an earlier leader sent, may still arrive for this long.
const STRAY_COMMAND_LIFE: Duration = CALL_DEADLINE.saturating_add(Duration::from_secs(1));
/// A deferred task that is due later than this just goes back to the queue when its pod is removed.
const DUE_SOON: Duration = Duration::from_secs(60);
/// Pods are ready some seconds before their workers answer.
const START_UP_GRACE: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct Contact {
    pub heard: Option<LastReport>,
    /// Why the last call brought no report, and since when none has.
    pub silence: Option<(Name, Time)>,
    pub container_seen: Time,
    /// The last call to this container.
    pub last_call: Option<(Purpose, Time)>,
    pub calls: u64,
    pub is_calling: bool,
    /// Its workers were seen to take all their recorded queues again, and no fence has been sent since.
    pub is_restored: bool,
    /// Until then, an unfence or a write that we know nothing of may still take effect.
    pub in_doubt_until: Time,
}

#[derive(Debug)]
pub struct LastReport {
    pub report: Report,
    pub at: Time,
    /// It answered a fence with no intake and no task, and no unfence can have followed.
    is_proof: bool,
    /// Since when every report has shown a running task, or none has.
    pub unchanged_since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Inspect,
    Fence,
    Unfence,
}

impl Contact {
    /// `is_inherited`: an earlier leader has fenced or marked the pod.
    pub fn new(is_inherited: bool, now: Time) -> Self {
        let in_doubt_until = if is_inherited { now + STRAY_COMMAND_LIFE } else { now };
        Self { container_seen: now, in_doubt_until, ..Self::default() }
    }

    /// Nothing that the last container said holds for a new one.
    pub fn forget_container(&mut self, now: Time) {
        let Self { calls, is_calling, in_doubt_until, .. } = *self;
        *self = Self { container_seen: now, calls, is_calling, in_doubt_until, ..Self::default() };
    }

    pub fn begin_call(&mut self, purpose: Purpose, now: Time) {
        match (purpose, &mut self.heard) {
            (Purpose::Fence, _) => self.is_restored = false,
            (Purpose::Unfence, Some(heard)) => heard.is_proof = false,
            _ => {}
        }
        self.is_calling = true;
        self.calls += 1;
        self.last_call = Some((purpose, now));
    }

    /// `record` is the one on the pod, if it is about this container.
    pub fn end_call(
        &mut self,
        request: &Request,
        reply: Result<Report, Silence>,
        record: Option<&FenceRecord>,
        now: Time,
    ) {
        self.is_calling = false;
        if reply.is_err() && matches!(request, Request::Unfence(_)) {
            self.in_doubt_until = now + STRAY_COMMAND_LIFE;
        }
        // If the container has changed since the call, the reply says nothing about the one that runs now.
        let Some((_, asked)) = self.last_call else { return };
        let report = match reply {
            Ok(report) => report,
            Err(Silence(cause)) => {
                self.silence = Some((cause, self.silence.as_ref().map_or(now, |(_, since)| *since)));
                return;
            }
        };
        self.is_restored = match request {
            Request::Inspect => self.is_restored && record.is_none_or(|record| takes_all(&report, record)),
            Request::Fence(_) => false,
            Request::Unfence(record) => takes_all(&report, record),
        };
        let is_fenced = matches!(request, Request::Fence(_)) && report.intake.is_empty();
        let is_proof = is_fenced && is_idle(&report) && asked >= self.in_doubt_until;
        let alike = self.heard.as_ref().filter(|old| (old.report.running > 0) == (report.running > 0));
        let unchanged_since = alike.map_or(now, |old| old.unchanged_since);
        self.heard = Some(LastReport { report, at: now, is_proof, unchanged_since });
        self.silence = None;
    }

    /// What the last call brought, if it brought a report.
    pub fn answer(&self) -> Option<&LastReport> {
        if self.silence.is_some() { None } else { self.heard.as_ref() }
    }

    pub fn answer_within(&self, age: Duration, now: Time) -> Option<&Report> {
        self.answer().filter(|heard| now.since(heard.at) <= age).map(|heard| &heard.report)
    }

    pub fn has_proof(&self) -> bool {
        self.answer().is_some_and(|heard| heard.is_proof)
    }

    pub fn is_idle(&self) -> bool {
        self.answer().is_some_and(|heard| is_idle(&heard.report))
    }

    /// For how long its answers have shown it idle.
    pub fn idle_for(&self) -> Duration {
        let idle = self.answer().filter(|heard| is_idle(&heard.report));
        idle.map_or(Duration::ZERO, |heard| heard.at.since(heard.unchanged_since))
    }

    /// It has never answered, and has not been given long to.
    pub fn may_be_starting(&self) -> bool {
        self.heard.is_none() && self.last_call.is_none_or(|(_, at)| at < self.container_seen + START_UP_GRACE)
    }

    /// Its workers are known, and a call to them has begun and ended since then.
    pub fn was_asked_since(&self, since: Time) -> bool {
        !self.is_calling && self.heard.is_some() && self.last_call.is_some_and(|(_, at)| at >= since)
    }
}

fn takes_all(report: &Report, record: &FenceRecord) -> bool {
    record.subscriptions.iter().all(|wanted| report.intake.iter().any(|has| has.is_same_queue(wanted)))
}

fn is_idle(report: &Report) -> bool {
    report.load() == 0 && (report.deferred == 0 || report.next_due.is_some_and(|due| due > DUE_SOON))
}
