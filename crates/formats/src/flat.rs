//! Rules with one row for each queue, as a user's own table or a CSV file holds them.

use std::collections::HashMap;

use tidegate_core::rule::{Flaw, closest};

use crate::document::Node;
use crate::draft::{Draft, Entry, MAX_ENTRIES, Origin, Subject};
use crate::problem::{Problem, Severity};
use crate::rule_file::Error;
use crate::scalar::{self, DecimalMark};
use crate::table::{self, Column, Table};

pub const COLUMNS: [Column; 8] = [
    Column::required("consumer_name", &["consumer"]),
    Column::required("queue_name", &["queue"]),
    Column::required("threshold", &[]),
    Column::required("min_pods", &["min"]),
    Column::required("max_pods", &["max"]),
    Column::optional("namespace", &[]),
    Column::optional("source", &[]),
    Column::optional("workers", &[]),
];

/// [`COLUMNS`], and then `guard`.
pub const ALL_COLUMNS: [Column; COLUMNS.len() + 1] = {
    let mut all = [Column::optional("guard", &[]); COLUMNS.len() + 1];
    all.split_at_mut(COLUMNS.len()).0.copy_from_slice(&COLUMNS);
    all
};

/// Gathers rows into consumers.
pub struct Rows {
    draft: Draft,
    decimal_mark: DecimalMark,
    /// By namespace and name, the place of each consumer in the draft.
    places: HashMap<(String, String), usize>,
}

impl Rows {
    /// For the rows of a database table.
    pub fn of_table(name: &str) -> Self {
        Self::new(Sheet { name: name.into(), is_file: false }, DecimalMark::LikelyPoint)
    }

    fn new(sheet: Sheet, decimal_mark: DecimalMark) -> Self {
        Self { draft: Draft::new(sheet), decimal_mark, places: HashMap::new() }
    }

    /// Adds a row whose cells are in the order of [`COLUMNS`]. NULL is the empty text.
    pub fn add(&mut self, row: u64, cells: [&str; COLUMNS.len()]) -> &mut Entry {
        let [name, queue_name, threshold, min, max, namespace, source, workers] = cells.map(str::trim);
        let key = (namespace.to_ascii_lowercase(), name.to_ascii_lowercase());
        let place = *self.places.entry(key).or_insert_with(|| {
            let mut node = Node::map(row);
            *node.entry("name") = Node::text(row, name);
            *node.entry("namespace") = Node::text(row, namespace);
            self.draft.consumers.push(node.into());
            self.draft.consumers.len() - 1
        });
        let entry = &mut self.draft.consumers[place];
        let mut number = |path: &str, text: &str| {
            let number = match text {
                "" => Err(scalar::Error { cause: "has no value".into(), fix: "put a number there".into() }),
                _ => scalar::number(text, self.decimal_mark),
            };
            let flaw = |error: scalar::Error| (Severity::Error, row, Flaw::new(path, error.cause, error.fix));
            number.map_err(|error| entry.remarks.push(flaw(error))).ok()
        };
        let (threshold, min, max) = (number("threshold", threshold), number("min", min), number("max", max));

        let mut queue = Node::map(row);
        *queue.entry("name") = Node::text(row, queue_name);
        *queue.entry("source") = Node::text(row, source);
        *queue.entry("threshold") = Node::text(row, threshold.unwrap_or_default().to_string());
        entry.node.entry("queues").push(queue);
        for (key, bound) in [("min", min), ("max", max)] {
            if let Some(bound) = bound {
                keep_highest(entry, key, row, bound);
            }
        }
        set_once(entry, "workers", row, workers);
        entry
    }

    /// Adds a row whose cells are in the order of [`ALL_COLUMNS`].
    pub fn add_all(&mut self, row: u64, cells: [&str; ALL_COLUMNS.len()]) -> &mut Entry {
        let [others @ .., guard] = cells;
        let entry = self.add(row, others);
        set_once(entry, "guard", row, guard.trim());
        entry
    }

    /// Ends the table, whose columns had these titles.
    pub fn finish<'a>(mut self, titles: impl Iterator<Item = &'a str> + Clone) -> Draft {
        let absent = ALL_COLUMNS.iter().filter(|column| column.find(titles.clone()).is_none());
        for (column, title) in absent.filter_map(|column| Some((column.name, closest(column.name, titles.clone())?))) {
            // Such as `guarded` or `guard_timeout`, which would leave the guard off.
            let is_about_the_guard = column == "guard" && title.to_ascii_lowercase().starts_with(column);
            if is_about_the_guard || title.len().abs_diff(column.len()) <= 1 {
                let text = format!("column `{title}` is not read; if it means `{column}`, rename it");
                self.draft.problems.push(Problem::warning(text));
            }
        }
        self.draft
    }
}

/// Of the bounds in a consumer's rows, the highest holds.
fn keep_highest(entry: &mut Entry, key: &'static str, row: u64, bound: f64) {
    let node = entry.node.entry(key);
    let earlier = node.as_text().and_then(|text| text.parse::<f64>().ok());
    if let Some(earlier) = earlier.filter(|earlier| *earlier != bound) {
        let cause = format!("is {bound} here and {earlier} in another row, so the highest holds");
        entry.remarks.push((Severity::Warning, row, Flaw::new(key, cause, "make its rows agree")));
    }
    if earlier.is_none_or(|earlier| bound > earlier) {
        *node = Node::text(row, bound.to_string());
    }
}

/// One of a consumer's rows is enough to give its workers, or its guard.
fn set_once(entry: &mut Entry, key: &'static str, row: u64, cell: &str) {
    if cell.is_empty() {
        return;
    }
    let node = entry.node.entry(key);
    match node.as_text() {
        None => *node = Node::text(row, cell),
        Some(earlier) if earlier.eq_ignore_ascii_case(cell) => {}
        Some(_) => {
            let flaw = Flaw::new(key, "differs between rows", "make its rows agree");
            entry.remarks.push((Severity::Error, row, flaw));
        }
    }
}

/// Whether `text` has a row that names the consumer's column, and so is meant as a table.
pub(crate) fn has_header(text: &str) -> bool {
    Table::open(text.as_bytes(), &COLUMNS[..1]).is_ok_and(|table| table.titles().count() > 1)
}

pub(crate) fn read_text(name: &str, text: &str) -> Result<Draft, Error> {
    let error = |cause: table::Error| Error::Table { name: name.into(), cause };
    let mut table = Table::open(text.as_bytes(), &ALL_COLUMNS).map_err(error)?;
    let mut rows = Rows::new(Sheet { name: name.into(), is_file: true }, table.decimal_mark());
    let mut count = 0;
    while let Some(row) = table.next_row().map_err(error)? {
        let cells: [&str; ALL_COLUMNS.len()] = std::array::from_fn(|column| row.get(column));
        let is_sum = cells[0].eq_ignore_ascii_case("total") && cells[1].is_empty();
        // A spreadsheet's errors, such as `#N/A`, are in capitals.
        let is_commented_out = cells[0].starts_with('#') && cells[0].contains(char::is_lowercase);
        if is_sum || is_commented_out {
            continue;
        }
        let entry = rows.add_all(row.line, cells);
        if row.overflows() {
            let fix = "put quotes around a value that holds the separator, such as \"0,5\"";
            entry.remarks.push((
                Severity::Error,
                row.line,
                Flaw::new("", "the row has more cells than the header", fix),
            ));
        }
        count += 1;
        if count > MAX_ENTRIES {
            return Err(Error::TooMany { name: name.into() });
        }
    }
    let mut draft = rows.finish(table.titles());
    if count == 0 {
        draft.problems.push(Problem::warning(format!("{name} has no rows under its header")));
    }
    Ok(draft)
}

struct Sheet {
    name: String,
    is_file: bool,
}

impl Origin for Sheet {
    fn locate(&self, _: Subject, line: u64, path: &str) -> (String, String) {
        let column = match path.split_once("].") {
            Some((_, "name")) => "queue_name",
            Some((_, key)) => key,
            None if path == "name" => "consumer_name",
            None if path == "min" => "min_pods",
            None if path == "max" => "max_pods",
            None => path,
        };
        let place = if self.is_file { format!("{}:{line}", self.name) } else { format!("{}, row {line}", self.name) };
        (place, column.to_owned())
    }

    fn can_be_cut_short(&self) -> bool {
        self.is_file
    }
}
