//! Looks for a period among the bursts that no pattern explains.
//!
//! Among enough bursts some always line up. So each chain is weighed against chance: how likely bursts that come at
//! random, as often as these do, would be to fit as closely, for any of the periods that were tried.

use std::ops::RangeInclusive;

use super::burst::Burst;
use super::pattern::{LEAST_JITTER, Pattern, REMEMBERED};
use super::{DAY, HOUR, WEEK};

pub const PERIODS: RangeInclusive<f64> = 50.0..=WEEK + HOUR;
/// A chain that chance gives less often than one time in twenty is worth following, though not yet worth paying for.
const LEAST_EVIDENCE: f64 = 3.0;
const USUAL_PERIODS: [f64; 3] = [HOUR, DAY, WEEK];
/// Next to those, any other whole number of minutes that divides a day is this much less likely.
const LESS_USUAL: f64 = 8.0;
/// People keep the usual periods, loosely. The others come from schedulers, which are seldom later than this.
const EXACT_WITHIN: f64 = 15.0;
/// If other bursts fill the gaps so well that one would be as near this often, a chain predicts nothing.
pub const MOST_CHANCE: f64 = 0.025;
/// Other periods are tried between the new burst and each of this many before it.
const MOST_PARTNERS: usize = 32;

/// `strays` are in order, and came before `burst`.
pub fn find(burst: Burst, strays: &[Burst]) -> Option<Pattern> {
    let alike: Vec<_> = strays.iter().filter(|stray| stray.is_like(&burst)).copied().collect();
    let density = density(alike.iter(), burst.at);
    let in_a_day = (1..=1_440).filter(|minutes| 1_440 % minutes == 0).map(|minutes| f64::from(minutes * 60));
    let on_the_clock = in_a_day.chain([WEEK]).map(|period| {
        let is_usual = USUAL_PERIODS.contains(&period);
        Candidate { period, is_fitted: false, tries: if is_usual { 1.0 } else { LESS_USUAL } }
    });
    let partners = alike.iter().rev().take(MOST_PARTNERS).zip(1..);
    let others = partners.map(|(partner, rank)| Candidate {
        period: burst.at - partner.at,
        is_fitted: true,
        tries: f64::from(rank),
    });
    let candidates = on_the_clock.chain(others).filter(|candidate| PERIODS.contains(&candidate.period));
    let patterns = candidates.filter_map(|candidate| candidate.best_chain(burst, &alike, density));
    patterns.filter(|pattern| pattern.evidence >= LEAST_EVIDENCE).max_by(|a, b| a.evidence.total_cmp(&b.evidence))
}

/// How many of these bursts have come in a second, before `until`.
pub fn density<'a>(bursts: impl Iterator<Item = &'a Burst> + Clone, until: f64) -> f64 {
    let earlier = bursts.filter(move |burst| burst.at < until);
    earlier.clone().next().map_or(1.0 / WEEK, |oldest| earlier.count() as f64 / (until - oldest.at))
}

/// The evidence in one burst that comes within `error` seconds of a given time.
pub fn surprise(error: f64, density: f64) -> f64 {
    -(2.0 * error.max(LEAST_JITTER) * density).min(1.0).ln()
}

/// With more than this, pods would idle for most of the time that they wait for a burst.
pub fn most_jitter(period: f64) -> f64 {
    (period / 8.0).min(600.0)
}

struct Candidate {
    period: f64,
    /// The period was taken from the bursts, so their first gap proves nothing.
    is_fitted: bool,
    /// How many periods were as likely as this one.
    tries: f64,
}

impl Candidate {
    /// Walks back from `burst` a period at a time, and keeps the length with the most evidence.
    fn best_chain(&self, burst: Burst, alike: &[Burst], density: f64) -> Option<Pattern> {
        let mut chain = vec![burst];
        let mut best: Option<(f64, f64, usize)> = None;
        while chain.len() < REMEMBERED
            && let Some(earlier) = self.one_before(chain.last()?, alike)
        {
            chain.push(earlier);
            let gaps = chain.len() - 1;
            let period = if self.is_fitted { (burst.at - earlier.at) / gaps as f64 } else { self.period };
            let mut error = chain.windows(2).map(|pair| (pair[0].at - pair[1].at - period).abs()).fold(0.0, f64::max);
            if self.is_fitted {
                // Gaps lie closer to their own mean than to a period that was named beforehand.
                error *= gaps as f64 / (gaps as f64 - 1.0).max(1.0);
            }
            let looseness = if USUAL_PERIODS.contains(&period) { 1.0 } else { (error / EXACT_WITHIN).max(1.0) };
            let predicted = (gaps - usize::from(self.is_fitted)) as f64;
            let evidence = predicted * surprise(error, density) - (self.tries * looseness.powi(2)).ln();
            let density_of_others = density * (1.0 - gaps as f64 / alike.len() as f64);
            let is_distinct = 2.0 * error * density_of_others <= MOST_CHANCE;
            if is_distinct && PERIODS.contains(&period) && best.is_none_or(|(most, ..)| evidence > most) {
                best = Some((evidence, period, chain.len()));
            }
        }
        let (evidence, period, length) = best?;
        chain.truncate(length);
        chain.reverse();
        Some(Pattern::new(period, &chain, evidence))
    }

    fn one_before(&self, later: &Burst, alike: &[Burst]) -> Option<Burst> {
        let error = |burst: &Burst| (later.at - self.period - burst.at).abs();
        let next = alike.partition_point(|burst| burst.at < later.at - self.period);
        let nearest = alike[next.saturating_sub(1)..].iter().take(2).min_by(|a, b| error(a).total_cmp(&error(b)))?;
        (error(nearest) <= most_jitter(self.period)).then_some(*nearest)
    }
}
