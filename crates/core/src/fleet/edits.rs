//! Takes in new rules. One rule among thousands changes far more often than all do, so the others are left as they are.

use super::{Fleet, linking};
use crate::policy::Consumer;
use crate::policy::budgets::Ledger;
use crate::{ConsumerId, Rule, RuleSet};

/// What new rules came to.
#[derive(Debug, Default)]
pub struct Edited {
    pub edits: Vec<RuleEdit>,
    /// [`Fleet::probes`] may differ.
    pub changes_probes: bool,
    /// [`Fleet::workloads`] or [`Fleet::guarded_workloads`] may.
    pub changes_workloads: bool,
}

/// A rule that was added, changed or deleted. The fleet has its present form.
#[derive(Debug)]
pub struct RuleEdit {
    pub id: ConsumerId,
    pub before: Option<Box<Rule>>,
}

impl Fleet {
    /// Replaces the rules, which must be valid. A consumer keeps its windows and drains through a change of its rule,
    /// and its windows if it is taken out and soon put back.
    pub fn set_rules(&mut self, rules: RuleSet) {
        self.update_rules(&rules);
    }

    /// The same, and says what changed.
    pub fn update_rules(&mut self, rules: &RuleSet) -> Edited {
        let mut wanted: Vec<_> = rules.consumers.iter().map(|rule| (rule.id(&self.settings.namespace), rule)).collect();
        wanted.sort_by(|a, b| a.0.cmp(&b.0));
        wanted.dedup_by(|a, b| a.0 == b.0);

        let mut edited = Edited::default();
        if !wanted.iter().map(|(id, _)| id).eq(self.consumers.iter().map(|consumer| &consumer.id)) {
            self.remove_and_add(&wanted, &mut edited);
        }
        for (consumer, (id, rule)) in self.consumers.iter_mut().zip(wanted) {
            if consumer.rule == *rule {
                continue;
            }
            let needed_usage = consumer.needs_usage();
            let before = consumer.change_rule(rule.clone(), &self.settings);
            edited.changes_probes |= !linking::are_alike(&before, rule, &self.settings.sources);
            edited.changes_workloads |= !has_same_pods(&before, rule) || needed_usage != consumer.needs_usage();
            edited.edits.push(RuleEdit { id, before: Some(before.into()) });
        }
        self.ledger = Ledger::new(rules.budgets.clone(), &self.consumers);
        if edited.changes_probes {
            self.gauges = linking::gauge(&mut self.consumers, &self.settings.sources, std::mem::take(&mut self.gauges));
            self.queues = linking::link(&mut self.consumers, &self.gauges, self.settings.has_tenants);
        }
        if edited.changes_workloads {
            self.assign_workloads();
        }
        edited
    }

    /// Leaves one consumer for each of `wanted`, in the same order.
    fn remove_and_add(&mut self, wanted: &[(ConsumerId, &Rule)], edited: &mut Edited) {
        edited.changes_probes = true;
        edited.changes_workloads = true;
        let is_gone = |consumer: &mut Consumer| wanted.binary_search_by(|(id, _)| id.cmp(&consumer.id)).is_err();
        let gone: Vec<_> = self.consumers.extract_if(.., is_gone).collect();
        let deletions = gone.iter().map(|old| RuleEdit { id: old.id.clone(), before: Some(old.rule.clone().into()) });
        edited.edits.extend(deletions);
        self.shelf.forget_old(self.moment());
        for consumer in &gone {
            self.shelf.put(consumer.id.clone(), consumer.learner.learned(self.moment()));
        }
        self.departed.remember(gone.into_iter(), self.present);

        let kept = self.consumers.len();
        self.consumers.reserve_exact(wanted.len() - kept);
        for &(ref id, rule) in wanted {
            if self.consumers[..kept].binary_search_by(|consumer| consumer.id.cmp(id)).is_ok() {
                continue;
            }
            let shelved = self.shelf.take(id);
            let consumer = match self.departed.bring_back(id) {
                Some(mut returned) => {
                    returned.change_rule(rule.clone(), &self.settings);
                    returned
                }
                None => {
                    let mut new = Consumer::new(rule.clone(), &self.settings);
                    if let Some(learned) = shelved {
                        new.learner.restore(learned, rule, self.moment());
                    }
                    new
                }
            };
            self.consumers.push(consumer);
            edited.edits.push(RuleEdit { id: id.clone(), before: None });
        }
        self.consumers.sort_by(|a, b| a.id.cmp(&b.id));
    }
}

fn has_same_pods(one: &Rule, other: &Rule) -> bool {
    one.target == other.target
        && one.worker_container == other.worker_container
        && one.guard.is_some() == other.guard.is_some()
}
