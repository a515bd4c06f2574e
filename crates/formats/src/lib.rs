//! Reads files as people really save them, within stated limits, and says where a mistake is.
//!
//! Bytes become [`text`], text becomes a [`table`] or a [`document`], and either becomes a [`draft`] of rules. A rule
//! store's rows become a draft too, so every kind of store shares one reader and one set of checks. The keys of a
//! rule are declared once, in `definition.rs`.

mod definition;
pub mod difference;
pub mod document;
pub mod draft;
pub mod flat;
mod form;
pub mod learned;
pub mod print;
pub mod problem;
pub mod resource;
pub mod rule_file;
pub mod scalar;
pub mod table;
pub mod text;

/// A key or a column's title, without the letter case and word breaks that people vary: `Min Pods` is `min_pods`.
pub fn same_word(written: &str, known: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = char> {
        let is_break = |c: char| c.is_whitespace() || c == '_' || c == '-';
        word.chars().filter(move |c| !is_break(*c)).map(|c| c.to_ascii_lowercase())
    }
    written == known || letters(written).eq(letters(known))
}
