//! One burst that recurs: when its next turn is due, how large it will be, and whether to believe it.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::burst::{Burst, Open};
use super::calendar::{self, Calendar};
use super::search::{self, PERIODS};
use super::{DAY, Expected, HOUR, WEEK};
use crate::Time;
use crate::learned::is_amount;
use crate::policy::estimate::CLUMP_SECONDS;

/// The bursts that its time and size are taken from.
pub const REMEMBERED: usize = 8;
/// It is not paid for after this many misses in a row, until its burst has come again.
const MISSES_TOLERATED: u32 = 2;
/// After this many hits, a miss says more about the job than about the search that found it.
const PROVEN_BY: u32 = 3;
/// No history makes a pattern surer than this, so that doubt can still count.
const MOST_EVIDENCE: f64 = 30.0;
/// A job is taken to skip one turn in ten.
const EVIDENCE_IN_A_MISS: f64 = std::f64::consts::LN_10;
/// Readings are not more exact than this, in seconds.
pub const LEAST_JITTER: f64 = 2.0;
/// Until a few bursts have shown their jitter, it is taken to grow with the period: a minute for a daily one.
const LIKELY_JITTER: f64 = 1.0 / 1_440.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pattern {
    /// In seconds, as it was found. [`Timing`] follows a drift.
    period: f64,
    /// Its latest bursts, oldest first, each with the number of its turn.
    seen: Vec<(u32, Burst)>,
    /// The first that has not been scored.
    turn: u32,
    /// The negative logarithm of the chance that bursts with no period would fit as well.
    pub evidence: f64,
    /// Its predictions that came true.
    hits: u32,
    misses_in_a_row: u32,
    /// Its last burst came against the calendar, so the calendar is out of date.
    has_surprised: bool,
    calendar: Calendar,
}

/// What a miss says of a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Stands,
    Doubtful,
    Refuted,
}

/// The line through a pattern's bursts.
#[derive(Clone, Copy, Debug)]
struct Timing {
    /// The time of turn zero.
    origin: f64,
    period: f64,
    /// How far from the line a burst may well be.
    jitter: f64,
}

impl Timing {
    fn of(self, turn: u32) -> f64 {
        self.origin + f64::from(turn) * self.period
    }

    /// How far from the line a burst is still the pattern's.
    fn tolerance(self) -> f64 {
        (4.0 * self.jitter + CLUMP_SECONDS).min(self.period / 4.0)
    }
}

impl Pattern {
    /// From bursts of successive turns, oldest first.
    pub fn new(period: f64, bursts: &[Burst], evidence: f64) -> Self {
        let mut calendar = Calendar::default();
        bursts.iter().for_each(|burst| calendar.record(burst.at, period, true));
        let seen: Vec<_> = (0..).zip(bursts.iter().copied()).collect();
        let turn = seen.len() as u32;
        Self { period, seen, turn, evidence, hits: 0, misses_in_a_row: 0, has_surprised: false, calendar }
    }

    /// The largest of its latest bursts, which is what pods are made ready for.
    pub fn largest(&self) -> Option<Burst> {
        self.bursts().max_by_key(|burst| burst.pods).copied()
    }

    pub fn latest(&self) -> Option<&Burst> {
        self.bursts().next_back()
    }

    /// When its next turn is scored as a miss.
    pub fn deadline(&self) -> f64 {
        let timing = self.timing();
        timing.of(self.turn) + timing.tolerance()
    }

    /// Whether the burst of its next turn may be the one that is arriving.
    pub fn awaits(&self, open: Open) -> bool {
        overlaps(open, self.timing(), self.turn)
    }

    /// Whether it is in time for the next turn, and large enough.
    pub fn fits(&self, burst: &Burst) -> bool {
        let timing = self.timing();
        (burst.at - timing.of(self.turn)).abs() <= timing.tolerance() && self.is_large_enough(burst)
    }

    fn is_large_enough(&self, burst: &Burst) -> bool {
        self.latest().is_some_and(|latest| !latest.dwarfs(burst))
    }

    /// Whether it would have pods ready for its next turn, given the evidence.
    pub fn expects_next(&self) -> bool {
        self.expects(self.timing(), self.turn)
    }

    pub fn score_hit(&mut self, burst: Burst, strays: &[Burst]) {
        let timing = self.timing();
        let due = timing.of(self.turn);
        // A turn that would not have counted against it does not count for it.
        if self.expects_next() {
            let density = search::density(strays.iter().filter(|stray| self.is_large_enough(stray)), burst.at);
            self.evidence = (self.evidence + search::surprise(timing.tolerance(), density)).min(MOST_EVIDENCE);
            self.hits = self.hits.saturating_add(1);
        }
        self.has_surprised = !self.calendar.expects(due, self.period);
        self.calendar.record(due, self.period, true);
        // A much larger burst is another job's, which came at the same time.
        let latest = self.latest().filter(|latest| burst.dwarfs(latest));
        let own = latest.map_or(burst, |&latest| Burst { at: burst.at, ..latest });
        if self.seen.len() >= REMEMBERED {
            self.seen.remove(0);
        }
        self.seen.push((self.turn, own));
        self.misses_in_a_row = 0;
        self.turn += 1;
    }

    pub fn score_miss(&mut self) -> Verdict {
        let due = self.timing().of(self.turn);
        let was_expected = self.expects_next();
        self.misses_in_a_row += u32::from(was_expected);
        self.has_surprised = false;
        self.calendar.record(due, self.period, false);
        self.turn += 1;
        let may_be_resting = self.period == DAY && calendar::falls_on_a_weekend(due);
        if !was_expected || may_be_resting {
            return Verdict::Stands;
        }
        let was_proven = self.is_proven();
        self.evidence -= EVIDENCE_IN_A_MISS;
        match self.hits {
            _ if self.evidence < 0.0 => Verdict::Refuted,
            0 => Verdict::Refuted,
            _ if was_proven => Verdict::Stands,
            _ => Verdict::Doubtful,
        }
    }

    /// Passes over its next turn without a score, if that was due before `time`. Returns whether it was.
    pub fn skip_if_before(&mut self, time: f64) -> bool {
        let timing = self.timing();
        let is_before = timing.of(self.turn) - timing.jitter < time;
        self.turn += u32::from(is_before);
        is_before
    }

    /// If its last turn was missed, and a burst like its own came an hour before or after, the scheduler's clock has
    /// changed. Moves the pattern there, and returns that burst, which is still to be scored.
    pub fn follow_clock_change(&mut self, strays: &[Burst]) -> Option<Burst> {
        let (timing, &(last_hit, latest)) = (self.timing(), self.seen.last()?);
        let missed = self.turn.checked_sub(1).filter(|&missed| missed > last_hit)?;
        if self.period < 2.0 * HOUR || WEEK % self.period != 0.0 || self.hits == 0 {
            return None;
        }
        let (shift, burst) = [-HOUR, HOUR].into_iter().find_map(|shift| {
            let is_there = |stray: &&Burst| (stray.at - timing.of(missed) - shift).abs() <= timing.tolerance();
            Some((shift, *strays.iter().filter(is_there).find(|stray| stray.is_like(&latest))?))
        })?;
        self.seen.iter_mut().for_each(|(_, seen)| seen.at += shift);
        self.turn = missed;
        Some(burst)
    }

    /// The next two turns that it expects, each with the time in which its tasks may arrive.
    pub fn coming(&self, open: Option<Open>) -> impl Iterator<Item = (Expected, Range<f64>)> {
        let (timing, largest) = (self.timing(), self.largest());
        // Far enough to see past a weekend, unless the period is short.
        let turns = self.turn..self.turn + 72;
        turns.filter(move |&turn| self.expects(timing, turn)).take(2).filter_map(move |turn| {
            let (due, largest) = (timing.of(turn), largest?);
            let lasts = self.bursts().map(|burst| f64::from(burst.seconds)).fold(0.0, f64::max) + LEAST_JITTER;
            // Giving up too soon wastes the start-up and misses the burst, so a late one gets more room.
            let given_up_at = due + 2.0 * timing.jitter + LEAST_JITTER;
            let until = match open.filter(|&open| overlaps(open, timing, turn)) {
                Some(open) if 4.0 * open.tasks >= f64::from(largest.tasks) => open.at + lasts,
                Some(open) => given_up_at.max(open.last + CLUMP_SECONDS).min(given_up_at + lasts),
                None => given_up_at,
            };
            let every = Duration::from_secs(timing.period.round() as u64);
            let tasks = self.bursts().map(|burst| f64::from(burst.tasks)).sum::<f64>() / self.seen.len() as f64;
            let expected = Expected {
                at: Time::from_seconds(due.round()),
                every,
                tasks: tasks.round() as u32,
                pods: largest.pods,
            };
            Some((expected, due - timing.jitter..until))
        })
    }

    /// Whether it has grown so loose that strays would keep it alive, and loosen it further.
    pub fn is_indistinct(&self, strays: &[Burst]) -> bool {
        let is_own = |stray: &Burst| self.bursts().any(|burst| burst.at == stray.at);
        let others = strays.iter().filter(|stray| self.is_large_enough(stray) && !is_own(stray));
        let density = search::density(others, self.latest().map_or(0.0, |latest| latest.at));
        self.timing().jitter * density > search::MOST_CHANCE
    }

    pub fn is_proven(&self) -> bool {
        self.hits >= PROVEN_BY && self.evidence >= MOST_EVIDENCE / 2.0
    }

    pub fn is_dormant(&self) -> bool {
        self.misses_in_a_row >= MISSES_TOLERATED
    }

    /// Whether its burst has been away for so long that it would have to be learned anew.
    pub fn has_lapsed(&self, now: f64) -> bool {
        self.latest().is_none_or(|latest| now - latest.at > (2.0 * WEEK + DAY).max(3.5 * self.period))
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.timing(), other.timing());
        (ours.period - theirs.period).abs() <= ours.tolerance()
            && (ours.of(self.turn) - theirs.of(other.turn)).abs() <= ours.tolerance()
            && self.latest().zip(other.latest()).is_some_and(|(ours, theirs)| ours.is_like(theirs))
    }

    pub fn is_plausible(&self) -> bool {
        // A minute's turns for a thousand years.
        const MOST_TURNS: u32 = 1 << 29;
        // Bursts that are far off their line would leave millions of turns to score.
        let follows = |(first_turn, first): &(u32, Burst), (turn, burst): &(u32, Burst)| {
            let expected = f64::from(turn.saturating_sub(*first_turn)) * self.period;
            (burst.at - first.at - expected).abs() < expected && expected < 8.0 * WEEK
        };
        PERIODS.contains(&self.period)
            && (2..=REMEMBERED).contains(&self.seen.len())
            && self.seen.is_sorted_by(follows)
            && self.seen.iter().all(|(turn, burst)| *turn < self.turn && burst.is_plausible())
            && self.turn < MOST_TURNS
            && self.misses_in_a_row <= MISSES_TOLERATED
            && is_amount(self.evidence)
            && self.calendar.is_plausible()
    }

    fn bursts(&self) -> impl DoubleEndedIterator<Item = &Burst> {
        self.seen.iter().map(|(_, burst)| burst)
    }

    fn expects(&self, timing: Timing, turn: u32) -> bool {
        !self.is_dormant() && (self.has_surprised || self.calendar.expects(timing.of(turn), self.period))
    }

    /// The period as it was found, unless another fits much better, as for a job that sleeps between its runs.
    fn timing(&self) -> Timing {
        let count = self.seen.len() as f64;
        let with_period = |period: f64| {
            let origins = self.seen.iter().map(|(turn, burst)| burst.at - f64::from(*turn) * period);
            let origin = origins.clone().sum::<f64>() / count;
            Timing { origin, period, jitter: origins.map(|other| (other - origin).abs()).fold(0.0, f64::max) }
        };
        let mut timing = with_period(self.period);
        if let [(first_turn, first), _, .., (last_turn, last)] = &self.seen[..] {
            let drifted = with_period((last.at - first.at) / f64::from(last_turn - first_turn));
            let is_near = (drifted.period - self.period).abs() < self.period / 10.0;
            if is_near && 4.0 * drifted.jitter + LEAST_JITTER < timing.jitter {
                timing = drifted;
            }
        }
        // The largest error of a few bursts understates that of the next.
        let unsure = (timing.jitter + LIKELY_JITTER * self.period.min(DAY)) * 2.0 / count;
        Timing { jitter: (timing.jitter + unsure).max(LEAST_JITTER).min(search::most_jitter(self.period)), ..timing }
    }
}

fn overlaps(open: Open, timing: Timing, turn: u32) -> bool {
    let (due, tolerance) = (timing.of(turn), timing.tolerance());
    open.first <= due + tolerance && open.last >= due - tolerance
}
