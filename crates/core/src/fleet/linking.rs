//! Resolves the names in rules to positions, once for each change.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::Name;
use crate::gauges::Gauges;
use crate::links::{AtWorkers, Listing, Queue};
use crate::policy::Consumer;
use crate::reading::{Catalog, Probe, QueueProbe};
use crate::rule::{Count, Measure, Query, QueueRule, QueueSelector, Rule};

/// Makes a gauge for everything that the rules measure.
pub fn gauge(consumers: &mut [Consumer], sources: &Catalog, previous: Gauges) -> Gauges {
    let mut gauges = Gauges::default();
    for Consumer { rule, links, .. } in consumers {
        let mut add = |source: Option<&Name>, probe| gauges.add(sources.resolve(source), probe, &previous);
        let queue_gauges = rule.queues.iter().map(|queue| add(queue.source.as_ref(), probe(rule, queue, sources)));
        links.queue_gauges = queue_gauges.collect();
        let mut add_query = |query: &Query| add(query.source.as_ref(), Probe::Query(query.text.clone()));
        let metric_gauges = rule.metrics.iter().map(|metric| match &metric.measure {
            Measure::Query { query, .. } => Some(add_query(query)),
            Measure::Resource { .. } => None,
        });
        links.metric_gauges = metric_gauges.collect();
        links.brake_gauges = rule.brakes.iter().map(|brake| add_query(&brake.query)).collect();
    }
    gauges
}

/// Whether the links of one rule also serve the other.
pub fn are_alike(one: &Rule, other: &Rule, sources: &Catalog) -> bool {
    let is_alike = |(ours, theirs): (&QueueRule, &QueueRule)| {
        probe(one, ours, sources) == probe(other, theirs, sources)
            && (&ours.source, &ours.exclude, ours.count) == (&theirs.source, &theirs.exclude, theirs.count)
    };
    one.queues.len() == other.queues.len()
        && one.queues.iter().zip(&other.queues).all(is_alike)
        && one.metrics == other.metrics
        && one.brakes == other.brakes
}

fn probe(rule: &Rule, queue: &QueueRule, sources: &Catalog) -> Probe {
    let (selector, group) = (queue.selector.clone(), queue.group.clone());
    let counters = wants_counters(rule, queue, sources);
    Probe::Queue(QueueProbe { selector, group, offset_reset: queue.offset_reset, counters })
}

/// Counters for all that a pattern could match would slow its source down, so only rules that plan by them get those.
fn wants_counters(rule: &Rule, queue: &QueueRule, sources: &Catalog) -> bool {
    let source = sources.0.get(&sources.resolve(queue.source.as_ref()));
    let source_has_them = source.is_some_and(|source| source.wait && source.workers_missing_for_wait(None).is_none());
    let is_worth_it = rule.forecast || matches!(queue.selector, QueueSelector::Name(_));
    rule.wait.is_some() || (source_has_them && is_worth_it && !rule.has_counting_workers())
}

/// Lists the real queues. Names come before patterns, so a queue that a rule matches twice takes the entry that names it.
pub fn link(consumers: &mut [Consumer], gauges: &Gauges, has_tenants: bool) -> Vec<Queue> {
    let mut queues: Vec<Queue> = Vec::new();
    let mut index = HashMap::new();
    for (consumer, Consumer { id, rule, links, .. }) in consumers.iter_mut().enumerate() {
        let tenant = has_tenants.then(|| id.namespace.clone());
        links.queues.clear();
        let entries = || rule.queues.iter().zip(&links.queue_gauges).enumerate();
        let named = entries().filter_map(|(entry, (queue, _))| match &queue.selector {
            QueueSelector::Name(name) => Some((entry, name, None)),
            QueueSelector::Pattern(_) => None,
        });
        let matched = entries().flat_map(|(entry, (queue, &gauge))| {
            let is_excluded = queue.excludes();
            let matches = gauges.get(gauge).matches().enumerate().filter(move |(_, name)| !is_excluded(name));
            matches.map(move |(position, name)| (entry, name, Some(position)))
        });
        for (entry, name, position) in named.chain(matched) {
            let (listed, gauge) = (&rule.queues[entry], links.queue_gauges[entry]);
            let key = (tenant.clone(), gauges.get(gauge).source.clone(), name.clone(), listed.group.clone());
            let at = match index.entry(key) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    queues.push(Queue {
                        name: name.clone(),
                        group: listed.group.clone(),
                        gauge,
                        position,
                        listings: Vec::with_capacity(1),
                        counts_ready_only: true,
                        at_workers: AtWorkers::default(),
                    });
                    *new.insert(queues.len() - 1)
                }
            };
            let queue = &mut queues[at];
            if queue.listings.last().is_some_and(|listing| listing.consumer == consumer) {
                continue;
            }
            // A reading by name is the livelier one, and one with counters serves every reader.
            if position.is_none() && (queue.position.is_some() || gauges.get(gauge).has_counters) {
                queue.gauge = gauge;
                queue.position = None;
            }
            queue.listings.push(Listing { consumer, entry });
            queue.counts_ready_only &= listed.count == Count::Ready;
            links.queues.push((at, entry));
        }
        links.by_name.clear();
        if links.queues.len() > 1 {
            links.by_name.extend(links.queues.iter().map(|&(queue, _)| queue));
            links.by_name.sort_by_key(|&queue| &queues[queue].name);
        }
    }
    queues
}
