//! Rules, a trace and the conditions that they meet in, checked against each other once for all replays.

use std::collections::HashMap;
use std::time::Duration;

use tidegate_core::rule::{MetricKind, Mode, QueueSelector, Rounding};
use tidegate_core::{Name, Rule, RuleSet};

use crate::Trace;

/// What rules do not say about the pods and the broker.
#[derive(Clone, Debug, PartialEq)]
pub struct Conditions {
    /// From asking for a pod until it takes tasks.
    pub startup: PerConsumer<Duration>,
    /// Tasks that one pod runs at once.
    pub concurrency: PerConsumer<u32>,
    /// How long a deleted pod may go on with its tasks.
    pub grace: Duration,
    /// How long a deleted pod takes to exit once it is idle.
    pub shutdown: Duration,
    /// The time between two of Tidegate's readings, and so the longest that a change goes unseen.
    pub reading_delay: Duration,
    /// Tidegate's, for rules that do not say.
    pub rounding: Rounding,
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            startup: PerConsumer::all(Duration::from_secs(10)),
            concurrency: PerConsumer::all(1),
            grace: Duration::from_secs(30),
            shutdown: Duration::ZERO,
            reading_delay: Duration::from_millis(500),
            rounding: Rounding::default(),
        }
    }
}

/// One value for all consumers, but for those that are named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PerConsumer<T> {
    pub default: T,
    pub named: Vec<(Name, T)>,
}

impl<T: Copy> PerConsumer<T> {
    pub fn all(default: T) -> Self {
        Self { default, named: Vec::new() }
    }

    pub(crate) fn of(&self, rule: &Rule) -> T {
        self.named.iter().rfind(|(name, _)| *name == rule.name).map_or(self.default, |(_, value)| *value)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScenarioError {
    #[error(
        "line {line}: no rule names the queue {queue:?}; add it to a consumer's `queues`, or leave it out with \
         --skip-other-queues"
    )]
    UnservedQueue { line: u64, queue: Name },
    #[error("no consumer with a queue is called {0:?}; use a `name` from the rules")]
    UnknownConsumer(Name),
    #[error("no rule has a queue, so there is nothing to replay; add `queues` to a consumer")]
    NoQueues,
}

pub struct Scenario {
    pub(crate) trace: Trace,
    pub(crate) conditions: Conditions,
    /// As the user wrote them.
    pub(crate) written: RuleSet,
    /// The consumers that have queues, without what a trace cannot feed.
    pub(crate) rules: RuleSet,
    /// The trace's queues, then those that only the rules name.
    pub(crate) queues: Vec<Name>,
    /// For each consumer, the queues that it takes tasks from.
    pub(crate) intakes: Vec<Vec<Intake>>,
    notes: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Intake {
    pub queue: usize,
    /// The entry of the rule's `queues` that names it, or else the first pattern that fits it.
    pub entry: usize,
}

impl Scenario {
    pub fn new(written: RuleSet, trace: Trace, conditions: Conditions) -> Result<Self, ScenarioError> {
        let mut notes = Vec::new();
        let consumers: Vec<_> = written.consumers.iter().filter_map(|rule| replayable(rule, &mut notes)).collect();
        if consumers.is_empty() {
            return Err(ScenarioError::NoQueues);
        }
        let named = conditions.startup.named.iter().map(|(name, _)| name);
        let mut named = named.chain(conditions.concurrency.named.iter().map(|(name, _)| name));
        if let Some(name) = named.find(|name| consumers.iter().all(|rule| rule.name != **name)) {
            return Err(ScenarioError::UnknownConsumer(name.clone()));
        }

        let mut queues: Vec<Name> = trace.queues.iter().map(|queue| queue.name.clone()).collect();
        let mut indexes: HashMap<Name, usize> = queues.iter().cloned().zip(0..).collect();
        for entry in consumers.iter().flat_map(|rule| &rule.queues) {
            if let QueueSelector::Name(name) = &entry.selector
                && !indexes.contains_key(name)
            {
                indexes.insert(name.clone(), queues.len());
                queues.push(name.clone());
            }
        }
        let intakes: Vec<_> = consumers.iter().map(|rule| intakes(rule, &queues, &indexes)).collect();

        let mut served = vec![false; queues.len()];
        intakes.iter().flatten().for_each(|intake| served[intake.queue] = true);
        if let Some((queue, _)) = trace.queues.iter().zip(served).find(|(_, served)| !served) {
            return Err(ScenarioError::UnservedQueue { line: queue.first_line, queue: queue.name.clone() });
        }
        let rules = RuleSet { consumers, budgets: written.budgets.clone() };
        Ok(Self { trace, conditions, written, rules, queues, intakes, notes })
    }

    /// What the replay leaves out of the rules.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn trace(&self) -> &Trace {
        &self.trace
    }
}

/// A name for each queue that the rules read. A pattern gets one that fits it.
pub fn queues_of(rules: &RuleSet) -> Vec<String> {
    let entries = rules.consumers.iter().flat_map(|rule| &rule.queues);
    let mut names: Vec<_> = entries
        .map(|entry| match &entry.selector {
            QueueSelector::Name(name) => name.to_string(),
            QueueSelector::Pattern(pattern) => pattern.replace(['*', '?'], "1"),
        })
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}

fn replayable(written: &Rule, notes: &mut Vec<String>) -> Option<Rule> {
    let name = &written.name;
    if written.queues.is_empty() {
        notes.push(format!("{name} is left out: it has no queue, and a trace holds only tasks"));
        return None;
    }
    if !written.metrics.is_empty() || !written.brakes.is_empty() {
        notes.push(format!("{name} runs without its metrics and brakes: a trace holds no readings for them"));
    }
    if written.queues.iter().any(|queue| queue.kind == MetricKind::Level) {
        notes
            .push(format!("{name} has a queue of `kind: level`, which the models of the HPA and KEDA take as a total"));
    }
    // Every workload is a Deployment here, and the point of the replay is to see what scaling it would do.
    let mut rule = Rule { metrics: Vec::new(), brakes: Vec::new(), mode: Mode::Scale, target: None, ..written.clone() };
    // A trace tells queues apart by name alone.
    for entry in &mut rule.queues {
        entry.source = None;
        entry.group = None;
        entry.offset_reset = None;
    }
    if let Some(workers) = &mut rule.workers {
        *workers = tidegate_core::rule::Workers::Celery { source: None, nodes: Vec::new() };
    }
    Some(rule)
}

fn intakes(rule: &Rule, queues: &[Name], indexes: &HashMap<Name, usize>) -> Vec<Intake> {
    let mut intakes = Vec::new();
    for (entry, listed) in rule.queues.iter().enumerate() {
        match &listed.selector {
            QueueSelector::Name(name) => intakes.extend(indexes.get(name).map(|&queue| Intake { queue, entry })),
            QueueSelector::Pattern(_) => {
                let fits = listed.selects();
                let matched = queues.iter().enumerate().filter(|(_, name)| fits(name));
                intakes.extend(matched.map(|(queue, _)| Intake { queue, entry }));
            }
        }
    }
    intakes
        .sort_by_key(|intake| (intake.queue, matches!(rule.queues[intake.entry].selector, QueueSelector::Pattern(_))));
    intakes.dedup_by_key(|intake| intake.queue);
    intakes
}
