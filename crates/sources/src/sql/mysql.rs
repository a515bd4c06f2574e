//! MySQL and MariaDB.

use futures::{StreamExt, TryStreamExt};
use secrecy::ExposeSecret;
use sqlx::mysql::{MySqlConnectOptions, MySqlRow, MySqlSslMode};
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Executor, MySqlConnection, Row as _, SqlSafeStr, Statement, TypeInfo,
};

use super::QUERY_TIME;
use super::answer::{Cell, Row, Rows};
use crate::{Address, Tls};

pub(super) fn options(url: &Address, tls: &Tls) -> Result<MySqlConnectOptions, sqlx::Error> {
    let options = url.to_url().expose_secret().parse::<MySqlConnectOptions>()?.disable_statement_logging();
    // The driver would change what `||` and `now()` mean, and a query should give what it gives in the user's client.
    let mut options = options.pipes_as_concat(false).no_engine_substitution(false).statement_cache_capacity(0);
    if url.option("timezone").or(url.option("time-zone")).is_none() {
        options = options.timezone(None);
    }
    if let Some(ca) = &tls.ca {
        options = options.ssl_ca_from_pem(ca.clone().into());
    }
    if let Some(identity) = &tls.identity {
        options = options.ssl_client_cert_from_pem(&identity.certificate);
        options = options.ssl_client_key_from_pem(identity.key.expose_secret());
    }
    // The driver's `required` encrypts without asking who listens.
    let verified = match options.get_ssl_mode() {
        MySqlSslMode::VerifyCa => false,
        MySqlSslMode::Required => true,
        _ => tls.is_expected(),
    };
    Ok(if verified { options.ssl_mode(MySqlSslMode::VerifyIdentity) } else { options })
}

pub(super) async fn connect(options: &MySqlConnectOptions) -> Result<MySqlConnection, sqlx::Error> {
    let mut connection = options.connect().await?;
    let version: String = connection.fetch_one("SELECT version()").await?.try_get_unchecked(0)?;
    let time_limit = match version.contains("MariaDB") {
        true => format!("max_statement_time = {}", QUERY_TIME.as_secs()),
        false => format!("max_execution_time = {}", QUERY_TIME.as_millis()),
    };
    let limits = format!("{time_limit}, lock_wait_timeout = {}, sql_select_limit = 2", QUERY_TIME.as_secs());
    // Without autocommit, every query would see the snapshot that the first one took.
    let setup = format!("SET SESSION TRANSACTION READ ONLY; SET SESSION autocommit = 1, {limits}");
    connection.execute(AssertSqlSafe(setup)).await?;
    Ok(connection)
}

pub(super) async fn run(connection: &mut MySqlConnection, sql: &str) -> Result<Rows, sqlx::Error> {
    // Preparing runs nothing. It refuses a second statement, and finds no columns in SET, CALL or INTO OUTFILE.
    let sql = AssertSqlSafe(sql).into_sql_str();
    if connection.prepare(sql.clone()).await?.columns().is_empty() {
        return Err(sqlx::Error::InvalidArgument("it is not a SELECT that returns a value".into()));
    }
    let rows: Vec<_> = connection.fetch(sql).take(2).try_collect().await?;
    rows.iter().map(row).collect::<Result<_, _>>().map(Rows)
}

fn row(row: &MySqlRow) -> Result<Row, sqlx::Error> {
    let type_name = row.try_column(0)?.type_info().name().to_owned();
    let cell = |bytes: Vec<u8>| {
        let text = match type_name.as_str() {
            // The one number that stays binary in the text protocol.
            "BIT" => bytes.iter().fold(0_u64, |number, &byte| number << 8 | u64::from(byte)).to_string(),
            _ => String::from_utf8_lossy(&bytes).into(),
        };
        Cell::Text { text, type_name }
    };
    Ok(Row { columns: row.len(), first: row.try_get_unchecked::<Option<Vec<u8>>, _>(0)?.map_or(Cell::Null, cell) })
}
