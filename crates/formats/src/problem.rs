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
    /// The text is kept to one line, whatever it quotes.
    pub fn new(severity: Severity, text: impl AsRef<str>) -> Self {
        let shown = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
        Self { severity, consumer: None, text: text.as_ref().chars().map(shown).collect() }
    }

    pub fn error(text: impl AsRef<str>) -> Self {
        Self::new(Severity::Error, text)
    }

    pub fn warning(text: impl AsRef<str>) -> Self {
        Self::new(Severity::Warning, text)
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
