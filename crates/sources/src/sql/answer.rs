//! From what a query returned to one number. Servers are asked for text, in which every numeric type reads alike.

use tidegate_core::reading::Unknown;

/// The first rows of a result. Two are enough to tell that there are too many.
pub(super) struct Rows(pub Vec<Row>);

pub(super) struct Row {
    pub columns: usize,
    pub first: Cell,
}

pub(super) enum Cell {
    Null,
    Text { text: String, type_name: String },
}

impl Rows {
    /// No error quotes a value: it is the user's data.
    pub fn number(self, query: &str) -> Result<f64, Unknown> {
        let empty = |what| {
            let fix = "if that means zero, say `empty: zero` in the rule, or use coalesce(..., 0)";
            Err(Unknown::empty(format!("query `{query}` returned {what}; {fix}")))
        };
        let wrong = |what: &str| Err(Unknown::failed(format!("query `{query}` returned {what}")));
        match self.0.as_slice() {
            [] => empty("no row"),
            [Row { columns: 1, first: Cell::Null }] => empty("NULL"),
            [Row { columns: 1, first: Cell::Text { text, type_name } }] => match parse(text, type_name) {
                Some(number) if number.is_finite() => Ok(number),
                Some(_) => wrong("a number that is not finite"),
                None if type_name == "INTERVAL" => wrong("an interval; make it seconds with extract(epoch from ...)"),
                None => wrong(&format!("a {type_name} that is not a number; cast it to one")),
            },
            [Row { columns, .. }] => wrong(&format!("{columns} columns; select just one")),
            _ => wrong("several rows; make them one, with sum() or max() for example"),
        }
    }
}

fn parse(text: &str, type_name: &str) -> Option<f64> {
    match (type_name, text) {
        ("BOOL", "t") => Some(1.0),
        ("BOOL", "f") => Some(0.0),
        _ => text.trim().parse().ok(),
    }
}
