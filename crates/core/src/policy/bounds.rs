//! `min` and `max`, as schedules, overrides, a pause and the source's own cap leave them.

use super::{Pass, schedule};
use crate::time::Alarm;
use crate::workload::{Pause, TemporaryBounds, Workload};
use crate::{Reason, Rule, Time};

#[derive(Debug, Default)]
pub struct Bounds {
    pub min: u32,
    pub max: u32,
    /// The part of `min` that schedules ask for.
    pub scheduled: u32,
    pub paused: Option<Pause>,
    pause_until: Option<Time>,
    temporary: Option<TemporaryBounds>,
}

pub fn in_force(
    rule: &Rule,
    schedules: &mut schedule::ScheduleMemory,
    workload: Option<&Workload>,
    alarm: &mut Alarm,
) -> Bounds {
    let pause = workload.and_then(|workload| workload.overrides.pause);
    let pause_until = workload.and_then(|workload| workload.pause_until);
    let has_pause_ended = pause_until.is_some_and(|until| !alarm.waits_for(alarm.on_our_clock(until)));
    let in_turn = workload.into_iter().flat_map(|workload| [workload.overrides.bounds, workload.later_bounds]);
    let temporary = in_turn.flatten().find(|bounds| alarm.waits_for(alarm.on_our_clock(bounds.until)));
    let scheduled = schedules.min(&rule.schedules, alarm);
    let max = temporary.and_then(|bounds| bounds.max).unwrap_or(rule.max);
    let min = temporary.and_then(|bounds| bounds.min).unwrap_or(rule.min.max(scheduled)).min(max);
    Bounds {
        min,
        max,
        scheduled: scheduled.min(min),
        paused: if has_pause_ended { None } else { pause },
        pause_until,
        temporary,
    }
}

impl Bounds {
    /// Lets one pod take the waiting work beside pods that never will, even if those fill `max`.
    pub fn make_room_beside(&mut self, spent: u32) {
        if self.max > 0 && self.paused.is_none() {
            self.max = self.max.max(spent.saturating_add(1));
        }
    }

    /// `partitions` is how many pods the source can feed, where it has such a limit.
    pub fn apply(&self, pass: &mut Pass<'_>, mut pods: u32, partitions: Option<u32>) -> u32 {
        match self.paused {
            Some(Pause::AtCurrentSize) => return pass.because(pass.current, self.why_paused(pass.current)),
            Some(Pause::At(size)) => pods = pass.because(size, self.why_paused(size)),
            None => {
                if let Some(cap) = partitions.map(|cap| cap.max(1)).filter(|&cap| pods > cap) {
                    pods = pass.because(cap, Reason::Partitions { pods: cap });
                }
                if pods < self.min {
                    pods = pass.because(self.min, self.why_min(pass.rule));
                }
            }
        }
        if pods > self.max { pass.because(self.max, self.why_max()) } else { pods }
    }

    fn why_paused(&self, pods: u32) -> Reason {
        self.pause_until.map_or(Reason::Paused { pods }, |until| Reason::PausedUntil { pods, until })
    }

    fn why_min(&self, rule: &Rule) -> Reason {
        match self.temporary {
            Some(TemporaryBounds { min: Some(_), until, .. }) => Reason::Override { pods: self.min, until },
            _ if self.min > rule.min => Reason::Schedule { pods: self.min },
            _ => Reason::Min { pods: self.min },
        }
    }

    fn why_max(&self) -> Reason {
        match self.temporary {
            Some(TemporaryBounds { max: Some(_), until, .. }) => Reason::Override { pods: self.max, until },
            _ => Reason::Max { pods: self.max },
        }
    }
}
