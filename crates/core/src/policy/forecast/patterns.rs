//! All that a forecast has learned: its patterns, the bursts that none explains, and its record.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::burst::{Burst, Open};
use super::pattern::{Pattern, Verdict};
use super::{DAY, Expected, WEEK, search};

const MOST_PATTERNS: usize = 24;
const MOST_STRAYS: usize = 128;
/// Long enough to see a weekly burst three times.
const STRAYS_KEPT_FOR: f64 = 2.0 * WEEK + DAY;
/// Pods are paid for once chance would fit as well only one time in fifty.
const EVIDENCE_TO_PAY: f64 = 4.0;
/// Each miss of a young pattern that was paid for raises that, for bursts like its own and for four weeks.
const EVIDENCE_PER_MISTAKE: f64 = 3.0;
const MOST_MISTAKES: usize = 8;
const MISTAKES_KEPT_FOR: f64 = 4.0 * WEEK;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Patterns {
    patterns: Vec<Pattern>,
    /// Both oldest first.
    strays: Vec<Burst>,
    mistakes: Vec<Burst>,
    pub(super) bursts_seen: u32,
    pub(super) hits: u32,
    pub(super) misses: u32,
}

impl Patterns {
    /// Every turn before it must have been scored.
    pub(super) fn learn(&mut self, burst: Burst) {
        self.bursts_seen = self.bursts_seen.saturating_add(1);
        let (mut was_foreseen, mut is_explained) = (false, false);
        self.patterns.retain_mut(|pattern| {
            if !pattern.fits(&burst) {
                return true;
            }
            let is_own = pattern.latest().is_some_and(|latest| latest.is_like(&burst));
            was_foreseen |= is_own && is_trusted(pattern, &self.mistakes) && pattern.expects_next();
            pattern.score_hit(burst, &self.strays);
            is_explained |= is_own && is_trusted(pattern, &self.mistakes);
            pattern.is_proven() || !pattern.is_indistinct(&self.strays)
        });
        self.hits = self.hits.saturating_add(was_foreseen.into());
        if is_explained {
            return;
        }
        self.strays.retain(|stray| (0.0..STRAYS_KEPT_FOR).contains(&(burst.at - stray.at)));
        let found = search::find(burst, &self.strays);
        self.add_stray(burst);
        self.follow_clock_changes();
        if let Some(found) = found.filter(|found| !self.patterns.iter().any(|known| known.is_same_as(found))) {
            self.add_pattern(found);
        }
    }

    /// Scores the turns that have gone by without their burst. Returns whether there were any.
    pub(super) fn score_until(&mut self, now: f64, watched_from: f64, open: Option<Open>) -> bool {
        let mut any_missed = false;
        self.mistakes.retain(|mistake| now - mistake.at < MISTAKES_KEPT_FOR);
        self.patterns.retain_mut(|pattern| {
            if pattern.has_lapsed(now) {
                return false;
            }
            while pattern.deadline() <= now && !open.is_some_and(|open| pattern.awaits(open)) {
                if pattern.skip_if_before(watched_from) {
                    continue;
                }
                let was_paid = is_trusted(pattern, &self.mistakes) && pattern.expects_next();
                self.misses = self.misses.saturating_add(was_paid.into());
                any_missed |= pattern.expects_next();
                let verdict = pattern.score_miss();
                if was_paid && verdict != Verdict::Stands {
                    self.mistakes.extend(pattern.latest());
                }
                if verdict == Verdict::Refuted {
                    return false;
                }
            }
            true
        });
        self.mistakes.drain(..self.mistakes.len().saturating_sub(MOST_MISTAKES));
        if any_missed {
            self.follow_clock_changes();
        }
        any_missed
    }

    /// When a prediction is next scored, unless its burst comes.
    pub(super) fn next_score_after(&self, now: f64) -> Option<f64> {
        let awake = self.patterns.iter().filter(|pattern| !pattern.is_dormant());
        awake.map(Pattern::deadline).filter(|&deadline| deadline > now).reduce(f64::min)
    }

    /// The bursts to have pods ready for, each with the time in which its tasks may arrive.
    pub(super) fn coming(&self, open: Option<Open>) -> impl Iterator<Item = (Expected, Range<f64>)> {
        let trusted = self.patterns.iter().filter(|pattern| is_trusted(pattern, &self.mistakes));
        trusted.flat_map(move |pattern| pattern.coming(open))
    }

    /// Returns how many it forgot.
    pub fn forget_older_strays(&mut self) -> usize {
        self.strays.drain(..self.strays.len() / 2).len()
    }

    pub fn is_plausible(&self) -> bool {
        self.patterns.len() <= MOST_PATTERNS
            && self.strays.len() <= MOST_STRAYS
            && self.mistakes.len() <= MOST_MISTAKES
            && self.patterns.iter().all(Pattern::is_plausible)
            && self.strays.iter().chain(&self.mistakes).all(Burst::is_plausible)
            && self.strays.is_sorted_by(|earlier, later| earlier.at <= later.at)
    }

    fn follow_clock_changes(&mut self) {
        for pattern in &mut self.patterns {
            if let Some(burst) = pattern.follow_clock_change(&self.strays) {
                pattern.score_hit(burst, &self.strays);
            }
        }
    }

    /// Small bursts are many and matter least, so the oldest of the smallest kind makes room.
    fn add_stray(&mut self, burst: Burst) {
        if self.strays.len() >= MOST_STRAYS
            && let Some(&smallest) = self.strays.iter().min_by(|a, b| a.size.total_cmp(&b.size))
            && let Some(oldest) = self.strays.iter().position(|stray| stray.is_like(&smallest))
        {
            self.strays.remove(oldest);
        }
        self.strays.push(burst);
    }

    fn add_pattern(&mut self, pattern: Pattern) {
        self.patterns.push(pattern);
        let worth = |pattern: &Pattern| {
            let pods = pattern.largest().map_or(0.0, |burst| f64::from(burst.pods));
            if pattern.is_dormant() { 0.0 } else { pattern.evidence * pods }
        };
        if self.patterns.len() > MOST_PATTERNS {
            self.patterns.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
            self.patterns.pop();
        }
    }
}

fn is_trusted(pattern: &Pattern, mistakes: &[Burst]) -> bool {
    let alike = mistakes.iter().filter(|mistake| pattern.latest().is_some_and(|latest| latest.is_like(mistake)));
    pattern.evidence >= EVIDENCE_TO_PAY + EVIDENCE_PER_MISTAKE * alike.count() as f64
}
