//! `/metrics`, written from the fleet at each scrape. No series is kept, so a deleted rule's series go with it.
//!
//! What is unknown has no sample, instead of a zero. A follower says only that it does not lead, so that sums over
//! replicas count nothing twice.

use std::fmt;
use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderName, StatusCode};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeCounterValue, EncodeLabelSet, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use tidegate_core::fleet::ConsumerView;
use tidegate_core::guard::RetirementCause;
use tidegate_core::reading::Depth;
use tidegate_core::usage::{Buckets, Totals};

use crate::{Role, Shared, SourceHealth, State, view};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A gauge's name, its help, and how to read it.
type ConsumerGauge = (&'static str, &'static str, fn(&ConsumerView<'_>, &State) -> Option<f64>);
type QueueGauge = (&'static str, &'static str, fn(&Depth) -> Option<f64>);

const CONSUMER_GAUGES: [ConsumerGauge; 13] = [
    ("consumer_current_pods", "The workload's spec.replicas.", |consumer, _| {
        consumer.visible.then_some(consumer.decision.current.into())
    }),
    ("consumer_ready_pods", "Pods that are ready, and neither terminating nor detached.", |consumer, _| {
        consumer.visible.then_some(consumer.ready.into())
    }),
    ("consumer_desired_pods", "The pods that Tidegate wants.", |consumer, _| {
        consumer.visible.then_some(consumer.decision.desired.into())
    }),
    ("consumer_min_pods", "The lower bound in force.", |consumer, _| Some(consumer.decision.min.into())),
    ("consumer_max_pods", "The upper bound in force.", |consumer, _| Some(consumer.decision.max.into())),
    ("consumer_wait_goal_seconds", "The rule's `wait`.", |consumer, _| Some(consumer.rule.wait?.as_secs_f64())),
    ("consumer_known", "1 if every reading is whole and fresh.", |consumer, _| Some(consumer.decision.known.into())),
    ("consumer_trouble", "1 if a reason needs a person.", |consumer, _| Some(view::is_in_trouble(consumer).into())),
    ("consumer_work", "The consumer's part of the waiting and running work.", |consumer, _| {
        consumer.decision.known.then_some(consumer.decision.work)
    }),
    ("consumer_waiting", "Messages that wait in the consumer's queues.", |consumer, state| {
        consumer.queues(state.now).map(|queue| Some(queue.depth.ok()?.ready)).reduce(|a, b| Some(a? + b?)).flatten()
    }),
    ("consumer_drain_seconds", "The age of the consumer's oldest fence for scale-in.", |consumer, state| {
        // A leaving pod is expected to take hours, and has a deadline.
        let for_scale_in = view::fenced(*consumer).filter(|pod| pod.pod.notes.retirement.is_none());
        for_scale_in.filter_map(|pod| pod.fenced).min().map(|since| state.now.since(since).as_secs_f64())
    }),
    ("consumer_guard_up", "1 if the guard works, and 0 if it is down.", |consumer, state| {
        view::guard::Condition::of(consumer, state)?.works().map(f64::from)
    }),
    ("consumer_leaving_deadline_seconds", "The time left until a leaving pod is given up.", |consumer, state| {
        let nearest = view::guard::retirements(*consumer).map(|retirement| retirement.until).min()?;
        Some(nearest.since(state.on_wall_clock(state.now)).as_secs_f64())
    }),
];

const QUEUE_GAUGES: [QueueGauge; 3] = [
    ("queue_ready", "Messages that wait for a worker.", |depth| Some(depth.ready)),
    ("queue_in_flight", "Messages delivered and not yet acknowledged.", view::in_flight),
    ("queue_deferred", "Tasks that are due in the future.", |depth| depth.deferred),
];

/// Registers further metrics at each scrape, on followers too.
pub type MoreMetrics = Arc<dyn Fn(&mut Registry) + Send + Sync>;

pub(crate) async fn scrape(
    axum::Extension(more): axum::Extension<MoreMetrics>,
    axum::extract::State(shared): axum::extract::State<Arc<Shared>>,
) -> Result<([(HeaderName, &'static str); 1], String), StatusCode> {
    let mut registry = Registry::with_prefix("tidegate");
    registry.register_collector(Box::new(Exporter(shared)));
    more(&mut registry);
    let mut body = String::new();
    text::encode(&mut body, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], body))
}

struct Exporter(Arc<Shared>);

impl fmt::Debug for Exporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Exporter")
    }
}

impl Collector for Exporter {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (mut out, state) = (Families(encoder), self.0.read());
        out.gauge("build_info", "Always 1.", [([("version", env!("CARGO_PKG_VERSION"))], 1.0)])?;
        out.single(
            "leader",
            "1 if this process makes the decisions.",
            (state.decides() && !state.is_stalled()).into(),
        )?;
        if !state.decides() {
            return Ok(());
        }
        out.single("dry_run", "1 if nothing is written.", (state.role == Role::DryRun).into())?;
        out.single("rule_problems", "Problems with the rules or their store.", state.problems.len() as f64)?;
        let problems = state.archive.problems().count() as f64;
        out.single("learned_state_problems", "Problems with keeping what is learned.", problems)?;
        sources(&mut out, &state.sources)?;
        budgets(&mut out, &state)?;
        queues(&mut out, &state)?;
        consumers(&mut out, &state)?;
        usage(&mut out, &state)
    }
}

fn sources(out: &mut Families<'_>, all: &[SourceHealth]) -> fmt::Result {
    // A source that no rule uses is never tried, and is neither up nor down.
    let tried = all.iter().filter(|source| source.error.is_some() || source.last_success.is_some());
    let each = || tried.clone().map(|source| ([("source", &*source.name), ("kind", source.kind)], source));
    let up = each().map(|(labels, source)| (labels, source.error.is_none().into()));
    out.gauge("source_up", "1 if the source can be read.", up)?;
    let cost = each().map(|(labels, source)| (labels, source.sweep_cost.as_secs_f64()));
    out.gauge("source_sweep_seconds", "How long the latest good sweep took.", cost)?;
    out.counter("source_sweeps", "Sweeps of the source.", each().map(|(labels, source)| (labels, source.sweeps)))?;
    out.counter("source_failures", "Sweeps that failed.", each().map(|(labels, source)| (labels, source.failures)))
}

fn budgets(out: &mut Families<'_>, state: &State) -> fmt::Result {
    let each = || state.fleet.budgets().map(|budget| ([("budget", &**budget.name)], budget));
    out.gauge("budget_limit", "Units in the budget.", each().map(|(labels, budget)| (labels, budget.limit.into())))?;
    out.gauge("budget_used", "Units that pods hold.", each().map(|(labels, budget)| (labels, budget.used as f64)))?;
    let wanted = each().map(|(labels, budget)| (labels, budget.wanted as f64));
    out.gauge("budget_wanted", "Units that would be taken if there were no limit.", wanted)
}

fn queues(out: &mut Families<'_>, state: &State) -> fmt::Result {
    QUEUE_GAUGES.into_iter().try_for_each(|(name, help, read)| {
        let samples = state.fleet.queues(state.now).filter_map(|queue| {
            let group = queue.group.map_or("", |group| group);
            Some(([("source", &**queue.source), ("queue", queue.name), ("group", group)], read(queue.depth.ok()?)?))
        });
        out.gauge(name, help, samples)
    })
}

fn labelled(state: &State) -> impl Iterator<Item = ([(&str, &str); 2], ConsumerView<'_>)> {
    let all = state.fleet.consumers();
    all.map(|consumer| ([("namespace", &*consumer.id.namespace), ("consumer", &*consumer.id.name)], consumer))
}

fn consumers(out: &mut Families<'_>, state: &State) -> fmt::Result {
    let each = || labelled(state);
    for (name, help, read) in CONSUMER_GAUGES {
        out.gauge(name, help, each().filter_map(|(labels, consumer)| Some((labels, read(&consumer, state)?))))?;
    }

    let pods = each().flat_map(|(labels, consumer)| {
        view::POD_STATES.into_iter().filter_map(move |state| {
            let count = consumer.pods().filter(|pod| view::pod_state(pod) == state).count();
            (count > 0).then_some(((labels, [("state", state)]), count as f64))
        })
    });
    out.gauge("consumer_pods", "Pods in each state that has any.", pods)?;

    let leaving = each().flat_map(|(labels, consumer)| {
        RetirementCause::ALL.into_iter().filter_map(move |cause| {
            let count = view::guard::retirements(consumer).filter(|retirement| retirement.cause == cause).count();
            (count > 0).then_some(((labels, [("cause", cause.name())]), count as f64))
        })
    });
    out.gauge("consumer_leaving_pods", "Pods that the guard keeps, for each cause that has any.", leaving)?;

    let reasons = each().flat_map(|(labels, consumer)| {
        let mut codes: Vec<_> = consumer.decision.reasons.iter().map(|reason| reason.code()).collect();
        codes.sort_unstable();
        codes.dedup();
        codes.into_iter().map(move |code| ((labels, [("code", code)]), 1.0))
    });
    out.gauge("consumer_reason", "1 for each reason of the latest decision.", reasons)?;

    let changes = each().flat_map(|(labels, consumer)| {
        let (up, down) = state.records.get(consumer.id).map_or((0, 0), |record| (record.scale_ups, record.scale_downs));
        [((labels, [("direction", "up")]), up), ((labels, [("direction", "down")]), down)]
    });
    out.counter("consumer_changes", "Changes that this process made to the replica count.", changes)
}

fn usage(out: &mut Families<'_>, state: &State) -> fmt::Result {
    let pod_seconds = labelled(state).filter(|(_, consumer)| consumer.visible);
    let pod_seconds = pod_seconds.map(|(labels, consumer)| (labels, consumer.pod_seconds()));
    out.counter("consumer_pod_seconds", "Pods over time, with those that start or terminate.", pod_seconds)?;

    // Counters begin at zero, or `increase` would miss a consumer's first burst.
    let none = Totals::default();
    let each = || {
        let counted = labelled(state).filter(|(_, consumer)| consumer.sees_tasks_end());
        counted.map(|(labels, consumer)| (labels, consumer, consumer.totals().unwrap_or(&none)))
    };
    out.counter(
        "consumer_tasks",
        "Tasks that ended.",
        each().map(|(labels, _, all)| (labels, all.task_times.count())),
    )?;
    let with_goal = each().filter(|(_, consumer, _)| consumer.rule.wait.is_some());
    let late = with_goal.map(|(labels, _, all)| (labels, all.late));
    out.counter("consumer_late_tasks", "Tasks that waited longer than the goal.", late)?;

    // A histogram is 14 series, which the many consumers that never have a task are spared.
    let active = || each().filter(|(_, consumer, _)| consumer.totals().is_some() || consumer.rule.wait.is_some());
    let waits = active().map(|(labels, _, all)| (labels, &all.waits));
    out.histogram("consumer_wait_seconds", "How long tasks waited, as worked out from the counts.", waits)?;
    let task_times = active().map(|(labels, _, all)| (labels, &all.task_times));
    out.histogram("consumer_task_seconds", "How long tasks took.", task_times)?;

    let predictions = labelled(state).filter_map(|(labels, consumer)| Some((labels, consumer.outlook()?)));
    let predictions = predictions.flat_map(|(labels, outlook)| {
        [("hit", outlook.hits), ("miss", outlook.misses)]
            .map(|(it, count)| ((labels, [("outcome", it)]), f64::from(count)))
    });
    out.gauge("consumer_forecasts", "The bursts that pods were made ready for, by whether they came.", predictions)
}

struct Families<'a>(DescriptorEncoder<'a>);

impl Families<'_> {
    fn single(&mut self, name: &str, help: &str, value: f64) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)
    }

    fn gauge<L: EncodeLabelSet>(
        &mut self,
        name: &str,
        help: &str,
        all: impl IntoIterator<Item = (L, f64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        all.into_iter().try_for_each(|(labels, value)| family.encode_family(&labels)?.encode_gauge(&value))
    }

    fn counter<L: EncodeLabelSet, V: EncodeCounterValue>(
        &mut self,
        name: &str,
        help: &str,
        mut all: impl Iterator<Item = (L, V)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        all.try_for_each(|(labels, value)| {
            family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&value, None)
        })
    }

    fn histogram<'b, L: EncodeLabelSet>(
        &mut self,
        name: &str,
        help: &str,
        mut all: impl Iterator<Item = (L, &'b Buckets)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        all.try_for_each(|(labels, buckets)| {
            let mut series = family.encode_family(&labels)?;
            series.encode_histogram::<NoLabelSet>(buckets.seconds, buckets.count(), &buckets.counts(), None)
        })
    }
}
