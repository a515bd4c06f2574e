//! What a consumer's workers say that they hold, and which of its pods cannot take a waiting message.

use std::time::Duration;

use super::work::Tally;
use super::{Condition, Consumer, unfit};
use crate::Time;
use crate::drain::{Tracked, TrackedPod};
use crate::links::{Links, Queue};
use crate::time::Alarm;

/// One lost reply should not make a pod's tasks vanish, but neither should a dead worker hold other pods for ever.
const TRUST_LAST_REPORT: Duration = Duration::from_secs(10);
/// An idle worker takes a waiting message in milliseconds, unless something stops it.
const CLOGGED_AFTER: Duration = Duration::from_secs(3);
/// The deferred tasks of a removed pod go back to the queue, and other workers take them within this.
const HANDED_OVER_WITHIN: Duration = Duration::from_secs(10);

/// What one consumer's workers said.
#[derive(Clone, Copy, Debug, Default)]
pub struct WorkerTotals {
    pub load: u32,
    pub deferred: u32,
    /// Of those, the tasks of removed pods that no other pod has yet reported. They may look like waiting messages.
    pub returning: u32,
    /// Pods that cannot take a waiting message, though they seem to have room for it.
    pub blocked: u32,
    /// Pods that run a task behind a fence that cannot be lifted. They take no other, however long that lasts.
    pub spent: u32,
    /// Pods that have never taken one: they fail, or have not answered since they started.
    pub unfit: u32,
    /// Pods that run a task. Those that are terminating are left out, here and below.
    pub running_pods: u32,
    /// Some pod has answered before, and does not now.
    pub any_fell_silent: bool,
    /// The rule has workers, and every pod that runs has answered.
    pub all_answer: bool,
}

#[derive(Debug, Default)]
pub struct WorkerMemory {
    /// Since when messages have waited beside an idle pod that holds deferred tasks.
    clogged_since: Option<Time>,
    /// Deferred tasks use up this consumer's prefetch, as they do with some clients on RabbitMQ 4. Their pods are then
    /// no capacity, and removing one only sends its tasks back to the queue to wake another.
    deferred_tasks_clog: bool,
    handover: Option<Handover>,
    unfit_limit: unfit::Limit,
}

/// Pods that are not terminating, by why they may take no message.
#[derive(Clone, Copy, Default)]
struct Counts {
    /// They have answered before.
    unresponsive: u32,
    never_heard: u32,
    failing: u32,
    /// Idle, with deferred tasks.
    idle_holders: u32,
    any_idle: bool,
}

/// The deferred tasks of all pods, of those that are marked as leaving, and of those not yet terminating.
#[derive(Clone, Copy, Default)]
struct Deferred {
    all: u32,
    leaving: u32,
    live: u32,
}

impl Deferred {
    fn add(&mut self, pod: &TrackedPod, tasks: u32) {
        self.all = self.all.saturating_add(tasks);
        if pod.pod.notes.leaving || pod.is_retiring() {
            self.leaving = self.leaving.saturating_add(tasks);
        }
        if !pod.pod.terminating {
            self.live = self.live.saturating_add(tasks);
        }
    }
}

/// Scale-in is removing pods that hold deferred tasks.
#[derive(Clone, Copy, Debug)]
struct Handover {
    /// What all the pods held when it began.
    total: u32,
    /// The most that the leaving pods held.
    leaving: u32,
    until: Time,
}

/// Starts a consumer's tally, and books what its workers hold on the queues that it came from.
pub fn hear(consumer: &mut Consumer, tracked: &Tracked, queues: &mut [Queue], alarm: &mut Alarm) {
    let waited = consumer.tally.waiting;
    consumer.tally = Tally::default();
    let linked = &consumer.links.queues;
    if consumer.rule.workers.is_none() {
        linked.iter().for_each(|&(queue, _)| queues[queue].at_workers.partial = true);
        return;
    }
    let mut heard = WorkerTotals { all_answer: true, ..WorkerTotals::default() };
    let mut deferred = Deferred::default();
    let mut pods = Counts::default();
    let mut partial = false;
    let mut booked_tasks = 0_u32;
    let summed = tracked.summary().and_then(|summary| summary.answers);
    let summed = summed.filter(|answers| linked.len() <= 1 || !answers.names_queues);
    if let Some(answers) = summed {
        heard.load = answers.load;
        heard.running_pods = answers.running_pods;
        pods.any_idle = answers.any_idle;
    }
    let unsummed = if summed.is_some() { &[] } else { tracked.pods.as_slice() };
    for pod in unsummed.iter().filter(|pod| pod.runs()) {
        if pod.pod.detached {
            hear_detached(pod, &consumer.links, queues, &mut deferred);
            continue;
        }
        partial |= pod.answer().is_none();
        heard.all_answer &= pod.answer().is_some() || pod.pod.terminating;
        let Some(report) = pod.report() else {
            let should_have_answered = !pod.pod.terminating && !pod.may_be_starting();
            pods.never_heard += u32::from(should_have_answered && *consumer.condition_of(pod) == Condition::Working);
            continue;
        };
        if report.deferred > 0 {
            deferred.add(pod, report.deferred);
        }
        if pod.pod.terminating {
            continue;
        }
        if let Some((_, since)) = pod.silence() {
            // A busy solo worker does not answer, so one that has fallen silent is taken to be working.
            let trusted = alarm.waits_for(since + TRUST_LAST_REPORT);
            heard.any_fell_silent = true;
            pods.unresponsive += u32::from(!trusted || report.load() == 0);
            if !trusted {
                continue;
            }
        }
        heard.load = heard.load.saturating_add(report.load());
        heard.running_pods += u32::from(report.running > 0);
        heard.spent += u32::from(report.load() > 0 && pod.is_spent());
        pods.any_idle |= report.load() == 0 && pod.silence().is_none();
        if report.deferred > 0 && report.load() == 0 && pod.fence().is_none() {
            pods.idle_holders += 1;
        }
        for (name, tasks) in &report.by_queue {
            if let Some(queue) = consumer.links.queue_named(name, queues) {
                queues[queue].at_workers.load += f64::from(*tasks);
                booked_tasks = booked_tasks.saturating_add(*tasks);
            }
        }
    }
    heard.returning = consumer.memory.workers.returning(deferred, alarm);
    heard.deferred = deferred.all.max(deferred.live + heard.returning);
    pods.failing = consumer.memory.health.failing;
    consumer.memory.workers.count_useless(&mut heard, pods, tracked, waited, alarm);
    linked.iter().for_each(|&(queue, _)| queues[queue].at_workers.partial |= partial);
    if let Some(&(first, _)) = linked.first() {
        queues[first].at_workers.load += f64::from(heard.load.saturating_sub(booked_tasks));
    }
    consumer.tally.workers = heard;
}

fn hear_detached(pod: &TrackedPod, links: &Links, queues: &mut [Queue], deferred: &mut Deferred) {
    let Some(report) = pod.answer() else { return };
    if report.deferred > 0 {
        deferred.add(pod, report.deferred);
    }
    let mut unbooked = report.load();
    for (name, tasks) in &report.by_queue {
        if let Some(queue) = links.queue_named(name, queues) {
            queues[queue].at_workers.detached += f64::from(*tasks);
            unbooked = unbooked.saturating_sub(*tasks);
        }
    }
    if let Some(&(first, _)) = links.queues.first() {
        queues[first].at_workers.detached += f64::from(unbooked);
    }
}

impl WorkerMemory {
    /// Fills in the pods that are no capacity. `waited` is the waiting work of the last pass.
    fn count_useless(
        &mut self,
        heard: &mut WorkerTotals,
        pods: Counts,
        tracked: &Tracked,
        waited: f64,
        alarm: &mut Alarm,
    ) {
        let clogged = self.clogged(pods.idle_holders, heard.deferred, waited > 0.0, alarm);
        let useless = pods.unresponsive + pods.never_heard + pods.failing;
        let limit = self.unfit_limit.apply(useless, tracked, waited, alarm.now);
        let unresponsive = pods.unresponsive.min(limit);
        heard.blocked = clogged + if waited > 0.0 { unresponsive + heard.spent } else { 0 };
        // Beside an idle pod, making up for a failing one would only keep it from being given up.
        let failing = if pods.any_idle { 0 } else { pods.failing };
        heard.unfit = (pods.never_heard + failing).min(limit - unresponsive);
    }

    fn returning(&mut self, Deferred { all, leaving, live }: Deferred, alarm: &mut Alarm) -> u32 {
        self.handover = self.handover.filter(|handover| alarm.waits_for(handover.until));
        if leaving > 0 {
            let (total, most) = self.handover.map_or((all, 0), |handover| (handover.total, handover.leaving));
            self.handover = Some(Handover { total, leaving: leaving.max(most), until: alarm.now + HANDED_OVER_WITHIN });
        }
        self.handover.map_or(0, |handover| handover.total.saturating_sub(live).min(handover.leaving))
    }

    /// How many of the idle pods that hold deferred tasks are blocked by them.
    fn clogged(&mut self, holders: u32, deferred: u32, work_waits: bool, alarm: &mut Alarm) -> u32 {
        self.clogged_since = (holders > 0 && work_waits).then(|| self.clogged_since.unwrap_or(alarm.now));
        let clogged = self.clogged_since.is_some_and(|since| !alarm.waits_for(since + CLOGGED_AFTER));
        self.deferred_tasks_clog = deferred > 0 && (self.deferred_tasks_clog || clogged);
        if self.deferred_tasks_clog { holders } else { 0 }
    }
}
