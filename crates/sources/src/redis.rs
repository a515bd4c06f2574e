//! Redis and Valkey. The URL's `layout` says which keys make a queue. Celery's, lists and streams are here, and the
//! other frameworks' in [`tidegate_frameworks`].
//!
//! Redis serves one command at a time, so only short, read-only commands are sent, many to a round trip: no script,
//! and no `KEYS`. Which server has a key is the business of [`Keyspace`], so every layout works under Sentinel and in a
//! Cluster.

mod deferred;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzz;
mod listing;
mod lists;
mod near_match;
mod streams;
mod task;
mod unacked;

use std::time::Duration;

use futures::future::BoxFuture;
pub use tidegate_connect::redis::{Connection, connect, subscriber};
use tidegate_connect::redis::{Keys, Keyspace, Layout, Options, SCHEMES, Standing};
use tidegate_core::Name;
use tidegate_core::reading::{Abilities, Depth, Probe, QueueProbe, Reading, Unknown, matches_pattern};
use tidegate_core::rule::QueueSelector;
use tidegate_frameworks::{self as frameworks, Counter, Framework, Wanted};
use tokio::sync::Mutex;
use tokio::time::Instant;

use self::listing::Listing;
use self::lists::Celery;
use crate::{Access, Address, Advice, DEADLINE, Failure, Source, SourceConfig};

/// The steps' own limits add up to more than the deadline, and a sweep that times out drops the reader and its caches.
const TIME_PER_SWEEP: Duration = DEADLINE.saturating_sub(Duration::from_millis(1500));

const NO_CONTROL_IN_A_CLUSTER: &str = "Celery does not run on a Redis Cluster, which can only be counted";

pub(crate) struct RedisConfig {
    layout: Layout,
    is_cluster: bool,
}

impl SourceConfig for RedisConfig {
    const NAME: &str = "redis";
    const SCHEMES: &[&str] = SCHEMES;
    const FASTEST: Duration = Duration::from_millis(100);
    type Keys = Keys;

    fn parse(urls: &[Address], keys: Keys) -> Result<Self, String> {
        let Options { layout, servers, framework_prefix, .. } = Options::of(urls)?;
        if framework_prefix.is_some() && Framework::of(layout).is_none() {
            return Err(format!("the layout {} has no `prefix`; use `global_keyprefix`", layout.name()));
        }
        if keys.sentinel_password_file.is_some() && !servers.has_sentinels() {
            return Err("`sentinel_password_file` is for a sentinel:// URL; use `password_file`".into());
        }
        Ok(Self { layout, is_cluster: servers.is_cluster() })
    }

    fn abilities(&self) -> Abilities {
        let counts_finished = Framework::of(self.layout).map(|framework| framework.counts_finished);
        Abilities {
            patterns: true,
            groups: self.layout == Layout::Stream,
            celery: self.layout == Layout::Celery && !self.is_cluster,
            sidekiq: self.layout == Layout::Sidekiq && !self.is_cluster,
            why_no_workers: match self.layout {
                Layout::Sidekiq if self.is_cluster => Some("Sidekiq does not run on a Redis Cluster"),
                _ if self.is_cluster => Some(NO_CONTROL_IN_A_CLUSTER),
                _ => Some("its `layout` is not theirs"),
            },
            wait: counts_finished.unwrap_or(self.layout != Layout::List),
            wait_needs_celery: self.layout == Layout::Celery,
            ..Abilities::default()
        }
    }

    async fn open(self, access: Access) -> Result<Box<dyn Source>, Failure> {
        let keyspace = Keyspace::open(&access).await?;
        let framework = Framework::of(self.layout).map(|framework| framework.counter(&keyspace.options));
        let reader = Reader { keyspace, framework, celery: Celery::default(), listing: Listing::default() };
        Ok(Box::new(Redis(Mutex::new(reader))))
    }
}

struct Redis(Mutex<Reader>);

/// The keys, and what makes the next sweep cheaper than the first.
struct Reader {
    keyspace: Keyspace,
    framework: Option<Box<dyn Counter>>,
    celery: Celery,
    listing: Listing,
}

impl Source for Redis {
    fn read<'a>(&'a self, probes: &'a [Probe]) -> BoxFuture<'a, Result<Vec<Reading>, Failure>> {
        Box::pin(async move {
            let (mut reader, latest) = (self.0.lock().await, Instant::now() + TIME_PER_SWEEP);
            reader.keyspace.begin().await?;
            let readings = reader.sweep(probes, latest).await;
            Ok(match reader.keyspace.finish().await? {
                Standing::Sure => readings,
                Standing::InDoubt(why) => readings.into_iter().map(|reading| in_doubt(reading, why)).collect(),
            })
        })
    }

    fn advise<'a>(&'a self, probes: &'a [Probe]) -> BoxFuture<'a, Result<Vec<Advice>, Failure>> {
        let queues = probes.iter().filter_map(|probe| match probe {
            Probe::Queue(QueueProbe { selector: QueueSelector::Name(name), .. }) => Some(name.clone()),
            _ => None,
        });
        let queues = queues.collect();
        Box::pin(async move {
            let mut reader = self.0.lock().await;
            let mut advice = reader.advise(queues).await;
            let keyspace = &mut reader.keyspace;
            keyspace.finish().await?;
            advice.extend(keyspace.troubles().await.iter().map(|trouble| Advice {
                code: "server_down",
                queue: None,
                text: trouble.to_string(),
                fix: "check that it is up, and can be reached from here".into(),
            }));
            Ok(advice)
        })
    }
}

impl Reader {
    async fn sweep(&mut self, probes: &[Probe], latest: Instant) -> Vec<Reading> {
        let listed = if probes.iter().any(is_pattern) { self.list(latest).await } else { None };
        let mut selected = Vec::with_capacity(probes.len());
        for probe in probes {
            selected.push(self.select(probe, listed.as_ref()).await);
        }
        let wanted: Vec<_> = selected.iter().flatten().flatten().cloned().collect();
        let depths = self.read(&wanted, latest).await;

        let mut depths = wanted.into_iter().map(|(queue, _)| queue).zip(depths);
        let readings = probes.iter().zip(selected).filter_map(|(probe, selected)| match selected {
            Ok(matched) if is_pattern(probe) => Some(Reading::Matches(depths.by_ref().take(matched.len()).collect())),
            Ok(_) => depths.next().map(|(_, depth)| depth.map_or_else(Reading::Unknown, Reading::Queue)),
            Err(unknown) => Some(Reading::Unknown(unknown)),
        });
        readings.collect()
    }

    async fn read(&mut self, wanted: &[(Name, &QueueProbe)], latest: Instant) -> Vec<Result<Depth, Unknown>> {
        let keyspace = &mut self.keyspace;
        let queues = || wanted.iter().map(|(queue, _)| queue.clone()).collect::<Vec<_>>();
        match (&mut self.framework, keyspace.options.layout) {
            (Some(framework), _) => {
                let wanted =
                    wanted.iter().map(|(queue, probe)| Wanted { queue: queue.clone(), counters: probe.counters });
                framework.read(keyspace, &wanted.collect::<Vec<_>>()).await
            }
            (None, Layout::Celery) => self.celery.read(keyspace, &queues(), latest).await,
            (None, Layout::Stream) => {
                let readers: Vec<_> =
                    wanted.iter().map(|(stream, probe)| (stream.clone(), probe.group.clone())).collect();
                streams::read(keyspace, &readers).await
            }
            (None, _) => lists::read_plain(keyspace, &queues()).await,
        }
    }

    /// Finds the queues for patterns. Returns what the framework, if there is one, said of that.
    async fn list(&mut self, latest: Instant) -> Option<frameworks::Listing> {
        let Some(framework) = &mut self.framework else {
            self.listing.advance(&mut self.keyspace, None).await;
            if self.keyspace.options.layout == Layout::Celery {
                self.celery.count_in_flight(&mut self.keyspace, latest).await;
                self.listing.note(self.celery.queues_in_flight().cloned());
            }
            return None;
        };
        let listed = framework.list(&mut self.keyspace).await;
        if let frameworks::Listing::ByKey(marker) = &listed {
            self.listing.advance(&mut self.keyspace, Some(marker)).await;
        }
        Some(listed)
    }

    async fn select<'a>(
        &mut self,
        probe: &'a Probe,
        listed: Option<&frameworks::Listing>,
    ) -> Result<Vec<(Name, &'a QueueProbe)>, Unknown> {
        let Probe::Queue(probe) = probe else {
            return Err(Unknown::failed("a Redis source has queues, and runs no queries"));
        };
        let mut names = match (&probe.selector, listed) {
            (QueueSelector::Name(name), _) => vec![name.clone()],
            (QueueSelector::Pattern(pattern), Some(frameworks::Listing::Names(names))) => {
                let fits = matches_pattern(pattern);
                names.as_ref().map_err(Unknown::clone)?.iter().filter(|name| fits(name)).cloned().collect()
            }
            (QueueSelector::Pattern(pattern), Some(frameworks::Listing::ByKey(marker))) => {
                self.matches(&marker.start, pattern).await?
            }
            (QueueSelector::Pattern(pattern), None) => {
                self.matches(&self.keyspace.options.prefix.clone(), pattern).await?
            }
        };
        names.sort_unstable();
        Ok(names.into_iter().map(|name| (name, probe)).collect())
    }

    /// Among the keys that were walked, which have `prefix` before a queue's name.
    async fn matches(&mut self, prefix: &str, pattern: &str) -> Result<Vec<Name>, Unknown> {
        self.keyspace.check_reach(&[prefix, pattern.split(['*', '?']).next().unwrap_or_default()].concat()).await?;
        let fits = matches_pattern(pattern);
        let names: Vec<_> = self.listing.names(&self.keyspace.shards())?.filter(|name| fits(name)).cloned().collect();
        // A queue whose tasks are all in flight has no key.
        if names.is_empty() && self.keyspace.options.layout == Layout::Celery && !self.celery.saw_all_in_flight()? {
            return Err(Unknown::failed("no list fits the pattern, and the unacknowledged tasks are too many to read"));
        }
        Ok(names)
    }

    async fn advise(&mut self, queues: Vec<Name>) -> Vec<Advice> {
        let options = self.keyspace.options.clone();
        let signs = |queue: &Name| match &self.framework {
            Some(framework) => framework.signs(queue),
            // A Celery worker that declares a queue leaves a binding, which stays when the queue is empty.
            None => options.keys(queue).chain([options.bindings_key(queue)]).collect(),
        };
        let with_signs = queues.iter().map(|queue| (queue.clone(), signs(queue))).collect();
        let mut advice = near_match::advise(&mut self.keyspace, with_signs).await;
        if let Some(framework) = &mut self.framework {
            advice.extend(framework.advise(&mut self.keyspace, &queues).await);
        }
        advice.extend(Framework::of(options.layout).map(Framework::sigterm_advice));
        advice
    }
}

fn is_pattern(probe: &Probe) -> bool {
    matches!(probe, Probe::Queue(QueueProbe { selector: QueueSelector::Pattern(_), .. }))
}

/// On a server that may be out of date, waiting work still counts, as the least there is. Its absence does not.
fn in_doubt(reading: Reading, why: &str) -> Reading {
    let unknown = || Unknown::failed(why);
    let at_least =
        |depth: Depth| if depth.ready > 0.0 { Ok(Depth { cut_short: true, ..depth }) } else { Err(unknown()) };
    match reading {
        Reading::Queue(depth) => at_least(depth).map_or_else(Reading::Unknown, Reading::Queue),
        Reading::Matches(queues) if queues.is_empty() => Reading::Unknown(unknown()),
        Reading::Matches(queues) => {
            Reading::Matches(queues.into_iter().map(|(name, depth)| (name, depth.and_then(at_least))).collect())
        }
        Reading::Unknown(_) | Reading::Value(_) => reading,
    }
}
