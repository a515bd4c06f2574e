//! Keeps a view of the workloads that rules name, and reports each one when it changes.
//!
//! One list-and-watch for each kind of object feeds small records, of all objects in the allowed namespaces: a new
//! rule then needs no request. A change marks the workloads that it touches, and [`Watch::next`] reports each of those
//! once, however much happened to it in between.

mod feed;
mod feeds;
mod namespace;
mod replica_sets;
mod rivals;
mod scale;
mod usage;
mod widen;

use std::collections::{HashMap, HashSet};

use tidegate_core::Name;
use tidegate_core::rule::Target;
use tidegate_core::workload::{Pod, PodUsage, Removal, ReplicaSets, Workload, WorkloadId};
use tokio::sync::mpsc;

use self::feed::{Event, FeedId, Subject};
use self::feeds::{Feeds, Progress};
use self::namespace::Namespace;
use self::scale::Scales;
use self::usage::Usage;
use crate::Cluster;
use crate::kind::{ARGO_ROLLOUT, DEPLOYMENT, TargetError, check_name, is_built_in};
use crate::objects::Record;

/// An `Err` says why the workload cannot be seen, and how to mend that.
#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    /// A wanted workload; or one that is not, for as long as its pods carry notes.
    Workload(WorkloadId, Result<(Workload, Vec<Pod>), Name>),
    /// Follows the workload's `Err` when it is known to be absent or being deleted, and gives the pods that are left.
    /// An `Err` by itself means only that nothing can be seen.
    Missing(WorkloadId, Vec<Pod>),
    /// Follows the workload's update, where usage is wanted. Pods without a sample are left out.
    Usage(WorkloadId, Result<Vec<PodUsage>, Name>),
    /// The API server seems to have restarted. It comes before any workload that is seen after that.
    Restart,
}

enum View {
    /// A part of it is still being read.
    Incomplete,
    Present(Workload),
    Missing(Name),
}

/// What the background tasks tell the watch.
enum Message {
    Feed(FeedId, Event),
    /// What was forbidden across all namespaces no longer is.
    AllowedEverywhere(Subject),
    Scale(WorkloadId, scale::Answer),
    Usage(Name, usage::Samples),
}

/// How many messages may wait. Beyond that the tasks stop reading, so memory stays flat while the loop is busy.
const BACKLOG: usize = 256;

pub struct Watch {
    messages: mpsc::Receiver<Message>,
    allowed: HashSet<Name>,
    feeds: Feeds,
    scales: Scales,
    usage: Usage,
    namespaces: HashMap<Name, Namespace>,
    /// The namespaces that have changed since the last report.
    touched: HashSet<Name>,
    refusals: Vec<Update>,
    restarted: bool,
}

impl Cluster {
    /// `allowed` are the only namespaces to look at; if empty, all that RBAC allows. Nothing is read until the first
    /// [`Watch::want`].
    pub fn watch(&self, allowed: &[Name]) -> Watch {
        let (sender, messages) = mpsc::channel(BACKLOG);
        Watch {
            messages,
            allowed: allowed.iter().cloned().collect(),
            feeds: Feeds::new(self.clone(), allowed, sender.clone()),
            scales: Scales::new(self.clone(), sender.clone()),
            usage: Usage::new(self.api.clone(), sender),
            namespaces: HashMap::new(),
            touched: HashSet::new(),
            refusals: Vec::new(),
            restarted: false,
        }
    }
}

impl Watch {
    /// Replaces the wanted workloads, each with whether its pods' usage is needed. Every one of them is reported anew.
    pub fn want(&mut self, workloads: impl IntoIterator<Item = (WorkloadId, bool)>) {
        let mut wanted: HashMap<Name, HashSet<Target>> = HashMap::new();
        let mut sampled = HashSet::new();
        self.refusals.clear();
        for (id, needs_usage) in workloads {
            if let Err(why) = self.admit(&id) {
                self.refusals.push(Update::Workload(id, Err(why.into())));
                continue;
            }
            if needs_usage {
                sampled.insert(id.clone());
            }
            self.namespaces.entry(id.namespace.clone()).or_default();
            wanted.entry(id.namespace).or_default().insert(id.target);
        }
        self.scales.retain(|id| wanted.get(&id.namespace).is_some_and(|targets| targets.contains(&id.target)));
        self.usage.want(sampled);
        for (name, namespace) in &mut self.namespaces {
            namespace.want(wanted.remove(name).unwrap_or_default());
            self.touched.insert(name.clone());
        }
        self.align_feeds();
        self.feeds.look_for_keda();
    }

    /// Replaces the wanted workloads that are to have [`Workload::replica_sets`], which only Deployments can.
    /// ReplicaSets are read only while there is one.
    pub fn want_replica_sets(&mut self, workloads: impl IntoIterator<Item = WorkloadId>) {
        let mut guarded: HashMap<Name, HashSet<Name>> = HashMap::new();
        for id in workloads {
            if DEPLOYMENT.includes(&id.target) && self.admit(&id).is_ok() {
                self.namespaces.entry(id.namespace.clone()).or_default();
                guarded.entry(id.namespace).or_default().insert(id.target.name);
            }
        }
        for (name, namespace) in &mut self.namespaces {
            namespace.guard(guarded.remove(name).unwrap_or_default());
            self.touched.insert(name.clone());
        }
        self.align_feeds();
    }

    /// Waits until there is something to report. It is safe to cancel.
    pub async fn next(&mut self) -> Vec<Update> {
        loop {
            for _ in 0..BACKLOG {
                let Ok(message) = self.messages.try_recv() else { break };
                self.take_in(message);
            }
            let updates = self.report();
            if !updates.is_empty() {
                return updates;
            }
            // We hold senders ourselves, so the channel never closes.
            if let Some(message) = self.messages.recv().await {
                self.take_in(message);
            }
        }
    }

    fn allows(&self, namespace: &str) -> bool {
        self.allowed.is_empty() || self.allowed.contains(namespace)
    }

    fn admit(&self, id: &WorkloadId) -> Result<(), String> {
        check_name(&id.namespace).and_then(|()| check_name(&id.target.name)).map_err(|error| error.to_string())?;
        let outside =
            || format!("namespace {} is not allowed; add it to `namespaces`, or correct the rule", id.namespace);
        self.allows(&id.namespace).then_some(()).ok_or_else(outside)
    }

    fn align_feeds(&mut self) {
        let followed = self.namespaces.iter().flat_map(|(name, it)| it.followed().map(move |target| (name, target)));
        let guarded = self.namespaces.iter().filter(|(_, it)| it.has_guarded()).map(|(name, _)| name);
        for stopped in self.feeds.align(followed, guarded) {
            self.each_in_scope(&stopped, |namespace| namespace.remove_stale(&stopped.subject, None));
        }
    }

    fn each_in_scope(&mut self, feed: &FeedId, mut change: impl FnMut(&mut Namespace)) {
        for (name, namespace) in &mut self.namespaces {
            if feed.namespace.as_ref().is_none_or(|scope| scope == name) {
                change(namespace);
                self.touched.insert(name.clone());
            }
        }
    }

    fn touch(&mut self, namespace: &Name) -> &mut Namespace {
        self.touched.insert(namespace.clone());
        self.namespaces.entry(namespace.clone()).or_default()
    }

    fn take_in(&mut self, message: Message) {
        match message {
            Message::Feed(feed, event) => self.take_event(&feed, event),
            Message::AllowedEverywhere(subject) => {
                self.feeds.widen(&subject);
                self.align_feeds();
            }
            Message::Scale(id, answer) => {
                if let Some(selector) = self.scales.take_in(&id, answer) {
                    self.touch(&id.namespace).select(&id.target, Some(&selector));
                }
                self.touch(&id.namespace).mark_dirty(id.target);
            }
            Message::Usage(namespace, samples) => {
                for target in self.usage.take_in(&namespace, samples) {
                    self.touch(&namespace).mark_dirty(target);
                }
            }
        }
    }

    fn take_event(&mut self, feed: &FeedId, event: Event) {
        let Some(listing) = self.feeds.listing(feed) else { return };
        match event {
            Event::Changes(changes) => {
                for change in changes {
                    if !self.allows(&change.namespace) {
                        continue;
                    }
                    let namespace = self.touch(&change.namespace);
                    let by_keda = matches!(&change.record, Some(Record::Rival(rival)) if rival.made_by_keda);
                    let rivals_changed = namespace.put(&feed.subject, change.name, change.record, listing);
                    if rivals_changed && by_keda {
                        self.feeds.look_for_keda();
                    }
                }
            }
            Event::Listed => self.each_in_scope(feed, |namespace| namespace.remove_stale(&feed.subject, Some(listing))),
            // Only the pod feed counts: a custom kind's also fails when just its conversion webhook is down.
            Event::Restarted => self.restarted |= feed.subject == Subject::Pods,
            Event::Health(health) => {
                if self.feeds.set_health(feed, health) {
                    self.align_feeds();
                }
                self.each_in_scope(feed, Namespace::mark_all_dirty);
            }
        }
    }

    fn report(&mut self) -> Vec<Update> {
        let mut updates = std::mem::take(&mut self.refusals);
        if std::mem::take(&mut self.restarted) {
            updates.push(Update::Restart);
        }
        let mut followed_changed = false;
        for name in std::mem::take(&mut self.touched) {
            let Some(mut namespace) = self.namespaces.remove(&name) else { continue };
            let dirty = namespace.take_dirty();
            followed_changed |= dirty.followed_changed;
            let id = |target| WorkloadId { namespace: name.clone(), target };
            for id in dirty.followed.into_iter().map(id) {
                self.report_workload(&namespace, id, &mut updates);
            }
            if !namespace.is_empty() {
                self.namespaces.insert(name, namespace);
            }
        }
        if followed_changed {
            self.align_feeds();
        }
        updates
    }

    fn report_workload(&mut self, namespace: &Namespace, id: WorkloadId, updates: &mut Vec<Update>) {
        match self.view(namespace, &id) {
            Ok(View::Incomplete) => {}
            Ok(View::Present(workload)) => {
                let pods = namespace.pods_of(&id.target).map(|record| record.pod.expand()).collect();
                let usage = self.usage.of(&id, namespace.pods_of(&id.target));
                updates.push(Update::Workload(id.clone(), Ok((workload, pods))));
                updates.extend(usage.map(|usage| Update::Usage(id, usage)));
            }
            Ok(View::Missing(why)) => {
                let pods = namespace.pods_left_by(&id.target).map(|record| record.pod.expand()).collect();
                updates.push(Update::Workload(id.clone(), Err(why)));
                updates.push(Update::Missing(id, pods));
            }
            Err(why) => updates.push(Update::Workload(id, Err(why))),
        }
    }

    fn view(&mut self, namespace: &Namespace, id: &WorkloadId) -> Result<View, Name> {
        match self.feeds.progress(id)? {
            Progress::Listing => return Ok(View::Incomplete),
            Progress::NoSuchKind(why) => return Ok(View::Missing(why)),
            Progress::Synced => {}
        }
        let Some(record) = namespace.workload(&id.target) else {
            return Ok(View::Missing(TargetError::Missing(id.clone()).to_string().into()));
        };
        if record.deleting {
            let why = format!("{id} is being deleted; delete its rule too, unless it will be created again");
            return Ok(View::Missing(why.into()));
        }
        let mut workload = record.workload.expand();
        if !is_built_in(&id.target) {
            let Some(replicas) = self.scales.replicas(id, &workload.version)? else { return Ok(View::Incomplete) };
            workload.replicas = replicas;
        }
        // Argo passes a new count on to its ReplicaSet, but shares it out by rules of its own if there are several.
        if ARGO_ROLLOUT.includes(&id.target) && namespace.has_one_replica_set(&id.target) {
            workload.removal = Removal::ByCost;
        }
        workload.rivals = namespace.rivals_of(&id.target);
        if namespace.is_guarded(&id.target) {
            workload.replica_sets = match self.feeds.has_replica_sets(&id.namespace) {
                Ok(false) => None,
                Ok(true) => Some(ReplicaSets::Seen(namespace.replica_sets_of(&id.target.name, &record.uid)).into()),
                Err(why) => Some(ReplicaSets::Unseen(why).into()),
            };
        }
        Ok(View::Present(workload))
    }
}
