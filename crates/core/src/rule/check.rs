//! Whether a rule makes sense: by itself, beside the budgets, and where it is to run.
//!
//! Only rules without a flaw reach the policy, which may therefore rely on everything that is checked here.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use super::values::{Check, MAX_NAME_BYTES, is_label, is_subdomain};
use super::{
    AfterTimeout, Budget, Flaw, Measure, MetricKind, Port, QueueRule, QueueSelector, ResourceTarget, Rule, RuleSet,
    Target, did_you_mean, sources,
};
use crate::Name;
use crate::reading::Catalog;
use crate::time::Brief;

/// The highest count that a rule may state.
pub const MAX_PODS: u32 = 100_000;
const MAX_UNITS: u32 = 1_000_000_000;
const MAX_LIST: usize = 1_000;
/// Each is tried on every queue that a pattern finds.
const MAX_EXCLUDED: usize = 100;
/// Kubernetes counts a pod's deadline in whole seconds, and a node's drain may have to wait this long.
const GUARD_TIMEOUT: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(30 * 24);

/// What the operator set, which rules have to fit.
#[derive(Clone, Debug)]
pub struct Context {
    /// The namespace of a rule that names none.
    pub default_namespace: Name,
    /// The only namespaces that rules may touch. Empty allows all.
    pub namespaces: Vec<Name>,
    /// Without it, the sources that rules name are not checked.
    pub catalog: Option<Catalog>,
    /// The sources that only some namespaces may name, each with those namespaces.
    pub reserved_sources: BTreeMap<Name, Vec<Name>>,
}

impl Context {
    pub fn new(default_namespace: impl Into<Name>) -> Self {
        Self {
            default_namespace: default_namespace.into(),
            namespaces: Vec::new(),
            catalog: None,
            reserved_sources: BTreeMap::new(),
        }
    }
}

impl Rule {
    /// Everything that is wrong with this rule, given the names of the budgets that exist.
    pub fn flaws(&self, context: &Context, budgets: &BTreeSet<Name>) -> Vec<Flaw> {
        let mut check = Check::default();
        let lists = [
            ("queues", self.queues.len()),
            ("metrics", self.metrics.len()),
            ("brakes", self.brakes.len()),
            ("schedules", self.schedules.len()),
            ("uses", self.uses.len()),
        ];
        if let Some((key, length)) = lists.into_iter().find(|(_, length)| *length > MAX_LIST) {
            return vec![Flaw::new(key, format!("has {length} entries"), format!("list at most {MAX_LIST}"))];
        }
        check.identity(self, context);
        check.bounds(self);
        check.active(self);
        check.queues(self);
        check.metrics(self);
        check.brakes(self);
        check.pace(self);
        check.workers(self);
        check.guard(self);
        check.uses(self, budgets);
        if let Some(catalog) = &context.catalog {
            check.0.extend(sources::flaws(self, catalog, context));
        }
        check.0
    }
}

impl Budget {
    pub fn flaws(&self) -> Vec<Flaw> {
        let mut check = Check::default();
        check.name("name", &self.name);
        if self.limit > MAX_UNITS {
            check.flaw("limit", format!("{} is too high", self.limit), format!("use at most {MAX_UNITS}"));
        }
        check.0
    }

    /// The same for a budget that is an object in the cluster, whose name Kubernetes limits.
    pub fn flaws_as_object(&self) -> Vec<Flaw> {
        let mut check = Check(self.flaws());
        check.object_name("name", &self.name);
        check.0
    }
}

impl RuleSet {
    /// The budgets that cannot even grant every consumer's `min`, each with the units that those need.
    pub fn overcommitted(&self) -> Vec<(&Budget, u64)> {
        let mut needed = BTreeMap::<&Name, u64>::new();
        for rule in &self.consumers {
            for (budget, units) in &rule.uses {
                let total = needed.entry(budget).or_default();
                *total = total.saturating_add(u64::from(rule.min) * u64::from(*units));
            }
        }
        let with_need = self.budgets.iter().filter_map(|budget| Some((budget, *needed.get(&budget.name)?)));
        with_need.filter(|(budget, needed)| *needed > u64::from(budget.limit)).collect()
    }
}

impl Check {
    fn identity(&mut self, rule: &Rule, context: &Context) {
        self.object_name("name", &rule.name);
        if let Some(namespace) = rule.namespace.as_ref().filter(|name| name.len() > 63 || !is_label(name)) {
            let fix = "use at most 63 lower-case letters, digits and inner `-`";
            self.flaw("namespace", format!("`{namespace}` cannot name a namespace"), fix);
        }
        let namespace = rule.namespace.as_ref().unwrap_or(&context.default_namespace);
        if !context.namespaces.is_empty() && !context.namespaces.contains(namespace) {
            let fix = format!("the configuration's `namespaces` allows only {}", context.namespaces.join(", "));
            self.flaw("namespace", format!("rules may not touch namespace `{namespace}`"), fix);
        }
        let Some(target) = &rule.target else { return };
        self.object_name("target.name", &target.name);
        if target.api_version.split('/').count() > 2 || !target.api_version.split('/').all(is_subdomain) {
            let cause = format!("`{}` is not an API version", target.api_version);
            self.flaw("target.apiVersion", cause, "write it as the workload's manifest does, such as `apps/v1`");
        }
        if !(1..=63).contains(&target.kind.len()) || !target.kind.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            let cause = format!("`{}` is not a kind", target.kind);
            self.flaw("target.kind", cause, "write it as the workload's manifest does, such as `StatefulSet`");
        }
    }

    fn bounds(&mut self, rule: &Rule) {
        if rule.max > MAX_PODS {
            self.flaw("max", format!("{} is too high", rule.max), format!("use at most {MAX_PODS}"));
        }
        self.within_max("min", rule.min, rule);
        self.within_max("spare", rule.spare, rule);
        if let Some(fallback) = rule.on_unknown {
            self.within_max("on_unknown.replicas", fallback.replicas, rule);
            self.duration("on_unknown.after", Some(fallback.after));
        }
        for (index, schedule) in rule.schedules.iter().enumerate() {
            self.within_max(&format!("schedules[{index}].min"), schedule.min, rule);
            if schedule.from.0 >= 24 * 60 {
                self.flaw(format!("schedules[{index}].from"), "24:00 ends a day", "start at 00:00 on the next one");
            }
        }
        if !(rule.activate_above >= 0.0 && rule.activate_above.is_finite()) {
            self.flaw("activate_above", format!("{} is not an amount of work", rule.activate_above), "use 0 or more");
        }
    }

    fn active(&mut self, rule: &Rule) {
        let Some(active) = rule.active else { return };
        self.within_max("active.min", active.min, rule);
        self.duration("active.cooldown", Some(active.cooldown));
        if active.min == 0 {
            self.flaw("active.min", "0 would keep no pod", "use 1 or more");
        }
        let has_a_query = rule.metrics.iter().any(|metric| matches!(metric.measure, Measure::Query { .. }));
        if !has_a_query && rule.queues.is_empty() && rule.schedules.is_empty() {
            self.flaw("active", "nothing could make it active", "add a queue, a query or a schedule, or remove it");
        }
    }

    fn queues(&mut self, rule: &Rule) {
        if rule.queues.is_empty() && rule.wait.is_some() {
            self.flaw("wait", "there is no queue for tasks to wait in", "add `queues`, or remove `wait`");
        } else if rule.queues.is_empty() && rule.metrics.is_empty() && rule.schedules.is_empty() {
            self.flaw("", "there is nothing to scale on", "add a queue, a metric or a schedule");
        }
        if rule.queues.is_empty() && rule.forecast {
            self.flaw("forecast", "there is no queue to learn bursts from", "add `queues`, or remove `forecast`");
        }
        if rule.wait == Some(Duration::ZERO) {
            self.flaw("wait", "no task can start within 0s", "use a longer time, such as 30s");
        }
        self.duration("wait", rule.wait);
        let mut seen = BTreeSet::new();
        for (index, queue) in rule.queues.iter().enumerate() {
            let at = |key| format!("queues[{index}].{key}");
            let (key, name) = match &queue.selector {
                QueueSelector::Name(name) => ("name", name),
                QueueSelector::Pattern(pattern) => ("pattern", pattern),
            };
            self.name(&at(key), name);
            self.exclude(&at("exclude"), queue);
            if !seen.insert((&queue.selector, &queue.source, &queue.group)) {
                self.flaw(at(key), format!("`{name}` is listed twice"), "remove one of the two");
            }
            match (queue.threshold, rule.wait) {
                (Some(threshold), None) => self.positive(&at("threshold"), threshold),
                (None, None) => self.flaw(at("threshold"), "has no value", "give the work that one pod should hold"),
                (Some(_), Some(_)) => self.flaw(at("threshold"), "`wait` takes its place", "remove one of the two"),
                (None, Some(_)) => {}
            }
            if queue.kind == MetricKind::Level && rule.wait.is_some() {
                self.flaw(
                    at("kind"),
                    "a level needs a threshold, which `wait` takes the place of",
                    "remove one of the two",
                );
            }
            self.positive(&at("share"), queue.share);
            match &queue.group {
                Some(group) => self.name(&at("group"), group),
                None if queue.offset_reset.is_some() => {
                    self.flaw(at("offset_reset"), "applies only to a consumer group", "add `group`, or remove it");
                }
                None => {}
            }
        }
    }

    fn exclude(&mut self, path: &str, queue: &QueueRule) {
        if !queue.exclude.is_empty() && matches!(queue.selector, QueueSelector::Name(_)) {
            self.flaw(path, "applies only to a pattern", "write `pattern` in place of `name`, or remove it");
        } else if queue.exclude.len() > MAX_EXCLUDED {
            self.flaw(path, format!("has {} entries", queue.exclude.len()), format!("list at most {MAX_EXCLUDED}"));
        } else {
            queue.exclude.iter().for_each(|glob| self.name(path, glob));
        }
    }

    fn metrics(&mut self, rule: &Rule) {
        self.distinct_names("metrics", rule.metrics.iter().map(|metric| &metric.name));
        for (index, metric) in rule.metrics.iter().enumerate() {
            let at = |key| format!("metrics[{index}].{key}");
            match &metric.measure {
                Measure::Query { query, threshold, .. } => {
                    self.query(&at("query"), &query.text);
                    self.positive(&at("threshold"), *threshold);
                }
                Measure::Resource { target, container } => {
                    match *target {
                        ResourceTarget::CpuPercent(percent) => self.positive(&at("cpu_percent"), percent),
                        ResourceTarget::CpuCores(cores) => self.positive(&at("cpu"), cores),
                        ResourceTarget::MemoryPercent(percent) => self.positive(&at("memory_percent"), percent),
                        ResourceTarget::MemoryBytes(bytes) => self.positive(&at("memory"), bytes as f64),
                    }
                    if let Some(container) = container {
                        self.object_name(&at("container"), container);
                    }
                }
            }
        }
    }

    fn brakes(&mut self, rule: &Rule) {
        self.distinct_names("brakes", rule.brakes.iter().map(|brake| &brake.name));
        for (index, brake) in rule.brakes.iter().enumerate() {
            let at = |key| format!("brakes[{index}].{key}");
            self.query(&at("query"), &brake.query.text);
            match (brake.hold_above, brake.shed_above) {
                (None, None) => self.flaw(at("hold_above"), "has no value", "give it, `shed_above` or both"),
                (Some(hold), Some(shed)) if shed < hold => {
                    let cause = format!("{shed} is below hold_above, {hold}");
                    self.flaw(at("shed_above"), cause, "a brake holds before it sheds, so swap them");
                }
                _ => {}
            }
        }
    }

    fn pace(&mut self, rule: &Rule) {
        for (key, pace) in [("scale_up", rule.scale_up), ("scale_down", rule.scale_down)] {
            self.duration(&format!("{key}.window"), pace.window);
            self.duration(&format!("{key}.cooldown"), Some(pace.cooldown));
            if let Some(step) = pace.step.filter(|step| !(1..=MAX_PODS).contains(step)) {
                let fix = format!("use 1 to {MAX_PODS}, or leave it out for no limit");
                self.flaw(format!("{key}.step"), format!("{step} is not a usable step"), fix);
            }
        }
    }

    fn workers(&mut self, rule: &Rule) {
        for (key, time) in [("drain.timeout", rule.drain.timeout), ("protect.after", rule.protect_after)] {
            self.duration(key, time);
            if time.is_some() && rule.workers.is_none() {
                self.flaw(key, "needs workers that can be asked", "add `workers`, or remove it");
            }
        }
        if rule.drain.timeout.is_none() && rule.drain.then != AfterTimeout::Hold {
            self.flaw("drain.then", "never applies without a timeout", "add one, such as 6h");
        }
        let Some(workers) = &rule.workers else { return };
        let kind = workers.abilities().key;
        if let Some(container) = rule.worker_container.as_ref().filter(|name| name.len() > 63 || !is_label(name)) {
            let fix = "write it as the pod's spec does: at most 63 lower-case letters, digits and inner `-`";
            self.flaw(format!("workers.{kind}.container"), format!("`{container}` cannot name a container"), fix);
        }
        for node in workers.node_names().iter().filter(|node| !node.contains("{pod}") || node.len() > MAX_NAME_BYTES) {
            let cause = format!("`{node}` does not tell one pod's worker from another's");
            let fix = format!("put `{{pod}}` in a short name, as in `{kind}@{{pod}}`");
            self.flaw(format!("workers.{kind}.nodes"), cause, fix);
        }
        if let Some((port, path)) = workers.endpoint() {
            let usable = match port {
                Port::Number(number) => *number > 0,
                Port::Named(name) => name.len() <= 15 && is_label(name),
            };
            if !usable {
                let fix = "use 1 to 65535, or its name in the pod's spec";
                self.flaw(format!("workers.{kind}.port"), "is not a port", fix);
            }
            let plain = path.bytes().all(|byte| byte.is_ascii_graphic() && !b"#\\".contains(&byte));
            if !path.starts_with('/') || !plain || path.len() > MAX_NAME_BYTES {
                let cause = format!("`{path}` is not a URL path");
                self.flaw(format!("workers.{kind}.path"), cause, "write it like `/drain`");
            }
        }
    }

    fn guard(&mut self, rule: &Rule) {
        let Some(guard) = rule.guard else { return };
        if rule.workers.is_none() {
            self.flaw("guard", "needs workers that can be asked", "add `workers`, or remove it");
        }
        let can_be_guarded = |target: &Target| {
            &*target.api_version == "apps/v1" && ["Deployment", "StatefulSet"].contains(&&*target.kind)
        };
        if let Some(Target { api_version, kind, .. }) = rule.target.as_ref().filter(|it| !can_be_guarded(it)) {
            let fix = "it needs a Deployment or StatefulSet of apps/v1, so remove it";
            self.flaw("guard", format!("cannot hold the pods of a {kind} of {api_version}"), fix);
        }
        if !GUARD_TIMEOUT.contains(&guard.timeout) {
            let cause = format!("{} is out of range", Brief(guard.timeout));
            self.flaw("guard.timeout", cause, "use 1s to 30d, and more than the longest task takes");
        }
    }

    fn uses(&mut self, rule: &Rule, budgets: &BTreeSet<Name>) {
        self.positive("weight", rule.weight);
        for (budget, units) in &rule.uses {
            let path = format!("uses.{budget}");
            if !budgets.contains(budget) {
                let fix = match budgets.is_empty() {
                    true => "define it among the budgets".to_owned(),
                    false => did_you_mean(budget, budgets.iter().map(|name| &**name)),
                };
                // One is enough, since each suggestion is a search of all the budgets.
                return self.flaw(path, format!("there is no budget `{budget}`"), fix);
            } else if !(1..=MAX_UNITS).contains(units) {
                self.flaw(path, format!("a pod cannot take {units} units"), format!("use 1 to {MAX_UNITS}"));
            }
        }
    }

    fn within_max(&mut self, path: &str, count: u32, rule: &Rule) {
        if count > rule.max {
            self.flaw(path, format!("{count} is above the maximum of {}", rule.max), "lower it, or raise the maximum");
        }
    }
}
