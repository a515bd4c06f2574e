//! What stays in force when rules that were valid turn wrong.

use tidegate_core::RuleSet;

use crate::{rules, said, settle};

const FILE: &str = "consumers:
  - {name: a, min: 1, max: 5, queues: [{name: qa, threshold: 1}], uses: {db: 1}}
  - name: b
    min: 1
    max: 6
    queues: [{name: qb, threshold: 1}]
  - {name: c, min: 1, max: 7, queues: [{name: qc, threshold: 1}]}
budgets:
  - {name: db, limit: 9}
";

fn after(edited: &str) -> (RuleSet, String) {
    let snapshot = settle("rules.yaml", edited, &rules("rules.yaml", FILE));
    (RuleSet::clone(&snapshot.rules), said(&snapshot))
}

fn maximums(rules: &RuleSet) -> Vec<u32> {
    rules.consumers.iter().map(|rule| rule.max).collect()
}

#[test]
fn a_rule_that_turns_invalid_keeps_its_last_form_while_others_change() {
    let (rules, said) = after(&FILE.replace("max: 6", "max: 0").replace("max: 7", "max: 8"));
    assert_eq!(maximums(&rules), [5, 6, 8]);
    assert!(
        said.starts_with("rules.yaml:4: consumer b: min: ") && said.ends_with("(its last valid form stays in force)")
    );
}

#[test]
fn a_rule_that_was_never_valid_is_still_named() {
    let snapshot = settle("rules.yaml", FILE.replace("max: 6", "max: many"), &RuleSet::default());
    assert_eq!(maximums(&snapshot.rules), [5, 7]);
    assert_eq!(snapshot.problems[0].consumer.as_ref().unwrap().to_string(), "default/b");
}

#[test]
fn a_budget_that_turns_invalid_or_vanishes_goes_on_limiting_its_users() {
    for edited in [FILE.replace("limit: 9", "limit: lots"), FILE.replace("  - {name: db, limit: 9}", "")] {
        let (kept, said) = after(&edited);
        assert_eq!(kept, rules("rules.yaml", FILE));
        assert!(said.contains("db"));
    }
}

#[test]
fn a_slip_in_the_name_key_deletes_nothing() {
    assert_eq!(maximums(&after(&FILE.replace("name: b", "nme: b")).0), [5, 7, 6]);
}

#[test]
fn a_slip_in_the_namespace_deletes_nothing() {
    let file = FILE.replace("name: a,", "name: a, namespace: jobs,");
    let before = rules("rules.yaml", &file);
    for slip in ["namespce: jobs", "namespace: jobs_", "namespace: [jobs]"] {
        let snapshot = settle("rules.yaml", file.replace("namespace: jobs", slip), &before);
        assert_eq!(maximums(&snapshot.rules), [6, 7, 5], "{slip}");
    }
    let moved = settle("rules.yaml", file.replace("jobs", "batch"), &before);
    assert_eq!((maximums(&moved.rules), moved.problems), (vec![5, 6, 7], Vec::new()));
}

#[test]
fn a_file_that_ends_in_the_middle_of_a_rule_deletes_nothing() {
    assert_eq!(after(&FILE[..FILE.find("    max: 6").unwrap()]).0, rules("rules.yaml", FILE));
}

#[test]
fn a_rule_can_be_deleted_while_another_is_wrong() {
    let without_a: Vec<&str> = FILE.lines().filter(|line| !line.contains("name: a")).collect();
    assert_eq!(maximums(&after(&without_a.join("\n").replace("max: 7", "max: 0")).0), [6, 7]);
}
