//! The release stores rules and history, and is replaced.

use serde_json::Value;
use tidegate_lab::{MySql, Postgres, Tidegate, eventually, given_last_release};

use crate::site::{Site, one_for_one};

/// Without the release, this tree stores them. The store's `released_tables` tests then have the release's own tables.
async fn rules_and_history_outlive_the_upgrade(url: &str) {
    let site = Site::new().await;
    site.consumer("mailer", 0, 3).await;
    let ours = site.tidegate().env("TIDEGATE_DB", url);
    let release = given_last_release().map_or(ours.clone(), |binary| ours.clone().binary(binary));
    let ask = async |tidegate: &Tidegate, words: &[&str]| -> Value {
        serde_json::from_str(&tidegate.output(&[words, &["-o", "json"]].concat()).await.success()).unwrap()
    };

    release.write("rules.yaml", one_for_one(&[("mailer", ", spare: 1, on_unknown: {replicas: 2, after: 1m}")]));
    release.output(&["apply", "-f", "rules.yaml"]).await.success();
    let old = release.run().await;
    site.reaches("mailer", 4).await;
    let first_change = async |tidegate: &Tidegate, url: String| {
        let history =
            async || ask(tidegate, &["history", "--server", &url]).await["changes"].as_array()?.last().cloned();
        eventually("the first change", history).await
    };
    let (rules, change) = (ask(&release, &["get"]).await, first_change(&release, old.url()).await);
    assert!(old.process().stop().await.success());

    let new = ours.run().await;
    assert_eq!(ask(&ours, &["get"]).await, rules);
    let kept = first_change(&ours, new.url()).await;
    change.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&kept[key], value, "{key}"));
    ours.output(&["set", "mailer", "--min", "6"]).await.success();
    site.reaches("mailer", 6).await;
    // A rollback finds its rules too.
    assert_eq!(ask(&release, &["get"]).await["consumers"][0]["min"], 6);
}

#[tokio::test]
async fn rules_and_history_outlive_it_in_sqlite() {
    rules_and_history_outlive_the_upgrade("sqlite:tidegate.db").await;
}

#[tokio::test]
async fn rules_and_history_outlive_it_in_postgres() {
    rules_and_history_outlive_the_upgrade(&Postgres::shared().await.database().await.url()).await;
}

#[tokio::test]
async fn rules_and_history_outlive_it_in_mysql() {
    rules_and_history_outlive_the_upgrade(&MySql::shared().await.database().await.url()).await;
}
