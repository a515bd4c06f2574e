//! Whether the annotations on a workload and its pods are ours to change. One that we do not scale may be scaled by
//! another Tidegate, and only fences and the guard's marks say who wrote them.

use super::{Goal, Tracked};
use crate::Settings;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Custody {
    #[default]
    Undecided,
    /// We scale it, or are undoing what we left on it.
    Ours,
    NotOurs,
}

impl Custody {
    /// True while undecided, too.
    pub fn is_ours(self) -> bool {
        self != Self::NotOurs
    }
}

pub fn decide(tracked: &Tracked, goal: &Goal<'_>, settings: &Settings) -> Custody {
    if !goal.only_observes {
        return Custody::Ours;
    }
    let notes = || tracked.present().map(|pod| &pod.pod.notes);
    let is_anothers = |by| settings.installation.as_ref().is_some_and(|ours| ours != by);
    let fencers = notes().filter_map(|notes| notes.fenced_by.as_ref());
    let guardians = notes().filter_map(|notes| notes.guard.as_ref()?.by.as_ref());
    if fencers.chain(guardians).any(is_anothers) {
        return Custody::NotOurs;
    }
    // Whoever gave the fleet a workload without a rule has judged its notes to be ours.
    if tracked.consumers.is_empty() || notes().any(|notes| notes.fence.is_some() || notes.guard.is_some()) {
        return Custody::Ours;
    }
    let is_recorded = tracked.visible().is_none_or(|workload| workload.scale_in.is_some());
    let is_clean = !is_recorded && notes().all(|notes| notes.is_empty());
    if tracked.custody == Custody::Ours && !is_clean { Custody::Ours } else { Custody::NotOurs }
}
