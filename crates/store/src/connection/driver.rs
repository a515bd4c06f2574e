//! The three database drivers behind one small interface, in which every value that is read is text.
//!
//! Queries go out unprepared, and PostgreSQL and MySQL answer those in text whatever a column's type is. That is what
//! lets a user's table have NUMERIC, BIGINT or TEXT digits.

use std::time::Duration;

use futures::TryStreamExt;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection};
use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteRow};
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Executor, Row as _, TypeInfo, ValueRef};

use super::{Access, Parameter, Row, Rows, SLOW};
use crate::address::{Address, Target};

pub enum Driver {
    Sqlite(SqliteConnection),
    Postgres(Box<PgConnection>),
    MySql(MySqlConnection),
}

/// Runs the same code on each driver, which share traits but not types.
macro_rules! each_driver {
    ($driver:expr, $connection:ident => $body:expr) => {
        match $driver {
            Driver::Sqlite($connection) => $body,
            Driver::Postgres(boxed) => {
                let $connection = &mut **boxed;
                $body
            }
            Driver::MySql($connection) => $body,
        }
    };
}

impl Driver {
    pub async fn connect(address: &Address, access: Access, password: Option<&str>) -> sqlx::Result<Self> {
        match &address.target {
            Target::Sqlite(path) => {
                let options = SqliteConnectOptions::new().filename(path).statement_cache_capacity(4);
                let options = options.read_only(access == Access::Read).create_if_missing(access == Access::Create);
                Ok(Self::Sqlite(options.busy_timeout(SLOW - Duration::from_secs(1)).connect().await?))
            }
            Target::Postgres(url) => {
                // PgBouncer refuses `extra_float_digits`, and floats are exact without it since PostgreSQL 12.
                let mut options = PgConnectOptions::from_url(url)?.extra_float_digits(None);
                if options.get_application_name().is_none() {
                    options = options.application_name("tidegate");
                }
                if let Some(password) = password {
                    options = options.password(password);
                }
                Ok(Self::Postgres(Box::new(options.connect().await?)))
            }
            Target::MySql(url) => {
                let mut options = MySqlConnectOptions::from_url(url)?.charset("utf8mb4");
                if let Some(password) = password {
                    options = options.password(password);
                }
                let mut connection = options.connect().await?;
                // Otherwise each query that we gave up on would go on waiting for its lock, for a year.
                connection
                    .execute(AssertSqlSafe(format!("SET SESSION lock_wait_timeout = {}", SLOW.as_secs())))
                    .await?;
                Ok(Self::MySql(connection))
            }
        }
    }

    /// At most `limit` rows.
    pub async fn query(&mut self, sql: String, limit: usize) -> sqlx::Result<Rows> {
        let mut rows = Rows::default();
        each_driver!(self, connection => {
            let mut stream = connection.fetch(AssertSqlSafe(sql));
            while let Some(row) = stream.try_next().await? {
                if rows.rows.is_empty() {
                    rows.titles = row.columns().iter().map(|column| column.name().to_owned()).collect();
                }
                rows.rows.push(row.cells()?);
                if rows.rows.len() >= limit {
                    break;
                }
            }
        });
        Ok(rows)
    }

    pub async fn execute(&mut self, sql: String, parameters: &[Parameter]) -> sqlx::Result<()> {
        each_driver!(self, connection => {
            if parameters.is_empty() {
                return connection.execute(AssertSqlSafe(sql)).await.map(drop);
            }
            let mut query = sqlx::query(AssertSqlSafe(sql)).persistent(false);
            for parameter in parameters {
                query = match parameter {
                    Parameter::Text(text) => query.bind(text.as_deref()),
                    Parameter::Integer(integer) => query.bind(*integer),
                    Parameter::Real(real) => query.bind(*real),
                };
            }
            query.execute(connection).await.map(drop)
        })
    }
}

trait Cells {
    fn cells(&self) -> sqlx::Result<Row>;
}

fn text(bytes: Option<&[u8]>) -> Option<Box<str>> {
    bytes.map(|bytes| String::from_utf8_lossy(bytes).into())
}

impl Cells for SqliteRow {
    fn cells(&self) -> sqlx::Result<Row> {
        let cell = |index| match self.try_get_raw(index)? {
            value if value.is_null() => Ok(None),
            // SQLite's own text for a float drops digits.
            value if value.type_info().name() == "REAL" => Ok(Some(self.try_get::<f64, _>(index)?.to_string().into())),
            _ => self.try_get_unchecked::<Option<Vec<u8>>, _>(index).map(|bytes| text(bytes.as_deref())),
        };
        (0..self.len()).map(cell).collect()
    }
}

impl Cells for sqlx::postgres::PgRow {
    fn cells(&self) -> sqlx::Result<Row> {
        (0..self.len()).map(|index| Ok(text(self.try_get_raw(index)?.as_bytes().ok()))).collect()
    }
}

impl Cells for sqlx::mysql::MySqlRow {
    fn cells(&self) -> sqlx::Result<Row> {
        (0..self.len()).map(|index| self.try_get_unchecked(index).map(text)).collect()
    }
}
