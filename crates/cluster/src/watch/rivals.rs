//! The other autoscalers of one namespace, by what they scale.

use std::collections::{BTreeSet, HashMap};

use tidegate_core::Name;
use tidegate_core::rule::Target;

use super::feed::RivalKind;
use crate::objects::rival::RivalRecord;

/// The kind and name of a workload. An autoscaler may name it in any version of its API.
type Scaled = (Name, Name);

#[derive(Default)]
pub struct Rivals {
    all: HashMap<(RivalKind, Name), (Scaled, u32)>,
    by_target: HashMap<Scaled, BTreeSet<(RivalKind, Name)>>,
}

impl Rivals {
    /// Returns the workloads that gained or lost a rival.
    pub fn put(&mut self, kind: RivalKind, name: Name, record: Option<RivalRecord>, listing: u32) -> Vec<Scaled> {
        let rival = (kind, name);
        let new = record.map(|record| record.target);
        let old = match &new {
            Some(target) => self.all.insert(rival.clone(), (target.clone(), listing)),
            None => self.all.remove(&rival),
        };
        let old = old.map(|(target, _)| target);
        if old == new {
            return Vec::new();
        }
        if let Some(old) = &old
            && let Some(rivals) = self.by_target.get_mut(old)
        {
            let was_listed = rivals.remove(&rival);
            if was_listed && rivals.is_empty() {
                self.by_target.remove(old);
            }
        }
        if let Some(new) = &new {
            self.by_target.entry(new.clone()).or_default().insert(rival);
        }
        old.into_iter().chain(new).collect()
    }

    pub fn listings(&self, kind: RivalKind) -> impl Iterator<Item = (&Name, u32)> {
        self.all.iter().filter(move |((its, _), _)| *its == kind).map(|((_, name), (_, listing))| (name, *listing))
    }

    pub fn of(&self, target: &Target) -> Vec<Name> {
        let rivals = self.by_target.get(&(target.kind.clone(), target.name.clone())).into_iter().flatten();
        rivals.map(|(kind, name)| format!("{kind:?} {name}").into()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }
}
