//! Usage and forecasts, as the API gives them.

use std::time::Duration;

use tidegate_core::Time;
use tidegate_core::fleet::{ConsumerView, Outlook};
use tidegate_core::time::Brief;
use tidegate_core::usage::Period;

use super::fits;
use crate::api::ReportFilter;
use crate::report::{self, count};
use crate::{State, model};

const DEFAULT_SPAN: Duration = Duration::from_hours(7 * 24);
const WORKED_OUT: &str = "Waits are worked out from the counts of waiting and started tasks, taking each queue to be \
                          first in, first out. They are not read from the tasks.";

/// The sum of one consumer's periods, or of several consumers'.
struct Sum {
    period: Period,
    peak_pods: u64,
    baseline_pod_seconds: f64,
    counts_tasks: bool,
}

impl Sum {
    fn of(consumer: ConsumerView<'_>, since: Time) -> Option<Self> {
        let period = Period::sum(consumer.usage().into_iter().filter(|period| period.to > since))?;
        Some(Self {
            peak_pods: period.peak_pods.into(),
            baseline_pod_seconds: f64::from(period.peak_pods) * period.seconds,
            counts_tasks: consumer.sees_tasks_end() || period.tasks > 0,
            period,
        })
    }

    fn and(mut self, other: Self) -> Self {
        self.period.absorb(&other.period);
        self.peak_pods += other.peak_pods;
        self.baseline_pod_seconds += other.baseline_pod_seconds;
        self.counts_tasks |= other.counts_tasks;
        self
    }

    fn usage(&self, price: Option<f64>) -> model::Usage {
        let period = &self.period;
        let (pod_hours, baseline_pod_hours) = (period.pod_seconds / 3_600.0, self.baseline_pod_seconds / 3_600.0);
        let saved_pod_hours = (baseline_pod_hours - pod_hours).max(0.0);
        model::Usage {
            from: period.from.timestamp(),
            to: period.to.timestamp(),
            tasks: self.counts_tasks.then_some(period.tasks),
            task_seconds: (period.tasks > 0).then(|| period.task_seconds / period.tasks as f64),
            wait_p50: period.waits.percentile(50),
            wait_p95: period.waits.percentile(95),
            waits_are_worked_out: true,
            met_goal: (period.with_goal > 0).then(|| 1.0 - period.late as f64 / period.with_goal as f64),
            pod_hours,
            peak_pods: self.peak_pods,
            baseline_pod_hours,
            saved_pod_hours,
            cost: price.map(|price| price * pod_hours),
            saved_cost: price.map(|price| price * saved_pod_hours),
        }
    }
}

pub fn last_day(consumer: ConsumerView<'_>, state: &State) -> Option<model::Usage> {
    Some(Sum::of(consumer, state.on_wall_clock(state.now) - Duration::from_hours(24))?.usage(None))
}

pub fn report(state: &State, filter: &ReportFilter) -> model::Report {
    let since = state.on_wall_clock(state.now) - filter.seconds.map_or(DEFAULT_SPAN, Duration::from_secs);
    let (namespace, name, price) = (filter.namespace.as_deref(), filter.name.as_deref(), filter.pod_hour_price);
    let (mut consumers, mut total, mut observed) = (Vec::new(), None::<Sum>, 0);
    for consumer in state.fleet.consumers().filter(|consumer| fits(consumer.id, namespace, name)) {
        let Some(sum) = Sum::of(consumer, since) else { continue };
        observed += usize::from(consumer.observing);
        consumers.push(model::ConsumerUsage {
            namespace: consumer.id.namespace.to_string(),
            name: consumer.id.name.to_string(),
            goal_seconds: consumer.rule.wait.map(|goal| goal.as_secs_f64()),
            usage: sum.usage(price),
        });
        total = Some(match total {
            Some(total) => total.and(sum),
            None => sum,
        });
    }
    consumers.sort_by(|a, b| b.usage.pod_hours.total_cmp(&a.usage.pod_hours));
    let total = total.map(|total| total.usage(price));

    let mut notes = Vec::new();
    notes.extend(total.as_ref().and_then(|total| total.wait_p95).map(|_| WORKED_OUT.to_owned()));
    let uncounted = consumers.iter().filter(|consumer| consumer.usage.tasks.is_none()).count();
    if uncounted > 0 {
        let whose = count(uncounted as u64, "consumer");
        notes.push(format!(
            "The tasks and waits of {whose} are left out: neither the source nor workers show tasks end."
        ));
    }
    if observed > 0 {
        notes.push(format!(
            "Tidegate only observes {}, whose pods are another's choice.",
            count(observed as u64, "consumer")
        ));
    }
    notes.extend(state.archive.problems().map(|problem| format!("History may be missing: {problem}")));
    let headline = report::headline(total.as_ref(), consumers.len(), price);
    model::Report { headline, pod_hour_price: price, total, consumers, notes }
}

pub fn forecast(Outlook { next, bursts_seen, hits, misses }: Outlook) -> model::Forecast {
    let expects = match next {
        Some(next) => {
            let (tasks, pods) = (count(next.tasks.into(), "task"), count(next.pods.into(), "pod"));
            format!("Expects about {tasks} at {}, as every {}, for {pods}", next.at, Brief(next.every))
        }
        None => "Expects no burst".to_owned(),
    };
    let text = format!(
        "{expects}. Of {} seen, {hits} had pods ready; {} did not come.",
        count(bursts_seen.into(), "burst"),
        count(misses.into(), "expected one"),
    );
    let next = next.map(|next| model::ExpectedBurst {
        at: next.at.timestamp(),
        every_seconds: next.every.as_secs(),
        tasks: next.tasks,
        pods: next.pods,
    });
    model::Forecast { text, next, bursts_seen, hits, misses }
}
