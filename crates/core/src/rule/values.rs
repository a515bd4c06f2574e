//! What any number, duration or name in a rule must be, whichever key holds it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Flaw;
use crate::Name;

pub const MAX_NAME_BYTES: usize = 255;
const MAX_QUERY_BYTES: usize = 16_384;
const MAX_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);
/// Thresholds, shares and weights stay within this range, so that no sum or quotient of them overflows.
const POSITIVE: std::ops::RangeInclusive<f64> = 1e-9..=1e18;

/// Gathers flaws.
#[derive(Default)]
pub struct Check(pub Vec<Flaw>);

impl Check {
    pub fn positive(&mut self, path: &str, number: f64) {
        if number <= 0.0 {
            self.flaw(path, format!("is {number}"), "use a number above 0");
        } else if !POSITIVE.contains(&number) {
            let fix = format!("use {:e} to {:e}", POSITIVE.start(), POSITIVE.end());
            self.flaw(path, format!("{number:e} is out of range"), fix);
        }
    }

    pub fn duration(&mut self, path: &str, duration: Option<Duration>) {
        if duration.is_some_and(|duration| duration > MAX_DURATION) {
            self.flaw(path, "is longer than a year", "use at most 366d");
        }
    }

    pub fn name(&mut self, path: &str, name: &str) {
        self.text(path, name, MAX_NAME_BYTES, is_invisible);
    }

    /// A query may have several lines.
    pub fn query(&mut self, path: &str, query: &str) {
        self.text(path, query, MAX_QUERY_BYTES, |c| is_invisible(c) && !c.is_ascii_whitespace());
    }

    fn text(&mut self, path: &str, text: &str, most_bytes: usize, is_refused: fn(char) -> bool) {
        if text.is_empty() || text.len() > most_bytes {
            self.flaw(path, format!("is {} bytes long", text.len()), format!("use 1 to {most_bytes}"));
        } else if text.contains(is_refused) {
            self.flaw(path, format!("{text:?} holds an invisible character"), "type it again without that");
        }
    }

    pub fn distinct_names<'a>(&mut self, list: &str, names: impl Iterator<Item = &'a Name>) {
        let mut seen = BTreeSet::new();
        for (index, name) in names.enumerate() {
            let path = format!("{list}[{index}].name");
            self.name(&path, name);
            if !seen.insert(name) {
                self.flaw(path, format!("`{name}` is used twice"), "give each its own name");
            }
        }
    }

    pub fn object_name(&mut self, path: &str, name: &str) {
        if !is_subdomain(name) {
            let fix = "use at most 253 lower-case letters, digits, and inner `-` and `.`";
            self.flaw(path, format!("`{name}` is not a Kubernetes name"), fix);
        }
    }

    pub fn flaw(&mut self, path: impl Into<String>, cause: impl Into<String>, fix: impl Into<String>) {
        self.0.push(Flaw::new(path, cause, fix));
    }
}

/// A no-break space from a web page makes a name that looks right and fits no queue.
fn is_invisible(character: char) -> bool {
    character.is_control() || matches!(character, '\u{a0}' | '\u{200b}' | '\u{202f}' | '\u{feff}')
}

pub fn is_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_label)
}

pub fn is_label(label: &str) -> bool {
    let allowed = label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    allowed && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
}
