//! The contenders, and how each is set up.

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use serde_json::{Value, json};
use tidegate_lab::{Broker, Controller, Namespace, eventually, free_address};

use super::{MAX_PODS, NAME};
use crate::tidegate;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Policy {
    /// Tidegate, with one task for each pod
    Threshold,
    /// Tidegate with `wait: 15s`, and its default window
    Wait,
    /// A HorizontalPodAutoscaler with its defaults
    Hpa,
    /// A HorizontalPodAutoscaler with the same window as the threshold, and no limit on a step up
    HpaTuned,
}

impl Policy {
    pub fn title(self, window: u32) -> String {
        match self {
            Self::Threshold => format!("Tidegate (threshold 1, {window} s window)"),
            Self::Wait => "Tidegate (wait 15 s)".into(),
            Self::Hpa => "HPA (defaults)".into(),
            Self::HpaTuned => format!("HPA (tuned, {window} s window)"),
        }
    }

    pub fn is_hpa(self) -> bool {
        matches!(self, Self::Hpa | Self::HpaTuned)
    }

    /// Puts the policy in charge of the workers, and waits until it can act.
    pub async fn start(self, window: u32, namespace: &Namespace, broker: &Broker) -> Controller {
        let metrics_port = free_address().port();
        let mut tidegate = tidegate().namespace(namespace).args(["--rules=rules.json", "--source", &broker.url()]);
        tidegate.write("rules.json", json!({"consumers": [self.rule(window)]}).to_string());
        if self.is_hpa() {
            tidegate = tidegate.args([format!("--metrics-api=127.0.0.1:{metrics_port}")]);
        }
        let controller = tidegate.run().await;
        controller.wait_until_ready().await;
        if self.is_hpa() {
            register_metrics(namespace, metrics_port).await;
            namespace.apply(self.autoscaler(window)).await;
            eventually("the HPA to read its metric", async || is_active(namespace).await).await;
        }
        controller
    }

    fn rule(self, window: u32) -> Value {
        let mut rule = json!({
            "name": NAME,
            "min": 1,
            "max": MAX_PODS,
            "workers": "celery",
            "queues": [{"name": NAME}],
            "mode": if self.is_hpa() { "observe" } else { "scale" },
        });
        match self {
            Self::Wait => rule["wait"] = "15s".into(),
            _ => {
                rule["queues"][0]["threshold"] = 1.into();
                rule["scale_down"] = json!({"window": format!("{window}s")});
            }
        }
        rule
    }

    fn autoscaler(self, window: u32) -> Value {
        let metric = json!({"name": "tidegate-work", "selector": {"matchLabels": {"consumer": NAME}}});
        let external = json!({"metric": metric, "target": {"type": "AverageValue", "averageValue": "1"}});
        let mut spec = json!({
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME},
            "minReplicas": 1,
            "maxReplicas": MAX_PODS,
            "metrics": [{"type": "External", "external": external}],
        });
        if self == Self::HpaTuned {
            spec["behavior"] = json!({
                "scaleUp": {"policies": [{"type": "Pods", "value": MAX_PODS, "periodSeconds": 1}]},
                "scaleDown": {"stabilizationWindowSeconds": window},
            });
        }
        json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": NAME}, "spec": spec})
    }
}

async fn register_metrics(namespace: &Namespace, port: u16) {
    let service = json!({"type": "ExternalName", "externalName": "localhost"});
    namespace
        .apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "metrics"}, "spec": service}))
        .await;
    let registration = json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": "v1beta1.external.metrics.k8s.io"},
        "spec": {
            "group": "external.metrics.k8s.io",
            "version": "v1beta1",
            "service": {"namespace": namespace.name(), "name": "metrics", "port": port},
            "insecureSkipTLSVerify": true,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
        },
    });
    namespace.apply(registration).await;
}

async fn is_active(namespace: &Namespace) -> Result<(), String> {
    let autoscaler = namespace.api::<HorizontalPodAutoscaler>().get(NAME).await.expect("read the HPA");
    let conditions = autoscaler.status.and_then(|status| status.conditions).unwrap_or_default();
    let active = conditions.iter().any(|condition| condition.type_ == "ScalingActive" && condition.status == "True");
    if active { Ok(()) } else { Err(format!("{conditions:?}")) }
}
