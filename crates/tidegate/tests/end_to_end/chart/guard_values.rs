//! What the chart renders for the guard. This needs no node.

use serde_json::{Value, json};

use super::{all, stored, template};
use crate::site::succeed;

const ON: &str = "guard.enabled=true";
/// The first line of a PEM certificate, in base64.
const OWN_CERTIFICATE: &str =
    "guard.certificate.secret=own,guard.certificate.caBundle=LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0t";

async fn render(namespace: &str, settings: &[&str]) -> Vec<Value> {
    let mut helm = template(settings);
    helm.args(["--namespace", namespace]);
    stored(helm).await
}

fn entries(objects: &[Value]) -> &[Value] {
    let entries = all(objects, "ValidatingWebhookConfiguration")[0]["webhooks"].as_array().unwrap();
    assert_eq!(entries.len(), 6);
    entries
}

#[tokio::test]
async fn nothing_of_the_guard_is_there_by_default() {
    let manifests = succeed(template(&[])).await;
    for word in ["guard", "certify", "tidegate/side", "eviction", "replicasets", "NetworkPolicy"] {
        assert!(!manifests.contains(word), "{word} is in:\n{manifests}");
    }
    // As after `--reuse-values` from a chart without it.
    assert_eq!(succeed(template(&["guard=null"])).await, manifests);
}

#[tokio::test]
async fn the_webhook_is_for_the_watched_namespaces_only() {
    let term = |operator, name| json!({"key": "kubernetes.io/metadata.name", "operator": operator, "values": [name]});
    for (setting, expected) in [
        ("clusterWide=false", json!([term("In", "default")])),
        ("namespaces={kube-public}", json!([term("In", "kube-public")])),
        ("clusterWide=true", json!([term("NotIn", "kube-system")])),
        ("clusterWide=true,namespaces={jobs}", json!([term("In", "jobs"), term("NotIn", "kube-system")])),
    ] {
        for entry in entries(&render("default", &[ON, setting]).await) {
            assert_eq!(entry["namespaceSelector"]["matchExpressions"], expected, "{setting}");
            assert_eq!(entry["failurePolicy"], "Ignore");
        }
    }
}

#[tokio::test]
async fn releases_of_one_name_share_no_cluster_wide_object() {
    let (one, other) = tokio::join!(render("default", &[ON]), render("kube-public", &[ON]));
    for kind in ["ValidatingWebhookConfiguration", "ClusterRole", "ClusterRoleBinding"] {
        assert_ne!(all(&one, kind)[0]["metadata"]["name"], all(&other, kind)[0]["metadata"]["name"]);
    }
}

#[tokio::test]
async fn only_a_hook_may_touch_the_webhook_or_a_secret() {
    let objects = render("default", &[ON, "clusterWide=true"]).await;
    let is_powerful = |rule: &&Value| ["secrets", "webhook"].iter().any(|word| rule.to_string().contains(word));
    let mut found = 0;
    for role in [all(&objects, "Role"), all(&objects, "ClusterRole")].concat() {
        for rule in role["rules"].as_array().unwrap().iter().filter(is_powerful) {
            assert_eq!(rule["resourceNames"].as_array().unwrap().len(), 1, "{role}");
            let policy = role["metadata"]["annotations"]["helm.sh/hook-delete-policy"].as_str().unwrap();
            assert!(policy.contains("hook-succeeded") && policy.contains("hook-failed"));
            let binding = objects.iter().find(|object| object["roleRef"]["name"] == role["metadata"]["name"]);
            assert_eq!(binding.unwrap()["subjects"][0]["name"], "jobs-tidegate-certify");
            found += 1;
        }
    }
    assert!(found > 0);
}

#[tokio::test]
async fn two_renderings_are_the_same() {
    assert_eq!(succeed(template(&[ON])).await, succeed(template(&[ON])).await);
}

#[tokio::test]
async fn the_replicas_are_split_and_kept_apart_beside_the_users_own_affinity() {
    let own = "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey=zone";
    let objects = render("default", &[ON, "replicas=3,guard.requireTwoNodes=true", own]).await;
    let sides = all(&objects, "Deployment").into_iter().map(|deployment| {
        let pod = &deployment["spec"]["template"];
        let terms = &pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        assert_eq!((terms.as_array().unwrap().len(), &terms[0]["topologyKey"]), (2, &json!("zone")));
        let avoided = &terms[1]["labelSelector"]["matchLabels"]["tidegate/side"];
        json!([deployment["spec"]["replicas"], pod["metadata"]["labels"]["tidegate/side"], avoided])
    });
    assert_eq!(Value::from_iter(sides), json!([[2, "a", "b"], [1, "b", "a"]]));

    // A selector cannot be changed, so the guard could not be turned on otherwise.
    let selector = |objects: &[Value]| all(objects, "Deployment")[0]["spec"]["selector"].clone();
    assert_eq!(selector(&objects), selector(&render("default", &[]).await));
}

#[tokio::test]
async fn the_network_policy_shuts_nobody_out_until_it_is_narrowed() {
    let ingress =
        async |settings| all(&render("default", settings).await, "NetworkPolicy")[0]["spec"]["ingress"].clone();
    let open = ingress(&[ON]).await;
    assert!(open[0]["from"].is_null() && open[1]["from"].is_null(), "{open}");
    let admits = |rule: &Value, port: u64| {
        let range = |it: &Value| it["port"].as_u64().unwrap()..=it["endPort"].as_u64().or(it["port"].as_u64()).unwrap();
        rule["ports"].as_array().unwrap().iter().any(|it| range(it).contains(&port))
    };
    for port in [1, 8640, 8643, 10249, 10250, 10251, 65535] {
        assert_eq!((admits(&open[0], port), admits(&open[1], port)), (port == 10250, port != 10250));
    }

    let narrow = ingress(&[
        ON,
        "guard.networkPolicy.webhookFrom[0].ipBlock.cidr=10.0.0.0/28",
        "networkPolicy.enabled=true,networkPolicy.from[0].podSelector.matchLabels.app=prometheus",
    ])
    .await;
    assert_eq!(narrow[0]["from"], json!([{"ipBlock": {"cidr": "10.0.0.0/28"}}]));
    assert_eq!(narrow[1]["from"][1]["podSelector"]["matchLabels"]["app.kubernetes.io/component"], "controller");

    // Or the guard would fail open.
    let without_its_own = ingress(&[ON, "guard.networkPolicy.enabled=false,networkPolicy.enabled=true"]).await;
    assert!(admits(&without_its_own[0], 10250) && without_its_own[0]["from"].is_null());
}

#[tokio::test]
async fn a_certificate_from_elsewhere_needs_no_hook() {
    let objects = render("default", &[ON, OWN_CERTIFICATE]).await;
    assert!(entries(&objects).iter().all(|entry| entry["clientConfig"]["caBundle"].is_string()));
    assert!(all(&objects, "Deployment").iter().all(|it| it.to_string().contains(r#""secretName":"own""#)));
    assert!(all(&objects, "ClusterRole").is_empty());

    // The API server does not know cert-manager's kinds.
    let manifests = succeed(template(&[ON, "guard.certificate.certManager=true"])).await;
    assert!(!manifests.contains("certify") && !manifests.contains("caBundle"));
    for line in [
        "cert-manager.io/inject-ca-from: default/jobs-tidegate-guard-ca",
        "- jobs-tidegate-guard-a.default.svc",
        "- jobs-tidegate-guard-b.default.svc",
        "secretName: jobs-tidegate-guard-issued",
        r#"secretName: "jobs-tidegate-guard-issued""#,
    ] {
        assert!(manifests.contains(line), "{line} is not in:\n{manifests}");
    }
}

#[test]
fn values_that_cannot_work_are_refused() {
    let both = format!("{OWN_CERTIFICATE},guard.certificate.certManager=true");
    for (setting, said) in [
        ("dryRun=true", "cannot go with dryRun"),
        ("replicas=1", "replicas of 2 or more"),
        ("guard.port=8640", "guard.port cannot be"),
        ("guard.port=443", "port"),
        ("guard.enable=true", "enable"),
        ("guard.certificate=null", "--reset-then-reuse-values"),
        ("clusterWide=true,namespaces={kube-system}", "leaves out kube-system"),
        ("rbac.create=false", "needs rbac.create"),
        ("guard.certificate.secret=own", "set both or neither"),
        ("guard.certificate.secret=own,guard.certificate.caBundle=ca.crt", "PEM certificate in base64"),
        (&both, "one place"),
        ("guard.networkPolicy.webhookFrom={10.0.0.1}", "webhookFrom"),
        (
            "guard.networkPolicy.webhookFrom[0].ipBlock.cidr=10.0.0.0/28,guard.networkPolicy.enabled=false",
            "needs guard",
        ),
    ] {
        let output = template(&[ON, setting]).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(said), "{setting}: {error}");
    }
}
