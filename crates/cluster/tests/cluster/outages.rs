use tidegate_cluster::Update;
use tidegate_lab::{Cluster, ClusterOptions};

use crate::scene::{Observer, connect_by_proxy, deployment, namespace, pending};

#[tokio::test]
async fn a_view_that_is_cut_off_or_stalled_is_reported_and_then_catches_up() {
    let namespace = namespace().await;
    namespace.apply(pending("mailer", 1)).await;
    let (cluster, network) = connect_by_proxy(&namespace).await;
    let mailer = deployment(&namespace, "mailer");
    let mut observer = Observer::new(&cluster, &[namespace.name().into()], &[&mailer]);
    observer.settled(&mailer, 1).await;

    network.cut();
    observer.until_error(&mailer, "cannot reach the API server").await;
    namespace.scale("mailer", 3).await;
    network.mend();
    observer.settled(&mailer, 3).await;

    network.stall();
    namespace.scale("mailer", 2).await;
    observer.until_error(&mailer, "did not answer").await;
    network.mend();
    observer.settled(&mailer, 2).await;
    assert!(!observer.history.contains(&Update::Restart), "only our own connection failed");
}

#[tokio::test]
async fn what_was_deleted_while_a_watch_expired_is_gone() {
    let cluster = Cluster::start_with(ClusterOptions { api_only: true, ..ClusterOptions::default() }).await;
    let namespace = cluster.namespace().await;
    let (kept, gone) = (deployment(&namespace, "kept"), deployment(&namespace, "gone"));
    namespace.apply(pending("kept", 1)).await;
    namespace.apply(pending("gone", 1)).await;
    let (connection, network) = crate::scene::connect_through(&namespace, cluster.server().address());
    let mut observer = Observer::new(&connection, &[], &[&kept, &gone]);
    observer.first(&gone).await.unwrap();

    network.cut();
    observer.until_error(&kept, "cannot reach").await;
    let deployments = namespace.api::<k8s_openapi::api::apps::v1::Deployment>();
    deployments.delete("gone", &Default::default()).await.unwrap();
    namespace.scale("kept", 4).await;
    // A restarted API server has no history to replay.
    cluster.server().restart().await;
    cluster.wait_until_ready().await;
    network.mend();

    observer.until_error(&gone, "does not exist").await;
    observer.until(&kept, |workload, _| workload.replicas == 4).await;
    assert!(observer.history.contains(&Update::Restart));
    let lists = namespace.requests().into_iter().filter(|it| it.verb == "list" && it.resource == "deployments");
    assert!(lists.count() >= 2);
}
