//! The rules in force, which lag behind a store that may have been read halfway through a change.
//!
//! A table that is emptied and refilled row by row shows rules that are gone, lack a queue, or have too low a `max`.
//! Acting on those would remove busy pods. So a consumer whose rule loses something keeps its old rule until the store
//! has come to rest. Every other change applies at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tidegate_core::rule::QueueRule;
use tidegate_core::{ConsumerId, Name, Rule, RuleSet};
use tokio::time::Instant;

/// A store that has not changed for this long is at rest.
const REST: Duration = Duration::from_secs(5);
/// In a store that never rests, a consumer's own rule must stay the same for this long.
const LONGEST_HOLD: Duration = Duration::from_secs(30);

pub struct RulesInForce {
    default_namespace: Name,
    /// `None` until the store has been read.
    in_force: Option<Arc<RuleSet>>,
    stored: Arc<RuleSet>,
    stored_since: Instant,
    holds: HashMap<ConsumerId, Hold>,
    /// Consumers that have only just appeared, and since when. More of their rows may be to come.
    just_added: HashMap<ConsumerId, Instant>,
    /// `holds` has changed since `in_force` was put together.
    is_outdated: bool,
}

struct Hold {
    kept: Rule,
    /// What the store has in its place, and since when.
    stored: Option<Rule>,
    since: Instant,
}

impl RulesInForce {
    pub fn new(default_namespace: Name) -> Self {
        Self {
            default_namespace,
            in_force: None,
            stored: Arc::default(),
            stored_since: Instant::now(),
            holds: HashMap::new(),
            just_added: HashMap::new(),
            is_outdated: false,
        }
    }

    pub fn get(&self) -> Option<&RuleSet> {
        self.in_force.as_deref()
    }

    /// Takes what the store holds now. Returns whether the rules in force have changed.
    pub fn offer(&mut self, stored: Arc<RuleSet>, may_be_partial: bool) -> bool {
        if Arc::ptr_eq(&stored, &self.stored) {
            return false;
        }
        self.stored = stored;
        self.stored_since = Instant::now();
        let earlier_holds = std::mem::take(&mut self.holds);
        if may_be_partial {
            self.hold_losses(earlier_holds);
        }
        self.rebuild()
    }

    /// A new rule has no earlier `max` to compare with, so the size of its workload stands in for one.
    pub fn see_size(&mut self, id: &ConsumerId, rule: &Rule, replicas: u32) {
        let Some(since) = self.just_added.remove(id) else { return };
        if replicas <= rule.max {
            return;
        }
        let kept = Rule { max: replicas, ..rule.clone() };
        let stored = Some(rule.clone());
        self.holds.entry(id.clone()).or_insert(Hold { kept, stored, since }).kept.max = replicas;
        self.is_outdated = true;
    }

    /// Call before each decision. Returns whether the rules in force have changed.
    pub fn update(&mut self) -> bool {
        let is_at_rest = self.stored_since.elapsed() >= REST;
        let is_in_doubt = |since: Instant| !is_at_rest && since.elapsed() < LONGEST_HOLD;
        let held = self.holds.len();
        self.holds.retain(|_, hold| is_in_doubt(hold.since));
        self.just_added.retain(|_, since| is_in_doubt(*since));
        if self.just_added.is_empty() {
            self.just_added.shrink_to_fit();
        }
        if self.holds.len() == held && !self.is_outdated {
            return false;
        }
        self.rebuild()
    }

    fn hold_losses(&mut self, earlier_holds: HashMap<ConsumerId, Hold>) {
        let now = Instant::now();
        let mut stored = by_id(&self.stored, &self.default_namespace);
        for rule in self.in_force.iter().flat_map(|rules| &rules.consumers) {
            let id = rule.id(&self.default_namespace);
            let earlier = earlier_holds.get(&id);
            let kept = earlier.map_or(rule, |hold| &hold.kept);
            let next = stored.remove(&id);
            if next.is_some_and(|next| !takes_away(kept, next)) {
                continue;
            }
            let since = match earlier {
                Some(hold) if hold.stored.as_ref() == next => hold.since,
                _ => now,
            };
            self.holds.insert(id, Hold { kept: kept.clone(), stored: next.cloned(), since });
        }
        self.just_added.extend(stored.into_keys().map(|id| (id, now)));
        if earlier_holds.is_empty() && !self.holds.is_empty() {
            tracing::info!(consumers = self.holds.len(), "rules have lost something; waiting to see whether it lasts");
        }
    }

    /// Returns whether the rules in force have changed.
    fn rebuild(&mut self) -> bool {
        self.is_outdated = false;
        let rules = if self.holds.is_empty() { self.stored.clone() } else { Arc::new(self.with_holds()) };
        let is_same = self.in_force.as_ref().is_some_and(|before| self.are_same(before, &rules));
        if !is_same {
            tracing::info!(consumers = rules.consumers.len(), budgets = rules.budgets.len(), "rules loaded");
        }
        self.in_force = Some(rules);
        !is_same
    }

    fn with_holds(&self) -> RuleSet {
        let is_free = |rule: &&Rule| !self.holds.contains_key(&rule.id(&self.default_namespace));
        let free = self.stored.consumers.iter().filter(is_free);
        let kept = self.holds.values().map(|hold| &hold.kept);
        RuleSet { consumers: free.chain(kept).cloned().collect(), budgets: self.stored.budgets.clone() }
    }

    /// The order of rules does not matter.
    fn are_same(&self, one: &RuleSet, other: &RuleSet) -> bool {
        let is_same_consumer = |(a, b): (&Rule, &Rule)| a.name == b.name && a.namespace == b.namespace;
        if one.budgets != other.budgets || one.consumers.len() != other.consumers.len() {
            false
        } else if one.consumers.iter().zip(&other.consumers).all(is_same_consumer) {
            one.consumers == other.consumers
        } else {
            by_id(one, &self.default_namespace) == by_id(other, &self.default_namespace)
        }
    }
}

fn by_id<'a>(rules: &'a RuleSet, default_namespace: &Name) -> HashMap<ConsumerId, &'a Rule> {
    rules.consumers.iter().map(|rule| (rule.id(default_namespace), rule)).collect()
}

/// It compares all that a user's table can hold. Thresholds are left out: the scale-down window covers them.
fn takes_away(before: &Rule, after: &Rule) -> bool {
    let is_kept =
        |old: &QueueRule| after.queues.iter().any(|new| new.selector == old.selector && new.source == old.source);
    let loses_a_queue = !before.queues.iter().all(is_kept);
    let loses_pods = after.max < before.max || after.min < before.min;
    let loses_workers = before.workers.is_some() && after.workers != before.workers;
    let loses_its_guard = before.guard.is_some() && after.guard.is_none();
    loses_a_queue || loses_pods || loses_workers || loses_its_guard
}
