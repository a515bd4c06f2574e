//! What Tidegate keeps on a pod. Annotations that belong to others are only borrowed: the pod's own values are saved
//! in `tidegate/replaced`, in the same write, and put back afterwards.

pub mod guard;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tidegate_core::workload::Notes;

pub use self::stored::Unknown;
use self::stored::{FENCE, Fence, REPLACED, Replaced};
use crate::objects::{Annotations, Metadata};
use crate::text;

const COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const LEAVING: &str = "-2147483648";
/// The cost of a pod that only looks idle. It differs from `LEAVING`, which stands for a proof.
const PREFERRED: &str = "-2147483647";
const SHIELDS: [(&str, &str); 2] =
    [("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"), ("karpenter.sh/do-not-disrupt", "true")];

/// Annotations or labels to set, or with `None` to remove.
pub type Patch = BTreeMap<String, Option<String>>;

#[derive(Default)]
pub struct PodPatch {
    pub labels: Patch,
    pub annotations: Patch,
}

impl PodPatch {
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty()
    }

    /// A merge patch that applies only to this resourceVersion.
    pub fn to_json(&self, version: &str) -> Value {
        json!({"metadata": {"resourceVersion": version, "labels": self.labels, "annotations": self.annotations}})
    }
}

/// All of a pod's notes, and the deletion cost that it has whenever Tidegate has set none.
pub fn read_pod(pod: &Metadata) -> (Notes, Option<i32>) {
    let (mut notes, own_cost) = read_with_own_cost(&pod.annotations);
    guard::read(pod, &mut notes);
    (notes, own_cost)
}

/// The patch after which [`read_pod`] gives `notes`, except that `leaving` outranks `preferred`. It fails if that
/// would take a change to a record that this release cannot read.
pub fn write_pod(pod: &Metadata, notes: &Notes) -> Result<PodPatch, Unknown> {
    let mut patch = PodPatch { labels: Patch::new(), annotations: write(&pod.annotations, notes)? };
    guard::write(pod, notes, &mut patch)?;
    patch.labels.retain(|key, value| pod.labels.get(key) != value.as_ref());
    patch.annotations.retain(|key, value| pod.annotations.get(key) != value.as_ref());
    Ok(patch)
}

fn read_with_own_cost(annotations: &Annotations) -> (Notes, Option<i32>) {
    let mut notes = Notes::default();
    match stored::fence(annotations) {
        Ok(Some(Fence { record, by })) => {
            notes.fence = Some(record);
            notes.fenced_by = by.as_deref().map(text::message);
        }
        Ok(None) => {}
        Err(Unknown(why)) => notes.unknown_fence = Some(why),
    }
    let replaced = stored::replaced(annotations).unwrap_or_else(|Unknown(why)| {
        // No deletion cost can be set on this pod, so fencing it is pointless. An existing fence can still be lifted.
        if notes.fence.is_none() {
            notes.unknown_fence.get_or_insert(why);
        }
        Replaced::default()
    });
    notes.protected = SHIELDS.iter().any(|(key, _)| replaced.annotations.contains_key(*key));

    let mut cost = annotations.get(COST);
    if let Some(saved) = replaced.annotations.get(COST) {
        notes.leaving = cost.is_some_and(|cost| cost == LEAVING);
        notes.preferred = cost.is_some_and(|cost| cost == PREFERRED);
        if notes.leaving || notes.preferred {
            cost = saved.as_ref();
        }
    }
    (notes, cost.and_then(|cost| parse_cost(cost)))
}

fn write(annotations: &Annotations, notes: &Notes) -> Result<Patch, Unknown> {
    let mut patch = Patch::new();
    write_fence(annotations, notes, &mut patch)?;
    write_borrowed(annotations, notes, &mut patch)?;
    patch.retain(|key, value| annotations.get(key) != value.as_ref());
    Ok(patch)
}

fn write_fence(annotations: &Annotations, notes: &Notes, patch: &mut Patch) -> Result<(), Unknown> {
    let wanted = notes.fence.clone().map(|record| Fence { record, by: notes.fenced_by.clone() });
    match (stored::fence(annotations), wanted) {
        (Err(unknown), Some(_)) => return Err(unknown),
        (Err(_), None) => {}
        // Writing it again would drop any keys that a later release added.
        (Ok(Some(present)), Some(wanted)) if present == wanted => {}
        (Ok(_), wanted) => _ = patch.insert(FENCE.to_owned(), wanted.and_then(stored::to_text)),
    }
    Ok(())
}

fn write_borrowed(annotations: &Annotations, notes: &Notes, patch: &mut Patch) -> Result<(), Unknown> {
    let cost = if notes.leaving { Some(LEAVING) } else { notes.preferred.then_some(PREFERRED) };
    let replaced = match stored::replaced(annotations) {
        Ok(replaced) => replaced,
        Err(unknown) if cost.is_some() || notes.protected => return Err(unknown),
        Err(_) => return Ok(()),
    };
    let mut edit = Edit { before: annotations, replaced, patch };
    edit.borrow(COST, &[LEAVING, PREFERRED], cost);
    for (key, value) in SHIELDS {
        edit.borrow(key, &[value], notes.protected.then_some(value));
    }
    let replaced = edit.replaced;
    let text = if replaced.annotations.is_empty() { None } else { stored::to_text(replaced) };
    patch.insert(REPLACED.to_owned(), text);
    Ok(())
}

/// The API server refuses a whole write for a cost that is not a plain int32.
fn parse_cost(text: &str) -> Option<i32> {
    text.parse().ok().filter(|cost: &i32| cost.to_string() == text)
}

struct Edit<'a> {
    before: &'a Annotations,
    replaced: Replaced,
    patch: &'a mut Patch,
}

impl Edit<'_> {
    /// Sets another's annotation, or with `None` gives it back. A value that is not one of `ours` was set by the user
    /// in the meantime, and is the one to keep.
    fn borrow(&mut self, key: &str, ours: &[&str], wanted: Option<&str>) {
        let current = self.before.get(key).cloned();
        let is_ours = current.as_deref().is_some_and(|value| ours.contains(&value));
        let own = match self.replaced.annotations.remove(key) {
            Some(saved) if is_ours => saved.filter(|value| key != COST || parse_cost(value).is_some()),
            _ => current,
        };
        if wanted.is_some() {
            self.replaced.annotations.insert(key.to_owned(), own.clone());
        }
        self.patch.insert(key.to_owned(), wanted.map(str::to_owned).or(own));
    }
}
