//! PostgreSQL. Nothing is set on the session, so a pooler in transaction mode may stand in between.

use secrecy::ExposeSecret;
use sqlx::postgres::{PgConnectOptions, PgRow, PgSslMode};
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Executor, PgConnection, Row as _, TypeInfo};

use super::QUERY_TIME;
use super::answer::{Cell, Row, Rows};
use crate::{Address, Tls};

pub(super) fn options(url: &Address, tls: &Tls) -> Result<PgConnectOptions, sqlx::Error> {
    let mut options = url.to_url().expose_secret().parse::<PgConnectOptions>()?.disable_statement_logging();
    if options.get_application_name().is_none() {
        options = options.application_name("tidegate");
    }
    if let Some(ca) = &tls.ca {
        options = options.ssl_root_cert_from_pem(ca.clone().into());
    }
    if let Some(identity) = &tls.identity {
        options = options.ssl_client_cert_from_pem(&identity.certificate);
        options = options.ssl_client_key_from_pem(identity.key.expose_secret());
    }
    // The driver's `require` encrypts without asking who listens.
    let verified = match options.get_ssl_mode() {
        PgSslMode::VerifyCa => false,
        PgSslMode::Require => true,
        _ => tls.is_expected(),
    };
    Ok(if verified { options.ssl_mode(PgSslMode::VerifyFull) } else { options })
}

pub(super) async fn run(connection: &mut PgConnection, sql: &str) -> Result<Rows, sqlx::Error> {
    let begin = format!("BEGIN READ ONLY; SET LOCAL statement_timeout = {}", QUERY_TIME.as_millis());
    connection.execute(AssertSqlSafe(begin)).await?;
    let rows = fetch(connection, sql).await;
    let ended = connection.execute("ROLLBACK").await;
    rows.and_then(|rows| ended.map(|_| rows))
}

/// A prepared statement is a single one, so the query cannot end the transaction and go on. A cursor takes only a
/// query, and lets two rows be fetched as text however many there are.
async fn fetch(connection: &mut PgConnection, sql: &str) -> Result<Rows, sqlx::Error> {
    let declare = format!("DECLARE tidegate NO SCROLL CURSOR FOR {sql}");
    sqlx::query(AssertSqlSafe(declare)).persistent(false).execute(&mut *connection).await?;
    let rows = connection.fetch_all("FETCH 2 FROM tidegate").await?;
    rows.iter().map(row).collect::<Result<_, _>>().map(Rows)
}

fn row(row: &PgRow) -> Result<Row, sqlx::Error> {
    let type_name = row.try_column(0)?.type_info().name().into();
    let text = row.try_get_unchecked::<Option<String>, _>(0)?;
    Ok(Row { columns: row.len(), first: text.map_or(Cell::Null, |text| Cell::Text { text, type_name }) })
}
