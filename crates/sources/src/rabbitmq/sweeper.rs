//! One sweep: what to declare, what to wait for, and each probe's answer.

use std::time::Duration;

use tidegate_connect::amqp::Counter;
use tidegate_connect::amqp::wire::WireError;
use tidegate_core::Name;
use tidegate_core::reading::{Depth, Probe, Reading, Unknown, UnknownKind};
use tidegate_core::rule::{QueueSelector, RateQuery};
use tokio::time::Instant;

use super::census::{Census, CensusTaker, StandIn};
use super::ledger::Ledger;
use super::lost_nodes::LostNodes;
use super::management::{Management, QueueType};
use super::statistics::{Statistics, needs_the_api};
use super::wanted::Wanted;

/// The first declares wait this long for the first census, which says which queues are down.
const WAIT_BEFORE_DECLARING: Duration = Duration::from_secs(1);
/// The first sweep may be the only one, so it waits for the API until it is this old. That leaves it within its deadline.
const FIRST_WAIT: Duration = Duration::from_millis(3_500);
/// Shorter after a lost connection, since readings have already been missing for a while.
const FIRST_WAIT_AFTER_A_LOSS: Duration = Duration::from_millis(1_500);
/// Declares that silent queues held up are sent again until the sweep is this old.
const TIME_FOR_DECLARES: Duration = Duration::from_secs(3);
/// A census in between may say that their node is down, and so spare the broker hundreds that cannot be answered.
const WAIT_BETWEEN_DECLARES: Duration = Duration::from_millis(300);
/// More quorum queues than this are left to the census, since declaring them would slow every sweep to many seconds.
const MOST_MATCHES_DECLARED: usize = 2_000;

pub struct Sweeper {
    census: CensusTaker,
    /// Only while there is no census.
    stand_in: Option<StandIn>,
    statistics: Statistics,
    ledger: Ledger,
    first_wait: Duration,
}

impl Sweeper {
    pub fn new(management: &Management) -> Self {
        let (census, statistics) = (CensusTaker::new(management.clone()), Statistics::new(management.clone()));
        Self { census, stand_in: None, statistics, ledger: Ledger::default(), first_wait: FIRST_WAIT }
    }

    /// After a lost connection, when what the API last said may be of any age.
    pub fn start_over(&mut self, management: &Management) {
        self.census.start_over(management.clone());
        self.stand_in = None;
        self.statistics = Statistics::new(management.clone());
        self.first_wait = FIRST_WAIT_AFTER_A_LOSS;
    }

    pub async fn sweep(
        &mut self,
        counter: &mut Counter,
        probes: &[Probe],
        started: Instant,
    ) -> Result<Vec<Reading>, WireError> {
        let time_until = |age: Duration| age.saturating_sub(started.elapsed());
        let wanted = Wanted::by(probes);
        let is_first_census = self.census.prepare(&wanted.counts).await;
        if is_first_census {
            self.census.collect(WAIT_BEFORE_DECLARING.min(time_until(self.first_wait))).await;
        }
        loop {
            let counts_changed = self.declare(counter, &wanted).await?;
            self.census.refresh(&wanted.counts, counts_changed || counter.was_held_up()).await;
            if !counter.was_held_up() || started.elapsed() >= TIME_FOR_DECLARES {
                break;
            }
            self.census.collect(WAIT_BETWEEN_DECLARES).await;
        }

        let vhost_size = self.census.last_listing().map_or(0, |listing| listing.queues.len());
        if self.statistics.refresh(&wanted, vhost_size).await {
            self.statistics.collect(time_until(self.first_wait)).await;
        }
        if is_first_census {
            let patience = if self.census.latest().is_ok() { Duration::ZERO } else { time_until(self.first_wait) };
            self.census.collect(patience).await;
        }
        self.refresh_stand_in(&wanted).await;
        Ok(probes.iter().map(|probe| self.answer(probe).unwrap_or_else(Reading::Unknown)).collect())
    }

    /// Returns whether any count changed.
    async fn declare(&mut self, counter: &mut Counter, wanted: &Wanted) -> Result<bool, WireError> {
        let matched = self.matches_to_declare(wanted);
        let listing = self.census.last_listing();
        let lost = listing.as_deref().map(|listing| LostNodes::by(self.ledger.silent(), listing)).unwrap_or_default();
        let names = wanted.counts.names.iter().chain(&matched).filter(|name| lost.is_worth_asking(name));
        let census = self.census.latest().ok().or_else(|| self.stand_in.as_ref()?.latest());
        let due = self.ledger.due(names, census, Instant::now());
        let answers = counter.declare(&due).await?;
        Ok(self.ledger.record(due.iter().zip(answers), Instant::now()))
    }

    async fn refresh_stand_in(&mut self, wanted: &Wanted) {
        let (Err(_), Some(listing)) = (self.census.latest(), self.census.last_listing()) else {
            self.stand_in = None;
            return;
        };
        let matched = self.matches_to_declare(wanted);
        let names = wanted.counts.names.iter().chain(&matched);
        let answering: Vec<_> = names.filter(|name| self.ledger.has_answered(name)).collect();
        let stand_in = self.stand_in.get_or_insert_with(|| StandIn::new(self.census.management()));
        stand_in.refresh(answering.into_iter(), &listing).await;
    }

    /// Classic queues that only a pattern names are left to the census while there is one, since it is live for them.
    /// Declaring would keep those with `x-expires` alive for ever.
    fn matches_to_declare(&self, wanted: &Wanted) -> Vec<Name> {
        let matched = |listing: &Census, only: Option<QueueType>| {
            let queues = wanted.counts.patterns.iter().flat_map(|pattern| listing.matches(pattern));
            let queues = queues.filter(|queue| only.is_none_or(|kind| queue.kind == kind));
            queues.map(|queue| queue.name.clone()).collect::<Vec<_>>()
        };
        let Ok(census) = self.census.latest() else {
            return self.census.last_listing().map(|listing| matched(&listing, None)).unwrap_or_default();
        };
        let quorum_queues = matched(census, Some(QueueType::Quorum));
        if quorum_queues.len() <= MOST_MATCHES_DECLARED { quorum_queues } else { Vec::new() }
    }

    fn answer(&self, probe: &Probe) -> Result<Reading, Unknown> {
        match probe {
            Probe::Queue(queue) => match &queue.selector {
                QueueSelector::Name(name) => self.depth(name).map(Reading::Queue),
                QueueSelector::Pattern(pattern) => self.matches(pattern),
            },
            Probe::Query(query) => self.rate(query).map(Reading::Value),
        }
    }

    fn depth(&self, queue: &str) -> Result<Depth, Unknown> {
        let census = self.census.latest().ok().or_else(|| self.stand_in.as_ref()?.latest());
        let depth = self.ledger.depth(queue, census, Instant::now())?;
        Ok(Depth { finished: self.statistics.acknowledged(queue), ..depth })
    }

    fn matches(&self, pattern: &Name) -> Result<Reading, Unknown> {
        let depths = |listing: &Census| {
            listing.matches(pattern).map(|queue| (queue.name.clone(), self.depth(&queue.name))).collect::<Vec<_>>()
        };
        let cannot_list = match self.census.latest() {
            Ok(census) => return Ok(Reading::Matches(depths(census))),
            Err(cause) => Unknown::failed(format!("a pattern needs RabbitMQ's management API: {cause}")),
        };
        // The queues that it last matched can still grow a consumer. One unknown match stands for any new ones, and
        // keeps it from shrinking.
        let Some(listing) = self.census.last_listing() else { return Err(cannot_list) };
        let mut known = depths(&listing);
        known.retain(|(name, depth)| {
            let is_deleted = depth.as_ref().is_err_and(|unknown| unknown.kind == UnknownKind::Missing);
            !is_deleted && name != pattern
        });
        known.push((pattern.clone(), Err(cannot_list)));
        Ok(Reading::Matches(known))
    }

    fn rate(&self, query: &str) -> Result<f64, Unknown> {
        let Some(RateQuery { rate, queues }) = RateQuery::parse(query) else {
            return Err(Unknown::failed(format!("RabbitMQ gives only message rates; {}", RateQuery::HOW_TO_WRITE)));
        };
        let census = self.census.latest().map_err(needs_the_api)?;
        let queues: Vec<_> = match &queues {
            QueueSelector::Pattern(pattern) => census.matches(pattern).collect(),
            QueueSelector::Name(name) => match census.queues.get(name) {
                Some(queue) => vec![queue],
                None => {
                    let not_listed = || Unknown::failed(format!("RabbitMQ has not listed queue `{name}` yet"));
                    return Err(self.depth(name).err().unwrap_or_else(not_listed));
                }
            },
        };
        // The statistics show a queue that is down as an idle one.
        if let Some(unknown) = queues.iter().find_map(|queue| queue.unavailable()) {
            return Err(unknown);
        }
        self.statistics.rate(rate, queues.iter().map(|queue| &queue.name))
    }
}
