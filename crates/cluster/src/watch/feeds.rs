//! Which lists-and-watches run, and whether a workload's are in step with the cluster.
//!
//! Each kind of object is watched once, across all namespaces. Only where RBAC forbids that, or a few namespaces are
//! all that is allowed, is there one watch for each namespace in use.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tidegate_core::Name;
use tidegate_core::rule::Target;
use tidegate_core::workload::WorkloadId;
use tokio::sync::{Notify, mpsc};

use super::feed::{Feed, FeedId, Health, RivalKind, Subject};
use super::{Message, widen};
use crate::Cluster;
use crate::kind::{DEPLOYMENT, Kind, STATEFUL_SET, is_built_in};
use crate::task::Task;

const FEW_NAMESPACES: usize = 4;

type Key = (Subject, Option<Name>);

struct Running {
    serial: u32,
    health: Health,
    was_live: bool,
    /// Stamps the records of its latest list, so that those from earlier ones can be swept.
    listing: u32,
    retry_keda: Arc<Notify>,
    _task: Task,
}

pub struct Feeds {
    cluster: Cluster,
    messages: mpsc::Sender<Message>,
    allowed: Vec<Name>,
    /// What we may not watch across all namespaces, each with the task that asks whether that is still so.
    narrowed: HashMap<Subject, Task>,
    running: HashMap<Key, Running>,
    counter: u32,
}

/// How far the feeds that a workload needs have come, when none of them has failed.
pub enum Progress {
    Listing,
    Synced,
    /// Its pods are in step, but its kind does not exist.
    NoSuchKind(Name),
}

/// How much a workload's view depends on a feed.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Always,
    IfPermitted,
    IfAvailable,
}

fn needs(target: &Target) -> impl Iterator<Item = (Subject, Need)> {
    // A custom kind finds its pods by selector, and must know whose they could be instead.
    let neighbours = if is_built_in(target) { Vec::new() } else { vec![&DEPLOYMENT, &STATEFUL_SET] };
    [
        (Subject::Workloads(Kind::of(target)), Need::Always),
        (Subject::Pods, Need::Always),
        (Subject::Rivals(RivalKind::HorizontalPodAutoscaler), Need::IfPermitted),
        (Subject::Rivals(RivalKind::ScaledObject), Need::IfAvailable),
    ]
    .into_iter()
    .chain(neighbours.into_iter().map(|kind| (Subject::Workloads(Kind::clone(kind)), Need::IfPermitted)))
}

impl Feeds {
    pub fn new(cluster: Cluster, allowed: &[Name], messages: mpsc::Sender<Message>) -> Self {
        let (narrowed, running) = Default::default();
        Self { cluster, messages, allowed: allowed.to_vec(), narrowed, running, counter: 0 }
    }

    fn key(&self, subject: Subject, namespace: &Name) -> Key {
        let narrow = (1..=FEW_NAMESPACES).contains(&self.allowed.len()) || self.narrowed.contains_key(&subject);
        (subject, narrow.then(|| namespace.clone()))
    }

    /// Starts the feeds that these workloads need, and stops the others, which it returns. `guarded` are the
    /// namespaces whose ReplicaSets are needed.
    pub fn align<'a>(
        &mut self,
        followed: impl Iterator<Item = (&'a Name, &'a Target)>,
        guarded: impl Iterator<Item = &'a Name>,
    ) -> Vec<FeedId> {
        let kinds: HashMap<_, _> = followed.map(|(name, it)| ((name, &it.api_version, &it.kind), it)).collect();
        let mut needed = HashSet::new();
        for ((namespace, ..), target) in kinds {
            needed.extend(needs(target).map(|(subject, _)| self.key(subject, namespace)));
        }
        needed.extend(guarded.map(|namespace| self.key(Subject::ReplicaSets, namespace)));
        // Pods are watched even where no rule is left, since they may still be fenced.
        let home = std::slice::from_ref(self.cluster.namespace());
        let everywhere = if self.allowed.is_empty() { home } else { &self.allowed };
        needed.extend(everywhere.iter().map(|namespace| self.key(Subject::Pods, namespace)));

        self.narrowed.retain(|subject, _| needed.iter().any(|(needed, _)| needed == subject));

        let stopped = self.running.extract_if(|key, _| !needed.contains(key));
        let stopped =
            stopped.map(|((subject, namespace), it)| FeedId { subject, namespace, serial: it.serial }).collect();
        needed.retain(|key| !self.running.contains_key(key));
        for key in needed {
            self.start(key);
        }
        stopped
    }

    fn start(&mut self, key: Key) {
        self.counter += 1;
        let (serial, retry_keda) = (self.counter, Arc::new(Notify::new()));
        let id = FeedId { subject: key.0.clone(), namespace: key.1.clone(), serial };
        let feed =
            Feed { id, cluster: self.cluster.clone(), messages: self.messages.clone(), retry_keda: retry_keda.clone() };
        let _task = Task::spawn(feed.run());
        let running = Running { serial, health: Health::Listing, was_live: false, listing: serial, retry_keda, _task };
        self.running.insert(key, running);
    }

    /// `None` if the feed has been stopped.
    pub fn listing(&self, id: &FeedId) -> Option<u32> {
        let running = self.running.get(&(id.subject.clone(), id.namespace.clone()))?;
        (running.serial == id.serial).then_some(running.listing)
    }

    /// Returns whether the feeds must be aligned again.
    pub fn set_health(&mut self, id: &FeedId, health: Health) -> bool {
        let Some(running) = self.running.get_mut(&(id.subject.clone(), id.namespace.clone())) else { return false };
        match &health {
            Health::Listing => {
                self.counter += 1;
                running.listing = self.counter;
            }
            Health::Live => running.was_live = true,
            Health::Forbidden(_) if id.namespace.is_none() && !running.was_live => {
                let asking =
                    widen::report_when_allowed(self.cluster.clone(), id.subject.clone(), self.messages.clone());
                self.narrowed.insert(id.subject.clone(), Task::spawn(asking));
                return true;
            }
            Health::Forbidden(why) if id.subject == Subject::Rivals(RivalKind::HorizontalPodAutoscaler) => {
                tracing::warn!(error = %why, "other autoscalers will go unnoticed");
            }
            Health::Forbidden(why) | Health::NoSuchKind(why) | Health::Broken(why) => {
                tracing::debug!(error = %why, "a watch failed");
            }
        }
        running.health = health;
        false
    }

    /// The feeds must be aligned again after this.
    pub fn widen(&mut self, subject: &Subject) {
        self.narrowed.remove(subject);
    }

    pub fn look_for_keda(&self) {
        let absent = self.running.values().filter(|running| matches!(running.health, Health::Broken(_)));
        absent.for_each(|running| running.retry_keda.notify_one());
    }

    /// Whether the namespace's ReplicaSets have been read, or why they cannot be.
    pub fn has_replica_sets(&self, namespace: &Name) -> Result<bool, Name> {
        match self.running.get(&self.key(Subject::ReplicaSets, namespace)).map(|running| &running.health) {
            None | Some(Health::Listing) => Ok(false),
            Some(Health::Live) => Ok(true),
            Some(Health::Forbidden(why) | Health::NoSuchKind(why) | Health::Broken(why)) => Err(why.clone()),
        }
    }

    pub fn progress(&self, id: &WorkloadId) -> Result<Progress, Name> {
        let mut is_listing = false;
        let mut no_such_kind = None;
        for (subject, need) in needs(&id.target) {
            match self.running.get(&self.key(subject, &id.namespace)).map(|running| &running.health) {
                None | Some(Health::Listing) => is_listing = true,
                Some(Health::NoSuchKind(why)) => no_such_kind = Some(why.clone()),
                Some(Health::Forbidden(why)) if need == Need::Always => return Err(why.clone()),
                Some(Health::Broken(why)) if need != Need::IfAvailable => return Err(why.clone()),
                Some(_) => {}
            }
        }
        if is_listing {
            return Ok(Progress::Listing);
        }
        Ok(no_such_kind.map_or(Progress::Synced, Progress::NoSuchKind))
    }
}
