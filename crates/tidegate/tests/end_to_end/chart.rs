//! The Helm chart: what it renders, and a real install of the image on the real node.

mod certify;
mod checks;
mod guard;
mod guard_values;
mod installation;
mod platform_values;
mod tutorial;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tidegate_lab::{Celery, Cluster, PASSWORD, Task, Tool, eventually, scratch_dir};
use tokio::sync::OnceCell;

use crate::site::{Site, succeed};

/// Not one of the lab's namespaces, which come with an account that may do anything.
const HOME: &str = "tidegate";
pub const IMAGE: &str = "localhost/tidegate";

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub async fn import_image(cluster: &Cluster) {
    static IMPORTED: OnceCell<()> = OnceCell::const_new();
    IMPORTED.get_or_init(async || cluster.import_image(&assemble_image().await).await).await;
}

/// The Dockerfile's last stage, made without Docker.
async fn assemble_image() -> PathBuf {
    let dir = scratch_dir("image");
    let run = async |program: &Path, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&dir);
        succeed(command).await
    };
    run(&project("deploy/image/rootfs.sh"), &[env!("CARGO_BIN_EXE_tidegate"), "root"]).await;
    run("tar".as_ref(), &["-C", "root", "-cf", "layer.tar", "."]).await;
    let digest = format!("sha256:{}", &run("sha256sum".as_ref(), &["layer.tar"]).await[..64]);

    let dockerfile = std::fs::read_to_string(project("Dockerfile")).unwrap();
    let (_, stage) = dockerfile.split_once("FROM scratch").unwrap();
    let line = |word| stage.lines().find_map(|line| line.strip_prefix(word)).unwrap().trim();
    let entry: Value = serde_json::from_str(line("ENTRYPOINT")).unwrap();
    let config = json!({
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": [digest]},
        "config": {"User": line("USER"), "Env": [line("ENV")], "Entrypoint": entry},
    });
    let tag = format!("{IMAGE}:{}", env!("CARGO_PKG_VERSION"));
    let manifest = json!([{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]);
    std::fs::write(dir.join("config.json"), config.to_string()).unwrap();
    std::fs::write(dir.join("manifest.json"), manifest.to_string()).unwrap();
    run("tar".as_ref(), &["-cf", "image.tar", "manifest.json", "config.json", "layer.tar"]).await;
    dir.join("image.tar")
}

#[tokio::test]
async fn on_the_real_node_it_installs_scales_and_lets_go() {
    let Some(cluster) = Cluster::with_real_node().await else { return };
    let (site, ()) = tokio::join!(Site::new(), import_image(cluster));
    let app = Celery::new(site.vhost.clone());
    app.workers("mailer").replicas(0).deploy(&site.namespace).await;
    site.consumer("idle", 0, 0).await;

    let kubectl = async |arguments: &[&str]| {
        let mut kubectl = cluster.kubectl();
        kubectl.args(["--namespace", HOME]).args(arguments);
        succeed(kubectl).await
    };
    kubectl(&["create", "namespace", HOME]).await;
    kubectl(&["label", "namespace", HOME, "pod-security.kubernetes.io/enforce=restricted"]).await;
    kubectl(&["create", "secret", "generic", "broker", &format!("--from-literal=password={PASSWORD}")]).await;
    let jobs = site.namespace.name();
    let queue = |name| json!([{"name": name, "threshold": 1}]);
    let values = json!({
        "image": {"repository": IMAGE, "pullPolicy": "Never"},
        "namespaces": [jobs],
        "secrets": ["broker"],
        "sources": {"default": {
            "url": site.vhost.url().replace(&format!(":{PASSWORD}"), ""),
            "password_file": "/secrets/broker/password",
        }},
        "rules": {"consumers": [
            {"namespace": jobs, "name": "mailer", "min": 0, "max": 5, "workers": "celery", "queues": queue("mailer")},
            {"namespace": jobs, "name": "idle", "min": 0, "max": 5, "queues": queue("idle")},
        ]},
    });
    let (chart, values) = (project("deploy/chart"), site.bare.write("values.json", values.to_string()));
    let (chart, values) = (chart.to_str().unwrap(), values.to_str().unwrap());
    let helm = async |arguments: &[&str]| {
        let mut helm = cluster.helm();
        helm.args(arguments).args(["--namespace", HOME, "--wait"]);
        succeed(helm).await
    };
    let inside =
        async |command: &[&str]| kubectl(&[&["exec", "deploy/tidegate", "--", "tidegate"], command].concat()).await;

    helm(&["install", "tidegate", chart, "--values", values, "--set", "dryRun=true,replicas=1"]).await;
    app.send_all("mailer", [Task::held(), Task::held()]).await;
    eventually("the status", async || inside(&["status"]).await.contains("wants 2 for 2 messages")).await;
    assert_eq!(site.namespace.replicas("mailer").await, 0);

    helm(&["upgrade", "tidegate", chart, "--values", values]).await;
    eventually("both tasks to run", async || app.truth().running().len() == 2).await;
    eventually("the dry run to end", async || !kubectl(&["get", "pods", "-o", "json"]).await.contains("--dry-run"))
        .await;
    assert!(!inside(&["doctor"]).await.contains("configmaps"));
    let learned = ["get", "configmaps", "-l", "app.kubernetes.io/component=learned"];
    eventually("its Role to let it save", async || kubectl(&learned).await.contains("tidegate-learned-")).await;

    // It is uninstalled in the middle of a drain.
    inside(&["pause", "mailer", "--replicas", "1"]).await;
    let marks =
        async || site.kubectl(&["get", "deployments,pods", "-o", "jsonpath={.items[*].metadata.annotations}"]).await;
    eventually("a fence", async || marks().await.contains("tidegate/fence")).await;
    assert!(site.kubectl(&["get", "events"]).await.contains("Scaled from 0 to 2"));
    helm(&["uninstall", "tidegate"]).await;

    assert!(!marks().await.contains("tidegate/"), "{}", marks().await);
    assert_eq!((site.namespace.replicas("mailer").await, site.namespace.replicas("idle").await), (2, 1));
    app.release_all();
    app.send_all("mailer", [Task::held(), Task::held()]).await;
    eventually("both workers to take tasks again", async || {
        let truth = app.truth();
        (truth.finished().len(), truth.running().len()) == (2, 2)
    })
    .await;
    assert!(app.truth().interrupted().is_empty());
}

pub fn template(settings: &[&str]) -> Command {
    template_of(&project("deploy/chart"), settings)
}

pub fn template_of(chart: &Path, settings: &[&str]) -> Command {
    let (mut helm, home) = (Tool::Helm.command("helm"), scratch_dir("helm"));
    helm.env("HOME", &home).env("KUBECONFIG", home.join("none")).args(["template", "jobs"]).arg(chart);
    helm.args(["--set", "image.repository=tidegate"]).args(settings.iter().flat_map(|setting| ["--set", setting]));
    helm
}

/// The objects as the API server would store them, which also shows that it accepts them.
async fn stored(helm: Command) -> Vec<Value> {
    let file = scratch_dir("rendered").join("all.yaml");
    std::fs::write(&file, succeed(helm).await).unwrap();
    let mut create = Cluster::shared().await.kubectl();
    create.args(["create", "--dry-run=server", "--validate=strict", "--output=json", "--filename"]).arg(file);
    serde_json::Deserializer::from_str(&succeed(create).await).into_iter().map(Result::unwrap).collect()
}

fn all<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

fn template_with(values: &Value) -> Command {
    let (mut helm, file) = (template(&[]), scratch_dir("values").join("values.json"));
    std::fs::write(&file, values.to_string()).unwrap();
    helm.arg("--values").arg(file);
    helm
}

#[tokio::test]
async fn the_api_server_accepts_what_every_option_renders() {
    let site = Site::new().await;
    let everything = [
        "clusterWide=true,metricsApi.enabled=true,metricsApi.tlsSecret=tls,metricsApi.caBundle=Y2E=,secrets={tls,broker}",
        "rulesFrom.database.urlSecret.name=db,rulesFrom.database.table=scaling_config,priorityClassName=high",
        "rbac.extraKinds[0].apiGroup=argoproj.io,rbac.extraKinds[0].resource=rollouts,podLabels.team=jobs",
        "ipv6=true",
        "podAnnotations.a=b,nodeSelector.pool=system,extraArgs={--rounding=down},extraEnv[0].name=A,extraEnv[0].value=b",
    ];
    for settings in
        [&everything[..], &["dryRun=true,replicas=1,rulesFrom.configMap.name=rules,serviceAccount.existing=own"]]
    {
        let manifests = succeed(template(settings)).await;
        let is_dry = manifests.contains("--dry-run");
        assert_eq!(manifests.contains("kind: Job"), !is_dry);
        assert_eq!(manifests.contains("watch, patch]"), !is_dry);
        assert_eq!(manifests.contains("kind: ClusterRole"), !is_dry);
        let addresses = match is_dry {
            true => ["--listen=0.0.0.0:8640", "--advertise=http://$(POD_IP):8640"],
            false => ["--listen=[::]:8640", "--advertise=http://[$(POD_IP)]:8640"],
        };
        assert!(addresses.iter().all(|flag| manifests.contains(flag)), "{manifests}");
        let mut apply = Cluster::shared().await.kubectl();
        apply
            .args(["create", "--dry-run=server", "--validate=strict", "-f"])
            .arg(site.bare.write("all.yaml", manifests));
        succeed(apply).await;
    }
}

#[tokio::test]
async fn with_rules_in_the_cluster_it_has_the_definitions_and_no_rule_file() {
    let file = scratch_dir("manifests").join("all.yaml");
    let in_cluster = "rulesFrom.cluster.enabled=true,sources.shop.url=redis://redis,sources.shop.namespaces={shop}";
    for (more, has_definitions) in
        [("clusterWide=true", true), ("rulesFrom.cluster.installCrds=false,dryRun=true", false)]
    {
        let manifests = succeed(template(&[in_cluster, more])).await;
        assert!(
            manifests.contains("TIDEGATE_RULES_IN_CLUSTER") && !manifests.contains("tidegate-rules"),
            "{manifests}"
        );
        assert_eq!(manifests.contains("kind: CustomResourceDefinition"), has_definitions);
        assert_eq!(manifests.contains("scalingrules/status"), !more.contains("dryRun"));
        std::fs::write(&file, manifests).unwrap();
        let mut apply = Cluster::shared().await.kubectl();
        apply.args(["apply", "--server-side", "--dry-run=server", "--validate=strict", "-f"]).arg(&file);
        succeed(apply).await;
    }
}

#[test]
fn values_that_cannot_work_are_refused_with_their_name() {
    let cases = [
        ("replica=2", "replica"),
        ("sources.default.password=x", "password"),
        ("image.repository=", "image.repository"),
        ("rulesFrom.configMap.name=a,rulesFrom.database.urlSecret.name=b", "one place"),
        ("rulesFrom.configMap.name=a,rulesFrom.cluster.enabled=true", "one place"),
        ("rulesFrom.cluster.enabled=true,rules.budgets[0].name=db,rules.budgets[0].limit=1", "ScalingBudget"),
        ("rulesFrom.database.table=t", "urlSecret"),
        ("image.digest=latest", "digest"),
        ("fullnameOverride=My_Scaler", "fullnameOverride"),
        ("networkPolicy.from[0].ipBlock.cidr=10.0.0.0/8", "networkPolicy.enabled"),
    ];
    for (setting, named) in cases {
        let output = template(&[setting]).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(named), "{setting}: {error}");
    }
}
