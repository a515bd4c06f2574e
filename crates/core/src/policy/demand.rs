//! The first two stages: the pods that the queues and metrics ask for, and the spare ones on top.

use std::time::Duration;

use super::anchor::Anchor;
use super::estimate::Estimates;
use super::work::Tally;
use super::{Pass, metrics, unfit, wait};
use crate::drain::Tracked;
use crate::links::Links;
use crate::reading::Partitions;
use crate::rule::{MetricKind, QueueSelector};
use crate::{Reason, Time};

/// Every reading is unknown until its source first answers, which is no reason to start its fallback pods.
const FIRST_READING_WITHIN: Duration = Duration::from_secs(5);
/// Long enough for every worker to be asked twice.
const CONFIRMED_WITHIN: Duration = Duration::from_millis(2500);

#[derive(Debug, Default)]
pub struct DemandMemory {
    unknown_since: Option<Time>,
    has_seen: bool,
    unconfirmed_since: Option<Time>,
    anchor: Anchor,
    /// Under `wait`, the work that one pod can start within the goal, as of the last pass.
    pub work_per_pod: f64,
}

pub struct Demand {
    pub pods: u32,
    /// What the known readings ask for by themselves.
    pub known_pods: u32,
    pub is_complete: bool,
    /// The queues' work, or some query, is above `activate_above`.
    pub activates: bool,
    /// One pod has to run, whatever the work.
    pub needs_a_pod: bool,
    /// The fewest pods among which one could take the waiting work. Zero if none waits.
    pub to_take_work: u32,
}

pub fn ask(
    pass: &mut Pass<'_>,
    tally: &Tally,
    estimates: Option<&Estimates<'_>>,
    links: &Links,
    tracked: &Tracked,
    memory: &mut DemandMemory,
) -> Demand {
    let for_queues = for_queues(pass, tally, estimates, tracked, memory);
    let for_queues = unfit::make_up_for(pass, tally, for_queues);
    let for_queues = without_useless_pods(pass, tally, for_queues, &mut memory.unconfirmed_since);
    let for_metrics = metrics::ask(pass, &links.metric_gauges, tracked, &mut memory.anchor);
    let for_work = for_queues.max(for_metrics.for_queries);
    let has_work = for_work > 0 || tally.work > 0.0;
    let known_pods = for_work.max(for_metrics.for_resources(pass, has_work));
    let has_unknown = tally.has_unknown || for_metrics.has_unknown;
    let is_complete = !has_unknown && !tally.partial;

    let mut pods = known_pods;
    if !is_complete && pods < pass.current {
        pods = pass.because(pass.current, Reason::HeldUnknown { pods: pass.current });
    }
    if let Some(queue) = &tally.unsettled
        && pass.current > 0
        && pass.has_history()
    {
        // The zero is not believed yet, and there is no earlier reading to use, so the present size is held.
        let held = if tally.work == 0.0 { pods.max(pass.current) } else { pods };
        pods = pass.because(held, Reason::Unsettled { queue: queue.clone() });
    }
    // A plan has no later pass in which the queue could turn up, so it only reports what is missing.
    if let Some(why) = tally.keep_one
        && pods == 0
        && (is_complete || pass.has_history())
    {
        pods = pass.because(1, Reason::KeepOne(why));
    }
    memory.has_seen |= !has_unknown;
    let least_wait = if memory.has_seen { Duration::ZERO } else { FIRST_READING_WITHIN };
    memory.unknown_since = has_unknown.then(|| memory.unknown_since.unwrap_or(pass.alarm.now));
    if let (Some(since), Some(fallback)) = (memory.unknown_since, pass.rule.on_unknown)
        && pods < fallback.replicas
        && !pass.alarm.waits_for(since + fallback.after.max(least_wait))
    {
        pods = pass.because(fallback.replicas, Reason::OnUnknown { pods: fallback.replicas, after: fallback.after });
    }
    let work_waits = tally.waiting > 0.0 || for_metrics.for_queries > 0;
    let to_take_work = if work_waits { tally.workers.blocked + tally.workers.unfit + 1 } else { 0 };
    let activates = for_metrics.activates || tally.work > pass.rule.activate_above;
    Demand { pods, known_pods, is_complete, activates, needs_a_pod: tally.keep_one.is_some(), to_take_work }
}

fn for_queues(
    pass: &mut Pass<'_>,
    tally: &Tally,
    estimates: Option<&Estimates<'_>>,
    tracked: &Tracked,
    memory: &mut DemandMemory,
) -> u32 {
    let Some(first) = pass.rule.queues.first() else { return 0 };
    if pass.current == 0 && tally.work > 0.0 && tally.work <= pass.rule.activate_above {
        return pass.because(0, Reason::BelowActivation { work: tally.work });
    }
    let (QueueSelector::Name(listed) | QueueSelector::Pattern(listed)) = &first.selector;
    let queue = match &tally.heaviest {
        Some((heaviest, _)) => heaviest,
        None if tally.has_unknown => return 0,
        None => listed,
    };
    if let (Some(goal), Some(estimates)) = (pass.rule.wait, estimates) {
        let plan = wait::plan(estimates, pass.current_without_spare(), goal);
        memory.work_per_pod = plan.work_per_pod;
        return wait::explain(pass, &plan, estimates, goal);
    }
    // A blocked pod serves no waiting message, so those need pods beside it.
    let per_message = if tally.work > 0.0 { tally.pods / tally.work } else { 0.0 };
    let beside_blocked = tally.workers.blocked.saturating_add(pass.round(tally.waiting * per_message));
    let mut pods = pass.round(tally.pods).max(if tally.workers.blocked > 0 { beside_blocked } else { 0 });
    if pass.rule.queues.iter().any(|queue| queue.kind == MetricKind::Level) {
        pods = pods.max(metrics::for_level(pass, tally.level, tracked, &mut memory.anchor));
    }
    let reason = Reason::Work {
        pods,
        work: tally.work,
        queue: queue.clone(),
        other_queues: tally.queues_read.saturating_sub(1),
    };
    pass.decision.reasons.insert(0, reason);
    pods
}

/// Leaves out pods that would have nothing to do.
fn without_useless_pods(
    pass: &mut Pass<'_>,
    tally: &Tally,
    mut pods: u32,
    unconfirmed_since: &mut Option<Time>,
) -> u32 {
    if let Some(fed) = tally.partitions.map(Partitions::useful_pods).filter(|&fed| pods > fed) {
        pods = pass.because(fed, Reason::HotPartitions { pods: fed });
    }
    // To the broker, 500 tasks due tomorrow look like 500 that run. The workers will soon say which, and until then
    // new pods could not take those messages anyway.
    let in_doubt = pass.rule.workers.is_some() && pass.current > 0 && tally.unconfirmed > tally.waiting;
    *unconfirmed_since = in_doubt.then(|| unconfirmed_since.unwrap_or(pass.alarm.now));
    if unconfirmed_since.is_some_and(|since| pass.has_history() && pass.alarm.waits_for(since + CONFIRMED_WITHIN)) {
        let confirmed = pass.round(tally.pods * (1.0 - tally.unconfirmed / tally.work));
        let confirmed = confirmed.max(pass.current_without_spare());
        if pods > confirmed {
            pods = pass.because(confirmed, Reason::Unconfirmed { pods: confirmed });
        }
    }
    pods
}

/// Spare pods go on top of the known work only. On top of a held count they would grow it in every pass.
pub fn add_spare(pass: &mut Pass<'_>, demand: &Demand) -> u32 {
    let pods = demand.known_pods.saturating_add(pass.rule.spare);
    if pods > demand.pods { pass.because(pods, Reason::Spare { pods, spare: pass.rule.spare }) } else { demand.pods }
}
