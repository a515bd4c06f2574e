//! One pod: what the cluster shows of its worker, what that has answered, and where it stands in the drain.

use std::sync::Arc;
use std::time::Duration;

use super::contact::Contact;
use super::guard::Exit;
use super::phase::{Cause, Departure, Phase};
use super::writing::{Unseen, Writing};
use crate::time::Alarm;
use crate::worker::{Call, Report, Request, Silence};
use crate::workload::{Container, ContainerState, FenceRecord, Pod, Stage};
use crate::{Name, Time};

#[derive(Debug)]
pub struct TrackedPod {
    pub pod: Pod,
    /// Known only of a pod that was seen to appear.
    pub start: Option<Start>,
    pub(super) first_seen: Time,
    /// The worker's place among the pod's containers.
    worker: usize,
    /// What calls and fence records name the worker by. It changes when that restarts.
    pub(super) container_id: Option<Name>,
    pub(super) contact: Contact,
    /// As of the last pass.
    pub(super) phase: Phase,
    pub(super) departure: Option<Departure>,
    /// Kubernetes wants it gone, and the webhook refuses.
    pub(super) exit: Option<Box<Exit>>,
    /// Its drain timed out, and it is left to work until then.
    pub(super) spared_until: Time,
    /// It cannot be asked, and looks the least busy.
    pub(super) is_preferred: bool,
    pub(super) writing: Writing,
    /// A write that marks it as leaving, takes that mark or the guard's away, detaches it or removes it.
    pub(super) marking: Option<Box<Unseen<()>>>,
}

/// When a pod appeared. For each later step, when that was noticed and how long after the appearance it came.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub seen: Time,
    pub ready: Option<(Time, Duration)>,
    pub answered: Option<(Time, Duration)>,
}

/// What Kubernetes last said of the worker's container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Activity {
    Unscheduled,
    /// It may run at any moment, even if its pod is deleted first.
    Starting,
    Running,
    /// The kubelet backs off from it.
    Stuck,
    /// Its pod is terminating or has ended, and it has stopped for good.
    Ended,
}

impl TrackedPod {
    pub(super) fn new(pod: Pod, worker: Option<&Name>, appeared: bool, now: Time) -> Self {
        let mut tracked = Self {
            start: appeared.then_some(Start { seen: now, ready: None, answered: None }),
            first_seen: now,
            worker: 0,
            container_id: None,
            contact: Contact::new(pod.notes.fence.is_some() || pod.notes.leaving, now),
            phase: Phase::default(),
            departure: None,
            exit: None,
            spared_until: Time::default(),
            is_preferred: pod.notes.preferred,
            writing: Writing::default(),
            marking: None,
            pod,
        };
        tracked.find_worker(worker, now);
        tracked
    }

    pub(super) fn observe(&mut self, pod: Pod, worker: Option<&Name>, now: Time) {
        if let (Some(start), Stage::Ready) = (&mut self.start, pod.stage) {
            start.ready.get_or_insert((now, now.since(start.seen)));
        }
        self.pod = pod;
        self.find_worker(worker, now);
    }

    /// A pod that lacks the named container, as an old one may in a rollout, keeps its default.
    pub(super) fn find_worker(&mut self, name: Option<&Name>, now: Time) {
        let named = name.and_then(|name| self.pod.containers.iter().position(|container| container.name == *name));
        self.worker = named.unwrap_or(0);
        let id = match self.worker().map(|worker| &worker.state) {
            Some(ContainerState::Running(id)) => Some(id),
            _ if self.activity() == Activity::Ended => None,
            // The kubelet may never report a container that starts after its pod was deleted.
            _ if self.pod.terminating && self.activity() == Activity::Starting => Some(&self.pod.uid),
            _ => self.pod.container.as_ref(),
        };
        if id != self.container_id.as_ref() {
            self.container_id = id.cloned();
            self.contact.forget_container(now);
        }
    }

    /// The worker's container, if the pod lists its containers.
    pub fn worker(&self) -> Option<&Container> {
        self.pod.containers.get(self.worker)
    }

    pub(super) fn has_crashed(&self) -> bool {
        self.worker().is_some_and(|worker| worker.crash.is_some())
    }

    pub(super) fn activity(&self) -> Activity {
        let has_run = match self.worker().map(|worker| &worker.state) {
            _ if self.pod.has_ended => return Activity::Ended,
            Some(ContainerState::Running(_)) => return Activity::Running,
            None if self.pod.container.is_some() => return Activity::Running,
            // A node that is out of reach says nothing of what runs on it now.
            _ if self.pod.stage == Stage::Lost => return Activity::Running,
            _ if self.pod.stage == Stage::Unscheduled => return Activity::Unscheduled,
            Some(ContainerState::Stuck(_)) => return Activity::Stuck,
            Some(ContainerState::Starting) => false,
            Some(ContainerState::Exited) => true,
            None => self.pod.stage > Stage::Pending,
        };
        if has_run && self.pod.terminating { Activity::Ended } else { Activity::Starting }
    }

    /// Its worker runs, by the kubelet's word or its own.
    pub fn runs(&self) -> bool {
        self.contact.answer().is_some() || self.activity() == Activity::Running
    }

    pub(super) fn can_be_asked(&self) -> bool {
        self.container_id.is_some()
    }

    pub fn awaits(&self, call: &Call) -> bool {
        self.contact.is_calling && call.number == self.contact.calls
    }

    pub fn end_call(&mut self, request: &Request, reply: Result<Report, Silence>, now: Time) {
        let record = self.record().cloned();
        self.contact.end_call(request, reply, record.as_deref(), now);
        if let (Some(start @ Start { answered: None, .. }), Some(heard)) = (&mut self.start, self.contact.answer()) {
            // A task that it already runs shows that it was up before it was asked.
            let up_for = heard.report.ages.iter().max().copied().unwrap_or_default();
            start.answered = Some((now, now.since(start.seen).saturating_sub(up_for)));
        }
    }

    /// The last report of this container, however old.
    pub fn report(&self) -> Option<&Report> {
        self.contact.heard.as_ref().map(|heard| &heard.report)
    }

    /// That report, and when it came.
    pub fn last_heard(&self) -> Option<(&Report, Time)> {
        self.contact.heard.as_ref().map(|heard| (&heard.report, heard.at))
    }

    /// That report, unless the pod has fallen silent since.
    pub fn answer(&self) -> Option<&Report> {
        if self.silence().is_some() { None } else { self.report() }
    }

    /// Why it does not answer, and since when. A worker that is shutting down is not expected to.
    pub fn silence(&self) -> Option<(&Name, Time)> {
        let (cause, since) = self.contact.silence.as_ref()?;
        (!self.pod.terminating).then_some((cause, *since))
    }

    /// It has never answered, and has not been given long to.
    pub fn may_be_starting(&self) -> bool {
        self.contact.may_be_starting()
    }

    /// The record on the pod, if it is about the container that runs now.
    pub(super) fn record(&self) -> Option<&Arc<FenceRecord>> {
        let (record, id) = (self.pod.notes.fence.as_ref()?, self.container_id.as_ref()?);
        // The first release recorded the ids of all the pod's containers.
        let is_about_it = record.container == *id || record.container.split(',').any(|each| each == &**id);
        is_about_it.then_some(record)
    }

    /// That record, unless it was lifted.
    pub fn fence(&self) -> Option<&Arc<FenceRecord>> {
        self.record().filter(|record| !record.lifted)
    }

    /// Since when it has had that fence, on our clock.
    pub fn fenced_at(&self, alarm: &Alarm) -> Option<Time> {
        let record = self.fence()?;
        let known = self.departure.and_then(|departure| departure.fenced_at);
        Some(known.unwrap_or(alarm.on_our_clock(record.since)))
    }

    /// It has a fence that cannot be lifted, and so will never work again.
    pub fn is_spent(&self) -> bool {
        self.fence().is_some_and(|record| record.workers.abilities().has_final_fence)
    }

    pub(super) fn may_be_fenced(&self) -> bool {
        self.pod.notes.leaving || self.record().is_some_and(|record| !record.lifted || !self.contact.is_restored)
    }

    /// A [`marking`](Self::marking) write may have landed, and the watch does not show it yet.
    pub(super) fn is_mark_in_doubt(&self, alarm: &mut Alarm) -> bool {
        self.marking.as_ref().is_some_and(|write| write.may_have_landed(&self.pod.version, alarm))
    }

    pub(super) fn may_be_marked(&self, alarm: &mut Alarm) -> bool {
        self.pod.notes.leaving || self.is_mark_in_doubt(alarm)
    }

    /// Its workload counts it.
    pub fn is_live(&self) -> bool {
        !self.pod.terminating && !self.pod.detached
    }

    /// It is being fenced or removed for the guard.
    pub fn is_retiring(&self) -> bool {
        self.departure.is_some_and(|departure| departure.cause == Cause::Retirement)
    }

    pub(super) fn is_being_replaced(&self) -> bool {
        self.departure.is_some_and(|departure| departure.cause == Cause::Replacement)
    }

    /// It serves, and carries no note but the guard's mark. Nearly every pod, in nearly every pass.
    pub(super) fn is_untouched(&self) -> bool {
        self.phase == Phase::Serving && self.is_live() && self.exit.is_none() && self.pod.notes.is_at_rest()
    }
}
