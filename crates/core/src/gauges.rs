//! The latest reading of each probe. Whatever is missing, stale or not finite comes out of here as unknown.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use crate::reading::{Depth, InFlight, Probe, Reading, Sweep, Unknown, UnknownKind};
use crate::rule::Empty;
use crate::{Name, Time};

static NOT_READ: LazyLock<Unknown> = LazyLock::new(|| Unknown::failed("its source has not answered yet"));
static STALE: LazyLock<Unknown> = LazyLock::new(|| Unknown::failed("its source has stopped answering"));
static WRONG_KIND: LazyLock<Unknown> = LazyLock::new(|| Unknown::failed("its source cannot measure this"));

#[derive(Debug, Default)]
pub struct Gauges {
    gauges: Vec<Gauge>,
    index: HashMap<Name, HashMap<Probe, usize>>,
}

#[derive(Debug)]
pub struct Gauge {
    pub source: Name,
    /// Its probe asks for the total of finished tasks.
    pub has_counters: bool,
    reading: Reading,
    fresh_until: Time,
}

impl Gauges {
    /// The gauge for a probe, added if it is new, with the reading that it had under the previous rules.
    pub fn add(&mut self, source: Name, probe: Probe, previous: &Self) -> usize {
        *self.index.entry(source.clone()).or_default().entry(probe).or_insert_with_key(|probe| {
            let old = previous.index.get(&source).and_then(|probes| probes.get(probe)).map(|&at| &previous.gauges[at]);
            let reading = old.map_or_else(|| Reading::Unknown(NOT_READ.clone()), |old| old.reading.clone());
            let fresh_until = old.map_or(Time::NEVER, |old| old.fresh_until);
            let has_counters = matches!(probe, Probe::Queue(queue) if queue.counters);
            self.gauges.push(Gauge { source, has_counters, reading, fresh_until });
            self.gauges.len() - 1
        })
    }

    pub fn get(&self, gauge: usize) -> &Gauge {
        &self.gauges[gauge]
    }

    pub fn probes(&self) -> BTreeMap<Name, Vec<Probe>> {
        let sorted = |probes: &HashMap<Probe, usize>| {
            let mut probes: Vec<_> = probes.keys().cloned().collect();
            probes.sort();
            probes
        };
        self.index.iter().map(|(source, probes)| (source.clone(), sorted(probes))).collect()
    }

    /// Returns whether some pattern now matches other queues than before.
    pub fn record(&mut self, sweep: Sweep, now: Time) -> bool {
        let Some(index) = self.index.get(&sweep.source) else { return false };
        let mut matches_changed = false;
        for (probe, reading) in sweep.readings {
            let Some(&at) = index.get(&probe) else { continue };
            let fresh = Gauge {
                source: sweep.source.clone(),
                has_counters: self.gauges[at].has_counters,
                reading: checked(reading),
                fresh_until: now + sweep.fresh_for,
            };
            matches_changed |= !fresh.matches().eq(self.gauges[at].matches());
            self.gauges[at] = fresh;
        }
        matches_changed
    }
}

impl Gauge {
    /// The queues that a pattern matched when it was last read, however long ago.
    pub fn matches(&self) -> impl Iterator<Item = &Name> {
        let matches = if let Reading::Matches(matches) = &self.reading { matches.as_slice() } else { &[] };
        matches.iter().map(|(name, _)| name)
    }

    pub fn fresh_until(&self) -> Time {
        self.fresh_until
    }

    pub fn reading(&self, now: Time) -> Result<&Reading, &Unknown> {
        match &self.reading {
            Reading::Unknown(unknown) if unknown.kind == UnknownKind::Failed || now < self.fresh_until => Err(unknown),
            _ if now >= self.fresh_until => Err(&STALE),
            reading => Ok(reading),
        }
    }

    /// The depth of a named queue, or of the match at `position`.
    pub fn depth(&self, position: Option<usize>, now: Time) -> Result<&Depth, &Unknown> {
        match (self.reading(now)?, position) {
            (Reading::Queue(depth), None) => Ok(depth),
            (Reading::Matches(matches), Some(at)) => matches.get(at).map_or(Err(&STALE), |(_, depth)| depth.as_ref()),
            _ => Err(&WRONG_KIND),
        }
    }

    pub fn value(&self, empty: Empty, now: Time) -> Result<f64, &Unknown> {
        match self.reading(now) {
            Ok(Reading::Value(value)) => Ok(*value),
            Ok(_) => Err(&WRONG_KIND),
            Err(unknown) if unknown.is_zero_under(empty) => Ok(0.0),
            Err(unknown) => Err(unknown),
        }
    }
}

fn checked(reading: Reading) -> Reading {
    match reading {
        Reading::Queue(depth) => checked_depth(depth).map_or_else(Reading::Unknown, Reading::Queue),
        Reading::Matches(matches) => {
            let mut matches: Vec<_> =
                matches.into_iter().map(|(name, depth)| (name, depth.and_then(checked_depth))).collect();
            matches.sort_by(|a, b| a.0.cmp(&b.0));
            Reading::Matches(matches)
        }
        Reading::Value(value) if !value.is_finite() => {
            Reading::Unknown(Unknown::not_finite(format!("its value is {value}")))
        }
        other => other,
    }
}

fn checked_depth(depth: Depth) -> Result<Depth, Unknown> {
    let in_flight = if let InFlight::Counted(count) = depth.in_flight { count } else { 0.0 };
    let counts = [depth.ready, in_flight, depth.deferred.unwrap_or(0.0)];
    match counts.into_iter().find(|count| !(0.0..1e18).contains(count)) {
        Some(count) => Err(Unknown::failed(format!("{count:?} is not a count of messages"))),
        None => Ok(depth),
    }
}
