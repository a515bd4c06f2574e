//! KEDA's ScaledObjects.

mod cron;
mod triggers;

use std::collections::HashMap;
use std::time::Duration;

use tidegate_core::rule::{Combine, OnUnknown};
use tidegate_formats::document::Node;

use self::triggers::Trigger;
use crate::field::Field;
use crate::translation::Translation;
use crate::{behavior, text};

/// TriggerAuthentications, by kind, namespace and name.
pub type Authentications<'a> = HashMap<(&'a str, &'a str, &'a str), &'a Node>;

const DEFAULT_POLLING_SECONDS: u64 = 30;

pub fn translate(root: &Field, authentications: &Authentications, to: &mut Translation) -> Result<(), String> {
    let spec = root.get("spec");
    to.rule.min = spec.get("minReplicaCount").count()?.unwrap_or(0);
    to.rule.max = spec.get("maxReplicaCount").count()?.unwrap_or(100);
    let advanced = spec.get("advanced");
    behavior::translate(&advanced.get("horizontalPodAutoscalerConfig").get("behavior"), to)?;

    let mut activations = Vec::new();
    for trigger in spec.get("triggers").items() {
        let credentials = credentials(&trigger, authentications, to.rule.namespace.as_deref().unwrap_or_default());
        match (Trigger { field: &trigger, metadata: trigger.get("metadata"), credentials }).translate(to) {
            Ok(activation) => activations.extend(activation),
            Err(why) => to.cannot_carry(&trigger, &why),
        }
    }
    to.rule.activate_above = activations.iter().copied().reduce(f64::min).unwrap_or(0.0);
    if activations.len() > 1 && activations.iter().any(|activation| *activation > 0.0) {
        to.note("a rule has one `activate_above` for all its work, and it is the lowest of the triggers'");
    }
    if to.rule.queues.len() > 1 {
        to.rule.combine = Combine::Max;
    }

    let fallback = spec.get("fallback");
    if let Some(replicas) = fallback.get("replicas").count()? {
        let polling =
            spec.get("pollingInterval").peek().and_then(|it| it.parse().ok()).unwrap_or(DEFAULT_POLLING_SECONDS);
        let failures = u64::from(fallback.get("failureThreshold").required_count()?);
        let after = Duration::from_secs(polling.saturating_mul(failures));
        to.rule.on_unknown = Some(OnUnknown { replicas: replicas.min(to.rule.max), after });
    }
    if advanced.get("scalingModifiers").get("formula").exists() {
        to.cannot_carry(&advanced.get("scalingModifiers"), "a rule has no formulas");
    }
    for (key, annotation) in root.get("metadata").get("annotations").entries() {
        if key.starts_with("autoscaling.keda.sh/paused") && !annotation.is("false") {
            to.cannot_carry(&annotation, "KEDA is paused; use `tidegate pause` for that");
        }
    }
    Ok(())
}

/// Where a trigger's connection settings are kept. Only their whereabouts are read, never a Secret.
fn credentials(trigger: &Field, authentications: &Authentications, namespace: &str) -> Vec<String> {
    let of_namespace = if namespace.is_empty() { String::new() } else { format!(" of namespace {namespace}") };
    let mut places = Vec::new();
    for (key, value) in trigger.get("metadata").entries() {
        if let Some(parameter) = key.strip_suffix("FromEnv") {
            // A value that is no variable's name is a mistake, and may be the secret itself.
            let is_name = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            let variable = value.text().filter(is_name).unwrap_or("that it names");
            places.push(format!("its {parameter} is in the variable {variable} of a workload{of_namespace}"));
        }
    }
    let reference = trigger.get("authenticationRef");
    let Some(name) = reference.get("name").text() else { return places };
    let (kind, namespace, of_namespace) = match reference.get("kind").is("ClusterTriggerAuthentication") {
        true => ("ClusterTriggerAuthentication", "", ""),
        false => ("TriggerAuthentication", namespace, &*of_namespace),
    };
    let spec = authentications.get(&(kind, namespace, name)).and_then(|node| node.get("spec"));
    let secrets = spec.and_then(|spec| spec.get("secretTargetRef")).map(Node::items).unwrap_or_default();
    for secret in secrets {
        let parameter = Some(text(secret, "parameter")).filter(|parameter| *parameter != "host").unwrap_or("URL");
        places.push(format!(
            "its {parameter} is in Secret {}{of_namespace}, key {}",
            text(secret, "name"),
            text(secret, "key")
        ));
    }
    if secrets.is_empty() || spec.is_some_and(|spec| spec.entries().len() > 1) {
        places.push(format!("{kind} {name}{of_namespace} says where its credentials are"));
    }
    places
}
