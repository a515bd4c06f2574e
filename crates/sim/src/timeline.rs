//! A run's history in a bounded number of equal periods, for the plots.

use crate::clock::{self, Micros};

const MOST_PERIODS: usize = 720;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Timeline {
    pub width: Micros,
    pub periods: Vec<Period>,
    current: Period,
    /// How far the record goes.
    now: Micros,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Period {
    pub pod_seconds: f64,
    pub largest_backlog: usize,
    /// Of the tasks that started in it.
    pub longest_wait: Micros,
}

impl Timeline {
    pub fn new() -> Self {
        Self { width: clock::SECOND / 4, periods: Vec::new(), current: Period::default(), now: 0 }
    }

    /// These levels held from the last call until `until`.
    pub fn extend(&mut self, until: Micros, pods: usize, backlog: usize) {
        while self.now < until {
            let period_end = self.width * (self.periods.len() as Micros + 1);
            let end = until.min(period_end);
            self.current.pod_seconds += pods as f64 * clock::seconds(end - self.now);
            self.current.largest_backlog = self.current.largest_backlog.max(backlog);
            self.now = end;
            if end == period_end {
                self.close_period();
            }
        }
    }

    pub fn record_wait(&mut self, wait: Micros) {
        self.current.longest_wait = self.current.longest_wait.max(wait);
    }

    pub fn finish(mut self, end: Micros) -> Self {
        self.periods.push(std::mem::take(&mut self.current));
        self.periods.truncate((end / self.width) as usize + 1);
        self
    }

    fn close_period(&mut self) {
        self.periods.push(std::mem::take(&mut self.current));
        if self.periods.len() == MOST_PERIODS {
            let joined = self.periods.chunks_exact(2).map(|pair| Period {
                pod_seconds: pair[0].pod_seconds + pair[1].pod_seconds,
                largest_backlog: pair[0].largest_backlog.max(pair[1].largest_backlog),
                longest_wait: pair[0].longest_wait.max(pair[1].longest_wait),
            });
            self.periods = joined.collect();
            self.width *= 2;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_year_fits_the_same_room_and_keeps_its_totals_and_peaks() {
        let mut timeline = Timeline::new();
        timeline.extend(clock::SECOND, 5, 900);
        timeline.extend(365 * clock::DAY, 1, 0);
        let periods = timeline.finish(365 * clock::DAY).periods;
        assert!(periods.len() <= MOST_PERIODS);
        assert_eq!(periods[0].largest_backlog, 900);
        assert_eq!(periods.iter().map(|period| period.pod_seconds).sum::<f64>(), 365.0 * 86_400.0 + 4.0);
    }
}
