//! The latest changes of size, kept in Tidegate's own tables so that they outlast a restart.

use tidegate_core::{ConsumerId, Time};

use crate::Error;
use crate::connection::{Database, Parameter, Row, cell};

const COLUMNS: [&str; 7] = ["time_ms", "namespace", "name", "from_pods", "to_pods", "reasons", "sentence"];
const MAX_SENTENCE_CHARACTERS: usize = 2_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HistoryRow {
    pub time: Time,
    pub consumer: ConsumerId,
    pub from: u32,
    pub to: u32,
    /// Reason codes.
    pub reasons: Vec<String>,
    pub sentence: String,
}

/// The table exists once the store's feed has yielded rules.
#[derive(Clone)]
pub struct History {
    database: Database,
}

impl History {
    /// Older rows are deleted as new ones come.
    pub const MAX_ROWS: usize = 50_000;

    pub(crate) fn new(database: Database) -> Self {
        Self { database }
    }

    /// Adds rows, which come oldest first.
    pub async fn append(&self, rows: &[HistoryRow]) -> Result<(), Error> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut session = self.database.session().await?;
        session.insert("tidegate_history", &COLUMNS, &rows.iter().map(parameters).collect::<Vec<_>>()).await?;
        let newest: usize = session.value("SELECT max(id) FROM tidegate_history").await?.parse().unwrap_or(0);
        if let Some(expired) = newest.checked_sub(Self::MAX_ROWS) {
            session.execute(format!("DELETE FROM tidegate_history WHERE id <= {expired}"), &[]).await?;
        }
        Ok(())
    }

    /// At most `limit` rows, newest first.
    pub async fn latest(&self, limit: usize) -> Result<Vec<HistoryRow>, Error> {
        let (columns, limit) = (COLUMNS.join(", "), limit.min(Self::MAX_ROWS));
        let sql = format!("SELECT {columns} FROM tidegate_history ORDER BY id DESC LIMIT {limit}");
        Ok(self.database.session().await?.query(sql).await?.rows.iter().filter_map(history_row).collect())
    }
}

fn parameters(row: &HistoryRow) -> Vec<Parameter> {
    // PostgreSQL cannot store a NUL, and a sentence may quote a source's reply.
    let sentence = row.sentence.chars().filter(|character| *character != '\0').take(MAX_SENTENCE_CHARACTERS).collect();
    vec![
        Parameter::Integer(Some(row.time.as_millis())),
        Parameter::from(&*row.consumer.namespace),
        Parameter::from(&*row.consumer.name),
        Parameter::Integer(Some(row.from.into())),
        Parameter::Integer(Some(row.to.into())),
        Parameter::Text(Some(row.reasons.join(","))),
        Parameter::Text(Some(sentence)),
    ]
}

fn history_row(row: &Row) -> Option<HistoryRow> {
    Some(HistoryRow {
        time: Time::from_millis(cell(row, 0).parse().ok()?),
        consumer: ConsumerId { namespace: cell(row, 1).into(), name: cell(row, 2).into() },
        from: cell(row, 3).parse().ok()?,
        to: cell(row, 4).parse().ok()?,
        reasons: cell(row, 5).split_terminator(',').map(str::to_owned).collect(),
        sentence: cell(row, 6).to_owned(),
    })
}
