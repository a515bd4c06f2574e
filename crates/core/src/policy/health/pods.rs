//! What keeps each pod from working, and since when.
//!
//! Kubernetes shows a moment, in which a crash-looping worker may well be running. So a pod that has crashed stays
//! failing until one container has run for a minute.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::drain::TrackedPod;
use crate::time::Alarm;
use crate::workload::{Container, ContainerState, Crash, Stage};
use crate::{Name, Time};

const RECOVERED_AFTER: Duration = Duration::from_secs(60);
/// The kubelet starts a crashed container again within this time.
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);
/// The kubelet's reason for a container that keeps ending, also without an error.
const CRASH_LOOP: &str = "CrashLoopBackOff";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Working,
    /// With the scheduler's message, once it has one.
    Unscheduled(Option<Name>),
    Starting,
    Failing(Name),
}

#[derive(Debug)]
pub struct Record {
    pub condition: Condition,
    /// Since when it has been in a condition of this kind.
    pub since: Time,
    /// The container that runs after a crash, and when it was first seen.
    restart: Option<(Name, Time)>,
    judged_at: Time,
}

/// By uid. A pod that runs and has not crashed lately has no record, so a healthy consumer holds nothing.
#[derive(Debug, Default)]
pub struct Records(BTreeMap<Name, Record>);

impl Records {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, pod: &TrackedPod) -> Option<&Record> {
        self.0.get(&pod.pod.uid)
    }

    /// Brings the record of a pod that is not terminating up to date, if it needs one.
    pub fn judge(&mut self, pod: &TrackedPod, alarm: &mut Alarm) -> Option<&Record> {
        let now = alarm.now;
        let crash = pod.worker().and_then(|worker| recent_crash(worker, alarm));
        if crash.is_none() && worker_runs(pod) && !self.get(pod).is_some_and(Record::is_in_crash_loop) {
            self.0.remove(&pod.pod.uid);
            return None;
        }
        let first = Record { condition: Condition::Working, since: now, restart: None, judged_at: now };
        let record = self.0.entry(pod.pod.uid.clone()).or_insert(first);
        let condition = record.next_condition(pod, crash, alarm);
        if std::mem::discriminant(&condition) != std::mem::discriminant(&record.condition) {
            record.since = now;
        }
        record.condition = condition;
        record.judged_at = now;
        Some(record)
    }

    /// Forgets the pods that were not judged in this pass, since they are gone or terminating.
    pub fn forget_others(&mut self, now: Time) {
        self.0.retain(|_, record| record.judged_at == now);
    }
}

impl Record {
    fn is_in_crash_loop(&self) -> bool {
        matches!(&self.condition, Condition::Failing(message) if message.contains(CRASH_LOOP))
    }

    fn next_condition(&mut self, pod: &TrackedPod, crash: Option<&Crash>, alarm: &mut Alarm) -> Condition {
        if pod.pod.stage == Stage::Unscheduled {
            return Condition::Unscheduled(pod.pod.unschedulable.clone());
        }
        match pod.worker().map(|worker| &worker.state) {
            Some(ContainerState::Stuck(message)) => return Condition::Failing(message.clone()),
            Some(ContainerState::Running(id)) => {
                let running_since = self.note_running(id, alarm.now);
                if !alarm.waits_for(running_since + RECOVERED_AFTER) {
                    return Condition::Working;
                }
            }
            None if pod.runs() => return Condition::Working,
            _ => {}
        }
        match (&self.condition, crash) {
            // The message stays through the loop, so that one trouble is not reported anew at each restart.
            (Condition::Failing(_), _) => self.condition.clone(),
            (_, Some(crash)) => Condition::Failing(crash.message.clone()),
            (_, None) => Condition::Starting,
        }
    }

    /// Returns when this container was first seen running.
    fn note_running(&mut self, container: &Name, now: Time) -> Time {
        let since = match &self.restart {
            Some((known, since)) if known == container => *since,
            _ => now,
        };
        self.restart = Some((container.clone(), since));
        since
    }
}

fn worker_runs(pod: &TrackedPod) -> bool {
    match pod.worker() {
        Some(worker) => matches!(worker.state, ContainerState::Running(_)),
        None => pod.runs(),
    }
}

/// The last crash, unless any container that followed it has had time to prove itself.
fn recent_crash<'a>(worker: &'a Container, alarm: &mut Alarm) -> Option<&'a Crash> {
    let crash = worker.crash.as_deref()?;
    let forgotten_at = alarm.on_our_clock(crash.at) + LONGEST_BACK_OFF + RECOVERED_AFTER;
    alarm.waits_for(forgotten_at).then_some(crash)
}
