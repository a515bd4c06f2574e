//! Who has answered the roll call, the one message that goes to every worker.

use std::collections::HashMap;
use std::time::Duration;

use tidegate_core::Name;
use tokio::time::Instant;

pub(super) const MOST_NODES: usize = 100_000;
pub(super) const LONGEST_NAME: usize = 1024;
pub(super) const REMEMBERED: Duration = Duration::from_secs(180);

#[derive(Default)]
pub(super) struct Pings {
    round: u64,
    /// How many answers the latest round has had.
    answers: u32,
    /// How many the round before it had.
    earlier_answers: u32,
    /// How many workers the latest round reached, where the broker says.
    pub listeners: Option<u32>,
    /// How many mailboxes there were, when they were last listed in place of a round.
    pub listed: usize,
    nodes: usize,
    by_host: HashMap<Name, HashMap<Name, PingAnswers>>,
}

struct PingAnswers {
    at: Instant,
    round: u64,
    /// The last round in which the name answered twice.
    twice: Option<u64>,
}

/// The part of a node's name that is, by default, the name of its pod.
pub(super) fn host(node: &str) -> &str {
    node.rsplit_once('@').map_or("", |(_, host)| host)
}

impl Pings {
    pub fn begin_round(&mut self) -> u64 {
        self.by_host.retain(|_, nodes| {
            nodes.retain(|_, heard| heard.at.elapsed() < REMEMBERED);
            !nodes.is_empty()
        });
        self.nodes = self.by_host.values().map(HashMap::len).sum();
        self.earlier_answers = std::mem::take(&mut self.answers);
        self.listeners = None;
        self.round += 1;
        self.round
    }

    /// An answer to an old round counts too: that is how a solo worker shows itself when its task ends.
    pub fn hear(&mut self, node: Name, round: u64) {
        if round > self.round || self.nodes >= MOST_NODES || node.len() > LONGEST_NAME {
            return;
        }
        self.answers = self.answers.saturating_add(u32::from(round == self.round));
        let at = Instant::now();
        let nodes = self.by_host.entry(host(&node).into()).or_default();
        if let Some(heard) = nodes.get_mut(&node) {
            let twice = if heard.round == round { Some(round) } else { heard.twice };
            *heard = PingAnswers { at, round: heard.round.max(round), twice };
        } else {
            nodes.insert(node, PingAnswers { at, round, twice: None });
            self.nodes += 1;
        }
    }

    pub fn heard_on(&self, host: &str, since: Instant) -> Vec<Name> {
        let nodes = self.by_host.get(host).into_iter().flatten();
        nodes.filter(|(_, heard)| heard.at >= since).map(|(node, _)| node.clone()).collect()
    }

    /// Holds until the name has answered a whole round alone, since the second answer to a round may be on its way.
    pub fn is_duplicate(&self, node: &str) -> bool {
        let heard = self.by_host.get(host(node)).and_then(|nodes| nodes.get(node));
        heard.is_some_and(|heard| heard.twice.is_some_and(|twice| heard.round <= twice + 1))
    }

    pub fn everyone_answered(&self) -> bool {
        self.listeners.is_some_and(|listeners| self.answers >= listeners)
    }

    /// The least time between two rounds. It keeps their answers below 500 a second, up to 1,000 workers.
    pub fn gap(&self) -> Duration {
        let workers = self.answers.max(self.earlier_answers).max(self.listed.try_into().unwrap_or(u32::MAX));
        (Duration::from_millis(2) * workers).clamp(Duration::from_millis(500), Duration::from_secs(2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_answers_twice_is_doubted_until_it_has_answered_a_whole_round_alone() {
        let mut pings = Pings::default();
        let mut round = |answers: usize| {
            let round = pings.begin_round();
            (0..answers).for_each(|_| pings.hear("celery@a".into(), round));
            pings.is_duplicate("celery@a")
        };
        assert_eq!([1, 2, 1, 1].map(&mut round), [false, true, true, false]);
    }

    #[test]
    fn an_answer_to_a_round_that_was_never_called_hides_no_duplicate_name() {
        let mut pings = Pings::default();
        let round = pings.begin_round();
        for round in [u64::MAX, round, round] {
            pings.hear("celery@a".into(), round);
        }
        assert!(pings.is_duplicate("celery@a"));
    }

    #[test]
    fn a_host_is_matched_whole() {
        let (mut pings, since) = (Pings::default(), Instant::now());
        for node in ["celery@web-1", "celery@my-web-1", "celery@web-10", "web-1"] {
            pings.hear(node.into(), 0);
        }
        assert_eq!(pings.heard_on("web-1", since), [Name::from("celery@web-1")]);
    }
}
