//! The manual's table of hosted services, and its example of a config file. Their hosts are never contacted.

use tidegate_lab::scratch_dir;
use tidegate_sources::Config;

const PAGE: &str = include_str!("../../../../docs/reference/sources.md");

#[test]
fn every_row_is_a_source_that_is_taken() {
    let section = PAGE.split("\n## ").find(|section| section.starts_with("Hosted services")).unwrap();
    let rows: Vec<_> = section.lines().filter(|line| line.starts_with("| ")).skip(1).collect();
    for provider in ["Amazon MQ", "CloudAMQP", "ElastiCache", "MSK", "Confluent Cloud", "Thanos", "Mimir"] {
        assert!(rows.iter().any(|row| row.starts_with(&format!("| {provider}"))), "{provider}");
    }

    let path = scratch_dir("providers").join("tidegate.yaml");
    for row in rows {
        let [_, _, url, keys, ..] = row.split('|').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let (url, keys) = (url.trim().trim_matches('`'), keys.replace('`', ""));
        std::fs::write(&path, format!("sources: {{default: {{url: '{url}', {keys}}}}}")).unwrap();
        let config = Config::load(Some(&path), [], &[]).unwrap_or_else(|error| panic!("{row}: {error}"));
        assert!(config.source("default").is_some(), "{row}");
    }
}

#[test]
fn the_example_of_queues_in_a_database_is_taken() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/config/database-queues.yaml");
    assert!(Config::load(Some(path.as_ref()), [], &[]).unwrap().source("default").is_some());
}
