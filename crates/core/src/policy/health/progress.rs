//! Whether waiting work moves. Where nothing could show that it does, it is taken to, as long as some pod runs.

use std::time::Duration;

use super::Health;
use crate::decision::Stage;
use crate::policy::activity::Activity;
use crate::policy::work::Tally;
use crate::policy::{Consumer, Pass};
use crate::reason::{HealthReason, Standstill};
use crate::{Decision, Reason, Time};

const MOVES_WITHIN: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub struct Progress {
    /// Since when work has waited with no sign of a task.
    still_since: Option<Time>,
    /// The waiting work at the last reading.
    waiting: f64,
    has_stalled: bool,
}

/// What one pass knows of a consumer's tasks.
pub struct Evidence<'a> {
    pub tally: &'a Tally,
    pub health: &'a Health,
    pub activity: &'a Activity,
    /// No pod is meant to take the work.
    pub is_excused: bool,
}

impl Progress {
    pub(in crate::policy) fn observe(&mut self, pass: &mut Pass<'_>, evidence: &Evidence<'_>) {
        let tally = evidence.tally;
        self.has_stalled = false;
        // A reading that is unknown neither raises the trouble nor restarts the five minutes.
        if tally.has_unknown && tally.waiting == 0.0 {
            return;
        }
        let has_fallen = tally.waiting < self.waiting;
        self.waiting = tally.waiting;
        if tally.waiting == 0.0 || evidence.is_excused || evidence.shows_a_task(has_fallen) {
            self.still_since = None;
            return;
        }
        let since = *self.still_since.get_or_insert(pass.alarm.now);
        let since = evidence.last_task().map_or(since, |last| last.max(since));
        self.has_stalled = !pass.alarm.waits_for(since + MOVES_WITHIN);
    }
}

impl Evidence<'_> {
    /// Terminating pods are left out, since they will take none of the work that waits.
    fn shows_a_task(&self, waiting_has_fallen: bool) -> bool {
        let (tally, workers) = (self.tally, self.tally.workers);
        if workers.running_pods > 0 || workers.any_fell_silent {
            return true;
        }
        if self.health.working == 0 {
            return false;
        }
        let source_allows_one = tally.hides_running || tally.work > tally.waiting;
        waiting_has_fallen || (source_allows_one && !workers.all_answer)
    }

    /// With no working pod, the tasks that the source counts are those of other consumers.
    fn last_task(&self) -> Option<Time> {
        if self.health.working == 0 { self.activity.last_reported } else { self.activity.last_task() }
    }
}

/// The trouble of a consumer whose work has stalled. Its budgets must have been settled.
pub fn trouble(consumer: &Consumer) -> Option<HealthReason> {
    if !consumer.memory.progress.has_stalled {
        return None;
    }
    let otherwise =
        if consumer.memory.health.working == 0 { Standstill::NoWorkingPod } else { Standstill::NoTaskTaken };
    Some(HealthReason::NoProgress(what_holds_at_zero(&consumer.decision).unwrap_or(otherwise)))
}

fn what_holds_at_zero(decision: &Decision) -> Option<Standstill> {
    if decision.after(Stage::Budgets) > 0 {
        return None;
    }
    decision.reasons.iter().find_map(|reason| match reason {
        Reason::Budget { name, .. } | Reason::BudgetInUse { name, .. } => Some(Standstill::Budget(name.clone())),
        Reason::BrakeHold { name, .. } | Reason::BrakeShed { name, .. } | Reason::BrakeUnknown { name, .. } => {
            Some(Standstill::Brake(name.clone()))
        }
        _ => None,
    })
}
