//! What one leader has seen of how a workload's controller keeps up.

use std::time::Duration;

use super::safety::CACHES_RECOVER_WITHIN;
use crate::Time;
use crate::time::Alarm;

/// A controller that runs sees a new generation in milliseconds.
const STALLED_AFTER: Duration = Duration::from_secs(2);
/// A controller that has pods to create or delete, and is not refused, never takes this long over the next.
const STILL_AFTER: Duration = Duration::from_secs(10);
/// It usually acts within this time.
const PAUSED_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct Progress {
    /// Lowerings that may have landed, and that the controller has not been seen to finish.
    lowerings: u32,
    behind_since: Option<Time>,
    caches_recover_at: Time,
    /// When `replicas` last changed, or a pod came or went.
    moved_at: Time,
    /// When the controller counted a pod less that our watch still shows.
    unseen_loss: Option<Time>,
}

impl Progress {
    pub fn observe(&mut self, is_behind: bool, has_moved: bool, now: Time) {
        if has_moved {
            self.moved_at = now;
        }
        if is_behind {
            self.behind_since.get_or_insert(now);
        } else if let Some(since) = self.behind_since.take() {
            let stall = now.since(since);
            // Each of its caches has a backlog of its own, which takes less time to read than it took to grow.
            if stall >= STALLED_AFTER {
                self.caches_recover_at = self.caches_recover_at.max(now + stall.min(CACHES_RECOVER_WITHIN));
            }
        }
    }

    pub fn observe_count(&mut self, is_loss_unseen: bool, have_pods_changed: bool, now: Time) {
        if is_loss_unseen {
            self.unseen_loss = Some(now);
        } else if have_pods_changed {
            self.unseen_loss = None;
        }
    }

    /// The controller has lost a pod that our watch still shows. The counts agree again once that pod is replaced, but
    /// a lowering would then take the new one while it starts.
    pub fn has_unseen_loss(&self, alarm: &mut Alarm) -> bool {
        self.unseen_loss.is_some_and(|at| alarm.waits_for(at + STILL_AFTER))
    }

    pub fn begin_lowering(&mut self) {
        self.lowerings += 1;
    }

    /// The API server has refused one for a conflict.
    pub fn cancel_lowering(&mut self) {
        self.lowerings = self.lowerings.saturating_sub(1);
    }

    pub fn end_lowerings(&mut self) {
        self.lowerings = 0;
    }

    pub fn may_have_lowered(&self) -> bool {
        self.lowerings > 0
    }

    pub fn caches_recover_at(&self) -> Time {
        self.caches_recover_at
    }

    pub fn is_stalled(&self, alarm: &mut Alarm) -> bool {
        self.behind_since.is_some_and(|since| !alarm.waits_for(since + STALLED_AFTER))
    }

    pub fn has_paused(&self, alarm: &mut Alarm) -> bool {
        !alarm.waits_for(self.moved_at + PAUSED_AFTER)
    }

    /// Nothing has been created, deleted or asked for in a while.
    pub fn is_still(&self, alarm: &mut Alarm) -> bool {
        !alarm.waits_for(self.moved_at + STILL_AFTER)
    }
}
