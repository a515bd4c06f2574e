//! `drain.timeout` and `guard.timeout`: what becomes of a pod that is chosen and does not turn idle.

use super::TrackedPod;
use super::phase::{Cause, Departure};
use super::safety;
use crate::rule::{AfterTimeout, Drain};
use crate::time::Alarm;
use crate::{Name, Time};

/// Forces or spares the pod if its time has run out, and names it in `overdue` unless another is there.
pub fn apply(pod: &mut TrackedPod, drain: Drain, is_condemned: bool, alarm: &mut Alarm, overdue: &mut Option<Name>) {
    let is_forced = pod.exit.as_ref().is_some_and(|exit| exit.is_overdue(alarm));
    let fenced_at = pod.fenced_at(alarm);
    pod.departure = pod.departure.map(|departure| Departure { is_forced, fenced_at, ..departure });
    let Some(timeout) = drain.timeout else { return };
    if pod.is_retiring() {
        return;
    }
    if pod.contact.is_idle() || pod.pod.terminating {
        pod.spared_until = Time::default();
        return;
    }
    let began = pod.departure.filter(|departure| departure.cause == Cause::ScaleIn).map(|departure| {
        // An earlier leader may have begun it.
        fenced_at.map_or(departure.since, |fenced_at| fenced_at.min(departure.since))
    });
    let has_run_out = began.is_some_and(|began| !safety::is_harmless(pod, alarm) && !alarm.waits_for(began + timeout));
    let is_spent = pod.is_spent();
    match (drain.then, &mut pod.departure) {
        (AfterTimeout::Remove, Some(departure)) => departure.is_forced = has_run_out,
        (AfterTimeout::Unfence, _) if has_run_out && !is_condemned && !is_spent => {
            pod.spared_until = alarm.now + timeout;
            pod.departure = None;
        }
        _ => {}
    }
    if has_run_out || alarm.waits_for(pod.spared_until) {
        overdue.get_or_insert_with(|| pod.pod.name.clone());
    }
}
