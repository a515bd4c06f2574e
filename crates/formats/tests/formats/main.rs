//! Rule files and tables, from bytes to rules.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers fail the test that calls them")]

mod empty_values;
mod examples;
mod generated;
mod guard;
mod last_valid;
mod learned;
mod limits;
mod mistakes;
mod resources;
mod saved_forms;
mod values;
mod workers;

use tidegate_core::RuleSet;
use tidegate_core::rule::Context;
use tidegate_formats::draft::Snapshot;
use tidegate_formats::rule_file;

fn settle(name: &str, file: impl AsRef<[u8]>, before: &RuleSet) -> Snapshot {
    rule_file::read(name, file.as_ref()).unwrap().settle(&Context::new("default"), before)
}

/// The rules of a file that has no problem.
#[track_caller]
fn rules(name: &str, file: impl AsRef<[u8]>) -> RuleSet {
    let snapshot = settle(name, file, &RuleSet::default());
    assert_eq!(snapshot.problems, []);
    RuleSet::clone(&snapshot.rules)
}

/// All that is said against a file, a line for each problem.
fn complaints(name: &str, file: impl AsRef<[u8]>) -> String {
    match rule_file::read(name, file.as_ref()) {
        Ok(draft) => said(&draft.settle(&Context::new("default"), &RuleSet::default())),
        Err(error) => error.to_string(),
    }
}

fn said(snapshot: &Snapshot) -> String {
    snapshot.problems.iter().map(|problem| &*problem.text).collect::<Vec<_>>().join("\n")
}

fn repository_file(path: &str) -> String {
    std::fs::read_to_string(format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}
