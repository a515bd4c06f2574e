//! Keeps every source swept.
//!
//! A source's probes are split into lanes: one for all that can be read in a batch, and one for each that may be slow.
//! Each lane is a task with its own pace. The lanes of a source share its connection.

mod lane;
mod pace;

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::stream::{self, StreamExt};
use tidegate_core::Name;
use tidegate_core::reading::{Probe, Sweep};
use tokio::sync::mpsc;

use self::lane::Lane;
pub(crate) use self::pace::SLOWEST;
use crate::{Config, Link, Settings};

/// Sweeps that may wait for the controller. Beyond them the lanes wait, so a busy controller slows the polling.
const WAITING_SWEEPS: usize = 16;
const LANES_AT_ONCE: usize = 64;

/// What to read, by the name of the source.
pub type Probes = BTreeMap<Name, Vec<Probe>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Health {
    pub name: Name,
    pub kind: &'static str,
    /// Without its password and options.
    pub url: Name,
    /// Zero if no rule uses the source, which is then not polled.
    pub probes: usize,
    /// Why the source cannot be read now. A missing queue or one bad query is not such a reason.
    pub error: Option<Name>,
    pub last_success: Option<jiff::Timestamp>,
    /// How long the last good sweep took, in the slowest lane.
    pub sweep_cost: Duration,
    pub interval: Duration,
    /// Of a source that bills for them, at the present pace.
    pub requests_per_month: Option<u64>,
    pub sweeps: u64,
    pub failures: u64,
}

struct Poller {
    link: Arc<Link>,
    lanes: Mutex<BTreeMap<Option<Probe>, Lane>>,
    sweep_counts: Arc<lane::SweepCounts>,
}

/// The running pollers. They stop when the last clone is dropped.
#[derive(Clone)]
pub struct Sources {
    pollers: Arc<BTreeMap<Name, Poller>>,
    sweeps: mpsc::Sender<Sweep>,
}

impl Sources {
    /// Nothing is connected to until [`Self::set_probes`] asks for it.
    pub fn start(config: &Config) -> (Self, mpsc::Receiver<Sweep>) {
        let (sweeps, receiver) = mpsc::channel(WAITING_SWEEPS);
        let pollers = config.sources().map(|settings| {
            let link = Arc::new(Link::new(settings.clone()));
            (settings.name().clone(), Poller { link, lanes: Mutex::default(), sweep_counts: Arc::default() })
        });
        (Self { pollers: Arc::new(pollers.collect()), sweeps }, receiver)
    }

    /// Replaces all that is read. Whatever changed is swept at once.
    pub fn set_probes(&self, mut probes: Probes) {
        for (name, poller) in self.pollers.iter() {
            let wanted = split(poller.link.settings(), probes.remove(name).unwrap_or_default());
            let mut lanes = poller.lanes();
            lanes.retain(|key, _| wanted.contains_key(key));
            if wanted.is_empty() {
                poller.link.close();
            }
            for (key, probes) in wanted {
                if let Some(lane) = lanes.get(&key) {
                    lane.set_probes(probes);
                } else {
                    lanes.insert(
                        key,
                        Lane::start(poller.link.clone(), probes, self.sweeps.clone(), poller.sweep_counts.clone()),
                    );
                }
            }
        }
    }

    pub fn health(&self) -> Vec<Health> {
        self.pollers.values().map(Poller::health).collect()
    }

    /// The unacknowledged messages that each client address holds. Seconds old, and `None` where the source cannot tell.
    pub async fn unacknowledged_by_peer(&self, source: &str) -> Option<HashMap<IpAddr, u64>> {
        self.pollers.get(source)?.link.unacknowledged_by_peer().await
    }
}

impl Poller {
    fn lanes(&self) -> MutexGuard<'_, BTreeMap<Option<Probe>, Lane>> {
        self.lanes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn health(&self) -> Health {
        let settings = self.link.settings();
        let lanes = self.lanes();
        let statuses: Vec<_> = lanes.values().map(Lane::status).collect();
        let any_works = statuses.iter().any(|status| status.error.is_none() && status.last_success.is_some());
        let (sweeps, failures) = self.sweep_counts.counts();
        Health {
            name: settings.name().clone(),
            kind: settings.kind(),
            url: settings.redacted_url().clone(),
            probes: lanes.values().map(Lane::probe_count).sum(),
            error: if any_works { None } else { statuses.iter().find_map(|status| status.error.clone()) },
            last_success: statuses.iter().filter_map(|status| status.last_success).max(),
            sweep_cost: statuses.iter().map(|status| status.cost).max().unwrap_or_default(),
            interval: statuses.iter().map(|status| status.interval).max().unwrap_or_default(),
            requests_per_month: statuses
                .iter()
                .filter_map(|status| status.requests_per_month)
                .reduce(u64::saturating_add),
            sweeps,
            failures,
        }
    }
}

/// Reads each probe once, over connections of its own. What cannot be read comes back as unknown.
pub async fn read_once(config: &Config, mut probes: Probes) -> Vec<Sweep> {
    let sources =
        config.sources().filter_map(|settings| Some((Link::new(settings.clone()), probes.remove(settings.name())?)));
    let sweeps = sources.map(|(link, probes)| async move { link.sweep_once(probes).await }).collect::<Vec<_>>();
    futures::future::join_all(sweeps).await
}

impl Link {
    /// Reads each probe once, the slow ones side by side.
    pub async fn sweep_once(&self, probes: Vec<Probe>) -> Sweep {
        let lanes = split(self.settings(), probes).into_values();
        let lanes = lanes.map(|probes| async move { lane::readings(&probes, self.read(&probes).await) });
        let lanes = lanes.collect::<Vec<_>>();
        let readings = stream::iter(lanes).buffer_unordered(LANES_AT_ONCE).concat().await;
        Sweep { source: self.settings().name().clone(), fresh_for: SLOWEST, readings }
    }
}

/// Sorts probes into lanes. The batch has the key `None`.
fn split(settings: &Settings, mut probes: Vec<Probe>) -> BTreeMap<Option<Probe>, Vec<Probe>> {
    probes.sort_unstable();
    probes.dedup();
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for probe in probes {
        lanes.entry((settings.kind.read_alone)(&probe).then(|| probe.clone())).or_default().push(probe);
    }
    lanes
}
