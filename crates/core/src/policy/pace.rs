//! Windows, cooldowns and steps: how fast the count may follow demand.

use std::collections::VecDeque;
use std::time::Duration;

use super::Pass;
use crate::drain::Visibility;
use crate::rule::Pace;
use crate::{Reason, Time};

/// Passes come many times a second, so steps with no pause between them would be no limit at all.
const LEAST_BETWEEN_STEPS: Duration = Duration::from_secs(1);
const READINGS_RETURN_WITHIN: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct PaceMemory {
    highest: Window,
    lowest: Window,
    /// When readings began, and the pods that were there before: nothing is known of why they were wanted.
    inherited: Option<(Time, u32)>,
    /// The size, and this stage's count, in the previous pass.
    previous: Option<(u32, u32)>,
    growth: Option<Move>,
    shrinkage: Option<Move>,
    suspension: Option<Suspension>,
}

/// The rule was removed and added again. Until its readings return, the count is held and no window records it.
#[derive(Clone, Copy, Debug)]
struct Suspension {
    ends: Option<Time>,
}

/// A change of size that started a cooldown. A drain or a budget may deliver it in parts, and the cooldown lets it finish.
#[derive(Clone, Copy, Debug)]
struct Move {
    began: Time,
    aim: u32,
}

impl PaceMemory {
    /// Returns the count, and how many pods may not be given up yet for want of history.
    pub fn apply(&mut self, pass: &mut Pass<'_>, wanted: u32) -> (u32, u32) {
        let (rule, current, now) = (pass.rule, pass.current, pass.alarm.now);
        self.end_suspension_if_due(pass);
        if self.suspension.is_some() {
            return (current, 0);
        }
        self.note_moves(pass);
        let (highest, until) = self.highest.push(wanted, rule.down_window(), now, |new, old| new >= old);
        let (lowest, lowest_until) = self.lowest.push(wanted, rule.up_window(), now, |new, old| new <= old);
        let (began, inherited) = *self.inherited.get_or_insert((now, current));
        let warm_at = began + rule.down_window();
        let warming = inherited > 0 && pass.has_history() && pass.alarm.waits_for(warm_at);
        let inherited = if warming { inherited.min(current) } else { 0 };

        let mut pods = wanted;
        if wanted > current {
            if lowest < wanted && pass.has_history() {
                pass.alarm.wake_at(lowest_until);
                pods = lowest.max(current);
                pass.because(pods, Reason::UpWindow { pods, window: rule.up_window() });
            }
            pods = limit(pass, pods, rule.scale_up, self.growth);
        } else if wanted < current {
            // Pods that `min` keeps anyway have that for their reason, so it does not change as time passes.
            let min = pass.decision.min;
            if inherited > highest.max(min) {
                let until = pass.alarm.on_wall_clock(warm_at);
                pods = pass.because(inherited, Reason::WarmingUp { pods: inherited, until });
            } else if highest > wanted.max(min) && pass.has_history() {
                pass.alarm.wake_at(until);
                pods = highest.min(current);
                let until = pass.alarm.on_wall_clock(self.highest.holds_until(pods, rule.down_window()));
                pass.because(pods, Reason::DownWindow { pods, until });
            }
            pods = limit(pass, pods, rule.scale_down, self.shrinkage);
        }
        self.previous = Some((current, pods));
        (pods, inherited)
    }

    pub fn suspend(&mut self) {
        self.suspension = Some(Suspension { ends: None });
    }

    /// Forgets the windows of a workload that cannot be seen, unless it is only awaited after its rule came back.
    pub fn lose_sight(&mut self, visibility: Visibility) {
        if self.suspension.is_none() || visibility != Visibility::Awaited {
            *self = Self::default();
        }
    }

    fn end_suspension_if_due(&mut self, pass: &mut Pass<'_>) {
        let Some(suspension) = &mut self.suspension else { return };
        let ends = *suspension.ends.get_or_insert(pass.alarm.now + READINGS_RETURN_WITHIN);
        if pass.decision.known || !pass.alarm.waits_for(ends) {
            self.suspension = None;
        }
    }

    fn note_moves(&mut self, pass: &Pass<'_>) {
        let Some((before, aim)) = self.previous.filter(|&(before, _)| before != pass.current) else { return };
        let (last, pace) = if pass.current > before {
            (&mut self.growth, pass.rule.scale_up)
        } else {
            (&mut self.shrinkage, pass.rule.scale_down)
        };
        if last.is_none_or(|last| pass.alarm.now >= last.began + cooldown(pace)) {
            *last = Some(Move { began: pass.alarm.now, aim });
        }
    }
}

fn cooldown(pace: Pace) -> Duration {
    if pace.step.is_some() { pace.cooldown.max(LEAST_BETWEEN_STEPS) } else { pace.cooldown }
}

/// Applies the cooldown and the step to a change in either direction.
fn limit(pass: &mut Pass<'_>, mut pods: u32, pace: Pace, last: Option<Move>) -> u32 {
    let current = pass.current;
    if let Some(last) = last {
        let (allowed, until) = (last.aim.clamp(current.min(pods), current.max(pods)), last.began + cooldown(pace));
        if allowed != pods && pass.alarm.waits_for(until) {
            let until = pass.alarm.on_wall_clock(until);
            pods = pass.because(allowed, Reason::Cooldown { pods: allowed, until });
        }
    }
    match pace.step {
        Some(step) if pods.abs_diff(current) > step => {
            let pods = if pods > current { current + step } else { current - step };
            pass.because(pods, Reason::Step { pods, step })
        }
        _ => pods,
    }
}

/// The extreme count of a sliding window. It keeps only the counts that could still become the extreme, each with the
/// last time at which it was wanted.
#[derive(Debug, Default)]
struct Window {
    earlier: VecDeque<(u32, Time)>,
    latest: Option<u32>,
}

impl Window {
    /// Returns the extreme, and when it leaves the window.
    fn push(&mut self, pods: u32, length: Duration, now: Time, beats: fn(u32, u32) -> bool) -> (u32, Time) {
        // A count stands until it is replaced, however seldom passes come.
        if let Some(replaced) = self.latest.replace(pods).filter(|&old| !beats(pods, old) && !length.is_zero()) {
            self.earlier.push_back((replaced, now));
        }
        while self.earlier.pop_back_if(|&mut (old, _)| beats(pods, old)).is_some() {}
        while self.earlier.pop_front_if(|&mut (_, last)| last + length <= now).is_some() {}
        self.earlier.front().map_or((pods, Time::NEVER), |&(extreme, last)| (extreme, last + length))
    }

    /// When the last count of at least `pods` leaves a window of the highest.
    fn holds_until(&self, pods: u32, length: Duration) -> Time {
        let holding = self.earlier.partition_point(|&(count, _)| count >= pods);
        self.earlier.get(holding.saturating_sub(1)).map_or(Time::NEVER, |&(_, last)| last + length)
    }
}
