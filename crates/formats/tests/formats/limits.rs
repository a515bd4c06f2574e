//! Past a stated limit, input is refused before it costs much.

use std::io::Read;

use tidegate_formats::rule_file;
use tidegate_formats::table::{Column, Table};

use crate::complaints;

#[test]
fn an_endless_file_is_refused() {
    let error = rule_file::read("rules.yaml", std::io::repeat(b'#')).err().unwrap();
    assert_eq!(error.to_string(), "cannot read rules.yaml: it is larger than the limit of 32 MiB");
}

#[test]
fn an_endless_row_is_refused() {
    let mut table = Table::open(b"name\n\"".chain(std::io::repeat(b'x')), &[Column::required("name", &[])]).unwrap();
    assert!(table.next_row().err().unwrap().to_string().starts_with("line 2: the row is longer than 256 KiB"));
}

#[test]
fn deep_nesting_is_refused_even_when_aliases_build_it() {
    let chain = (1..200).map(|level| format!("x-{level}: &a{level} [*a{}]\n", level - 1));
    for file in ["- ".repeat(100) + "x", format!("x-0: &a0 x\n{}", chain.collect::<String>())] {
        assert!(complaints("rules.yaml", file).contains("nested more than 64 deep"));
    }
    assert!(complaints("rules.json", "[".repeat(100_000)).starts_with("rules.json:1: "));
}

#[test]
fn an_alias_bomb_is_refused() {
    let levels = (1..30).map(|level| format!("x-{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    let said = complaints("rules.yaml", format!("x-0: &a0 lol\n{}", levels.collect::<String>()));
    assert!(said.contains("too large, with any aliases expanded"), "{said}");
    assert!(complaints("rules.yaml", "consumers: &a [*a]").contains("inside its own anchor"));
}

#[test]
fn aliases_cannot_multiply_a_cell() {
    let cell = format!("{{celery: {{nodes: [&n '{}@{{pod}}', {}]}}}}", "n".repeat(240), "*n,".repeat(1_000));
    let said = complaints("r.csv", format!("consumer;queue;threshold;min;max;workers\na;q;1;0;1;{cell}"));
    assert!(said.starts_with("r.csv:2: consumer a: workers: ") && said.contains("is not a kind of worker"), "{said}");
}

#[test]
fn only_the_first_mistakes_of_a_rule_are_named() {
    let queues = "{name: q, treshold: 1},".repeat(50);
    let said = complaints("r.yaml", format!("consumers: [{{name: a, min: 0, max: 1, queues: [{queues}]}}]"));
    assert_eq!(said.lines().count(), 10);
}

#[test]
fn a_message_repeats_only_the_start_of_a_long_value() {
    let long = "x".repeat(10_000);
    let said = complaints(
        "r.yaml",
        format!("consumers: [{{name: {long}, min: 0, max: 1, metrics: [{{name: m, memory: 1}}]}}]"),
    );
    assert!(said.contains("is not a Kubernetes name") && said.len() < 1_000, "{said}");
}
