//! The records of one namespace, and which pods are whose.
//!
//! A pod belongs to the workload that made it, whatever other selectors match it. Selectors decide only where the pod
//! does not name its workload: under a custom kind, or in a ReplicaSet that a renamed Deployment has adopted.

use std::collections::{BTreeSet, HashMap, HashSet};

use tidegate_core::Name;
use tidegate_core::rule::Target;
use tidegate_core::workload::ReplicaSet;

use super::feed::Subject;
use super::replica_sets::ReplicaSetIndex;
use super::rivals::Rivals;
use crate::kind::{DEPLOYMENT, STATEFUL_SET, is_built_in};
use crate::objects::Record;
use crate::objects::pod::PodRecord;
use crate::objects::workload::WorkloadRecord;
use crate::selector::SelectorIndex;

struct Listed<T> {
    record: Box<T>,
    listing: u32,
}

#[derive(Default)]
pub struct Namespace {
    pods: HashMap<Name, Listed<PodRecord>>,
    workloads: HashMap<Target, Listed<WorkloadRecord>>,
    rivals: Rivals,
    replica_sets: ReplicaSetIndex,
    /// The names of the Deployments whose ReplicaSets are wanted.
    guarded: HashSet<Name>,
    /// Each pod under its parent's name, and under its adopter's. With their kinds it would take twice the memory.
    members: BTreeSet<(Name, Name)>,
    adopters: HashMap<Name, Target>,
    /// The selectors of the wanted workloads.
    selectors: SelectorIndex,
    selectors_changed: bool,
    wanted: HashSet<Target>,
    /// Not wanted, but with notes on their pods.
    abandoned: HashSet<Target>,
    /// The workloads that have changed since the last report.
    dirty: HashSet<Target>,
}

#[derive(Default)]
pub struct Dirty {
    pub followed: Vec<Target>,
    pub followed_changed: bool,
}

impl Namespace {
    pub fn want(&mut self, wanted: HashSet<Target>) {
        for target in std::mem::replace(&mut self.wanted, wanted) {
            if !self.wanted.contains(&target) {
                self.selectors_changed |= self.selectors.set(&target, None);
                self.dirty.insert(target);
            }
        }
        for target in &self.wanted {
            self.abandoned.remove(target);
            if let Some(selector) = self.workloads.get(target).and_then(|it| it.record.selector.as_deref()) {
                self.selectors_changed |= self.selectors.set(target, Some(selector));
            }
        }
        self.mark_all_dirty();
    }

    pub fn guard(&mut self, deployments: HashSet<Name>) {
        let changed = self.guarded.symmetric_difference(&deployments);
        self.dirty.extend(changed.map(|name| DEPLOYMENT.target(name.clone())));
        self.guarded = deployments;
    }

    pub fn has_guarded(&self) -> bool {
        !self.guarded.is_empty()
    }

    pub fn is_guarded(&self, target: &Target) -> bool {
        DEPLOYMENT.includes(target) && self.guarded.contains(&target.name)
    }

    pub fn select(&mut self, target: &Target, selector: Option<&str>) {
        if self.wanted.contains(target) {
            self.selectors_changed |= self.selectors.set(target, selector);
        }
    }

    pub fn followed(&self) -> impl Iterator<Item = &Target> {
        self.wanted.iter().chain(&self.abandoned)
    }

    pub fn mark_dirty(&mut self, target: Target) {
        self.dirty.insert(target);
    }

    pub fn mark_all_dirty(&mut self) {
        self.dirty.extend(self.wanted.iter().chain(&self.abandoned).cloned());
    }

    pub fn take_dirty(&mut self) -> Dirty {
        if std::mem::take(&mut self.selectors_changed) {
            self.pods.keys().cloned().collect::<Vec<_>>().iter().for_each(|pod| self.update_adopter(pod));
        }
        let mut dirty = Dirty::default();
        for target in std::mem::take(&mut self.dirty) {
            if self.wanted.contains(&target) {
                dirty.followed.push(target);
            } else if is_built_in(&target) && self.pods_of(&target).any(|pod| self.is_left_with_notes(pod)) {
                dirty.followed_changed |= self.abandoned.insert(target.clone());
                dirty.followed.push(target);
            } else {
                dirty.followed_changed |= self.abandoned.remove(&target);
            }
        }
        dirty
    }

    fn is_left_with_notes(&self, record: &PodRecord) -> bool {
        record.pod.has_notes() && !self.adopters.contains_key(&record.pod.name)
    }

    pub fn workload(&self, target: &Target) -> Option<&WorkloadRecord> {
        self.workloads.get(target).map(|listed| &*listed.record)
    }

    pub fn pods_of(&self, target: &Target) -> impl Iterator<Item = &PodRecord> {
        let from_its_name = self.members.range((target.name.clone(), Name::default())..);
        let under_its_name = from_its_name.take_while(|(workload, _)| *workload == target.name);
        let records = under_its_name.filter_map(|(_, pod)| self.pods.get(pod)).map(|listed| &*listed.record);
        records.filter(move |it| it.parent.as_ref() == Some(target) || self.adopters.get(&it.pod.name) == Some(target))
    }

    /// The pods of a workload that is gone, without those that another has adopted.
    pub fn pods_left_by(&self, target: &Target) -> impl Iterator<Item = &PodRecord> {
        self.pods_of(target).filter(move |record| self.adopters.get(&record.pod.name).is_none_or(|it| it == target))
    }

    /// Whether the workload made all of its live pods, and through the same ReplicaSet.
    pub fn has_one_replica_set(&self, target: &Target) -> bool {
        let mut live = self.pods_of(target).filter(|record| !record.pod.terminating).peekable();
        let Some(&first) = live.peek() else { return true };
        live.all(|record| record.parent.as_ref() == Some(target) && record.pod.owner == first.pod.owner)
    }

    pub fn rivals_of(&self, target: &Target) -> Vec<Name> {
        self.rivals.of(target)
    }

    pub fn replica_sets_of(&self, deployment: &Name, uid: &Name) -> Vec<ReplicaSet> {
        self.replica_sets.of(deployment, uid)
    }

    pub fn is_empty(&self) -> bool {
        let has_no_records =
            self.pods.is_empty() && self.workloads.is_empty() && self.rivals.is_empty() && self.replica_sets.is_empty();
        has_no_records && self.wanted.is_empty() && self.guarded.is_empty()
    }

    /// Stores a record, or with `None` removes it. Returns whether a rival came, went or changed its target.
    pub fn put(&mut self, subject: &Subject, name: Name, record: Option<Record>, listing: u32) -> bool {
        match (subject, record) {
            (Subject::Pods, Some(Record::Pod(record))) => self.put_pod(name, Some(Listed { record, listing })),
            (Subject::Pods, _) => self.put_pod(name, None),
            (Subject::Workloads(kind), Some(Record::Workload(record))) => {
                self.put_workload(kind.target(name), Some(Listed { record, listing }));
            }
            (Subject::Workloads(kind), _) => self.put_workload(kind.target(name), None),
            (Subject::ReplicaSets, record) => {
                let record = if let Some(Record::ReplicaSet(record)) = record { Some(*record) } else { None };
                let affected = self.replica_sets.put(name, record, listing).into_iter();
                self.dirty.extend(affected.filter(|it| self.guarded.contains(it)).map(|it| DEPLOYMENT.target(it)));
            }
            (Subject::Rivals(kind), record) => {
                let record = if let Some(Record::Rival(record)) = record { Some(record) } else { None };
                let affected = self.rivals.put(*kind, name, record, listing);
                affected.iter().for_each(|(kind, name)| self.mark_dirty_by_name(kind, name));
                return !affected.is_empty();
            }
        }
        false
    }

    /// Removes the records that are not from the listing `keep`, or all of them if that is `None`.
    pub fn remove_stale(&mut self, subject: &Subject, keep: Option<u32>) {
        let listings: Vec<(&Name, u32)> = match subject {
            Subject::Pods => self.pods.iter().map(|(name, it)| (name, it.listing)).collect(),
            Subject::ReplicaSets => self.replica_sets.listings().collect(),
            Subject::Rivals(kind) => self.rivals.listings(*kind).collect(),
            Subject::Workloads(kind) => {
                let of_kind = self.workloads.iter().filter(|(target, _)| kind.includes(target));
                of_kind.map(|(target, it)| (&target.name, it.listing)).collect()
            }
        };
        let gone: Vec<_> = listings.into_iter().filter(|(_, it)| Some(*it) != keep).map(|(it, _)| it.clone()).collect();
        for name in gone {
            self.put(subject, name, None, 0);
        }
    }

    fn mark_dirty_by_name(&mut self, kind: &Name, name: &Name) {
        if let Some(built_in) = [&DEPLOYMENT, &STATEFUL_SET].into_iter().find(|it| it.name == *kind) {
            self.dirty.insert(built_in.target(name.clone()));
        }
        if *kind != DEPLOYMENT.name {
            self.dirty.extend(self.wanted.iter().filter(|it| it.kind == *kind && it.name == *name).cloned());
        }
    }

    fn put_pod(&mut self, name: Name, pod: Option<Listed<PodRecord>>) {
        let old = self.pods.remove(&name).and_then(|old| old.record.parent);
        for home in old.into_iter().chain(self.adopters.remove(&name)) {
            self.members.remove(&(home.name.clone(), name.clone()));
            self.dirty.insert(home);
        }
        let Some(pod) = pod else { return };
        if let Some(parent) = &pod.record.parent {
            self.members.insert((parent.name.clone(), name.clone()));
            self.dirty.insert(parent.clone());
        }
        self.pods.insert(name.clone(), pod);
        self.update_adopter(&name);
    }

    fn put_workload(&mut self, target: Target, workload: Option<Listed<WorkloadRecord>>) {
        let identity = |it: &Listed<WorkloadRecord>| (it.record.uid.clone(), it.record.owner.clone());
        let replaced = self.workloads.get(&target).map(identity) != workload.as_ref().map(identity);
        // The selector of a deleted workload stays, to find the pods that it leaves.
        if let Some(workload) = &workload
            && is_built_in(&target)
        {
            self.select(&target, workload.record.selector.as_deref());
        }
        match workload {
            Some(workload) => self.workloads.insert(target.clone(), workload),
            None => self.workloads.remove(&target),
        };
        if replaced {
            let pods: Vec<_> = self.pods_of(&target).map(|record| record.pod.name.clone()).collect();
            pods.iter().for_each(|pod| self.update_adopter(pod));
        }
        self.dirty.insert(target);
    }

    /// Works out anew which workload, besides its parent, the pod belongs to.
    fn update_adopter(&mut self, name: &Name) {
        let Some(pod) = self.pods.get(name).map(|listed| &listed.record) else { return };
        let adopter = self.adopter(pod).cloned();
        if adopter.as_ref() == self.adopters.get(name) {
            return;
        }
        self.dirty.extend(pod.parent.clone());
        if let Some(old) = self.adopters.remove(name) {
            // A custom resource often has the name of the Deployment that it makes.
            if pod.parent.as_ref().is_none_or(|parent| parent.name != old.name) {
                self.members.remove(&(old.name.clone(), name.clone()));
            }
            self.dirty.insert(old);
        }
        if let Some(new) = adopter {
            self.members.insert((new.name.clone(), name.clone()));
            self.adopters.insert(name.clone(), new.clone());
            self.dirty.insert(new);
        }
    }

    fn adopter<'a>(&'a self, pod: &'a PodRecord) -> Option<&'a Target> {
        let parent = pod.parent.as_ref();
        if let Some(known) = parent.and_then(|parent| self.workload(parent)) {
            let owner = known.owner.as_ref()?;
            let is_owner = |target: &&Target| match self.workload(target) {
                Some(workload) => workload.uid == *owner,
                // A custom resource is gone before the Deployment that it made.
                None => !is_built_in(target),
            };
            return self.selectors.matching(&pod.labels).find(is_owner);
        }
        let may_adopt = |target: &&Target| match parent {
            Some(parent) if parent == *target => false,
            Some(parent) if DEPLOYMENT.includes(target) => DEPLOYMENT.includes(parent) || &*parent.kind == "ReplicaSet",
            // The same kind under another version of its API.
            Some(parent) if parent.kind == target.kind => parent.name == target.name,
            Some(_) => true,
            None => !DEPLOYMENT.includes(target),
        };
        let is_gone = |target| self.workload(target).is_none();
        self.selectors.matching(&pod.labels).filter(may_adopt).min_by_key(|target| (is_gone(target), *target))
    }
}
