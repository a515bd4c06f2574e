//! What is wrong with a rule, said so that its author can mend it.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    /// The key in rule-file form, such as `queues[0].threshold`. Empty for the rule as a whole.
    pub path: String,
    pub cause: String,
    pub fix: String,
}

impl Flaw {
    pub fn new(path: impl Into<String>, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { path: shortened(path.into()), cause: shortened(cause.into()), fix: fix.into() }
    }
}

/// A message may quote a value of any length. Its two ends say enough.
fn shortened(text: String) -> String {
    const END_BYTES: usize = 150;
    if text.len() <= 2 * END_BYTES {
        return text;
    }
    let (head, tail) = (text.floor_char_boundary(END_BYTES), text.ceil_char_boundary(text.len() - END_BYTES));
    format!("{}…{}", &text[..head], &text[tail..])
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        write!(f, "{}; {}", self.cause, self.fix)
    }
}

/// The known word that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Each comparison costs the product of the two lengths, and a file may hold thousands of slips.
    const LONGEST_WORD: usize = 64;
    const MOST_CANDIDATES: usize = 1_000;
    if word.len() > LONGEST_WORD {
        return None;
    }
    let word = word.to_lowercase();
    let candidates = known.into_iter().take(MOST_CANDIDATES).filter(|known| known.len() <= LONGEST_WORD);
    let scored = candidates.map(|known| (strsim::jaro_winkler(&word, &known.to_lowercase()), known));
    scored.filter(|(score, _)| *score >= 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, known)| known)
}

/// The fix for an unknown word: the closest known one, or else the choice.
pub fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str> + Clone) -> String {
    const MOST_LISTED: usize = 30;
    match closest(word, known.clone()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("use one of: {}", known.into_iter().take(MOST_LISTED).collect::<Vec<_>>().join(", ")),
    }
}
