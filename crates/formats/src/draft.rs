//! Rules as a store holds them, right or wrong, and how they become the rules in force.
//!
//! Each consumer and budget is judged alone. One that is wrong keeps the form that it had before, if it had one.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use tidegate_core::rule::{Budget, Context, Flaw};
use tidegate_core::{ConsumerId, Name, Rule, RuleSet};

use crate::definition::{Consumer, object_name};
use crate::document::{Node, Value};
use crate::form::map::Map;
use crate::form::{self, Dialect, MAX_FLAWS_SHOWN, Outcome};
use crate::problem::{Problem, Severity};
use crate::same_word;
use crate::scalar::excerpt;

/// The most consumers, and the most budgets, that one store may hold.
pub const MAX_ENTRIES: usize = 100_000;
pub(crate) const KEPT: &str = " (its last valid form stays in force)";

/// The rules in force, and what is wrong with those in the store.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub rules: Arc<RuleSet>,
    pub problems: Vec<Problem>,
}

pub struct Draft {
    pub consumers: Vec<Entry>,
    pub budgets: Vec<Entry>,
    /// Problems that belong to no one entry.
    pub problems: Vec<Problem>,
    pub origin: Box<dyn Origin>,
}

/// One consumer or budget, in rule-file form.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub node: Node,
    /// What was found while the node was put together from rows, each with its row.
    pub remarks: Vec<(Severity, u64, Flaw)>,
}

impl From<Node> for Entry {
    fn from(node: Node) -> Self {
        Self { node, remarks: Vec::new() }
    }
}

impl Entry {
    /// The consumer that this entry is about, which can often be told even when the rest is wrong.
    pub fn id(&self, default_namespace: &Name) -> Option<ConsumerId> {
        let namespace = object_name(&self.node, "namespace").unwrap_or_else(|| default_namespace.clone());
        Some(ConsumerId { namespace, name: object_name(&self.node, "name")? })
    }

    /// The name of the budget that this entry is about.
    pub fn name(&self) -> Option<Name> {
        self.node.get("name")?.as_text().map(str::trim).filter(|name| !name.is_empty()).map(Name::from)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Consumer,
    Budget,
}

/// Says where something is, in the terms of the store that holds it.
pub trait Origin: Send + Sync {
    /// The place of a key, such as `rules.yaml:7`, and what that key is called there.
    fn locate(&self, subject: Subject, line: u64, path: &str) -> (String, String);

    /// Whether it can be caught half-written, with its last entries missing.
    fn can_be_cut_short(&self) -> bool {
        false
    }
}

impl Draft {
    pub fn new(origin: impl Origin + 'static) -> Self {
        Self { consumers: Vec::new(), budgets: Vec::new(), problems: Vec::new(), origin: Box::new(origin) }
    }

    /// Puts the consumers that name no namespace into this one.
    pub fn place_in(&mut self, namespace: &str) {
        for Entry { node, .. } in &mut self.consumers {
            let Value::Map(keys) = &mut node.value else { continue };
            let named = Node::text(node.line, namespace);
            match keys.iter_mut().find(|(key, _)| same_word(key, "namespace")) {
                Some((_, blank)) if blank.is_blank() => *blank = named,
                Some(_) => {}
                None => keys.push(("namespace".into(), named)),
            }
        }
    }

    /// The rules in force, given those that were in force `before`.
    pub fn settle(&self, context: &Context, before: &RuleSet) -> Snapshot {
        let mut judge = Judge { origin: &*self.origin, problems: self.problems.clone() };
        let mut budgets = judge.budgets(&self.budgets, before);
        let names = budgets.iter().map(|budget| budget.name.clone()).collect();
        let consumers = judge.consumers(&self.consumers, context, &names, before);
        // A rule that keeps an earlier form keeps its limits too.
        let used: BTreeSet<&Name> = consumers.iter().flat_map(|rule| rule.uses.keys()).collect();
        budgets.extend(
            before.budgets.iter().filter(|old| used.contains(&old.name) && !names.contains(&old.name)).cloned(),
        );

        let rules = RuleSet { consumers, budgets };
        judge.problems.extend(overcommitted(&rules));
        Snapshot { rules: Arc::new(rules), problems: judge.problems }
    }
}

pub(crate) fn overcommitted(rules: &RuleSet) -> impl Iterator<Item = Problem> {
    rules.overcommitted().into_iter().map(|(Budget { name, limit }, needed)| {
        Problem::warning(format!(
            "budget {name}: its consumers' minimums alone need {needed} units, and its limit is {limit}; \
             raise the limit or lower a minimum"
        ))
    })
}

struct Judge<'a> {
    origin: &'a dyn Origin,
    problems: Vec<Problem>,
}

impl Judge<'_> {
    fn budgets(&mut self, entries: &[Entry], before: &RuleSet) -> Vec<Budget> {
        let mut old: BTreeMap<&Name, &Budget> = before.budgets.iter().map(|budget| (&budget.name, budget)).collect();
        let repeated = repeated(entries.iter().map(Entry::name));
        let mut budgets = Vec::new();
        for entry in entries {
            let name = entry.name();
            let kept = name.as_ref().and_then(|name| old.remove(name));
            let Outcome { value, warnings } = form::read::<Map<Budget>>(&entry.node, Dialect::File);
            let mut budget = value.and_then(|budget| ok_if_no_flaws(budget.flaws(), budget));
            if name.as_ref().is_some_and(|name| repeated.contains(name)) {
                budget = Err(vec![Flaw::new("name", "is defined more than once", "keep one definition")]);
            }
            let label = EntryLabel { subject: Subject::Budget, name, consumer: None, kept: kept.is_some() };
            budgets.extend(self.verdict(entry, &label, budget, &warnings).or_else(|| kept.cloned()));
        }
        budgets
    }

    fn consumers(
        &mut self,
        entries: &[Entry],
        context: &Context,
        budgets: &BTreeSet<Name>,
        before: &RuleSet,
    ) -> Vec<Rule> {
        let namespace = &context.default_namespace;
        let mut old: HashMap<ConsumerId, usize> =
            before.consumers.iter().map(|rule| rule.id(namespace)).zip(0..).collect();
        let repeated = repeated(entries.iter().map(|entry| entry.id(namespace)));
        let mut rules = Vec::with_capacity(entries.len());
        let mut broken = BrokenEntries::default();
        for entry in entries {
            let id = entry.id(namespace);
            let kept = id.as_ref().and_then(|id| old.remove(id));
            let Outcome { value, warnings } = form::read::<Consumer>(&entry.node, Dialect::File);
            let mut rule = value.and_then(|rule| ok_if_no_flaws(rule.flaws(context, budgets), rule));
            if let Some(id) = id.as_ref().filter(|id| repeated.contains(id)) {
                rule =
                    Err(vec![Flaw::new("name", format!("{id} has more than one rule"), "merge them, or remove one")]);
            }
            let name =
                id.as_ref().map(|id| if id.namespace == *namespace { id.name.clone() } else { id.to_string().into() });
            let label = EntryLabel { subject: Subject::Consumer, name, consumer: id, kept: kept.is_some() };
            let rule = self.verdict(entry, &label, rule, &warnings);
            broken.note(label.consumer, kept, rule.is_some());
            rules.extend(rule.or_else(|| Some(before.consumers[kept?].clone())));
        }

        let can_be_cut_short = self.origin.can_be_cut_short();
        let maybe_hidden: BTreeSet<usize> = old
            .into_iter()
            .filter(|(id, place)| broken.may_hide(id, *place, can_be_cut_short))
            .map(|(_, place)| place)
            .collect();
        for rule in maybe_hidden.into_iter().map(|index| &before.consumers[index]) {
            let id = rule.id(namespace);
            let text = format!("consumer {id}: its rule is gone, but stays in force while a broken entry may hide it");
            self.problems.push(Problem { consumer: Some(id), ..Problem::warning(text) });
            rules.push(rule.clone());
        }
        rules
    }

    /// Reports what is wrong with an entry, and returns it if it can be used.
    fn verdict<T>(
        &mut self,
        entry: &Entry,
        label: &EntryLabel,
        read: Result<T, Vec<Flaw>>,
        warnings: &[Flaw],
    ) -> Option<T> {
        // After a fault in its rows, the node is not what the user meant, and its flaws would mislead.
        let rows_are_sound = entry.remarks.iter().all(|(severity, ..)| *severity == Severity::Warning);
        let flaws = if rows_are_sound { read.as_ref().err() } else { None };
        let flaws = flaws.into_iter().flatten().map(|flaw| (Severity::Error, entry.node.line_of(&flaw.path), flaw));
        let remarks = entry.remarks.iter().map(|(severity, line, flaw)| (*severity, *line, flaw));
        let remarks =
            remarks.chain(warnings.iter().map(|flaw| (Severity::Warning, entry.node.line_of(&flaw.path), flaw)));
        for (severity, line, flaw) in flaws.take(MAX_FLAWS_SHOWN).chain(remarks.take(MAX_FLAWS_SHOWN)) {
            let (place, path) = self.origin.locate(label.subject, line, &flaw.path);
            let noun = if label.subject == Subject::Budget { "budget" } else { "consumer" };
            let who = label.name.as_ref().map_or(format!("a {noun}"), |name| format!("{noun} {}", excerpt(name)));
            let kept = if label.kept && severity == Severity::Error { KEPT } else { "" };
            let text = format!("{place}: {who}: {}{kept}", Flaw { path, ..flaw.clone() });
            self.problems.push(Problem { consumer: label.consumer.clone(), ..Problem::new(severity, text) });
        }
        if rows_are_sound { read.ok() } else { None }
    }
}

/// A rule that is gone was deleted, unless a broken entry may hide it. A place is an index into the earlier rules.
#[derive(Default)]
struct BrokenEntries {
    /// An entry without a name may be any rule.
    any_nameless: bool,
    /// Of broken entries that seem new. The mistake may be in the namespace of an old one.
    broken_names: HashSet<Name>,
    /// If the last entry is broken, the file may end in the middle of it, before the places after `furthest_place`.
    last_is_broken: bool,
    furthest_place: Option<usize>,
}

impl BrokenEntries {
    fn note(&mut self, id: Option<ConsumerId>, place: Option<usize>, is_valid: bool) {
        self.any_nameless |= id.is_none();
        if !is_valid && place.is_none() {
            self.broken_names.extend(id.map(|id| id.name));
        }
        self.last_is_broken = !is_valid;
        self.furthest_place = self.furthest_place.max(place);
    }

    fn may_hide(&self, gone: &ConsumerId, place: usize, can_be_cut_short: bool) -> bool {
        let may_be_cut_off = can_be_cut_short && self.last_is_broken && Some(place) > self.furthest_place;
        self.any_nameless || self.broken_names.contains(&gone.name) || may_be_cut_off
    }
}

struct EntryLabel {
    subject: Subject,
    name: Option<Name>,
    consumer: Option<ConsumerId>,
    /// It has an earlier form to fall back on.
    kept: bool,
}

pub(crate) fn ok_if_no_flaws<T>(flaws: Vec<Flaw>, value: T) -> Result<T, Vec<Flaw>> {
    if flaws.is_empty() { Ok(value) } else { Err(flaws) }
}

fn repeated<K: Clone + Eq + std::hash::Hash>(keys: impl Iterator<Item = Option<K>>) -> HashSet<K> {
    let mut seen = HashSet::new();
    keys.flatten().filter(|key| !seen.insert(key.clone())).collect()
}
