//! Tidegate's own tables: a row for each consumer, and a row in another table for each of its queues and other parts.

pub mod added_columns;
pub mod schema;
mod tables;
pub mod write;

use std::collections::HashMap;

use tidegate_formats::document::Node;
use tidegate_formats::draft::{Draft, Entry};
use tidegate_formats::problem::Problem;

use self::added_columns::Missing;
use self::tables::{BUDGETS, CONSUMERS, OWNER_COLUMNS, OwnTables, PARTS, Table, USES};
use crate::Error;
use crate::address::Dialect;
use crate::connection::{Database, MAX_ROWS, Row, Session, cell};

/// The tables as they were read.
#[derive(Default, Hash)]
pub struct Contents {
    consumers: Vec<Row>,
    parts: Vec<Vec<Row>>,
    budgets: Vec<Row>,
    /// Why there was nothing to read.
    absence: Option<String>,
}

pub async fn read(database: &Database) -> Result<Contents, Error> {
    let mut session = database.session().await?;
    if schema::version(&mut session).await? == 0 {
        return Err(Error::NoSchema { database: session.name() });
    }
    session.begin_reading().await?;
    if session.dialect() == Dialect::MySql {
        // MySQL ends a reader as deadlocked if it holds one table and waits for another that is being altered. Within a
        // transaction's first statement it lets go and waits instead.
        let names: Vec<_> = tables::all().map(|table| table.name).collect();
        session.query(format!("SELECT 1 FROM {} LIMIT 0", names.join(", "))).await?;
    }
    let contents = read_in_transaction(&mut session).await?;
    session.commit().await?;
    Ok(contents)
}

/// A database that nothing has been stored in yet has no rules.
pub async fn read_if_there(database: &Database) -> Result<Contents, Error> {
    let absence = match read(database).await {
        Err(Error::NoFile { path }) => {
            format!("there is no {path} yet; `tidegate apply` creates it, or use --rules or --db")
        }
        Err(error @ Error::NoSchema { .. }) => error.to_string(),
        other => return other,
    };
    Ok(Contents { absence: Some(absence), ..Contents::default() })
}

pub async fn read_in_transaction(session: &mut Session) -> Result<Contents, Error> {
    let missing = Missing::find(session).await?;
    let select = |table: &Table| {
        let owner = if table.list.is_some() { &OWNER_COLUMNS[..] } else { &[] };
        let or_empty = |column| if missing.contains(table.name, column) { "''" } else { column };
        let columns: Vec<&str> = owner.iter().copied().chain(table.column_names().map(or_empty)).collect();
        format!("SELECT {} FROM {} ORDER BY 1", columns.join(", "), table.name)
    };
    let mut contents = Contents {
        consumers: session.query(select(&CONSUMERS)).await?.rows,
        budgets: session.query(select(&BUDGETS)).await?.rows,
        ..Contents::default()
    };
    for table in &PARTS {
        contents.parts.push(session.query(select(table)).await?.rows);
    }
    // Here, so that the order does not depend on a database's collation.
    contents.consumers.sort_unstable();
    contents.budgets.sort_unstable();
    Ok(contents)
}

/// Fails if a table has more rows than can be read.
pub async fn check_size(session: &mut Session) -> Result<(), Error> {
    let too_long = tables::all().map(|table| format!("(SELECT count(*) FROM {}) > {MAX_ROWS}", table.name));
    let sql = format!("SELECT CASE WHEN {} THEN 1 ELSE 0 END", too_long.collect::<Vec<_>>().join(" OR "));
    if session.value(sql).await? == "1" {
        return Err(Error::TooManyRows { store: session.name(), limit: MAX_ROWS });
    }
    Ok(())
}

/// Text that differs whenever the rules may. The server works it out, so no rows travel, and history is no part of it.
pub async fn fingerprint(database: &Database) -> Result<String, Error> {
    let mut session = database.session().await?;
    let names = tables::all().map(|table| table.name).chain(["tidegate_schema"]);
    let sql = match session.dialect() {
        Dialect::Sqlite => return session.sqlite_version().await,
        // `xmin` is the transaction that last wrote a row.
        Dialect::Postgres => {
            let sums = names.map(|name| format!("(SELECT ROW(count(*), sum(hashtext(xmin::text))) FROM {name})"));
            format!("SELECT {}", sums.collect::<Vec<_>>().join(", "))
        }
        Dialect::MySql => format!("CHECKSUM TABLE {}", names.collect::<Vec<_>>().join(", ")),
    };
    Ok(format!("{:?}", session.ask(sql).await?.rows))
}

impl Contents {
    pub fn draft(&self) -> Draft {
        let mut draft = Draft::new(OwnTables);
        draft.problems.extend(self.absence.clone().map(Problem::warning));
        draft.budgets = self.budgets.iter().map(|row| node(&BUDGETS, 0, row).into()).collect();
        draft.consumers = self.consumers.iter().map(|row| Entry::from(node(&CONSUMERS, 0, row))).collect();
        let places: HashMap<(&str, &str), usize> =
            self.consumers.iter().map(|row| (cell(row, 0), cell(row, 1))).zip(0..).collect();
        for (table, rows) in PARTS.iter().zip(&self.parts) {
            for row in rows {
                let (id, namespace, name) = (cell(row, 0).parse().unwrap_or(0), cell(row, 1), cell(row, 2));
                let (Some(place), Some(list)) = (places.get(&(namespace, name)), table.list) else {
                    draft.problems.push(Problem::warning(format!(
                        "{}, id {id}: no consumer has the name '{name}' and the namespace '{namespace}'; mend or delete it",
                        table.name
                    )));
                    continue;
                };
                let parts = draft.consumers[*place].node.entry(list);
                match list {
                    USES => *parts.entry(cell(row, 3).to_owned()) = Node::text(id, cell(row, 4)),
                    _ => parts.push(node(table, id, &row[OWNER_COLUMNS.len()..])),
                }
            }
        }
        draft
    }
}

fn node(table: &Table, id: u64, cells: &[Option<Box<str>>]) -> Node {
    let mut node = Node::map(id);
    for ((_, key, _), cell) in table.columns.iter().zip(cells) {
        let text = cell.as_deref().unwrap_or_default();
        // An empty cell is a key that was left out. What identifies a row stays as it is, so that it can be deleted.
        let identifies_row = ["namespace", "name"].contains(key);
        let is_empty = if identifies_row { text.is_empty() } else { text.trim().is_empty() };
        if !is_empty {
            *node.entry_at(key) = Node::text(id, text);
        }
    }
    node
}
