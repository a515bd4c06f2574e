//! The commands of docs/start/tutorial.md.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tidegate_lab::{Cluster, Redis, Tool, Workload, scratch_dir};

use super::{IMAGE, import_image, project};
use crate::site::succeed;

const PAGE: &str = include_str!("../../../../../docs/start/tutorial.md");

#[tokio::test]
async fn on_the_real_node_it_does_what_it_says() {
    let Some(cluster) = Cluster::with_real_node().await else { return };
    let (redis, ()) = tokio::join!(Redis::start(), import_image(cluster));
    let checkout = scratch_dir("tutorial");
    let run = async |script: &str| succeed(shell(cluster, &checkout, &redis.database().url(), script)).await;

    // In place of the first step, which needs a registry.
    fs::create_dir(checkout.join("examples")).unwrap();
    let mut copy = Command::new("cp");
    copy.arg("-r").arg(project("examples/tutorial")).arg(checkout.join("examples"));
    succeed(copy).await;
    std::os::unix::fs::symlink(project("deploy"), checkout.join("deploy")).unwrap();
    fs::write(checkout.join("patch.json"), with_the_labs_python(&checkout.join("examples/tutorial")).to_string())
        .unwrap();
    let patched = run("kubectl patch --local -f examples/tutorial/app.yaml --patch-file patch.json -o json").await;
    fs::write(checkout.join("examples/tutorial/app.yaml"), patched).unwrap();
    run("kubectl create namespace tutorial").await;

    let mut printed = Vec::new();
    for block in PAGE.split("```sh\n").skip(2) {
        printed.push(run(block.split_once("```").unwrap().0).await);
    }
    let [_, _, burst, deploy, wait, _] = &printed[..] else { panic!("{printed:#?}") };
    assert!(burst.starts_with("3 sent, 3 started, 0 finished") && burst.contains("wants 3"), "{burst}");
    assert!(deploy.contains("successfully rolled out") && deploy.contains("leaving"), "{deploy}");
    assert_eq!(wait, "3 sent, 3 started, 3 finished\n");
}

fn shell(cluster: &Cluster, checkout: &Path, broker: &str, script: &str) -> Command {
    let (kubectl, helm) = (cluster.kubectl(), cluster.helm());
    let folder = |tool: &Command| Path::new(tool.get_program()).parent().unwrap().display().to_string();
    let mut shell = Command::new("/bin/bash");
    shell.args(["-e", "-o", "pipefail", "-c", script]).current_dir(checkout).env_clear();
    shell.env("PATH", format!("{}:{}:/usr/bin:/bin", folder(&kubectl), folder(&helm)));
    shell.env("HOME", checkout).env("KUBECONFIG", cluster.kubeconfig());
    shell.envs([("BROKER", broker), ("IMAGE", IMAGE), ("WORKER_IMAGE", tidegate_lab::IMAGE)]);
    shell
}

/// A patch that gives the lab's image what examples/tutorial/Dockerfile would.
fn with_the_labs_python(app: &Path) -> Value {
    let manifest = Workload::new("app").python(Tool::Celery, &[]).mount(app).manifest();
    let pod = &manifest["spec"]["template"]["spec"];
    let path = format!("{}:/usr/bin:/bin", Tool::Celery.program("python").parent().unwrap().display());
    let container = json!({
        "name": "app",
        "workingDir": app,
        "env": [{"name": "PATH", "value": path}, {"name": "C_FORCE_ROOT", "value": "1"}],
        "volumeMounts": pod["containers"][0]["volumeMounts"],
    });
    json!({"spec": {"template": {"spec": {"volumes": pod["volumes"], "containers": [container]}}}})
}
