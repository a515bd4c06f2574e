//! Label selectors, and an index that finds the few that could match a pod.
//!
//! A pod's labels are kept as one string, `app=worker,tier=jobs`: a label can hold neither `,` nor `=`.

use std::collections::{BTreeMap, HashMap};

use tidegate_core::rule::Target;

pub fn join_labels(labels: &BTreeMap<String, String>) -> Box<str> {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",").into()
}

/// Splits a selector at the commas outside of parentheses.
fn requirements(selector: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let is_joint = move |character| {
        inside = character == '(' || (inside && character != ')');
        character == ',' && !inside
    };
    selector.split(is_joint).map(str::trim)
}

/// An empty selector matches nothing: a workload that has not said which pods are its own has none.
fn matches(selector: &str, labels: &str) -> bool {
    let value_of = |key: &str| labels.split(',').find_map(|label| label.strip_prefix(key.trim())?.strip_prefix('='));
    let is_one_of = |key, values: &str| {
        let mut values = values.trim_matches(['(', ')', ' ', '=']).split(',');
        value_of(key).is_some_and(|value| values.any(|allowed| allowed.trim() == value))
    };
    requirements(selector).all(|requirement| {
        if let Some((key, values)) = requirement.split_once("!=").or_else(|| requirement.split_once(" notin ")) {
            !is_one_of(key, values)
        } else if let Some((key, values)) = requirement.split_once('=').or_else(|| requirement.split_once(" in ")) {
            is_one_of(key, values)
        } else if let Some(key) = requirement.strip_prefix('!') {
            value_of(key).is_none()
        } else {
            value_of(requirement).is_some()
        }
    })
}

/// The labels that a pod must have, exactly, to match.
fn required_labels(selector: &str) -> impl Iterator<Item = &str> {
    requirements(selector).filter(|it| it.matches('=').count() == 1 && !it.contains(['!', ' ']))
}

/// Files each selector under the rarest label that it requires, or under `""` if it requires none.
#[derive(Default)]
pub struct SelectorIndex {
    selectors: HashMap<Target, Box<str>>,
    by_label: HashMap<Box<str>, Vec<Target>>,
}

impl SelectorIndex {
    /// Returns whether anything changed.
    pub fn set(&mut self, target: &Target, selector: Option<&str>) -> bool {
        if self.selectors.get(target).map(|old| &**old) == selector {
            return false;
        }
        if let Some(old) = self.selectors.remove(target) {
            for label in required_labels(&old).chain([""]) {
                let Some(filed) = self.by_label.get_mut(label) else { continue };
                filed.retain(|other| other != target);
                if filed.is_empty() {
                    self.by_label.remove(label);
                }
            }
        }
        if let Some(selector) = selector {
            let rarest = required_labels(selector).min_by_key(|label| self.by_label.get(*label).map_or(0, Vec::len));
            let filed = self.by_label.entry(rarest.unwrap_or_default().into());
            filed.or_insert_with(|| Vec::with_capacity(1)).push(target.clone());
            self.selectors.insert(target.clone(), selector.into());
        }
        true
    }

    pub fn matching<'a>(&'a self, labels: &'a str) -> impl Iterator<Item = &'a Target> {
        let candidates = labels.split(',').chain([""]).filter_map(|label| self.by_label.get(label)).flatten();
        candidates.filter(|target| self.selectors.get(target).is_some_and(|selector| matches(selector, labels)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(selector: &str) -> bool {
        let mut index = SelectorIndex::default();
        index.set(&Target::deployment("worker"), Some(selector));
        index.matching("app=worker,application=other,empty=,tier=jobs").next().is_some()
    }

    #[test]
    fn every_operator_is_understood() {
        let matching = ["app=worker", "app==worker", "app = worker", "empty=", "tier in (web, jobs),app", "!zone"];
        for selector in matching.into_iter().chain(["zone!=a", "zone notin (a,b),app=worker"]) {
            assert!(finds(selector), "{selector}");
        }
        for selector in ["", "app=other", "app=work", "app=worker,zone", "!app", "app!=worker", "tier notin (a,jobs)"] {
            assert!(!finds(selector), "{selector}");
        }
    }

    #[test]
    fn a_label_that_all_share_does_not_make_all_candidates() {
        let mut index = SelectorIndex::default();
        for number in 0..100 {
            index.set(&Target::deployment(format!("w{number}")), Some(&format!("app=celery,queue=q{number}")));
        }
        assert_eq!(index.by_label["app=celery"].len(), 1);
        assert_eq!(index.matching("app=celery,queue=q7").collect::<Vec<_>>(), [&Target::deployment("w7")]);
        for number in 0..100 {
            index.set(&Target::deployment(format!("w{number}")), None);
        }
        assert!(index.by_label.is_empty());
    }
}
