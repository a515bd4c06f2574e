//! What a consumer's decision asks of the drain.

use super::Consumer;
use crate::Decision;
use crate::drain::Goal;

impl Consumer {
    /// What the drain is to bring about, and the decision that it adds its reasons to.
    pub fn goal(&mut self, standing_down: bool) -> (Goal<'_>, &mut Decision) {
        let goal = Goal {
            desired: (!self.observing && !standing_down).then_some(self.decision.desired),
            only_observes: self.observing,
            workers: self.workers.as_ref(),
            order_by: self.first_source.as_ref(),
            drain: self.rule.drain,
            protect_after: if self.observing { None } else { self.rule.protect_after },
            guard: if self.observing { None } else { self.guard.as_ref() },
            work_waits: self.tally.waiting > 0.0,
            is_busy: self.tally.workers.load > 0,
            ask_every: self.ask_every(),
        };
        (goal, &mut self.decision)
    }
}
