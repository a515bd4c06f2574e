//! One reading of every group, in a number of round trips that does not grow with the groups or topics.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_protocol::messages::{GroupId, TopicName};
use kafka_protocol::protocol::StrBytes;
use tidegate_core::reading::{Probe, QueueProbe, Reading, Unknown, matches_pattern};
use tidegate_core::rule::{OffsetReset, QueueSelector};
use tokio::time::Instant;

use super::brokers::Brokers;
use super::error::Error;
use super::lag::{Position, depth};
use super::markers::Markers;
use super::offsets::{Bounds, Commits, LOG_END, LOG_START, Wanted};
use super::routes::{Partition, Routes, Scope};

/// New topics and partitions are seen within this time.
const ROUTES_LAST: Duration = Duration::from_secs(5);
/// A lasting fault has the routes looked up no more often than this.
const SHORTEST_REROUTE_GAP: Duration = Duration::from_millis(500);

pub(super) struct Cluster {
    pub brokers: Brokers,
    routes: Routes,
    markers: Markers,
    routed: Option<(Instant, Scope)>,
}

/// One group on one topic. A pattern has several.
struct Subscription {
    probe: usize,
    group: GroupId,
    topic: TopicName,
    reset: OffsetReset,
}

type Positions = Result<Vec<(Partition, Position)>, Error>;

impl Cluster {
    pub fn new(brokers: Brokers) -> Self {
        Self { brokers, routes: Routes::default(), markers: Markers::default(), routed: None }
    }

    pub async fn read(&mut self, probes: &[Probe]) -> Result<Vec<Reading>, Error> {
        self.brokers.begin_sweep();
        let scope = scope(probes);
        if !self.routed.as_ref().is_some_and(|(at, known)| *known == scope && at.elapsed() < ROUTES_LAST) {
            self.reroute(&scope).await?;
        }
        let mut standings = self.measure(probes).await?;
        let routes_may_be_stale =
            standings.iter().any(|(_, standing)| standing.as_ref().is_err_and(Error::suggests_stale_routes));
        if routes_may_be_stale && self.routed.as_ref().is_some_and(|(at, _)| at.elapsed() >= SHORTEST_REROUTE_GAP) {
            self.reroute(&scope).await?;
            standings = self.measure(probes).await?;
        }
        let positions = standings.iter_mut().flat_map(|(_, standing)| standing.iter_mut().flatten());
        let positions = positions.map(|(partition, position)| (partition.clone(), position)).collect();
        self.markers.discount(&mut self.brokers, &self.routes, positions).await;
        Ok(readings(probes, standings))
    }

    pub async fn reroute(&mut self, scope: &Scope) -> Result<(), Error> {
        self.routes.find_leaders(&mut self.brokers, scope).await?;
        self.routed = Some((Instant::now(), scope.clone()));
        Ok(())
    }

    /// Starts, commits and ends only grow. They are read in that order, so that no commit seems to be outside its log.
    async fn measure(&mut self, probes: &[Probe]) -> Result<Vec<(Subscription, Positions)>, Error> {
        let subscriptions = self.subscriptions(probes);
        let mut wanted = Wanted::new();
        for Subscription { group, topic, .. } in &subscriptions {
            if let Ok(partitions) = self.routes.partitions(topic) {
                wanted.entry(group.clone()).or_default().extend(partitions);
            }
        }
        self.routes.find_coordinators(&mut self.brokers, &wanted.keys().collect()).await?;
        let starts = Bounds::read(&mut self.brokers, &self.routes, &wanted, LOG_START).await;
        let commits = Commits::read(&mut self.brokers, &mut self.routes, &wanted).await;
        let ends = Bounds::read(&mut self.brokers, &self.routes, &wanted, LOG_END).await;

        let standing = |Subscription { group, topic, reset, .. }: &Subscription| -> Positions {
            let position = |partition| {
                let commit = commits.get(group, &partition)?;
                let log = starts.get(&self.routes, &partition)?..ends.get(&self.routes, &partition)?;
                Ok((partition, Position::new(commit, log, *reset)))
            };
            self.routes.partitions(topic)?.into_iter().map(position).collect()
        };
        let standings: Vec<_> = subscriptions.iter().map(standing).collect();
        Ok(subscriptions.into_iter().zip(standings).collect())
    }

    fn subscriptions(&self, probes: &[Probe]) -> Vec<Subscription> {
        let mut subscriptions = Vec::new();
        for (probe, asked) in probes.iter().enumerate() {
            let Probe::Queue(QueueProbe { selector, group: Some(group), offset_reset, .. }) = asked else { continue };
            let topics = match selector {
                QueueSelector::Name(name) => vec![TopicName(text(name))],
                QueueSelector::Pattern(pattern) => {
                    let fits = matches_pattern(pattern);
                    self.routes.topics().filter(|topic| fits(topic)).cloned().collect()
                }
            };
            let (group, reset) = (GroupId(text(group)), offset_reset.unwrap_or(OffsetReset::Latest));
            let subscribe = |topic| Subscription { probe, group: group.clone(), topic, reset };
            subscriptions.extend(topics.into_iter().map(subscribe));
        }
        subscriptions
    }
}

fn scope(probes: &[Probe]) -> Scope {
    let mut names = BTreeSet::new();
    for probe in probes {
        match probe {
            Probe::Queue(QueueProbe { selector: QueueSelector::Name(name), .. }) => names.insert(TopicName(text(name))),
            Probe::Queue(_) => return Scope::All,
            Probe::Query(_) => continue,
        };
    }
    Scope::Named(names)
}

fn readings(probes: &[Probe], standings: Vec<(Subscription, Positions)>) -> Vec<Reading> {
    let unanswered = |probe: &Probe| match probe {
        Probe::Queue(QueueProbe { selector: QueueSelector::Pattern(_), group: Some(_), .. }) => {
            Reading::Matches(vec![])
        }
        _ => Reading::Unknown(Unknown::failed("Kafka is read by topic and consumer group; give the queue a `group`")),
    };
    let mut readings: Vec<_> = probes.iter().map(unanswered).collect();
    for (Subscription { probe, topic, reset, .. }, standing) in standings {
        let positions = standing.map(|all| all.into_iter().map(|(_, position)| position).collect::<Vec<_>>());
        let depth = positions.map(|positions| depth(&positions, reset)).map_err(Unknown::from);
        match &mut readings[probe] {
            Reading::Matches(topics) => topics.push((topic.as_str().into(), depth)),
            named => *named = depth.map_or_else(Reading::Unknown, Reading::Queue),
        }
    }
    readings
}

fn text(name: &str) -> StrBytes {
    StrBytes::from_string(name.into())
}
