//! What one consumer has learned, as a value that outlives a leader.

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::policy::{Patterns, Retained};
use crate::usage::{self, Period};

/// Above any real count, number of seconds or time since 1970, and small enough for a `Duration`.
const LARGEST_AMOUNT: f64 = 1e15;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Learned {
    /// On the wall clock.
    pub(crate) saved_at: Time,
    /// The pods that it had then, if its workload had been seen.
    pub(crate) pods: Option<u32>,
    pub(crate) usage: Vec<Period>,
    pub(crate) estimates: Retained,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) forecast: Option<Patterns>,
}

/// How soon a change should be saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Losing it would leave a gap in a report.
    InTime,
    /// Losing it would have a burst missed.
    Soon,
}

impl Learned {
    /// Whether a Tidegate could have learned this. What comes from outside must be, before a fleet takes it.
    pub fn is_plausible(&self) -> bool {
        usage::is_plausible(&self.usage)
            && self.estimates.is_plausible()
            && self.forecast.as_ref().is_none_or(Patterns::is_plausible)
    }

    /// Makes room by forgetting the older half of its past. Returns whether there was any.
    pub fn forget_older_half(&mut self) -> bool {
        let periods = self.usage.drain(..self.usage.len() / 2).len();
        let bursts = self.forecast.as_mut().map_or(0, Patterns::forget_older_strays);
        periods + bursts > 0
    }
}

pub(crate) fn is_amount(amount: f64) -> bool {
    (0.0..LARGEST_AMOUNT).contains(&amount)
}
