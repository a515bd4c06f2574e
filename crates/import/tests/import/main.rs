//! Manifests, and the rules and reports that they should give.
#![allow(clippy::unwrap_used, reason = "helpers fail the test that calls them")]

mod hpas;
mod scaled_objects;

use tidegate_core::RuleSet;
use tidegate_core::rule::Context;
use tidegate_formats::{document, print, rule_file};

/// Imports manifests, checks that they give exactly these consumers and no password, and returns the report.
#[track_caller]
fn imports(manifests: &str, consumers: &str) -> String {
    let context = Context::new("default");
    let import = tidegate_import::import(&document::parse(manifests).unwrap(), &context);
    let (printed, report) = (print::yaml(&import.rules), import.to_string());
    let [found, expected] = [&printed, &format!("consumers: [{consumers}]")]
        .map(|file| rule_file::read("rules.yaml", file.as_bytes()).unwrap().settle(&context, &RuleSet::default()));
    assert!(found == expected && found.problems.is_empty(), "{printed}\n{report}\n{:?}", expected.problems);
    assert_eq!(import.rules, *found.rules, "what was checked is not what is printed");
    assert!(!format!("{printed}{report}").contains("made-up-password"), "{printed}\n{report}");
    report
}

#[track_caller]
fn mentions(report: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(report.contains(phrase), "{phrase} is not in:\n{report}");
    }
}
