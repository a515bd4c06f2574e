//! Every object as it was last seen, and what became of it. The feed keeps this, and whoever writes statuses reads it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tidegate_cluster::CustomResource;
use tidegate_core::rule::Context;
use tidegate_formats::draft::Snapshot;
use tidegate_formats::resource::{Budgets, Judge, Kind, ObjectId, Status, Verdict};

use super::Scope;

/// The controller shares our thread, and gets a turn after this many objects of a list.
const JUDGED_AT_ONCE: usize = 100;

#[derive(Clone)]
pub struct Objects(Arc<Mutex<Known>>);

struct Known {
    judge: Judge,
    seen: BTreeMap<ObjectId, Seen>,
    /// Since [`Objects::take_changed`] was last called.
    changed: BTreeSet<ObjectId>,
    /// Until the first snapshot, a rule may seem wrong only because its budget is yet to be listed.
    is_complete: bool,
}

struct Seen {
    uid: String,
    version: String,
    generation: i64,
    status: Status,
}

pub struct Standing<'a> {
    /// Its resourceVersion.
    pub version: &'a str,
    pub generation: i64,
    /// As the object has it now.
    pub status: &'a Status,
    pub verdict: Verdict<'a>,
}

impl Objects {
    pub(crate) fn new(context: Context, budgets: Budgets) -> Self {
        let judge = Judge::new(context, budgets);
        let known = Known { judge, seen: BTreeMap::new(), changed: BTreeSet::new(), is_complete: false };
        Self(Arc::new(Mutex::new(known)))
    }

    pub fn ids(&self) -> Vec<ObjectId> {
        let known = self.lock();
        if known.is_complete { known.seen.keys().cloned().collect() } else { Vec::new() }
    }

    /// The objects that, or whose verdicts, may have changed since the last call. Deleted ones are included.
    pub fn take_changed(&self) -> BTreeSet<ObjectId> {
        let mut known = self.lock();
        if known.is_complete { std::mem::take(&mut known.changed) } else { BTreeSet::new() }
    }

    /// `None` if the object is gone.
    pub fn look_at<T>(&self, id: &ObjectId, look: impl FnOnce(Standing<'_>) -> T) -> Option<T> {
        let known = self.lock();
        let Seen { version, generation, status, .. } = known.seen.get(id)?;
        Some(look(Standing { version, generation: *generation, status, verdict: known.judge.verdict(id)? }))
    }

    /// Returns whether the rules may have changed, which they have not when only a status was written.
    pub(super) fn put(&self, kind: Kind, object: CustomResource) -> bool {
        let (known, id) = (&mut *self.lock(), id_of(kind, &object));
        let status = object.status.and_then(|status| serde_json::from_str(status.get()).ok());
        let mut status: Status = status.unwrap_or_default();
        status.conditions.shrink_to_fit();
        let seen = Seen {
            uid: object.metadata.uid.unwrap_or_default(),
            version: object.metadata.resource_version.unwrap_or_default(),
            generation: object.metadata.generation.unwrap_or_default(),
            status,
        };
        let earlier = known.seen.get(&id).filter(|earlier| earlier.uid == seen.uid);
        let has_changed = earlier.is_none_or(|earlier| earlier.generation != seen.generation);
        if earlier.is_none() {
            // It must not inherit the last valid form of an earlier object of this name, whose deletion we missed.
            known.judge.remove(&id);
        }
        if has_changed {
            known.judge.put_json(&id, object.spec.as_ref().map_or("null", |spec| spec.get()));
        }
        known.note_change(&id, has_changed);
        known.seen.insert(id, seen);
        has_changed
    }

    pub(super) fn delete(&self, kind: Kind, object: &CustomResource) {
        self.lock().remove(&id_of(kind, object));
    }

    /// Takes all that a scope holds. Returns whether the rules may have changed.
    pub(super) async fn replace(&self, scope: &Scope, objects: Vec<CustomResource>) -> bool {
        let listed: HashSet<ObjectId> = objects.iter().map(|object| id_of(scope.kind, object)).collect();
        let mut has_changed = self.lock().remove_all_but(scope, &listed);
        for (index, object) in objects.into_iter().enumerate() {
            has_changed |= self.put(scope.kind, object);
            if index % JUDGED_AT_ONCE == 0 {
                tokio::task::yield_now().await;
            }
        }
        has_changed
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let mut known = self.lock();
        known.is_complete = true;
        known.judge.snapshot(|id, _| id.to_string())
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    fn remove(&mut self, id: &ObjectId) {
        self.seen.remove(id);
        self.judge.remove(id);
        self.note_change(id, true);
    }

    /// What a budget says bears on every rule that names it.
    fn note_change(&mut self, id: &ObjectId, is_of_spec: bool) {
        self.changed.insert(id.clone());
        if is_of_spec && id.kind == Kind::Budget {
            self.changed.extend(self.judge.users_of(&id.name).cloned());
        }
    }

    /// Returns whether any was removed.
    fn remove_all_but(&mut self, scope: &Scope, listed: &HashSet<ObjectId>) -> bool {
        let is_in_scope =
            |id: &ObjectId| id.kind == scope.kind && scope.namespace.as_ref().is_none_or(|only| *only == id.namespace);
        let gone: Vec<_> = self.seen.keys().filter(|id| is_in_scope(id) && !listed.contains(*id)).cloned().collect();
        for id in &gone {
            self.remove(id);
        }
        !gone.is_empty()
    }
}

fn id_of(kind: Kind, object: &CustomResource) -> ObjectId {
    let [namespace, name] =
        [&object.metadata.namespace, &object.metadata.name].map(|name| name.as_deref().unwrap_or_default().into());
    ObjectId { kind, namespace, name }
}
