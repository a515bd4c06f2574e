//! Which objects are in force. They come one at a time, and a change of one rule has no other read again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tidegate_core::rule::{Budget, Context, Flaw};
use tidegate_core::{ConsumerId, Name, Rule, RuleSet};

use super::budget::BudgetSpec;
use super::tenancy::{self, SharedBudget};
use super::{Kind, ObjectId};
use crate::definition::{self, Consumer};
use crate::document::Node;
use crate::draft::{KEPT, Snapshot, ok_if_no_flaws, overcommitted};
use crate::form::map::Map;
use crate::form::{self, Dialect, MAX_FLAWS_SHOWN, Outcome, camel_case};
use crate::problem::{Problem, Severity};

/// How many of the budgets a judge is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Budgets {
    All,
    /// A team does not have the platform's, so a rule may use one that is not there.
    Some,
}

pub struct Judge {
    context: Context,
    shown: Budgets,
    rules: BTreeMap<ObjectId, Judged<Rule>>,
    budgets: BTreeMap<Name, Judged<SharedBudget>>,
    /// A rule that keeps an earlier form keeps its limits too.
    deleted_budgets: BTreeMap<Name, Arc<SharedBudget>>,
}

/// What became of one object.
pub struct Verdict<'a> {
    /// Empty if it is in force as it is written.
    pub flaws: &'a [Flaw],
    /// The form of a rule that is in force.
    pub rule: Option<&'a Rule>,
    /// The limit of a budget that is in force.
    pub limit: Option<u32>,
}

/// The paths of its flaws start at the object, as in `spec.min`.
struct Judged<T> {
    id: ObjectId,
    /// `None` if it is wrong whatever the budgets say.
    written: Option<Arc<T>>,
    flaws: Vec<Flaw>,
    warnings: Vec<Flaw>,
    in_force: Option<Arc<T>>,
}

impl<T> Judged<T> {
    fn new(id: &ObjectId, Outcome { value, warnings }: Outcome<T>, in_force: Option<Arc<T>>) -> Self {
        let (written, flaws) = match value {
            Ok(value) => (Some(Arc::new(value)), Vec::new()),
            Err(flaws) => (None, flaws),
        };
        Self {
            id: id.clone(),
            written,
            flaws: with_object_paths(flaws),
            warnings: with_object_paths(warnings),
            in_force,
        }
    }

    fn report(&self, place: &impl Fn(&ObjectId, &str) -> String, problems: &mut Vec<Problem>) {
        let ObjectId { kind, namespace, name } = &self.id;
        let errors = self.flaws.iter().map(|flaw| (Severity::Error, flaw));
        for (severity, flaw) in errors.chain(self.warnings.iter().map(|flaw| (Severity::Warning, flaw))) {
            let kept = if self.in_force.is_some() && severity == Severity::Error { KEPT } else { "" };
            let text = format!("{}: {flaw}{kept}", place(&self.id, &flaw.path));
            let consumer =
                (*kind == Kind::Rule).then(|| ConsumerId { namespace: namespace.clone(), name: name.clone() });
            problems.push(Problem { consumer, ..Problem::new(severity, text) });
        }
    }
}

impl Judged<Rule> {
    fn uses(&self, budget: &Name) -> bool {
        self.written.iter().chain(&self.in_force).any(|form| form.uses.contains_key(budget))
    }
}

impl Judge {
    pub fn new(context: Context, shown: Budgets) -> Self {
        Self { context, shown, rules: BTreeMap::new(), budgets: BTreeMap::new(), deleted_budgets: BTreeMap::new() }
    }

    /// Takes an object that is new or has changed.
    pub fn put(&mut self, id: &ObjectId, spec: &Node) {
        match id.kind {
            Kind::Rule => self.put_rule(id, form::read::<Consumer>(spec, Dialect::Resource)),
            Kind::Budget => self.put_budget(id, form::read::<Map<BudgetSpec>>(spec, Dialect::Resource)),
        }
    }

    /// The same for a `spec` as the API server sends it.
    pub fn put_json(&mut self, id: &ObjectId, spec: &str) {
        fn unreadable<T>(error: &serde_json::Error) -> Outcome<T> {
            let flaw = Flaw::new("", format!("cannot be read: {error}"), "remove what is not a key of it");
            Outcome { value: Err(vec![flaw]), warnings: Vec::new() }
        }
        match (serde_json::from_str::<serde_json::Value>(spec), id.kind) {
            (Ok(spec), _) => self.put(id, &Node::from(&spec)),
            (Err(error), Kind::Rule) => self.put_rule(id, unreadable(&error)),
            (Err(error), Kind::Budget) => self.put_budget(id, unreadable(&error)),
        }
    }

    pub fn remove(&mut self, id: &ObjectId) {
        if id.kind == Kind::Rule {
            self.rules.remove(id);
        } else if let Some(budget) = self.budgets.remove(&id.name).and_then(|budget| budget.in_force) {
            self.deleted_budgets.insert(id.name.clone(), budget);
            self.admit_users_of(&id.name);
        }
    }

    pub fn verdict(&self, id: &ObjectId) -> Option<Verdict<'_>> {
        Some(match id.kind {
            Kind::Rule => {
                let rule = self.rules.get(id)?;
                Verdict { flaws: &rule.flaws, rule: rule.in_force.as_deref(), limit: None }
            }
            Kind::Budget => {
                let budget = self.budgets.get(&id.name)?;
                Verdict { flaws: &budget.flaws, rule: None, limit: budget.in_force.as_ref().map(|it| it.spec.limit) }
            }
        })
    }

    /// The rules whose verdict depends on this budget.
    pub fn users_of(&self, budget: &Name) -> impl Iterator<Item = &ObjectId> {
        self.rules.values().filter(move |rule| rule.uses(budget)).map(|rule| &rule.id)
    }

    /// The rules in force, and what is wrong. `place` says where a path of an object is.
    pub fn snapshot(&mut self, place: impl Fn(&ObjectId, &str) -> String) -> Snapshot {
        let mut problems = Vec::new();
        self.budgets.values().for_each(|budget| budget.report(&place, &mut problems));
        self.rules.values().for_each(|rule| rule.report(&place, &mut problems));

        let mut consumers = Vec::with_capacity(self.rules.len());
        consumers.extend(self.rules.values().filter_map(|rule| rule.in_force.as_deref().cloned()));
        self.deleted_budgets.retain(|name, _| consumers.iter().any(|rule| rule.uses.contains_key(name)));
        let existing = self.budgets.values().filter_map(|budget| budget.in_force.as_ref());
        let budgets = existing.chain(self.deleted_budgets.values());
        let budgets = budgets.map(|budget| Budget { name: budget.id.name.clone(), limit: budget.spec.limit }).collect();
        let rules = RuleSet { consumers, budgets };
        problems.extend(overcommitted(&rules));
        Snapshot { rules: Arc::new(rules), problems }
    }

    fn put_rule(&mut self, id: &ObjectId, Outcome { value, warnings }: Outcome<Rule>) {
        let value = value.and_then(|rule| {
            let rule = Rule { namespace: Some(id.namespace.clone()), ..definition::named(id.name.clone(), rule) };
            // Budgets come and go while the rule stays the same, so they are looked at apart.
            let assumed: BTreeSet<Name> = rule.uses.keys().cloned().collect();
            let mut flaws: Vec<Flaw> = rule.flaws(&self.context, &assumed).into_iter().map(in_camel_case).collect();
            flaws.extend(tenancy::foreign_workers(&rule));
            ok_if_no_flaws(flaws, rule)
        });
        let before = self.rules.remove(id).and_then(|old| old.in_force);
        let mut rule = Judged::new(id, Outcome { value, warnings }, before);
        self.admit(&mut rule);
        self.rules.insert(id.clone(), rule);
    }

    fn put_budget(&mut self, id: &ObjectId, Outcome { value, warnings }: Outcome<BudgetSpec>) {
        let value = value.and_then(|spec| {
            let flaws = Budget { name: id.name.clone(), limit: spec.limit }.flaws_as_object();
            ok_if_no_flaws(flaws, SharedBudget { id: id.clone(), spec })
        });
        let before = self.budgets.remove(&id.name).and_then(|old| old.in_force);
        let mut budget = Judged::new(id, Outcome { value, warnings }, before);
        if budget.written.is_some() {
            budget.in_force.clone_from(&budget.written);
            self.deleted_budgets.remove(&id.name);
        }
        self.budgets.insert(id.name.clone(), budget);
        self.admit_users_of(&id.name);
    }

    fn admit_users_of(&mut self, budget: &Name) {
        let mut rules = std::mem::take(&mut self.rules);
        for rule in rules.values_mut() {
            if rule.uses(budget) {
                self.admit(rule);
            }
        }
        self.rules = rules;
    }

    /// Puts a rule in force if its budgets allow that.
    fn admit(&self, rule: &mut Judged<Rule>) {
        let namespace = &rule.id.namespace;
        if let Some(written) = &rule.written {
            let refusals = written.uses.keys().filter_map(|budget| self.refusal(budget, namespace, written.priority));
            rule.flaws = with_object_paths(refusals);
        }
        rule.in_force = match rule.in_force.take() {
            _ if rule.flaws.is_empty() => rule.written.clone(),
            Some(earlier) => self.as_far_as_allowed(earlier, namespace),
            None => None,
        };
    }

    fn budget(&self, name: &Name) -> Option<&Arc<SharedBudget>> {
        self.budgets.get(name)?.in_force.as_ref()
    }

    fn refusal(&self, budget: &Name, namespace: &Name, priority: i32) -> Option<Flaw> {
        match self.budget(budget) {
            Some(budget) => budget.refusal(namespace, priority),
            None if self.shown == Budgets::Some => None,
            None => Some(Flaw::new(
                format!("uses.{budget}"),
                format!("namespace {} has no valid ScalingBudget `{budget}`", self.context.default_namespace),
                "correct the name, or have one made there",
            )),
        }
    }

    /// A last valid form must not keep what a budget has since taken back.
    fn as_far_as_allowed(&self, earlier: Arc<Rule>, namespace: &Name) -> Option<Arc<Rule>> {
        let mut priority = earlier.priority;
        for budget in earlier.uses.keys().filter_map(|name| self.budget(name)) {
            priority = priority.min(budget.max_priority(namespace)?);
        }
        Some(if priority == earlier.priority { earlier } else { Arc::new(Rule { priority, ..Rule::clone(&earlier) }) })
    }
}

/// The core names keys as a file does.
fn in_camel_case(Flaw { path, cause, fix }: Flaw) -> Flaw {
    if path.starts_with("uses.") {
        return Flaw { path, cause, fix };
    }
    let respell = |text: String| text.replace("hold_above", "holdAbove").replace("shed_above", "shedAbove");
    Flaw { path: camel_case(&path).collect(), cause: respell(cause), fix: respell(fix) }
}

fn with_object_paths(flaws: impl IntoIterator<Item = Flaw>) -> Vec<Flaw> {
    let placed = flaws.into_iter().take(MAX_FLAWS_SHOWN).map(|flaw| {
        let is_metadata = ["name", "namespace"].contains(&&*flaw.path) && flaw.cause != form::map::UNKNOWN_KEY;
        let path = match &*flaw.path {
            "" => "spec".to_owned(),
            path if is_metadata => format!("metadata.{path}"),
            path => format!("spec.{path}"),
        };
        Flaw { path, ..flaw }
    });
    placed.collect()
}
