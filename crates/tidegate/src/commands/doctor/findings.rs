//! What was found, worst first. The same finding about many consumers is shown once.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use crate::terminal::counted;

const SUBJECTS_SHOWN: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Something is not scaled as its rule says.
    Error,
    /// It is scaled, but badly or at a risk.
    Warning,
    /// Whether it matters depends on what only the user knows, such as how long a task may take.
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Issue {
    pub severity: Severity,
    pub code: &'static str,
    pub text: String,
    pub fix: String,
}

impl Issue {
    pub fn new(severity: Severity, code: &'static str, text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity, code, text: text.into(), fix: fix.into() }
    }

    pub fn warning(code: &'static str, text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, text, fix)
    }

    pub fn note(code: &'static str, text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Note, code, text, fix)
    }

    /// From one of our own errors, which by custom read `cause; fix`.
    pub fn explained(severity: Severity, code: &'static str, message: &str, usual_fix: &str) -> Self {
        let (text, fix) = message.split_once("; ").unwrap_or((message, usual_fix));
        Self::new(severity, code, text, fix)
    }
}

#[derive(Default, Serialize)]
pub struct Checked {
    pub sources: usize,
    pub consumers: usize,
    /// Those whose workers were asked.
    pub pods: usize,
}

#[derive(Default)]
pub struct Findings {
    pub checked: Checked,
    subjects: BTreeMap<Issue, BTreeSet<String>>,
}

impl Findings {
    pub fn add(&mut self, subject: impl Into<String>, issue: Issue) {
        self.subjects.entry(issue).or_default().insert(subject.into());
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.subjects.keys().filter(|issue| issue.severity == severity).count()
    }

    pub fn to_json(&self) -> Value {
        let findings = self.subjects.iter().map(|(Issue { severity, code, text, fix }, subjects)| {
            json!({"severity": severity, "code": code, "subjects": subjects, "text": text, "fix": fix})
        });
        json!({"checked": self.checked, "findings": findings.collect::<Vec<_>>()})
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A line break in a name must not pass for a finding of its own.
        let line = |text: &str| text.replace('\n', "\\n");
        for (Issue { severity, code, text, fix }, subjects) in &self.subjects {
            let mut shown: Vec<_> = subjects.iter().take(SUBJECTS_SHOWN).cloned().collect();
            if subjects.len() > SUBJECTS_SHOWN {
                shown.push(format!("and {} more", subjects.len() - SUBJECTS_SHOWN));
            }
            let severity = ["error", "warning", "note"][*severity as usize];
            writeln!(f, "{severity}[{code}]: {}\n  {}\n  fix: {}\n", line(&shown.join(", ")), line(text), line(fix))?;
        }
        let Checked { sources, consumers, pods } = self.checked;
        write!(
            f,
            "Checked {}, {} and the workers of {}: {}, {}, {}.",
            counted(sources, "source"),
            counted(consumers, "consumer"),
            counted(pods, "pod"),
            counted(self.count(Severity::Error), "error"),
            counted(self.count(Severity::Warning), "warning"),
            counted(self.count(Severity::Note), "note"),
        )
    }
}
