//! Which workloads `tidegate release` wakes, and which it may pass over. Its lifting of fences is in `scale_in`.

use serde_json::json;
use tidegate_lab::eventually;

use crate::site::{Site, one_for_one};

#[tokio::test]
async fn it_wakes_what_it_scaled_up_to_its_max_and_passes_over_what_is_gone() {
    let site = Site::new().await;
    for name in ["mailer", "watched"] {
        site.consumer(name, 0, 0).await;
    }
    let tidegate = site.with_rules(&one_for_one(&[("mailer", ""), ("watched", ", mode: observe"), ("gone", "")]));
    // Without this, `--all` would also release what other tests have marked.
    let config = site.bare.write("config.yaml", json!({"namespaces": [site.namespace.name()]}).to_string());
    let tidegate = tidegate.env("TIDEGATE_CONFIG", config);

    tidegate.output(&["release", "watched", "--at-least", "1"]).await.success();
    let said = tidegate.output(&["release", "--all", "--at-least", "12"]).await.success();
    assert!(said.starts_with("skipped ") && said.contains("/gone does not exist"), "{said}");
    assert_eq!((site.namespace.replicas("mailer").await, site.namespace.replicas("watched").await), (10, 0));
}

#[tokio::test]
async fn a_workload_that_is_there_but_cannot_be_watched_is_a_failure() {
    let site = Site::new().await;
    site.consumer("mailer", 0, 0).await;
    let tidegate = site.with_rules(&one_for_one(&[("mailer", "")]));
    let tidegate = tidegate.env("KUBECONFIG", site.namespace.account("reader").await);
    site.kubectl(&["create", "role", "reader", "--verb=get,list", "--resource=pods,deployments,statefulsets"]).await;
    let account = format!("--serviceaccount={}:reader", site.namespace.name());
    site.kubectl(&["create", "rolebinding", "reader", "--role=reader", &account]).await;

    // A new Role takes a moment to count.
    let output = eventually("the watch to be refused", async || {
        let output = tidegate.output(&["release", "--all"]).await;
        if output.stderr.contains("/mailer: cannot watch") { Ok(output) } else { Err(output) }
    })
    .await;
    assert_eq!((output.code, output.stdout.as_str()), (Some(1), ""));
}
