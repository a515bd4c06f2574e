//! The files that are made from the definition of a rule are current.

use tidegate_formats::{resource, rule_file};

use crate::repository_file;

#[track_caller]
fn assert_current(path: &str, expected: &str) {
    if std::env::var_os("TIDEGATE_REGENERATE").is_some() {
        std::fs::write(format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR")), expected).unwrap();
    }
    assert!(repository_file(path) == expected, "{path} is outdated; run `TIDEGATE_REGENERATE=1 ./dev test generated`");
}

#[test]
fn the_charts_definitions_are_current() {
    assert_current("deploy/chart/files/crds.yaml", &format!("{}\n", resource::definitions()));
}

#[test]
fn the_json_schema_is_current() {
    assert_current("deploy/chart/files/rules.schema.json", &format!("{:#}\n", rule_file::schema()));
}
