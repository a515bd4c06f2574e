//! In which hours of the last two weeks a pattern's bursts came, for jobs that rest at night or at the weekend.
//!
//! Days are those of UTC. Where the weekend falls on others, each day's own record takes over in the second week.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{DAY, HOUR};

const DAYS_KEPT: u32 = 15;
/// Schedulers fire on whole minutes, so no job is on the edge between two hours that begin at this offset.
const OFFSET: f64 = 150.0;

/// For each day since 1970, a bit for each hour in which a burst came, and for each in which one did not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Calendar(BTreeMap<u32, (u32, u32)>);

impl Calendar {
    pub fn record(&mut self, at: f64, period: f64, came: bool) {
        let (day, hour) = slot(at, period);
        let (hits, misses) = self.0.entry(day).or_default();
        if came {
            *hits |= hour;
        } else {
            *misses |= hour;
        }
        self.0.retain(|&other, _| day.abs_diff(other) < DAYS_KEPT);
    }

    /// Goes by the same day of the last weeks, and where those do not settle it, by the other weekdays or weekend days.
    pub fn expects(&self, at: f64, period: f64) -> bool {
        if period > DAY + HOUR {
            return true;
        }
        let (day, hour) = slot(at, period);
        let came = |days_ago: u32| {
            let &(hits, misses) = self.0.get(&day.checked_sub(days_ago)?)?;
            ((hits | misses) & hour != 0).then_some(hits & hour != 0)
        };
        match (came(7), came(14)) {
            (Some(true), _) => true,
            (Some(false), Some(false)) => false,
            _ => {
                let peers = (1..=7).filter(|&ago| is_weekend(day.saturating_sub(ago)) == is_weekend(day));
                peers.filter_map(came).map(|came| if came { 1 } else { -1 }).sum::<i32>() >= 0
            }
        }
    }

    pub fn is_plausible(&self) -> bool {
        self.0.len() <= 2 * DAYS_KEPT as usize
    }
}

pub fn falls_on_a_weekend(at: f64) -> bool {
    is_weekend(slot(at, DAY).0)
}

/// A daily burst has the whole day, so that it keeps its record when the clocks change.
fn slot(at: f64, period: f64) -> (u32, u32) {
    let hours = ((at + OFFSET) / HOUR) as u32;
    (hours / 24, if period > DAY - HOUR { 1 } else { 1 << (hours % 24) })
}

/// 1970 began on a Thursday.
fn is_weekend(day: u32) -> bool {
    matches!(day % 7, 2 | 3)
}
