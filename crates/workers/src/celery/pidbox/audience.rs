//! How a broadcast says whom it asks, in a length that does not grow with the fleet.
//!
//! A long list of names gives way to a pattern. That may match other workers too, whose answers are dropped. It
//! excludes workers for which answering is costly, and those that we never ask, whose cost we do not know.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use tidegate_core::Name;
use tokio::time::Instant;

use super::pattern;
use crate::celery::pings::{LONGEST_NAME, MOST_NODES, REMEMBERED};

/// In bytes, for a list or a pattern.
const LONGEST_ADDRESSING: usize = 256;

/// The workers that have lately answered anything.
#[derive(Default)]
pub(super) struct Audience {
    workers: BTreeMap<Name, Worker>,
}

struct Worker {
    heard: Instant,
    asked: Option<Instant>,
    excluded_until: Instant,
}

impl Worker {
    fn may_match_needlessly(&self, now: Instant) -> bool {
        self.excluded_until <= now && self.asked.is_some_and(|asked| now - asked < REMEMBERED)
    }
}

impl Audience {
    pub fn hear(&mut self, node: &Name, was_asked: bool, now: Instant) {
        if self.workers.len() >= MOST_NODES {
            self.forget_the_silent(now);
        }
        if self.workers.len() >= MOST_NODES || node.len() > LONGEST_NAME {
            return;
        }
        let worker =
            self.workers.entry(node.clone()).or_insert(Worker { heard: now, asked: None, excluded_until: now });
        worker.heard = now;
        if was_asked {
            worker.asked = Some(now);
        }
    }

    /// Until then, only a question that is meant for this worker reaches it.
    pub fn exclude_from_patterns(&mut self, node: &str, until: Instant) {
        if let Some(worker) = self.workers.get_mut(node) {
            worker.excluded_until = worker.excluded_until.max(until);
        }
    }

    pub fn forget_the_silent(&mut self, now: Instant) {
        self.workers.retain(|_, worker| now - worker.heard < REMEMBERED);
    }

    /// The most exact pattern that is short, or else the shortest. `None` if the names are short themselves.
    pub fn pattern(&self, nodes: &[Name], now: Instant) -> Option<String> {
        if nodes.len() == 1 || nodes.iter().map(|node| node.len() + 3).sum::<usize>() <= LONGEST_ADDRESSING {
            return None;
        }
        let wanted: Vec<&str> = nodes.iter().map(|node| &**node).collect();
        let is_wanted: HashSet<_> = wanted.iter().copied().collect();
        let others = || self.workers.iter().filter(|(node, _)| !is_wanted.contains(&***node));
        let all_others: Vec<&str> = others().map(|(node, _)| &**node).collect();
        // A worker that has never answered may be of another workload, so whole names of workloads are best.
        for least in [without_last_part, |_: &str| 0] {
            let exact = pattern::matching(&wanted, &all_others, least);
            if exact.len() <= LONGEST_ADDRESSING {
                return Some(exact);
            }
        }
        let excluded = others().filter(|(_, worker)| !worker.may_match_needlessly(now));
        Some(pattern::matching(&wanted, &excluded.map(|(node, _)| &**node).collect::<Vec<_>>(), |_| 0))
    }
}

/// The length of `celery@mailer-5d4f8-` in `celery@mailer-5d4f8-x7k2p`.
fn without_last_part(node: &str) -> usize {
    node.trim_end_matches(|character| character != '-').chars().count()
}

/// How long a worker is excluded after an answer of this size. Long lists stall it while it writes them.
pub(super) fn exclusion_after(answer: usize) -> Duration {
    if answer > 32 << 10 { Duration::from_secs(60) } else { Duration::ZERO }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fleet(workload: &str, size: u32) -> Vec<Name> {
        (0..size).map(|number| format!("celery@{workload}-{number:04}").into()).collect()
    }

    #[test]
    fn a_pattern_widens_only_when_it_must_and_never_to_workers_that_are_spared() {
        let (mut audience, now) = (Audience::default(), Instant::now());
        let mailers = fleet("mail", 1000);
        mailers.iter().for_each(|node| audience.hear(node, true, now));
        fleet("maps", 10).iter().for_each(|node| audience.hear(node, false, now));
        assert_eq!(audience.pattern(&mailers[..3], now), None);
        assert_eq!(audience.pattern(&mailers, now).unwrap(), "celery@mail-");
        assert_eq!(audience.pattern(&mailers[..200], now).unwrap(), "celery@mail-0(0|1)");

        let every_other: Vec<_> = mailers.iter().step_by(2).cloned().collect();
        assert_eq!(audience.pattern(&every_other, now).unwrap(), "celery@mai");
        let later = now + Duration::from_secs(15);
        audience.exclude_from_patterns(&mailers[1], later);
        let around_it = "celery@mail-0(0(0(0|2|4|6|8)|1|2|3|4|5|6|7|8|9)|1|2|3|4|5|6|7|8|9)";
        assert_eq!(audience.pattern(&every_other, now).unwrap(), around_it);
        assert_eq!(audience.pattern(&every_other, later).unwrap(), "celery@mai");
    }
}
