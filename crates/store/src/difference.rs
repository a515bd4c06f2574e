//! What an edit does to one consumer or budget, in the rule file's own words.

use std::collections::BTreeSet;

use serde_json::Value;
use tidegate_formats::print;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// `consumer` or `budget`.
    pub kind: &'static str,
    pub name: String,
    pub fate: Fate,
    /// Of a change, such as `max: 5 -> 10`.
    pub details: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Created,
    Changed,
    Deleted,
}

impl Fate {
    pub fn name(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Changed => "changed",
            Self::Deleted => "deleted",
        }
    }
}

/// A line for each value that differs. `before` is `None` when what was stored was not valid.
pub(crate) fn details(before: Option<&Value>, after: &Value) -> Vec<String> {
    let Some(before) = before else { return vec!["replaces an invalid one".to_owned()] };
    let mut lines = Vec::new();
    compare("", before, after, &mut lines);
    lines
}

fn compare(path: &str, before: &Value, after: &Value, lines: &mut Vec<String>) {
    match (before, after) {
        _ if before == after => {}
        (Value::Object(old), Value::Object(new)) => {
            let dot = if path.is_empty() { "" } else { "." };
            let mut seen = BTreeSet::new();
            for key in old.keys().chain(new.keys()).filter(|key| seen.insert(*key)) {
                compare(&format!("{path}{dot}{key}"), &before[key], &after[key], lines);
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            for index in 0..old.len().max(new.len()) {
                compare(&format!("{path}[{index}]"), &before[index], &after[index], lines);
            }
        }
        _ => {
            let show = |value: &Value| if value.is_null() { "(unset)".to_owned() } else { print::inline(value) };
            lines.push(format!("{path}: {} -> {}", show(before), show(after)));
        }
    }
}
