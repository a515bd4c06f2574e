//! The arithmetic of Kubernetes' HorizontalPodAutoscaler, for `AverageValue` targets.
//!
//! A test holds it to a recording of the real controller.

use std::collections::VecDeque;
use std::time::Duration;

/// How often the controller looks at each autoscaler.
pub const SYNC_PERIOD: Duration = Duration::from_secs(15);
pub(crate) const DEFAULT_DOWN_WINDOW: Duration = Duration::from_secs(300);
const TOLERANCE: f64 = 0.1;

#[derive(Clone, Debug)]
pub struct Hpa {
    min: u32,
    max: u32,
    behavior: Option<Behavior>,
    /// What each sync proposed, for as long as a window may hold it.
    proposals: VecDeque<(Duration, u32)>,
}

/// `spec.behavior`. Its mere presence changes how the controller grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Behavior {
    pub up_window: Duration,
    pub down_window: Duration,
    /// Pods per sync. Default: the larger of 4 and the present count.
    pub up_step: Option<u32>,
    /// Pods per sync. Default: all.
    pub down_step: Option<u32>,
}

impl Default for Behavior {
    fn default() -> Self {
        Self { up_window: Duration::ZERO, down_window: DEFAULT_DOWN_WINDOW, up_step: None, down_step: None }
    }
}

impl Hpa {
    pub fn new(min: u32, max: u32, behavior: Option<Behavior>) -> Self {
        Self { min, max, behavior, proposals: VecDeque::new() }
    }

    /// One sync. `load` is the metric's total over its target. Returns the replica count that it leaves.
    pub fn sync(&mut self, now: Duration, current: u32, load: f64) -> u32 {
        if self.proposals.is_empty() {
            self.proposals.push_back((now, current));
        }
        if current == 0 {
            return 0;
        }
        let proposal = propose(current, load);
        let Behavior { up_window, down_window, up_step, down_step } = self.behavior.unwrap_or_default();
        // The real controller runs a little late each time, so a proposal exactly one window old has lapsed.
        self.proposals.retain(|&(at, _)| now - at < up_window.max(down_window));
        let within = |window| self.proposals.iter().filter(move |&&(at, _)| now - at < window).map(|&(_, pods)| pods);
        let highest = within(down_window).fold(proposal, u32::max);
        let desired = if self.behavior.is_some() {
            let lowest = within(up_window).fold(proposal, u32::min);
            let most = current.saturating_add(up_step.unwrap_or(current.max(4)));
            current.clamp(lowest, highest).clamp(current.saturating_sub(down_step.unwrap_or(current)), most)
        } else {
            highest.min(current.saturating_mul(2).max(4))
        };
        // A repeated proposal outlasts the one before it in every window.
        self.proposals.pop_back_if(|&mut (_, last)| last == proposal);
        self.proposals.push_back((now, proposal));
        desired.max(self.min).min(self.max)
    }

    /// Whether every further sync at this load would leave the count alone.
    pub(crate) fn is_settled(&self, current: u32, load: f64) -> bool {
        current == 0 || propose(current, load).max(self.min).min(self.max) == current
    }

    /// Stands for the syncs that were skipped while settled, the last of them at `at`.
    pub(crate) fn repeat_last_proposal(&mut self, at: Duration) {
        if let Some(last) = self.proposals.back_mut() {
            last.0 = last.0.max(at);
        }
    }
}

fn propose(current: u32, load: f64) -> u32 {
    let tolerated = (1.0 - TOLERANCE..=1.0 + TOLERANCE).contains(&(load / f64::from(current)));
    // Adding up thirds and tenths must not tip a whole number over.
    if tolerated { current } else { (load - 1e-9).ceil() as u32 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(mut hpa: Hpa, mut current: u32, loads: &[f64]) -> Vec<u32> {
        let syncs = (0..).map(|sync| SYNC_PERIOD * sync).zip(loads);
        syncs
            .map(|(now, &load)| {
                current = hpa.sync(now, current, load);
                current
            })
            .collect()
    }

    #[test]
    fn growth_is_stepped_and_differs_with_any_behavior() {
        assert_eq!(counts(Hpa::new(1, 40, None), 1, &[40.0; 5]), [4, 8, 16, 32, 40]);
        assert_eq!(counts(Hpa::new(1, 40, Some(Behavior::default())), 1, &[40.0; 4]), [5, 10, 20, 40]);
    }

    #[test]
    fn a_tenth_either_way_is_tolerated() {
        let at_once = Behavior { down_window: Duration::ZERO, ..Behavior::default() };
        let from_ten = |load| counts(Hpa::new(1, 40, Some(at_once)), 10, &[load])[0];
        assert_eq!([8.0, 9.0, 11.0, 12.0].map(from_ten), [8, 10, 10, 12]);
    }

    #[test]
    fn a_new_autoscaler_holds_its_count_for_five_minutes() {
        let counts = counts(Hpa::new(1, 40, None), 10, &[0.0; 21]);
        assert_eq!(counts[19..], [10, 1]);
    }
}
