//! Two replicas and a Lease. How long a takeover lasts is measured by `./dev bench failover`.

use tidegate_lab::{Cluster, Controller, Proxy, Tidegate, eventually};

use crate::site::{Site, one_for_one};

struct Pair {
    site: Site,
    leader: Controller,
    follower: Controller,
    /// Between the first leader and the API server.
    network: Proxy,
}

impl Pair {
    async fn start() -> Self {
        let site = Site::new().await;
        site.consumer("mailer", 0, 1).await;
        let replica = |name| -> Tidegate {
            site.with_rules(&one_for_one(&[("mailer", "")])).args(["--leader-elect", "--identity", name])
        };
        let network = Proxy::to(Cluster::shared().await.server().address());
        let kubeconfig = network.reroute(&std::fs::read_to_string(site.namespace.kubeconfig()).unwrap());
        let leader = replica("first").env("KUBECONFIG", site.bare.write("proxied", kubeconfig)).run().await;
        site.reaches("mailer", 1).await;
        let follower = replica("second").run().await;
        follower.wait_until_ready().await;
        Self { site, leader, follower, network }
    }

    async fn follower_serves_a_burst(&self) {
        self.site.vhost.publish("mailer", 4).await;
        self.site.reaches("mailer", 5).await;
        self.follower.process().wait_for_log("to=5").await;
    }

    /// The first leader has a view in which the burst is still to be served.
    async fn first_stands_back(&self) {
        self.leader.process().wait_for_log("no longer leading").await;
        self.site.vhost.publish("mailer", 2).await;
        self.site.reaches("mailer", 7).await;
        self.follower.process().wait_for_log("to=7").await;
        self.site.stays_at("mailer", 7).await;
        let log = self.leader.process().log();
        assert_eq!(log.matches("scaled").count(), 1, "{log}");
    }
}

#[tokio::test]
async fn a_follower_shows_the_leaders_view_and_is_handed_the_lease_on_sigterm() {
    let pair = Pair::start().await;
    eventually("the leader's view", async || pair.follower.get("/api/v1/status").await.contains("first")).await;
    assert!(pair.site.reason(&pair.follower, "mailer", "demand").await.starts_with("wants 1"));

    pair.follower.process().freeze();
    assert!(pair.leader.process().stop().await.success());
    assert_eq!(pair.site.kubectl(&["get", "lease/tidegate", "-o", "jsonpath={.spec.holderIdentity}"]).await, "");
    pair.follower.process().thaw();
    pair.follower_serves_a_burst().await;
}

#[tokio::test]
async fn a_follower_takes_over_from_a_killed_leader() {
    let pair = Pair::start().await;
    pair.leader.process().kill();
    pair.follower_serves_a_burst().await;
}

#[tokio::test]
async fn a_frozen_leader_writes_nothing_when_it_wakes() {
    let pair = Pair::start().await;
    pair.leader.process().freeze();
    pair.follower_serves_a_burst().await;
    let scales = || pair.site.namespace.writes().iter().filter(|it| it.resource == "deployments/scale").count();
    let before = scales();
    pair.leader.process().thaw();
    pair.leader.process().wait_for_log("no longer leading").await;
    pair.site.stays_at("mailer", 5).await;
    assert_eq!(scales(), before, "not even a write that is refused");
    pair.first_stands_back().await;
}

#[tokio::test]
async fn a_leader_that_was_cut_off_comes_back_as_a_follower() {
    let pair = Pair::start().await;
    pair.network.stall();
    pair.follower_serves_a_burst().await;
    pair.network.mend();
    pair.first_stands_back().await;
}

#[tokio::test]
async fn an_election_is_refused_with_sqlite() {
    let refusal = Site::new().await.tidegate().output(&["run", "--leader-elect"]).await;
    assert_eq!(refusal.code, Some(2));
    assert!(refusal.stderr.contains("SQLite"), "{}", refusal.stderr);
}
