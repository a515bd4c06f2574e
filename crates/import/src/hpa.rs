//! HorizontalPodAutoscalers of every version. The versions' fields do not clash, so one reader takes them all.

pub mod promql;

use tidegate_core::rule::{Empty, Measure, MetricKind, Query, ResourceTarget};
use tidegate_formats::document;

use crate::behavior;
use crate::field::{Field, Seen};
use crate::sources::Need;
use crate::translation::Translation;

/// What an HPA with no metric aims for.
const DEFAULT_CPU_PERCENT: f64 = 80.0;

pub fn translate(root: &Field, to: &mut Translation) -> Result<(), String> {
    let (spec, annotations) = (root.get("spec"), root.get("metadata").get("annotations"));
    to.rule.min = spec.get("minReplicas").count()?.unwrap_or(1);
    to.rule.max = spec.get("maxReplicas").required_count()?;
    // Older versions keep in annotations what they have no field for.
    let alpha = |name| annotations.get(&format!("autoscaling.alpha.kubernetes.io/{name}"));
    let has_metrics = spec.get("metrics").items().next().is_some() || alpha("metrics").exists();
    if let Some(percent) =
        spec.get("targetCPUUtilizationPercentage").quantity()?.or((!has_metrics).then_some(DEFAULT_CPU_PERCENT))
    {
        to.add_metric("cpu", Measure::Resource { target: ResourceTarget::CpuPercent(percent), container: None });
    }
    metrics(&spec.get("metrics"), &annotations, to)?;
    embedded(&alpha("metrics"), to, |list, to| metrics(list, &annotations, to))?;
    behavior::translate(&spec.get("behavior"), to)?;
    embedded(&alpha("behavior"), to, behavior::translate)?;
    to.report_unread(&spec);
    // These tell kube-metrics-adapter what to measure, and how.
    for (key, annotation) in annotations.entries().filter(|(key, _)| key.starts_with("metric-config.")) {
        if key.ends_with("/interval") {
            to.drop(&annotation, "Tidegate sets its own pace");
        }
        to.refuse_unread(&annotation);
    }
    Ok(())
}

fn embedded(
    annotation: &Field,
    to: &mut Translation,
    read: impl FnOnce(&Field, &mut Translation) -> Result<(), String>,
) -> Result<(), String> {
    let Some(json) = annotation.text() else { return Ok(()) };
    let node = document::parse_embedded(json);
    let (node, seen) = (node.ok_or_else(|| format!("{} is not JSON", annotation.path))?, Seen::default());
    let field = annotation.embedded(&node, &seen);
    read(&field, to)?;
    to.report_unread(&field);
    Ok(())
}

fn metrics(list: &Field, annotations: &Field, to: &mut Translation) -> Result<(), String> {
    for metric in list.items() {
        let kind = metric.get("type").required()?.to_ascii_lowercase();
        let body = metric.get(&kind);
        let translated = match &*kind {
            "resource" | "containerresource" => resource(&body, to),
            "external" | "pods" | "object" => custom(&kind, &body, annotations, to),
            _ => Err("its type is unknown".to_owned()),
        };
        if let Err(why) = translated {
            to.cannot_carry(&metric, &why);
        }
    }
    Ok(())
}

fn resource(body: &Field, to: &mut Translation) -> Result<(), String> {
    let target = body.get("target");
    target.get("type").mark_read();
    let percent = target.get("averageUtilization").or(body.get("targetAverageUtilization")).quantity()?;
    let amount = target.get("averageValue").or(body.get("targetAverageValue")).quantity()?;
    let name = body.get("name").required()?;
    let target = resource_target(name, percent, amount)?;
    to.add_metric(name, Measure::Resource { target, container: body.get("container").text().map(Into::into) });
    Ok(())
}

pub fn resource_target(resource: &str, percent: Option<f64>, amount: Option<f64>) -> Result<ResourceTarget, String> {
    match (resource, percent, amount) {
        ("cpu", Some(percent), _) => Ok(ResourceTarget::CpuPercent(percent)),
        ("cpu", None, Some(cores)) => Ok(ResourceTarget::CpuCores(cores)),
        ("memory", Some(percent), _) => Ok(ResourceTarget::MemoryPercent(percent)),
        ("memory", None, Some(bytes)) => Ok(ResourceTarget::MemoryBytes(bytes as u64)),
        _ => Err("only a target for cpu or memory can be carried over".to_owned()),
    }
}

/// A metric that an adapter serves, taken to be Prometheus's.
fn custom(kind: &str, body: &Field, annotations: &Field, to: &mut Translation) -> Result<(), String> {
    let name = body.get("metric").get("name").or(body.get("metricName")).required()?;
    let selector = body.get("metric").get("selector").or(body.any(&["metricSelector", "selector"]));
    let target = body.get("target");
    let average = target.get("averageValue").or(body.any(&["targetAverageValue", "averageValue"]));
    // An object that was converted between versions can have both, and the average is then the one that counts.
    let value = target.get("value").or(body.get("targetValue"));
    let is_level = target.get("type").is("Value") || !average.exists();
    let (metric_kind, threshold) = if is_level { (MetricKind::Level, value) } else { (MetricKind::Total, average) };
    let threshold = threshold.required_quantity()?;

    // kube-metrics-adapter keeps its queries in annotations, under the name in a label or else under `query`.
    let setting = |key: &str| annotations.get(&format!("metric-config.{kind}.{name}.prometheus/{key}"));
    let query_name = selector.get("matchLabels").get("query-name").peek();
    let (name, query) = match setting(query_name.unwrap_or("query")).text() {
        Some(query) => {
            selector.mark_read();
            body.get("describedObject").mark_read();
            (query_name.unwrap_or(name), promql::straightened(query, to))
        }
        None => {
            let query = promql::guess(kind, name, &selector, body, &to.rule)?;
            to.note(format!(
                "the query of metric {name} is a guess, since an adapter may rename metrics; try it in Prometheus"
            ));
            (name, query)
        }
    };
    let server = promql::server(&setting("prometheus-server"), to);
    let source = to.sources.name(Need::prometheus(server, false, &[]));
    let query = Query { source: Some(source), text: query.into(), empty: Empty::Unknown };
    to.add_metric(name, Measure::Query { query, kind: metric_kind, threshold });
    Ok(())
}
