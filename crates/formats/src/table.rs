//! Delimited text, read row by row: any encoding, any common separator, and any title above the header.
//!
//! The header is the first row that names every required column. Finding it also settles the separator.

use std::io::{self, Chain, Cursor, Read, Take};

use crate::same_word;
use crate::scalar::DecimalMark;
use crate::text::Decoded;

/// The header must lie within this many bytes of the start, and no row may be longer.
const MAX_ROW_BYTES: u64 = 256 << 10;
const SEPARATORS: [u8; 4] = *b",;\t|";
/// Added to every table. It ends the last row like any other, which counting lines relies on. It is a comment, unless a
/// quote is still open: the CSV reader would close that without a word, with all later rows inside the cell.
const END: &str = "\n#end of the table\n";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("it is empty; the first row should name the columns {0}")]
    Empty(String),
    #[error("no header row names {missing}; it needs the columns {required}")]
    Header { missing: String, required: String },
    #[error("line {line}: the header names `{name}` twice; remove one of the two")]
    RepeatedColumn { line: u64, name: &'static str },
    #[error("line {line}: the row is longer than {} KiB; look for a quote that is never closed", MAX_ROW_BYTES >> 10)]
    LongRow { line: u64 },
    #[error("line {line}: a quote is never closed; close it, or remove it")]
    OpenQuote { line: u64 },
}

/// A column to look for. Titles match whatever their letter case, spaces, `-` and `_`.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub required: bool,
}

impl Column {
    pub const fn required(name: &'static str, aliases: &'static [&'static str]) -> Self {
        Self { name, aliases, required: true }
    }

    pub const fn optional(name: &'static str, aliases: &'static [&'static str]) -> Self {
        Self { name, aliases, required: false }
    }

    /// Which of `titles` is this column. Its own name goes before any alias.
    pub fn find<'a>(&self, titles: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
        let mut names = std::iter::once(&self.name).chain(self.aliases);
        names.find_map(|name| titles.clone().position(|title| is_title(title, name)))
    }
}

/// A title may end in a unit or remark, as in `duration (s)`.
fn is_title(title: &str, name: &str) -> bool {
    same_word(clean(title).split(['(', '[', '（']).next().unwrap_or_default(), name)
}

type Input<R> = Take<Chain<Chain<Cursor<Vec<u8>>, Decoded<R>>, &'static [u8]>>;

pub struct Table<R> {
    reader: csv::Reader<Input<R>>,
    record: csv::StringRecord,
    header: Header,
    decimal_mark: DecimalMark,
}

struct Header {
    separator: u8,
    /// The rows above it.
    index: usize,
    titles: csv::StringRecord,
    positions: Vec<Option<usize>>,
}

impl<R: Read> Table<R> {
    pub fn open(input: R, columns: &[Column]) -> Result<Self, Error> {
        let mut text = Decoded::new(input);
        let mut start = Vec::new();
        (&mut text).take(MAX_ROW_BYTES).read_to_end(&mut start)?;
        let header = Header::find(&start, columns)?;
        let decimal_mark = header.decimal_mark(&start);
        let input = Cursor::new(start).chain(text).chain(END.as_bytes()).take(0);
        let mut table =
            Self { reader: reader(header.separator, input), record: Default::default(), header, decimal_mark };
        let mut line = 0;
        for _ in 0..=table.header.index {
            line = table.advance()?.unwrap_or(line);
        }
        let repeated = |column: &&Column| table.titles().filter(|title| is_title(title, column.name)).count() > 1;
        match columns.iter().find(repeated) {
            Some(column) => Err(Error::RepeatedColumn { line, name: column.name }),
            None => Ok(table),
        }
    }

    /// The next row that holds data: empty rows, `#` comments, rulers and repeats of the header are passed over.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, Error> {
        while let Some(line) = self.advance()? {
            let mut filled = self.record.iter().map(clean).filter(|cell| !cell.is_empty());
            let is_comment = filled.clone().count() == 1 && self.record[0].starts_with('#');
            let is_ruler = filled.all(|cell| cell.bytes().all(|byte| b"-=+:`".contains(&byte)));
            if !is_comment && !is_ruler && self.record != self.header.titles {
                return Ok(Some(Row { line, record: &self.record, header: &self.header }));
            }
        }
        Ok(None)
    }

    /// How this table writes numbers, judged from its first rows.
    pub fn decimal_mark(&self) -> DecimalMark {
        self.decimal_mark
    }

    /// Every title in the header, as written.
    pub fn titles(&self) -> impl Iterator<Item = &str> + Clone {
        self.header.titles.iter().map(clean)
    }

    /// The title under which one of the columns that were asked for was found.
    pub fn title(&self, column: usize) -> Option<&str> {
        self.header.titles.get((*self.header.positions.get(column)?)?).map(clean)
    }

    /// Reads a record, and returns the line on which it starts.
    fn advance(&mut self) -> Result<Option<u64>, Error> {
        let before = self.reader.position().line();
        self.reader.get_mut().set_limit(MAX_ROW_BYTES);
        let found = self.reader.read_record(&mut self.record);
        if self.reader.get_ref().limit() == 0 {
            return Err(Error::LongRow { line: before });
        }
        let found = found.map_err(io::Error::from)?;
        let cells = self.record.as_slice();
        let line = self.reader.position().line().saturating_sub(cells.matches('\n').count() as u64);
        if cells.ends_with(END) {
            return Err(Error::OpenQuote { line });
        }
        // The reader has also passed the break that ends the row.
        Ok(found.then(|| line.saturating_sub(1).max(before)))
    }
}

pub struct Row<'a> {
    pub line: u64,
    record: &'a csv::StringRecord,
    header: &'a Header,
}

impl<'a> Row<'a> {
    /// The trimmed cell under `columns[column]` of [`Table::open`]. Empty if the row or the table lacks it.
    pub fn get(&self, column: usize) -> &'a str {
        let position = self.header.positions.get(column).copied().flatten();
        position.and_then(|position| self.record.get(position)).map_or("", clean)
    }

    /// It has a value beyond the last title, so its cells may have shifted, as by an unquoted `0,5` between commas.
    pub fn overflows(&self) -> bool {
        let last_title = self.header.titles.iter().rev().position(|title| !clean(title).is_empty());
        let width = self.header.titles.len() - last_title.unwrap_or(0);
        self.record.iter().skip(width).any(|cell| !clean(cell).is_empty())
    }
}

impl Header {
    fn find(start: &[u8], columns: &[Column]) -> Result<Self, Error> {
        let required = || columns.iter().filter(|column| column.required);
        let mut fewest_missing: Vec<&str> = required().map(|column| column.name).collect();
        let all_required = fewest_missing.join(", ");
        if start.trim_ascii().is_empty() {
            return Err(Error::Empty(all_required));
        }
        let mut found: Option<Self> = None;
        for separator in SEPARATORS {
            for (index, titles) in reader(separator, start).into_records().map_while(Result::ok).take(100).enumerate() {
                let missing = required().filter(|column| column.find(titles.iter()).is_none());
                let missing: Vec<&str> = missing.map(|column| column.name).collect();
                if missing.is_empty() {
                    let positions = columns.iter().map(|column| column.find(titles.iter())).collect();
                    if found.as_ref().is_none_or(|other| titles.len() > other.titles.len()) {
                        found = Some(Self { separator, index, titles, positions });
                    }
                    break;
                } else if missing.len() < fewest_missing.len() {
                    fewest_missing = missing;
                }
            }
        }
        found.ok_or_else(|| Error::Header { missing: fewest_missing.join(", "), required: all_required })
    }

    fn decimal_mark(&self, start: &[u8]) -> DecimalMark {
        let rows = reader(self.separator, start).into_records().map_while(Result::ok).skip(self.index + 1);
        let shown = rows.take(1_000).find_map(|row| {
            let mut cells = self.positions.iter().filter_map(|position| row.get((*position)?));
            cells.find_map(|cell| DecimalMark::shown_by(clean(cell)))
        });
        // Spreadsheets separate with semicolons where the comma is the decimal mark.
        shown.unwrap_or(if self.separator == b';' { DecimalMark::Unknown } else { DecimalMark::LikelyPoint })
    }
}

fn reader<R: Read>(separator: u8, input: R) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(input)
}

/// After a space, the CSV reader leaves a cell's quotes in place.
fn clean(cell: &str) -> &str {
    let trimmed = cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
    let unquoted = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    match unquoted {
        Some(inner) if cell.starts_with(' ') => inner.trim(),
        _ => trimmed,
    }
}

/// Prefixes `'` to text that a spreadsheet would otherwise run as a formula.
pub fn shielded(text: &str) -> String {
    if needs_a_shield(text) { format!("'{text}") } else { text.to_owned() }
}

/// Undoes [`shielded`].
pub fn unshielded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_a_shield(text)).unwrap_or(cell)
}

fn needs_a_shield(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(|first: char| "=+-@".contains(first) || first.is_whitespace())
}
