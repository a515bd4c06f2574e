//! Learns from tasks that started late, whatever the model missed: a mix that changes from burst to burst, say.
//!
//! Tasks are planned for as if they took a factor longer. A late task raises its logarithm and a timely one lowers it,
//! in such a ratio that it comes to rest where the intended share is late (Robbins and Monro's search for a quantile).

use super::backlog::Started;

/// Half of what the goal allows, since lateness is seen only after the fact.
const LATE_SHARE: f64 = 0.025;
/// A whole backlog that is late multiplies the factor by e, but a few tasks prove little.
const SMALLEST_BACKLOG: f64 = 100.0;
/// A factor of 20.
const HIGHEST_LOGARITHM: f64 = 3.0;

#[derive(Debug, Default)]
pub struct Caution {
    logarithm: f64,
    /// The largest backlog in which tasks were late, since the factor was last 1.
    backlog: f64,
    /// The present backlog was not ours to prevent.
    excused: bool,
}

impl Caution {
    /// `powerless` is when a limit, a slow start-up or the lack of an estimate decides the count.
    pub fn observe(&mut self, started: Started, waiting: f64, powerless: bool) {
        self.excused = waiting > 0.0 && (self.excused || powerless);
        let late = if started.late && !self.excused { started.tasks } else { 0.0 };
        if late > 0.0 {
            self.backlog = self.backlog.max(waiting + late);
        }
        let step = (late - LATE_SHARE * started.tasks) / self.backlog.max(SMALLEST_BACKLOG);
        self.logarithm = (self.logarithm + step).clamp(0.0, HIGHEST_LOGARITHM);
        if self.logarithm == 0.0 {
            self.backlog = 0.0;
        }
    }

    pub fn factor(&self) -> f64 {
        self.logarithm.exp()
    }
}
