//! Step 4: the writes to the workload itself.

use std::cmp::Ordering;
use std::time::Duration;

use super::choose::Choice;
use super::writing::Unseen;
use super::{Goal, Phase, Plan, Planned, Tracked, Wait, removal, safety};
use crate::action::{Change, Write};
use crate::time::Alarm;
use crate::workload::Workload;
use crate::{Decision, Time};

/// Pods that were chosen together are given this long to be proved together, and go in one write.
const GATHER_FOR: Duration = Duration::from_secs(1);
/// Longer than a lost reply takes.
const FRESH_PROOFS_AWAITED_FOR: Duration = Duration::from_secs(5);

enum Step {
    /// Sets `replicas`.
    Scale(u32),
    /// Records the count that `replicas` is about to be lowered to.
    Record(u32),
    /// Removes that record, which stops a lowering that is still on its way.
    Withdraw,
}

/// How many pods go in one write. The more there are and the slower they answer, the less often their proofs are all
/// fresh at once. One pod's always is, at the moment that it answers.
#[derive(Debug, Default)]
pub struct Batch {
    most: Option<u32>,
    stale_since: Option<Time>,
}

impl Batch {
    pub fn limit(&self, replicas: u32, desired: u32) -> u32 {
        self.most.map_or(desired, |most| desired.max(replicas.saturating_sub(most)))
    }

    /// Halves a batch whose proofs stay stale. `stale` is the size of the lowering, if only its proofs hold it up.
    fn adapt(&mut self, stale: Option<u32>, alarm: &mut Alarm) {
        let Some(pods) = stale else {
            self.stale_since = None;
            return;
        };
        let since = *self.stale_since.get_or_insert(alarm.now);
        if !alarm.waits_for(since + FRESH_PROOFS_AWAITED_FOR) {
            self.stale_since = None;
            self.most = Some((pods / 2).max(1));
        }
    }
}

/// Starts the next write, or returns why there is none although one is due.
pub fn resize(
    tracked: &mut Tracked,
    choice: &Choice,
    ordering: Result<(), Wait>,
    goal: &Goal<'_>,
    decision: &Decision,
    plan: &mut Plan<'_>,
) -> Option<Wait> {
    let (workload, alarm) = (tracked.visible()?, &mut plan.alarm);
    let (from, recorded) = (workload.replicas, workload.scale_in);
    let step = next_step(tracked, workload, choice, ordering, goal, alarm).and_then(|step| match step {
        Some(Step::Scale(to)) if to < from => {
            safety::may_rely_on_guard(tracked, workload, plan.webhook, alarm).map(|()| step)
        }
        _ => Ok(step),
    });
    let stale = if matches!(step, Err(Wait::FreshProofs)) { recorded.map(|to| from - to) } else { None };
    tracked.batch.adapt(stale, alarm);
    let change = match step {
        Err(wait) => return Some(wait),
        Ok(None) => return None,
        Ok(Some(Step::Scale(to))) => Change::Scale { from, to, why: decision.sentence(), order_by: None },
        Ok(Some(Step::Record(to))) => Change::RecordScaleIn(Some(to)),
        Ok(Some(Step::Withdraw)) => Change::RecordScaleIn(None),
    };
    let write = Write { workload: tracked.id.clone(), version: tracked.visible()?.version.clone(), change };
    match write.change {
        Change::Scale { to, .. } if to > from => {
            tracked.raising = Some(Unseen::new(to.max(tracked.promised(alarm)), &write.version));
        }
        Change::Scale { .. } if recorded.is_some() => tracked.progress.begin_lowering(),
        _ => {}
    }
    tracked.writing.start();
    plan.actions.push(Planned::Write(write.into()));
    None
}

fn next_step(
    tracked: &Tracked,
    workload: &Workload,
    choice: &Choice,
    ordering: Result<(), Wait>,
    goal: &Goal<'_>,
    alarm: &mut Alarm,
) -> Result<Option<Step>, Wait> {
    if !safety::may_raise(tracked, workload) {
        return Err(Wait::Removal);
    }
    let target = choice.target.unwrap_or(workload.replicas);
    let target = if tracked.conflict.should_pause(alarm) { workload.replicas } else { target };
    let is_recorded = workload.scale_in.is_some();
    if target == workload.replicas && !is_recorded {
        return Ok(None);
    }
    if !tracked.writing.is_free(&workload.version, alarm) {
        return Err(Wait::Write);
    }
    let step = match target.cmp(&workload.replicas) {
        Ordering::Greater => Step::Scale(target),
        Ordering::Less if choice.needs_no_proofs && is_recorded => Step::Withdraw,
        Ordering::Less if choice.needs_no_proofs => {
            safety::may_lower_unproved(tracked, workload, alarm).map(|()| Step::Scale(target))?
        }
        Ordering::Less if goal.workers.is_some() => drain_towards(tracked, workload, target, alarm)?,
        Ordering::Less if !is_recorded => ordering.map(|()| Step::Scale(target))?,
        Ordering::Less | Ordering::Equal => Step::Withdraw,
    };
    Ok(Some(step))
}

fn drain_towards(tracked: &Tracked, workload: &Workload, target: u32, alarm: &mut Alarm) -> Result<Step, Wait> {
    let lowering = removal::for_lowering(tracked, workload, alarm)?;
    let lowest = lowering.lowest_safe_count(tracked, workload, target, alarm).max(target);
    match workload.scale_in {
        Some(_) if tracked.is_record_outdated => Ok(Step::Withdraw),
        // More pods may have been proved since. They go in the next round, so that this one ends.
        Some(recorded) if (lowest..workload.replicas).contains(&recorded) => {
            safety::may_lower(tracked, workload, alarm).map(|()| Step::Scale(recorded))
        }
        Some(_) => Ok(Step::Withdraw),
        // The last lowering ends first, so that its survivors are not kept fenced by the next.
        None if tracked.progress.may_have_lowered() => Err(Wait::Controller),
        None if lowest >= workload.replicas || has_marks_to_lose(tracked) => Err(Wait::Proofs),
        None if lowest > target && more_are_about_to_be_proved(tracked, alarm) => Err(Wait::Proofs),
        None => Ok(Step::Record(lowest)),
    }
}

fn has_marks_to_lose(tracked: &Tracked) -> bool {
    tracked.live().any(|pod| pod.phase == Phase::Restoring && pod.pod.notes.leaving)
}

fn more_are_about_to_be_proved(tracked: &Tracked, alarm: &mut Alarm) -> bool {
    let mut unmarked = tracked.live().filter(|pod| !pod.pod.notes.leaving && (pod.contact.is_idle() || !pod.runs()));
    unmarked.any(|pod| pod.departure.is_some_and(|departure| alarm.waits_for(departure.since + GATHER_FOR)))
}
