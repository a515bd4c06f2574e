//! KEDA's ScaledObjects.
//!
//! Whatever in one is not read here, or known to do no harm, leaves its rule only observing.

mod authentication;
mod cron;
mod kafka;
mod metrics_api;
mod nats;
mod prometheus;
mod rabbitmq;
mod redis;
mod sql;
mod sqs;
mod trigger;

use std::time::Duration;

use tidegate_core::rule::{Active, Combine, Measure, OnUnknown};

pub use self::authentication::Authentications;
use self::trigger::{Counting, Trigger};
use crate::field::Field;
use crate::translation::Translation;
use crate::{behavior, hpa};

const DEFAULT_POLLING: Duration = Duration::from_secs(30);
const DEFAULT_COOLDOWN: Duration = Duration::from_secs(300);

pub fn translate(root: &Field, authentications: &Authentications, to: &mut Translation) -> Result<(), String> {
    let spec = root.get("spec");
    let min_when_active = bounds(&spec, to)?;
    let advanced = spec.get("advanced");
    behavior::translate(&advanced.get("horizontalPodAutoscalerConfig").get("behavior"), to)?;
    triggers(&spec, authentications, to);
    cooldown(&spec, min_when_active, to)?;
    fallback(&spec, to)?;
    if advanced.get("scalingModifiers").get("formula").exists() {
        to.cannot_carry(&advanced.get("scalingModifiers"), "a rule has no formulas");
    }
    for (key, annotation) in root.get("metadata").get("annotations").entries() {
        if !key.starts_with("autoscaling.keda.sh/") || annotation.is("false") {
            continue;
        }
        let is_pause = key.starts_with("autoscaling.keda.sh/paused");
        let why = if is_pause { "KEDA is paused; use `tidegate pause` for that" } else { "a rule has no such switch" };
        to.cannot_carry(&annotation, why);
    }

    to.drop(&spec.get("pollingInterval"), "Tidegate sets its own pace");
    to.drop(&spec.get("initialCooldownPeriod"), "it applies only to a new ScaledObject");
    to.drop(&advanced.get("restoreToOriginalReplicaCount"), "a workload is left at its size when its rule is deleted");
    spec.get("scaleTargetRef").get("envSourceContainerName").mark_read();
    advanced.get("horizontalPodAutoscalerConfig").get("name").mark_read();
    to.refuse_unread(&spec);
    Ok(())
}

/// Returns the fewest pods while a trigger is active.
fn bounds(spec: &Field, to: &mut Translation) -> Result<u32, String> {
    let min = spec.get("minReplicaCount").count()?.unwrap_or(0);
    to.rule.max = spec.get("maxReplicaCount").count()?.unwrap_or(100);
    let min_when_active = min.max(1.min(to.rule.max));
    let is_resource = |trigger: Field| trigger.get("type").is("cpu") || trigger.get("type").is("memory");
    let idle = spec.get("idleReplicaCount");
    to.rule.min = match idle.count()? {
        // These cannot wake a workload, so by themselves they are always active.
        _ if spec.get("triggers").items().all(is_resource) => min_when_active,
        Some(0) => 0,
        Some(_) => {
            to.drop(&idle, "KEDA supports only 0, so `min` holds at all times");
            min
        }
        None => min,
    };
    Ok(min_when_active)
}

fn triggers(spec: &Field, authentications: &Authentications, to: &mut Translation) {
    let mut countings = Vec::new();
    for field in spec.get("triggers").items() {
        match Trigger::new(&field, authentications, &to.rule).and_then(|trigger| translate_trigger(trigger, to)) {
            Ok(counting) => countings.extend(counting),
            Err(why) => to.cannot_carry(&field, &why),
        }
    }
    let activations = || countings.iter().map(|counting| counting.activation);
    to.rule.activate_above = activations().reduce(f64::min).unwrap_or(0.0);
    if countings.len() > 1 && activations().any(|activation| activation > 0.0) {
        to.note("a rule has one `activate_above` for all its work, and it is the lowest of the triggers'");
    }
    // KEDA takes the highest trigger. Where one adds up its own queues, only the sum of all is never less than that.
    let combines = |combine| countings.iter().any(|counting| counting.combine == Some(combine));
    if !combines(Combine::Sum) && (to.rule.queues.len() > 1 || combines(Combine::Max)) {
        to.rule.combine = Combine::Max;
    } else if combines(Combine::Sum) && countings.len() > 1 {
        to.note(
            "one trigger adds up several queues, so the rule adds up all of its own; KEDA took the highest trigger",
        );
    }
}

fn translate_trigger(mut trigger: Trigger, to: &mut Translation) -> Result<Option<Counting>, String> {
    let counting = match &*trigger.field.get("type").required()?.to_ascii_lowercase() {
        "rabbitmq" => Some(rabbitmq::translate(&mut trigger, to)?),
        "kafka" | "apache-kafka" => Some(kafka::translate(&mut trigger, to)?),
        "redis" => Some(redis::list(&mut trigger, redis::Servers::One, to)?),
        "redis-sentinel" => Some(redis::list(&mut trigger, redis::Servers::Sentinel, to)?),
        "redis-cluster" => Some(redis::list(&mut trigger, redis::Servers::Cluster, to)?),
        "redis-streams" => Some(redis::stream(&mut trigger, redis::Servers::One, to)?),
        "redis-sentinel-streams" => Some(redis::stream(&mut trigger, redis::Servers::Sentinel, to)?),
        "redis-cluster-streams" => Some(redis::stream(&mut trigger, redis::Servers::Cluster, to)?),
        "postgresql" => Some(sql::postgres(&mut trigger, to)?),
        "mysql" => Some(sql::mysql(&mut trigger, to)?),
        "aws-sqs-queue" => Some(sqs::translate(&mut trigger, to)?),
        "nats-jetstream" => Some(nats::translate(&mut trigger, to)?),
        "metrics-api" => Some(metrics_api::translate(&mut trigger, to)?),
        "prometheus" => Some(prometheus::translate(&mut trigger, to)?),
        name @ ("cpu" | "memory") => resource(name, &trigger, to).map(|()| None)?,
        "cron" => cron::translate(&trigger, to).map(|()| None)?,
        other => return Err(format!("Tidegate has no source for a {other} trigger")),
    };
    trigger.finish(to);
    Ok(counting)
}

fn resource(name: &str, trigger: &Trigger, to: &mut Translation) -> Result<(), String> {
    let value = Some(trigger.metadata.get("value").required_quantity()?);
    let kind = trigger.metadata.get("type").or(trigger.field.get("metricType"));
    let target = match &*kind.required()?.to_ascii_lowercase() {
        "utilization" => hpa::resource_target(name, value, None)?,
        "averagevalue" => hpa::resource_target(name, None, value)?,
        _ => return Err(format!("{} is neither Utilization nor AverageValue", kind.path)),
    };
    trigger.field.get("metricType").mark_read();
    let container = trigger.metadata.get("containerName").text().map(Into::into);
    to.add_metric(name, Measure::Resource { target, container });
    Ok(())
}

/// Gives the rule `active`, unless its scale-down window already means the same.
fn cooldown(spec: &Field, min: u32, to: &mut Translation) -> Result<(), String> {
    let cooldown = spec.get("cooldownPeriod").seconds()?.unwrap_or(DEFAULT_COOLDOWN);
    let rule = &mut to.rule;
    if rule.max == 0 {
        return Ok(());
    }
    let queries = rule.metrics.iter().filter(|metric| matches!(metric.measure, Measure::Query { .. })).count();
    let has_schedules = !rule.schedules.is_empty();
    let goes_to_zero = rule.min == 0 && (queries > 0 || !rule.queues.is_empty() || has_schedules);
    let has_cpu_or_memory = queries < rule.metrics.len();
    let keeps_more = cooldown > rule.down_window() || min > 1 || has_schedules;
    let rests_despite_demand = rule.activate_above > 0.0 || has_cpu_or_memory;
    if goes_to_zero && (keeps_more || rests_despite_demand) {
        rule.active = Some(Active { min, cooldown });
    } else if has_schedules {
        // Only so that a schedule's pods leave through the window, as they do under the HPA.
        rule.active = Some(Active { min, cooldown: Duration::ZERO });
    }
    Ok(())
}

fn fallback(spec: &Field, to: &mut Translation) -> Result<(), String> {
    let fallback = spec.get("fallback");
    let Some(replicas) = fallback.get("replicas").count()? else { return Ok(()) };
    let polling = spec.get("pollingInterval").seconds()?.unwrap_or(DEFAULT_POLLING);
    let after = polling.saturating_mul(fallback.get("failureThreshold").required_count()?);
    match fallback.get("behavior").text() {
        None | Some("static" | "currentReplicasIfHigher") => {
            to.rule.on_unknown = Some(OnUnknown { replicas: replicas.min(to.rule.max), after });
        }
        // Every rule holds its size while a reading is unknown.
        Some("currentReplicas" | "currentReplicasIfLower") => {}
        Some(_) => to.cannot_carry(&fallback.get("behavior"), "a rule can only hold its size, or raise it to a number"),
    }
    Ok(())
}
