//! The values with which a platform team fits the chart to its cluster.

use serde_json::{Value, json};

use super::{all, project, stored, template, template_with};
use crate::site::succeed;

async fn render(values: Value) -> Vec<Value> {
    stored(template_with(&values)).await
}

fn pods(objects: &[Value]) -> Vec<&Value> {
    [all(objects, "Deployment"), all(objects, "Job")].concat().iter().map(|it| &it["spec"]["template"]).collect()
}

#[tokio::test]
async fn names_labels_and_the_digest_reach_every_object() {
    let digest = format!("sha256:{}", "ab".repeat(32));
    let objects = render(json!({
        "fullnameOverride": "scaler",
        "commonLabels": {"cost-center": "42", "app.kubernetes.io/name": "other"},
        "image": {"digest": digest},
        "service": {"annotations": {"prometheus.io/scrape": "true"}},
        "guard": {"enabled": true},
        "monitoring": {"dashboard": {"enabled": true}},
    }))
    .await;
    for object in objects.iter().chain(pods(&objects)) {
        let labels = &object["metadata"]["labels"];
        assert_eq!((&labels["cost-center"], &labels["app.kubernetes.io/name"]), (&json!("42"), &json!("tidegate")));
    }
    assert!(objects.iter().all(|it| it["metadata"]["name"].as_str().unwrap().contains("scaler")));
    assert!(pods(&objects).iter().all(|it| it["spec"]["containers"][0]["image"] == format!("tidegate@{digest}")));
    let service = all(&objects, "Service").into_iter().find(|it| it["metadata"]["name"] == "scaler").unwrap();
    assert_eq!(service["metadata"]["annotations"]["prometheus.io/scrape"], "true");
    // A selector cannot be changed, so labels that are added later must stay out of it.
    assert!(all(&objects, "Deployment").iter().all(|it| !it["spec"]["selector"].to_string().contains("cost-center")));
}

#[tokio::test]
async fn hooks_have_labels_and_annotations_of_their_own() {
    let objects = render(json!({
        "guard": {"enabled": true},
        "podLabels": {"sidecar.istio.io/inject": "true", "team": "platform"},
        "podAnnotations": {"linkerd.io/inject": "enabled"},
        "releaseHook": {
            "podLabels": {"sidecar.istio.io/inject": "false"},
            "podAnnotations": {"linkerd.io/inject": "disabled"},
        },
    }))
    .await;
    assert_eq!(pods(&objects).len(), 4);
    for pod in pods(&objects) {
        let (labels, annotations) = (&pod["metadata"]["labels"], &pod["metadata"]["annotations"]);
        let is_controller = labels["app.kubernetes.io/component"] == "controller";
        assert_eq!(labels["sidecar.istio.io/inject"], is_controller.to_string());
        assert_eq!(annotations["linkerd.io/inject"], if is_controller { "enabled" } else { "disabled" });
        assert_eq!(labels["team"], "platform");
    }
}

#[tokio::test]
async fn the_release_hook_deletes_the_reports_unless_they_are_to_be_kept() {
    for (values, forgets) in [(json!({}), true), (json!({"releaseHook": {"keepLearned": true}}), false)] {
        let objects = render(values).await;
        let arguments = &all(&objects, "Job")[0]["spec"]["template"]["spec"]["containers"][0]["args"];
        assert_eq!(arguments.as_array().unwrap().contains(&json!("--forget")), forgets, "{arguments}");
    }
}

#[tokio::test]
async fn volumes_and_variables_reach_the_controller_and_the_release_hook() {
    let objects = render(json!({
        "envFrom": [{"secretRef": {"name": "broker"}}],
        "extraVolumes": [{"name": "vault", "csi": {"driver": "secrets-store.csi.k8s.io"}}],
        "extraVolumeMounts": [{"name": "vault", "mountPath": "/vault"}],
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
    }))
    .await;
    let [controller, hook] = pods(&objects)[..] else { panic!("{objects:?}") };
    for container in [controller, hook].map(|pod| &pod["spec"]["containers"][0]) {
        assert_eq!(container["envFrom"][0]["secretRef"]["name"], "broker");
        assert!(container["volumeMounts"].as_array().unwrap().iter().any(|it| it["mountPath"] == "/vault"));
    }
    let spread = &controller["spec"]["topologySpreadConstraints"][0];
    assert_eq!(spread["topologyKey"], "zone");
    assert_eq!(spread["labelSelector"]["matchLabels"]["app.kubernetes.io/component"], "controller");
}

#[tokio::test]
async fn the_network_policy_lets_in_its_peers_the_replicas_and_the_api_server() {
    let prometheus = json!({"podSelector": {"matchLabels": {"app": "prometheus"}}});
    let values = json!({"networkPolicy": {"enabled": true, "from": [prometheus]}, "metricsApi": {"enabled": true}});
    let objects = render(values).await;
    let ingress = &all(&objects, "NetworkPolicy")[0]["spec"]["ingress"];
    assert_eq!(ingress[0]["from"][0], prometheus);
    assert_eq!(ingress[0]["from"][1]["podSelector"]["matchLabels"]["app.kubernetes.io/component"], "controller");
    assert_eq!(ingress[1], json!({"ports": [{"port": 8643, "protocol": "TCP"}]}));
}

#[tokio::test]
async fn it_brings_the_alerts_and_the_dashboard() {
    let file = |name: &str| std::fs::read_to_string(project("deploy/chart/files").join(name)).unwrap();
    let objects = render(json!({"monitoring": {"dashboard": {"enabled": true}}})).await;
    let found = objects.iter().find(|it| it["metadata"]["labels"]["grafana_dashboard"] == "1").unwrap();
    assert_eq!(found["data"]["tidegate.json"].as_str().unwrap().trim(), file("grafana-dashboard.json").trim());

    let manifests = succeed(template(&["monitoring.prometheusRule=true"])).await;
    assert!(manifests.contains("kind: PrometheusRule"));
    assert!(file("alerts.yaml").lines().all(|line| manifests.contains(line)));
    let own = succeed(template(&["monitoring.alerts=groups: []"])).await;
    assert!(own.contains("groups: []") && !own.contains("TidegateNoLeader"));
}

/// As after `--reuse-values` from a chart without them.
#[tokio::test]
async fn none_of_them_is_needed() {
    let absent = "commonLabels=null,service=null,networkPolicy=null,monitoring.dashboard=null,envFrom=null,\
        monitoring.prometheusRule=null,extraVolumes=null,extraVolumeMounts=null,topologySpreadConstraints=null,\
        releaseHook.podLabels=null,releaseHook.podAnnotations=null,image.digest=null,fullnameOverride=null";
    assert_eq!(succeed(template(&[absent])).await, succeed(template(&[])).await);
}
