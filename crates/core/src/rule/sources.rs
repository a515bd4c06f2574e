//! Whether the sources that a rule names exist, are open to it, and can do what it asks of them.

use super::{Context, Flaw, Measure, QueueSelector, RateQuery, Rule, Workers, did_you_mean};
use crate::Name;
use crate::reading::{Abilities, Catalog};

pub(super) fn flaws(rule: &Rule, catalog: &Catalog, context: &Context) -> Vec<Flaw> {
    let namespace = rule.namespace.as_ref().unwrap_or(&context.default_namespace);
    let mut check = Check { catalog, context, namespace, flaws: Vec::new() };
    for (index, queue) in rule.queues.iter().enumerate() {
        let at = |key| format!("queues[{index}].{key}");
        let Some((source, can)) = check.source(at("source"), queue.source.as_ref()) else { continue };
        let mut flaw =
            |path, lack: &str, fix: &str| check.flaws.push(Flaw::new(path, format!("source `{source}` {lack}"), fix));
        if matches!(queue.selector, QueueSelector::Pattern(_)) && !can.patterns {
            flaw(at("pattern"), "cannot list its queues", "name each queue");
        }
        match (can.groups, &queue.group) {
            (true, None) => flaw(at("group"), "is read by consumer groups", "add the workers' `group`"),
            (false, Some(_)) => flaw(at("group"), "has no consumer groups", "remove `group`"),
            _ => {}
        }
        if rule.wait.is_some() && !can.wait {
            flaw("wait".to_owned(), "does not show how fast tasks finish", "give the queues thresholds instead");
        }
        if let (Some(_), Some(kind)) = (rule.wait, can.workers_missing_for_wait(rule.workers.as_ref())) {
            flaw(
                "wait".to_owned(),
                "does not count finished tasks",
                &format!("add `workers: {kind}`, whose workers do"),
            );
        }
    }
    let metrics = rule.metrics.iter().enumerate().filter_map(|(index, metric)| match &metric.measure {
        Measure::Query { query, .. } => Some((format!("metrics[{index}]"), query)),
        Measure::Resource { .. } => None,
    });
    let brakes = rule.brakes.iter().enumerate().map(|(index, brake)| (format!("brakes[{index}]"), &brake.query));
    for (path, query) in metrics.chain(brakes) {
        check.query(&path, query.source.as_ref(), &query.text);
    }
    if let Some(workers) = rule.workers.as_ref().filter(|workers| workers.abilities().needs_source) {
        check.workers(workers, workers.source().or(rule.queues.first().and_then(|queue| queue.source.as_ref())));
    }
    check.flaws.dedup();
    check.flaws
}

struct Check<'a> {
    catalog: &'a Catalog,
    context: &'a Context,
    namespace: &'a Name,
    flaws: Vec<Flaw>,
}

impl Check<'_> {
    /// Notes a flaw if the source is kept for other namespaces, and returns whether it is.
    fn refuse_if_reserved(&mut self, path: &str, source: &Name) -> bool {
        let is_reserved = self.context.reserved_sources.get(source).is_some_and(|only| !only.contains(self.namespace));
        if is_reserved {
            let cause = format!("namespace `{}` may not use source `{source}`", self.namespace);
            self.flaws.push(Flaw::new(path, cause, "name another, or have it added to that source's `namespaces`"));
        }
        is_reserved
    }

    fn source(&mut self, path: String, named: Option<&Name>) -> Option<(Name, Abilities)> {
        let name = self.catalog.resolve(named);
        if self.refuse_if_reserved(&path, &name) {
            return None;
        }
        if let Some(abilities) = self.catalog.0.get(&name) {
            return Some((name, *abilities));
        }
        let fix = match self.catalog.0.is_empty() {
            true => "give Tidegate one with --source or --config".to_owned(),
            false => did_you_mean(&name, self.catalog.0.keys().map(|name| &**name)),
        };
        self.flaws.push(Flaw::new(path, format!("there is no source `{name}`"), fix));
        None
    }

    fn query(&mut self, path: &str, named: Option<&Name>, text: &str) {
        let name = self.catalog.resolve(named);
        let has_only_rates = self.catalog.0.get(&name).is_some_and(|can| can.rates && !can.queries);
        let is_rate = RateQuery::parse(text).is_some();
        if has_only_rates && !is_rate {
            let problem = format!("source `{name}` gives only message rates");
            let fix = format!("{}; or name another source", RateQuery::HOW_TO_WRITE);
            self.flaws.push(Flaw::new(format!("{path}.query"), problem, fix));
        } else {
            self.require_ability(
                format!("{path}.source"),
                named,
                |can| can.queries || (can.rates && is_rate),
                "run a query",
            );
        }
    }

    fn require_ability(&mut self, path: String, named: Option<&Name>, can: impl Fn(&Abilities) -> bool, action: &str) {
        let Some((name, _)) = self.source(path.clone(), named).filter(|(_, abilities)| !can(abilities)) else { return };
        let able: Vec<&str> = self.catalog.0.iter().filter(|(_, other)| can(other)).map(|(name, _)| &**name).collect();
        let fix = match able.is_empty() {
            true => "give Tidegate a source that can, and name it here".to_owned(),
            false => format!("name one that can: {}", able.join(", ")),
        };
        self.flaws.push(Flaw::new(path, format!("source `{name}` cannot {action}"), fix));
    }

    fn workers(&mut self, workers: &Workers, named: Option<&Name>) {
        let (key, title) = (workers.abilities().key, workers.abilities().title);
        let (path, name) = (format!("workers.{key}.source"), self.catalog.resolve(named));
        if self.refuse_if_reserved(&path, &name) {
            return;
        }
        let cause = match self.catalog.0.get(&name) {
            Some(can) if can.reaches(workers) => return,
            Some(Abilities { why_no_workers: Some(why), .. }) => {
                format!("source `{name}` cannot reach {title} workers: {why}")
            }
            Some(_) => format!("source `{name}` cannot reach {title} workers"),
            // A name that the user wrote is probably misspelt.
            None if named.is_some() => {
                self.source(path, named);
                return;
            }
            None => format!("there is no source `{name}`"),
        };
        let able: Vec<&str> =
            self.catalog.0.iter().filter(|(_, can)| can.reaches(workers)).map(|(name, _)| &**name).collect();
        let line = |source: &str| format!("write `workers: {{{key}: {{source: {source}}}}}`");
        let fix = match able.first() {
            Some(first) => format!("name one that can: {}; {}", able.join(", "), line(first)),
            None => format!("give Tidegate the workers' broker as a source called {key}, and {}", line(key)),
        };
        self.flaws.push(Flaw::new(path, cause, fix));
    }
}
