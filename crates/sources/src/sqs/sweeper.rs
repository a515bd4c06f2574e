//! One sweep: finds the queues that the probes mean, and reads each of them once.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, StreamExt};
use tidegate_core::Name;
use tidegate_core::reading::{Depth, Probe, QueueProbe, Reading, Unknown, UnknownKind, matches_pattern};
use tidegate_core::rule::QueueSelector;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::api::{Api, QUEUES_PER_PAGE, Round};
use super::names::Naming;
use super::settling::Settling;
use crate::source::Metering;
use crate::trouble::{Trouble, check_source_answered};
use crate::{Advice, Failure, Link, Source};

/// Also the most connections.
const REQUESTS_AT_ONCE: usize = 16;
const LIST_EVERY: Duration = Duration::from_secs(10);

pub struct Sqs {
    api: Api,
    naming: Naming,
    poll: Duration,
    zero_after: Duration,
    memory: Mutex<SweepMemory>,
    /// In the last sweep.
    queues_read: AtomicUsize,
    pages_listed: AtomicUsize,
}

/// Holds only what the last sweep used.
#[derive(Default)]
struct SweepMemory {
    /// By their names in SQS.
    queues: BTreeMap<String, Queue>,
    /// By what the names start with.
    listings: HashMap<String, Listing>,
}

#[derive(Default)]
struct Queue {
    url: Option<String>,
    settling: Settling,
}

struct Listing {
    at: Instant,
    urls: Result<Vec<String>, Trouble>,
}

/// The queues of one probe: the rule's name for each, and SQS's.
type Selection = Result<Vec<(Name, String)>, Unknown>;

impl Source for Sqs {
    fn read<'a>(&'a self, probes: &'a [Probe]) -> BoxFuture<'a, Result<Vec<Reading>, Failure>> {
        self.sweep(probes).boxed()
    }

    /// Opening makes no request, so this is what shows whether the login works.
    fn advise<'a>(&'a self, probes: &'a [Probe]) -> BoxFuture<'a, Result<Vec<Advice>, Failure>> {
        let advise = async move {
            let readings = self.sweep(probes).await?;
            let patterns = probes.iter().zip(readings).filter_map(|(probe, reading)| match reading {
                Reading::Matches(matches) if matches.is_empty() => pattern_of(probe),
                _ => None,
            });
            let advice = patterns.map(|pattern| Advice {
                code: "no_match",
                queue: None,
                text: format!("no queue in SQS fits the pattern {pattern:?}"),
                fix: "write it as SQS has the names, after `queue_name_prefix`; Kombu makes a dash of each dot".into(),
            });
            Ok(advice.collect())
        };
        advise.boxed()
    }

    fn metering(&self) -> Option<Metering> {
        let listing_share = self.poll.div_duration_f64(LIST_EVERY).min(1.0);
        let requests = self.queues_read.load(Relaxed) as f64 + self.pages_listed.load(Relaxed) as f64 * listing_share;
        Some(Metering { interval: self.poll, requests_per_sweep: requests })
    }
}

impl Sqs {
    pub fn new(api: Api, naming: Naming, poll: Duration, zero_after: Duration) -> Self {
        Self { api, naming, poll, zero_after, memory: Mutex::default(), queues_read: 0.into(), pages_listed: 0.into() }
    }

    async fn sweep(&self, probes: &[Probe]) -> Result<Vec<Reading>, Failure> {
        let (memory, until) = (&mut *self.memory.lock().await, Instant::now() + Link::time_to_ask(probes));
        let credentials = self.api.credentials().await?;
        let round = self.api.round(&credentials, until);
        self.list(memory, probes, round).await;
        let mut before = std::mem::take(&mut memory.queues);
        let selections: Vec<_> = probes.iter().map(|probe| self.select(probe, memory, &mut before)).collect();

        let reads: Vec<_> = memory.queues.iter_mut().map(|(name, queue)| self.depth(name, queue, round)).collect();
        let depths: Vec<_> = stream::iter(reads).buffered(REQUESTS_AT_ONCE).collect().await;
        self.queues_read.store(depths.len(), Relaxed);
        let of_listings = memory.listings.values().map(|listing| listing.urls.as_ref().err());
        // A listing that is merely remembered says nothing of whether SQS answers now.
        let of_listings = of_listings.filter(Option::is_some);
        check_source_answered(depths.iter().map(|depth| depth.as_ref().err()).chain(of_listings))?;

        let depths: HashMap<_, _> = memory.queues.keys().zip(depths).collect();
        Ok(probes.iter().zip(selections).map(|(probe, selection)| reading(probe, selection, &depths)).collect())
    }

    async fn list(&self, memory: &mut SweepMemory, probes: &[Probe], round: Round<'_>) {
        let mut before = std::mem::take(&mut memory.listings);
        let mut due = Vec::new();
        for start in probes.iter().filter_map(pattern_of).map(|pattern| self.naming.start_of(pattern)) {
            match before.remove(&start) {
                Some(listing) if listing.at.elapsed() < LIST_EVERY => drop(memory.listings.insert(start, listing)),
                _ if memory.listings.contains_key(&start) || due.contains(&start) => {}
                _ => due.push(start),
            }
        }
        let requests: Vec<_> = due.iter().map(|start| round.list(start)).collect();
        let listed: Vec<_> = stream::iter(requests).buffered(REQUESTS_AT_ONCE).collect().await;
        let at = Instant::now();
        memory.listings.extend(due.into_iter().zip(listed.into_iter().map(|urls| Listing { at, urls })));
        let pages = |listing: &Listing| listing.urls.as_ref().map_or(0, Vec::len) / QUEUES_PER_PAGE + 1;
        self.pages_listed.store(memory.listings.values().map(pages).sum(), Relaxed);
    }

    /// Also brings each of its queues into the memory.
    fn select(&self, probe: &Probe, memory: &mut SweepMemory, before: &mut BTreeMap<String, Queue>) -> Selection {
        let Probe::Queue(QueueProbe { selector, .. }) = probe else {
            return Err(Unknown::failed("an SQS source has queues, and runs no queries"));
        };
        let mut keep = |in_sqs: &str, url: Option<&String>| {
            let queue = memory.queues.entry(in_sqs.into()).or_insert_with(|| before.remove(in_sqs).unwrap_or_default());
            queue.url = queue.url.take().or_else(|| url.cloned());
            in_sqs.to_owned()
        };
        let pattern = match selector {
            QueueSelector::Name(name) => return Ok(vec![(name.clone(), keep(&self.naming.in_sqs(name), None))]),
            QueueSelector::Pattern(pattern) => pattern,
        };
        let listing = memory.listings.get(&self.naming.start_of(pattern)).map(|listing| &listing.urls);
        let (urls, fits) = (listing.map(Result::as_ref).transpose().map_err(Trouble::clone)?, matches_pattern(pattern));
        let matches = urls.into_iter().flatten().filter_map(|url| {
            let in_sqs = url.rsplit('/').next()?;
            let name = self.naming.without_prefix(in_sqs).filter(|name| fits(name))?;
            Some((name.into(), keep(in_sqs, Some(url))))
        });
        Ok(matches.collect())
    }

    async fn depth(&self, name: &str, queue: &mut Queue, round: Round<'_>) -> Result<Depth, Trouble> {
        let url = match &queue.url {
            Some(url) => url,
            None => queue.url.insert(round.url_of(name).await?),
        };
        let (visible, not_visible) = round.counts(name, url).await?;
        Ok(queue.settling.depth(visible, not_visible, self.zero_after, Instant::now()))
    }
}

fn pattern_of(probe: &Probe) -> Option<&Name> {
    match probe {
        Probe::Queue(QueueProbe { selector: QueueSelector::Pattern(pattern), .. }) => Some(pattern),
        _ => None,
    }
}

fn reading(probe: &Probe, selection: Selection, depths: &HashMap<&String, Result<Depth, Trouble>>) -> Reading {
    let selected = match selection {
        Ok(selected) => selected.into_iter(),
        Err(unknown) => return Reading::Unknown(unknown),
    };
    let mut read =
        selected.filter_map(|(name, in_sqs)| Some((name, depths.get(&in_sqs)?.clone().map_err(Unknown::from))));
    if pattern_of(probe).is_some() {
        // A queue that was deleted is still listed for a while.
        let is_gone =
            |depth: &Result<Depth, Unknown>| depth.as_ref().is_err_and(|why| why.kind == UnknownKind::Missing);
        return Reading::Matches(read.filter(|(_, depth)| !is_gone(depth)).collect());
    }
    let depth = read.next().map_or_else(|| Err(Unknown::failed("the queue was not asked")), |(_, depth)| depth);
    depth.map_or_else(Reading::Unknown, Reading::Queue)
}
