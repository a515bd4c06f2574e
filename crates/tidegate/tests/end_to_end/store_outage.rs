//! The rule database fails under a running controller, and under one that is starting.

use tidegate_lab::{Postgres, Proxy, eventually};

use crate::site::{Site, one_for_one};

#[tokio::test]
async fn the_last_rules_hold_while_the_database_is_down_or_hung() {
    let (site, postgres) = tokio::join!(Site::new(), Postgres::shared());
    let (database, network) = (postgres.database().await, Proxy::to(postgres.server().address()));
    site.consumer("mailer", 0, 2).await;
    let tidegate = site.tidegate().env("TIDEGATE_DB", network.reroute(&database.url()));
    tidegate.write("rules.yaml", one_for_one(&[("mailer", "")]));
    tidegate.output(&["apply", "-f", "rules.yaml"]).await.success();
    let controller = tidegate.run().await;
    site.reaches("mailer", 2).await;
    let complains = async || controller.get("/api/v1/status").await.contains(&network.address().to_string());

    for (fail, pods) in [(Proxy::stall as fn(&Proxy), 4), (Proxy::cut, 6)] {
        fail(&network);
        eventually("the outage to be reported", complains).await;
        assert_eq!(site.namespace.replicas("mailer").await, pods - 2);
        site.vhost.publish("mailer", 2).await;
        site.reaches("mailer", pods).await;
        network.mend();
        eventually("the report to end", async || !complains().await).await;
    }

    network.cut();
    assert!(controller.process().stop().await.success());
    let _controller = tidegate.run().await;
    site.stays_at("mailer", 6).await;
    // Overrides need no rules.
    assert!(tidegate.output(&["resume", "mailer"]).await.success().contains("was not paused"));
    tidegate.output(&["set", "mailer", "--min", "1", "--for", "1h"]).await.success();
    database.execute("UPDATE tidegate_consumers SET max_pods = 3").await;
    network.mend();
    site.reaches("mailer", 3).await;
}
