//! Turns the controller's state into the API's types. Only what is returned is ever formatted.

mod budgets;
pub(crate) mod guard;
pub(crate) mod usage;

use tidegate_core::decision::Stage;
use tidegate_core::fleet::{ConsumerView, PodStatus, PodView, QueueView};
use tidegate_core::reading::{Depth, InFlight};
use tidegate_core::rule::{Mode, QueueSelector};
use tidegate_core::{ConsumerId, Reason, Time};

use crate::api::ListFilter;
use crate::timeline::{self, Timeline};
use crate::{Role, SourceHealth, State, model};

/// A pod's state as users see it, the most notable first.
pub(crate) const POD_STATES: [&str; 9] =
    ["failing", "pending", "silent", FENCED, "busy", "idle", "running", "starting", "terminating"];
const FENCED: &str = "fenced";
const MOST_REJECTIONS: usize = 100;

pub(crate) fn pod_state(pod: &PodView<'_>) -> &'static str {
    match pod.status {
        PodStatus::Idle | PodStatus::Busy | PodStatus::Running if pod.fenced.is_some() => FENCED,
        status => status.name(),
    }
}

/// Its fenced pods that are still to be removed.
pub(crate) fn fenced(consumer: ConsumerView<'_>) -> impl Iterator<Item = PodView<'_>> {
    consumer.pods().filter(|pod| pod.status != PodStatus::Terminating && pod.fenced.is_some())
}

pub(crate) fn is_in_trouble(consumer: &ConsumerView<'_>) -> bool {
    consumer.decision.reasons.iter().any(Reason::is_trouble)
}

pub(crate) fn in_flight(depth: &Depth) -> Option<f64> {
    if let InFlight::Counted(count) = depth.in_flight { Some(count) } else { None }
}

pub(crate) fn fits(id: &ConsumerId, namespace: Option<&str>, name: Option<&str>) -> bool {
    namespace.is_none_or(|namespace| *id.namespace == *namespace) && name.is_none_or(|name| *id.name == *name)
}

pub(crate) fn status(state: &State) -> model::Status {
    let rejected = state.rejected.iter().take(MOST_REJECTIONS).map(|(id, text)| model::Rejection {
        namespace: id.namespace.to_string(),
        name: id.name.to_string(),
        text: text.clone(),
        has_rule: state.fleet.consumer(id).is_some(),
    });
    model::Status {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        time: state.on_wall_clock(state.now).timestamp(),
        leader: if let Role::Leader { identity } = &state.role { Some(identity.clone()) } else { None },
        dry_run: state.role == Role::DryRun,
        ready: state.ready,
        stalled: state.is_stalled(),
        totals: totals(state),
        problems: state.problems.iter().map(|text| model::Problem { text: text.clone() }).collect(),
        learned_state_problems: state.archive.problems().map(|text| model::Problem { text: text.clone() }).collect(),
        rejected: rejected.collect(),
        sources: state.sources.iter().map(source).collect(),
        budgets: budgets::all(&state.fleet),
    }
}

fn totals(state: &State) -> model::Totals {
    let mut totals = model::Totals::default();
    for consumer in state.fleet.consumers() {
        totals.consumers += 1;
        totals.trouble += usize::from(is_in_trouble(&consumer));
        totals.unknown += usize::from(!consumer.decision.known);
        totals.work += consumer.decision.work;
        totals.current += u64::from(consumer.decision.current);
        // One consumer's surplus, as in a rollout, must not hide what another lacks.
        totals.ready += u64::from(consumer.ready.min(consumer.decision.current));
        totals.desired += u64::from(consumer.decision.desired);
        totals.fenced += fenced(consumer).count();
        totals.leaving += guard::retirements(consumer).count();
    }
    let is_counted = |id| state.fleet.consumer(id).is_some_and(|consumer| is_in_trouble(&consumer));
    totals.rejected = state.rejected.keys().filter(|id| !is_counted(id)).count();
    totals
}

fn source(health: &SourceHealth) -> model::Source {
    model::Source {
        name: health.name.to_string(),
        kind: health.kind.to_owned(),
        error: health.error.as_deref().map(str::to_owned),
        last_read: health.last_success.map(Time::timestamp),
        sweep_seconds: health.sweep_cost.as_secs_f64(),
        requests_per_month: health.requests_per_month,
    }
}

pub(crate) fn list(state: &State, filter: &ListFilter) -> model::ConsumerList {
    let search = filter.search.as_deref().unwrap_or_default().to_lowercase();
    let fitting = state.fleet.consumers().filter(|consumer| {
        fits(consumer.id, filter.namespace.as_deref(), filter.name.as_deref()) && mentions(consumer, &search)
    });
    let (troubled, well): (Vec<_>, Vec<_>) = fitting.partition(is_in_trouble);
    let page = troubled.iter().chain(&well).skip(filter.offset.unwrap_or(0)).take(filter.limit.unwrap_or(usize::MAX));
    let trend = |id| timeline_of(state, id).trend(timeline::second(state.now));
    let consumers = page.map(|consumer| model::Consumer {
        trend: if filter.trend == Some(true) { trend(consumer.id) } else { Vec::new() },
        ..summary(consumer, state)
    });
    model::ConsumerList { total: troubled.len() + well.len(), consumers: consumers.collect() }
}

/// Whether each word of `search`, which is in lower case, occurs in the consumer's names or reason codes.
fn mentions(consumer: &ConsumerView<'_>, search: &str) -> bool {
    if search.is_empty() {
        return true;
    }
    let queues = consumer.rule.queues.iter().map(|queue| match &queue.selector {
        QueueSelector::Name(name) | QueueSelector::Pattern(name) => &**name,
    });
    let mut text = consumer.id.to_string();
    let budgets = consumer.rule.uses.keys().map(|budget| &**budget);
    for part in queues.chain(budgets).chain(consumer.decision.reasons.iter().map(|reason| reason.code())) {
        text.extend([" ", part]);
    }
    let text = text.to_lowercase();
    search.split_whitespace().all(|word| text.contains(word))
}

fn summary(consumer: &ConsumerView<'_>, state: &State) -> model::Consumer {
    let decision = consumer.decision;
    let reasons = decision.reasons.iter().map(|reason| model::Reason {
        code: reason.code().to_owned(),
        text: reason.to_string(),
        stage: reason.stage().name().to_owned(),
        trouble: reason.is_trouble(),
    });
    model::Consumer {
        namespace: consumer.id.namespace.to_string(),
        name: consumer.id.name.to_string(),
        visible: consumer.visible,
        current: decision.current,
        ready: consumer.visible.then_some(consumer.ready),
        desired: decision.desired,
        known: decision.known,
        work: decision.work,
        min: decision.min,
        max: decision.max,
        trouble: is_in_trouble(consumer),
        reasons: reasons.collect(),
        guard: guard::summary(consumer, state),
        leaving: guard::retirements(*consumer).count(),
        trend: Vec::new(),
    }
}

pub(crate) fn detail(state: &State, id: &ConsumerId) -> Option<model::ConsumerDetail> {
    let consumer = state.fleet.consumer(id)?;
    let target = &consumer.workload.target;
    let stage = |stage: Stage| model::Stage { name: stage.name().to_owned(), pods: consumer.decision.after(stage) };
    let mut queues: Vec<_> = consumer.queues(state.now).map(queue).collect();
    queues.sort_by(|a, b| b.ready.unwrap_or(f64::INFINITY).total_cmp(&a.ready.unwrap_or(f64::INFINITY)));
    let is_guard_down = guard::Condition::of(&consumer, state) == Some(guard::Condition::Down);
    let mut pods: Vec<_> = consumer.pods().map(|view| pod(view, is_guard_down, state)).collect();
    pods.sort_by_key(|pod| (pod.leaving.is_none(), POD_STATES.iter().position(|state| *state == pod.state)));
    Some(model::ConsumerDetail {
        consumer: summary(&consumer, state),
        time: state.on_wall_clock(state.now).timestamp(),
        stale: !state.ready || state.is_stalled(),
        target: model::Target {
            api_version: target.api_version.to_string(),
            kind: target.kind.to_string(),
            name: target.name.to_string(),
        },
        mode: if consumer.rule.mode == Mode::Observe { "observe" } else { "scale" }.to_owned(),
        stages: Stage::ALL.map(stage).into(),
        queues,
        pods,
        uses: consumer.rule.uses.iter().map(|(budget, units)| (budget.to_string(), *units)).collect(),
        usage: usage::last_day(consumer, state),
        forecast: consumer.outlook().map(usage::forecast),
    })
}

fn queue(queue: QueueView<'_>) -> model::Queue {
    let depth = queue.depth.ok();
    model::Queue {
        source: queue.source.to_string(),
        name: queue.name.to_string(),
        group: queue.group.map(ToString::to_string),
        ready: depth.map(|depth| depth.ready),
        in_flight: depth.and_then(in_flight),
        deferred: depth.and_then(|depth| depth.deferred),
        error: queue.depth.err().map(|unknown| unknown.detail.to_string()),
    }
}

fn pod(pod: PodView<'_>, is_guard_down: bool, state: &State) -> model::Pod {
    let is_answering = matches!(pod.status, PodStatus::Busy | PodStatus::Idle);
    model::Pod {
        name: pod.pod.name.to_string(),
        state: pod_state(&pod).to_owned(),
        message: pod.message.map(ToString::to_string),
        tasks: if is_answering { pod.report.map(|report| report.load()) } else { None },
        fenced_since: pod.fenced.map(|since| state.on_wall_clock(since).timestamp()),
        guarded: pod.pod.notes.guard.is_some() && !is_guard_down,
        leaving: guard::leaving(&pod),
    }
}

/// One consumer's timeline, or the fleet's.
pub(crate) fn timeline(state: &State, id: Option<&ConsumerId>, seconds: Option<u32>) -> model::Timeline {
    let now = timeline::second(state.now);
    let points =
        id.map_or(&state.timeline, |id| timeline_of(state, id)).since(now.saturating_sub(seconds.unwrap_or(now)));
    let points = points.iter().map(|point| model::Point {
        time: state.second_on_wall_clock(point.second),
        work: point.work(),
        current: point.current.map(u32::from),
        desired: point.desired.map(u32::from),
        partial: point.is_partial,
        peak: point.is_peak,
    });
    model::Timeline { time: state.second_on_wall_clock(now), points: points.collect() }
}

fn timeline_of<'a>(state: &'a State, id: &ConsumerId) -> &'a Timeline {
    static NOT_SAMPLED_YET: Timeline = Timeline::new();
    state.records.get(id).map_or(&NOT_SAMPLED_YET, |record| &record.timeline)
}
