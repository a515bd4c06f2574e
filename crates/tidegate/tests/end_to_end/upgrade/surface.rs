//! The names that programs were written against: flags and their variables, JSON fields and their types, and metrics.

use std::collections::BTreeSet;

use serde_json::Value;
use tidegate_lab::{Tidegate, eventually, given_last_release};

use crate::chart::project;
use crate::site::{Site, one_for_one};

const RELEASED: &str = include_str!("surface.txt");
const RELEASED_PATH: &str = "crates/tidegate/tests/end_to_end/upgrade/surface.txt";

type Names = BTreeSet<String>;

#[tokio::test]
async fn every_flag_field_and_metric_of_the_release_is_still_there() {
    if let Some(binary) = given_last_release() {
        let site = Site::new().await;
        let listed: String =
            names(&site, site.tidegate().binary(binary)).await.iter().map(|it| format!("{it}\n")).collect();
        if std::env::var_os("TIDEGATE_REGENERATE").is_some() {
            return std::fs::write(project(RELEASED_PATH), listed).unwrap();
        }
        assert_eq!(listed, RELEASED);
    }
    let site = Site::new().await;
    let ours = names(&site, site.tidegate()).await;
    let lost: Vec<_> = RELEASED.lines().filter(|name| !ours.contains(*name)).collect();
    assert!(lost.is_empty() && !RELEASED.is_empty(), "{lost:#?}");
}

async fn names(site: &Site, tidegate: Tidegate) -> Names {
    let mut names = Names::new();
    add_flags(&tidegate, &mut names).await;

    site.consumer("mailer", 0, 3).await;
    let rules = format!("{}budgets: [{{name: db, limit: 2}}]", one_for_one(&[("mailer", ", uses: {db: 1}")]));
    let tidegate = tidegate.clone().env("TIDEGATE_RULES", tidegate.write("rules.yaml", rules));
    let controller = tidegate.run().await;
    let consumer = format!("consumers/{}/mailer", site.namespace.name());
    let get =
        async |path: &str| serde_json::from_str::<Value>(&controller.get(&format!("/api/v1/{path}")).await).unwrap();
    site.reaches("mailer", 2).await;
    eventually("something in every list", async || {
        let point = get("timeline").await["points"].as_array().and_then(|points| points.last().cloned());
        get(&consumer).await["pods"][1].is_object()
            && get("status").await["sources"][0]["last_read"].is_string()
            && get("history").await["changes"][0].is_object()
            && point.is_some_and(|point| point["work"].is_number())
    })
    .await;
    for path in ["status", "consumers", &consumer, "timeline", "history"] {
        add_fields(&format!("api {}", path.replace(site.namespace.name(), "NAMESPACE")), &get(path).await, &mut names);
    }
    let tidegate = tidegate.env("TIDEGATE_SERVER", controller.url()).env("TIDEGATE_TRACE", "example:day");
    for command in
        [&["status"][..], &["explain", "mailer"], &["history"], &["plan"], &["get"], &["doctor"], &["simulate"]]
    {
        let printed = tidegate.output(&[command, &["-o", "json"]].concat()).await.stdout;
        add_fields(&format!("json {}", command[0]), &serde_json::from_str(&printed).unwrap(), &mut names);
    }
    add_metrics(&controller.get("/metrics").await, &mut names);
    names
}

async fn add_flags(tidegate: &Tidegate, names: &mut Names) {
    let help = tidegate.output(&["--help"]).await.success();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for command in commands.filter(|command| !["", "help"].contains(command)) {
        let help = tidegate.output(&[command, "--help"]).await.success();
        let declarations = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        let flags = declarations.flat_map(|line| {
            line.split([' ', ',']).filter(|word| !word.is_empty()).take_while(|word| word.starts_with('-'))
        });
        let variables =
            help.split_whitespace().filter_map(|word| word.starts_with("TIDEGATE_").then_some(word)?.split_once('='));
        names.extend(flags.chain(variables.map(|(name, _)| name)).map(|name| format!("flag {command} {name}")));
    }
}

/// A null says nothing of a field's type, and may come and go with the moment.
fn add_fields(path: &str, value: &Value, names: &mut Names) {
    let kind = match value {
        Value::Null => return,
        Value::Array(items) => return items.iter().for_each(|item| add_fields(&format!("{path}[]"), item, names)),
        Value::Object(keys) => {
            return keys.iter().for_each(|(key, it)| add_fields(&format!("{path}.{key}"), it, names));
        }
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    names.insert(format!("{path}: {kind}"));
}

/// Each name with its labels' names, since a label that is added breaks a query that matches two metrics.
fn add_metrics(scrape: &str, names: &mut Names) {
    for line in scrape.lines().filter(|line| !line.starts_with('#')) {
        let (name, labels) = line.split_once(['{', ' ']).unwrap();
        let labels: Vec<_> = labels.split("\",").filter_map(|label| Some(label.split_once('=')?.0)).collect();
        names.insert(format!("metric {name} {}", labels.join(",")).trim_end().to_owned());
    }
}
