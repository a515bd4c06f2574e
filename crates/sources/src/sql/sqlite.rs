//! SQLite. The file is opened read-only and anew for each query, so one that is replaced is followed.

use std::path::Path;
use std::time::Instant;

use futures::{StreamExt, TryStreamExt};
use secrecy::ExposeSecret;
use sqlx::sqlite::{SqliteConnectOptions, SqliteRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, Row as _, SqliteConnection, TypeInfo, ValueRef};

use super::QUERY_TIME;
use super::answer::{Cell, Row, Rows};
use crate::Address;

const STEPS_BETWEEN_CHECKS: i32 = 10_000;

pub(super) fn options(url: &Address, directory: &Path) -> Result<SqliteConnectOptions, sqlx::Error> {
    let options = url.to_url().expose_secret().parse::<SqliteConnectOptions>()?.disable_statement_logging();
    let file = directory.join(options.get_filename());
    Ok(options
        .filename(file)
        .read_only(true)
        .create_if_missing(false)
        .pragma("query_only", "on")
        .busy_timeout(QUERY_TIME))
}

pub(super) async fn run(connection: &mut SqliteConnection, sql: &str) -> Result<Rows, sqlx::Error> {
    let until = Instant::now() + QUERY_TIME;
    connection.lock_handle().await?.set_progress_handler(STEPS_BETWEEN_CHECKS, move || Instant::now() < until);
    // Only a query fits in the brackets. Even a read-only connection would let VACUUM INTO write a file.
    let query = format!("SELECT * FROM (\n{}\n) LIMIT 2", sql.trim_end().trim_end_matches(';'));
    let rows: Vec<_> = connection.fetch(AssertSqlSafe(query)).take(2).try_collect().await?;
    rows.iter().map(row).collect::<Result<_, _>>().map(Rows)
}

fn row(row: &SqliteRow) -> Result<Row, sqlx::Error> {
    let type_name = row.try_get_raw(0)?.type_info().name().to_owned();
    let text = row.try_get_unchecked::<Option<Vec<u8>>, _>(0)?.map(|bytes| String::from_utf8_lossy(&bytes).into());
    Ok(Row { columns: row.len(), first: text.map_or(Cell::Null, |text| Cell::Text { text, type_name }) })
}
