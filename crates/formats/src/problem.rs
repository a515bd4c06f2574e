//! Something wrong with the rules, and where it is.

use std::fmt;

use tidegate_core::ConsumerId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub severity: Severity,
    /// The consumer that it concerns, even if no rule of that consumer was ever valid.
    pub consumer: Option<ConsumerId>,
    /// The file and line or the table and row, the cause, and the fix.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Something was not taken as it is written.
    Error,
    Warning,
}

impl Problem {
    pub fn error(text: impl Into<String>) -> Self {
        Self { severity: Severity::Error, consumer: None, text: text.into() }
    }

    pub fn warning(text: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, consumer: None, text: text.into() }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
