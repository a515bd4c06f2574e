//! The manual agrees with the code. Flags are checked in the binary, and metrics and routes in `web`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::chart::project;
use crate::site::Site;

fn read(path: &str) -> String {
    fs::read_to_string(project(path)).unwrap()
}

fn files_under(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { files_under(&path, extension) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|its| its == extension)).collect()
}

/// What stands between each pair of `mark`s.
fn enclosed(text: &str, mark: char) -> impl Iterator<Item = &str> {
    text.split(mark).skip(1).step_by(2)
}

/// As GitHub makes them from headings.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
    headings.map(|heading| heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()).collect()
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_in_the_contents() {
    let pages = files_under(&project("docs"), "md");
    let others = ["README.md", "ARCHITECTURE.md", "deploy/chart/README.md"].map(project);
    let mut broken = Vec::new();
    for page in pages.iter().chain(&others) {
        let text = fs::read_to_string(page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).iter().any(|it| it == anchor);
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);

    let contents = read("docs/README.md");
    for page in pages.iter().map(|page| page.strip_prefix(project("docs")).unwrap().to_str().unwrap()) {
        assert!(page == "README.md" || contents.contains(&format!("({page})")), "docs/README.md lacks {page}");
    }
}

#[test]
fn the_reference_has_every_reason_code_and_no_other() {
    let mut sources = files_under(&project("crates/core/src/reason"), "rs");
    sources.push(project("crates/core/src/reason.rs"));
    let source: String = sources.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let functions = ["fn code(", "fn class("].into_iter().flat_map(|name| source.split(name).skip(1));
    let bodies = functions.map(|rest| rest.split_once("\n    }\n").unwrap().0);
    let codes: BTreeSet<_> = bodies.flat_map(|body| enclosed(body, '"')).collect();

    let page = read("docs/reference/reasons.md");
    let terms = page.lines().filter_map(|line| Some(line.strip_prefix("- ")?.split_once(": ")?.0));
    let listed: BTreeSet<_> = terms.flat_map(|term| enclosed(term, '`')).collect();
    assert!(!codes.is_empty() && listed == codes, "{:?}", listed.symmetric_difference(&codes));
}

#[test]
fn the_reference_has_every_key_of_a_rule() {
    fn keys(schema: &Value) -> Vec<&str> {
        match schema {
            Value::Array(items) => items.iter().flat_map(keys).collect(),
            Value::Object(parts) => {
                let own = schema["properties"].as_object().into_iter().flat_map(|keys| keys.keys());
                own.map(String::as_str).chain(parts.values().flat_map(keys)).collect()
            }
            _ => Vec::new(),
        }
    }
    let schema = serde_json::from_str(&read("deploy/chart/files/rules.schema.json")).unwrap();
    let page = read("docs/reference/rules.md");
    let is_no_letter = |letter: char| !letter.is_alphanumeric() && letter != '_';
    let named: BTreeSet<_> = enclosed(&page, '`').flat_map(|code| code.split(is_no_letter)).collect();
    let keys = BTreeSet::from_iter(keys(&schema));
    assert!(keys.contains("threshold") && keys.is_subset(&named), "{:?}", keys.difference(&named));
}

#[tokio::test]
async fn the_example_of_a_budget_comes_out_as_it_says() {
    let page = read("docs/guides/budgets.md");
    let rules = page.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0;
    let numbers = |cell: &str| cell.split(',').map(|number| number.trim().parse().ok()).collect::<Option<Vec<usize>>>();
    let rows = page.lines().filter_map(|row| numbers(row.split('|').nth(1)?).zip(numbers(row.split('|').nth(2)?)));
    let rows: Vec<_> = rows.collect();
    assert!(!rows.is_empty());

    let names = ["indexer", "export", "backfill"];
    for (messages, pods) in rows {
        let site = Site::new().await;
        for (name, messages) in names.iter().zip(&messages) {
            site.consumer(name, 0, *messages).await;
        }
        let plan = site.with_rules(rules).output(&["plan", "-o", "json"]).await.success();
        let plan: Value = serde_json::from_str(&plan).unwrap();
        for (name, pods) in names.iter().zip(pods) {
            let consumer = plan["consumers"].as_array().unwrap().iter().find(|it| it["name"] == *name).unwrap();
            assert_eq!(consumer["desired"], pods, "{messages:?}: {plan:#}");
        }
    }
}
