//! The rule key `active`: a floor while there is work and for a cooldown after it, and then, under `min: 0`, no pod for
//! lesser work.
//!
//! It comes after the windows, so that the cooldown and the scale-down window run side by side. The longer one decides.

use super::Pass;
use super::demand::Demand;
use crate::{Reason, Time};

#[derive(Debug, Default)]
pub struct ActiveMemory {
    /// When it was first found with nothing that makes it active. `None` while it is active, or may be.
    quiet_since: Option<Time>,
}

/// Under `active` a schedule counts as work, so its pods leave through the scale-down window.
pub fn add_schedule(pass: &mut Pass<'_>, pods: u32, scheduled: u32) -> u32 {
    if pass.rule.active.is_some() && scheduled > pods {
        return pass.because(scheduled, Reason::Schedule { pods: scheduled });
    }
    pods
}

impl ActiveMemory {
    pub fn apply(&mut self, pass: &mut Pass<'_>, pods: u32, demand: &Demand, scheduled: u32) -> u32 {
        let rule = pass.rule;
        let Some(active) = rule.active else {
            self.quiet_since = None;
            return pods;
        };
        if demand.activates || scheduled > 0 {
            self.quiet_since = None;
            return raise(pass, pods, active.min, None);
        }
        let kept = active.min.min(pass.current);
        if !demand.is_complete {
            self.quiet_since = None;
            return raise(pass, pods, kept, None);
        }

        let quiet_since = *self.quiet_since.get_or_insert(pass.alarm.now);
        let ends = quiet_since + active.cooldown.max(rule.down_window());
        let is_at_rest = pass.current <= rule.spare;
        if !is_at_rest && pass.has_history() && pass.alarm.waits_for(ends) {
            let until = pass.alarm.on_wall_clock(ends);
            return raise(pass, pods, kept, Some(until));
        }
        let at_rest = rule.spare.max(demand.needs_a_pod.into());
        if rule.min == 0 && pods > at_rest { pass.because(at_rest, Reason::Inactive { pods: at_rest }) } else { pods }
    }
}

fn raise(pass: &mut Pass<'_>, pods: u32, floor: u32, until: Option<Time>) -> u32 {
    if pods < floor { pass.because(floor, Reason::Active { pods: floor, until }) } else { pods }
}
