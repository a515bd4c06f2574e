//! The pods that a rule's metrics ask for. Each asks for its own count, and the highest wins.

use std::cmp::Ordering;

use super::anchor::Anchor;
use super::{Pass, resources};
use crate::drain::Tracked;
use crate::rule::{Measure, MetricKind, MetricRule};
use crate::{Name, Reason};

#[derive(Default)]
pub struct Ask {
    pub for_queries: u32,
    for_cpu: u32,
    for_memory: u32,
    pub has_unknown: bool,
    /// Some query is above `activate_above`.
    pub activates: bool,
}

impl Ask {
    /// An idle pod uses some CPU, and keeps its memory. So where something else can wake the consumer again, and shows
    /// no work, CPU does not keep the last pod and memory keeps none. Under `active` they count until its cooldown ends.
    pub(super) fn for_resources(&self, pass: &mut Pass<'_>, has_work: bool) -> u32 {
        let pods = self.for_cpu.max(self.for_memory);
        if pods == 0 || has_work || pass.rule.min > 0 || pass.rule.active.is_some() {
            return pods;
        }
        let has_a_query = pass.rule.metrics.iter().any(|metric| matches!(metric.measure, Measure::Query { .. }));
        let can_be_woken = has_a_query || !pass.rule.queues.is_empty();
        if !can_be_woken || self.for_cpu > 1 {
            return pods;
        }
        pass.because(0, Reason::NoWork)
    }
}

pub fn ask(pass: &mut Pass<'_>, gauges: &[Option<usize>], tracked: &Tracked, anchor: &mut Anchor) -> Ask {
    let mut highest = Ask::default();
    for (metric, &gauge) in pass.rule.metrics.iter().zip(gauges) {
        match ask_one(pass, metric, gauge, tracked, anchor) {
            Ok(MetricDemand { pods, activates }) => {
                highest.activates |= activates;
                let most = match metric.measure {
                    Measure::Query { .. } => &mut highest.for_queries,
                    Measure::Resource { target, .. } if target.is_cpu() => &mut highest.for_cpu,
                    Measure::Resource { .. } => &mut highest.for_memory,
                };
                *most = pods.max(*most);
            }
            Err(cause) => {
                highest.has_unknown = true;
                pass.decision.reasons.push(Reason::Unknown { what: "metric", name: metric.name.clone(), cause });
            }
        }
    }
    highest
}

/// What one metric asks for.
struct MetricDemand {
    pods: u32,
    activates: bool,
}

fn ask_one(
    pass: &mut Pass<'_>,
    metric: &MetricRule,
    gauge: Option<usize>,
    tracked: &Tracked,
    anchor: &mut Anchor,
) -> Result<MetricDemand, Name> {
    let (query, kind, threshold) = match &metric.measure {
        Measure::Query { query, kind, threshold } => (query, *kind, *threshold),
        Measure::Resource { target, container } => {
            let pods = resources::ask(pass, &metric.name, *target, container.as_ref(), tracked, anchor)?;
            return Ok(MetricDemand { pods, activates: false });
        }
    };
    let gauge = pass.world.gauges.get(gauge.ok_or("it has no source")?);
    pass.alarm.wake_at(gauge.fresh_until());
    let value = gauge.value(query.empty, pass.alarm.now).map_err(|unknown| unknown.detail.clone())?;
    if value < 0.0 {
        return Err(format!("its value is {value}, and a negative one asks for no number of pods").into());
    }
    let pods = match kind {
        MetricKind::Total => pass.round(value / threshold),
        MetricKind::Level => for_level(pass, value / threshold, tracked, anchor),
    };
    let activates = value > pass.rule.activate_above;
    if pass.current == 0 && value > 0.0 && !activates {
        return Ok(MetricDemand { pods: pass.because(0, Reason::BelowActivation { work: value }), activates });
    }
    let reason = Reason::Metric { pods, name: metric.name.clone(), value, unit: "", target: threshold };
    Ok(MetricDemand { pods: pass.because(pods, reason), activates })
}

/// The pods that would bring a level to its threshold. `ratio` is the one over the other.
pub(super) fn for_level(pass: &mut Pass<'_>, ratio: f64, tracked: &Tracked, anchor: &mut Anchor) -> u32 {
    let measured = anchor.pods(pass, tracked.ready_pods()).max(1);
    let pods = pass.round(f64::from(measured) * ratio);
    // Whatever is ready, a level over its threshold never asks for fewer, nor one under it for more.
    let unchanged = pass.current_without_spare().max(1);
    match ratio.total_cmp(&1.0) {
        Ordering::Greater => pods.max(unchanged),
        Ordering::Equal => unchanged,
        Ordering::Less => pods.min(unchanged),
    }
}
