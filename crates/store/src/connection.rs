//! One connection to a database, made when it is needed and closed after any failure.
//!
//! A [`Session`] hands the connection back only if its last call ended well, outside a transaction. So a failure, a
//! deadline or a dropped future closes it, which rolls back and frees every lock, and the next use starts afresh.

mod login;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tidegate_connect::sql::Connection as Driver;
pub use tidegate_connect::sql::{Parameter, Row, Rows};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::timeout;

use crate::Error;
use crate::address::{Address, Dialect};
use crate::file::Stamp;

/// The deadline for connecting and for small queries. Twice this is how long a silent server can go unnoticed.
const QUICK: Duration = Duration::from_secs(4);
/// The deadline for whatever grows with the rules, or waits for another writer.
const SLOW: Duration = Duration::from_secs(30);
pub const MAX_ROWS: usize = 500_000;
/// Keeps a statement below every database's limit on parameters.
pub const ROWS_PER_STATEMENT: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// Also makes a SQLite file that is not there.
    Create,
}

/// A cell's text; NULL is empty.
pub fn cell(row: &Row, index: usize) -> &str {
    row.get(index).and_then(Option::as_deref).unwrap_or_default()
}

/// Clones share the connection.
#[derive(Clone)]
pub struct Database {
    address: Arc<Address>,
    access: Access,
    idle: Arc<Mutex<Option<Connection>>>,
}

struct Connection {
    driver: Driver,
    serial: u64,
    /// Of a SQLite file, when it was opened.
    stamp: Option<Stamp>,
}

impl Database {
    pub fn new(address: Address, access: Access) -> Self {
        Self { address: Arc::new(address), access, idle: Arc::default() }
    }

    pub fn with_own_connection(&self) -> Self {
        Self { idle: Arc::default(), ..self.clone() }
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    pub async fn session(&self) -> Result<Session, Error> {
        self.open(self.access).await
    }

    pub async fn session_creating(&self) -> Result<Session, Error> {
        self.open(Access::Create).await
    }

    async fn open(&self, access: Access) -> Result<Session, Error> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let mut slot = self.idle.clone().lock_owned().await;
        let stamp = self.stamp().await;
        if let Some(path) = self.address.sqlite_file()
            && stamp.is_none()
            && access != Access::Create
        {
            *slot = None;
            return Err(Error::NoFile { path: path.display().to_string() });
        }
        // An open connection would go on reading a SQLite file that has been replaced.
        if slot.as_ref().is_none_or(|connection| connection.stamp != stamp) {
            *slot = None;
            let driver = self.connect(access).await?;
            let stamp = if stamp.is_some() { stamp } else { self.stamp().await };
            *slot = Some(Connection { driver, serial: SERIAL.fetch_add(1, Ordering::Relaxed), stamp });
        }
        Ok(Session { slot, address: self.address.clone(), in_transaction: false })
    }

    async fn stamp(&self) -> Option<Stamp> {
        let stamp = Stamp::of(self.address.sqlite_file()?).await.ok()?;
        // Our own writes change the rest. A file that we only read may also be copied over in place.
        Some(if self.access == Access::Read { stamp } else { stamp.identity() })
    }

    async fn connect(&self, access: Access) -> Result<Driver, Error> {
        let failed = |cause: String| Error::Connect { database: self.address.to_string(), cause };
        let database = login::database(&self.address, access).await.map_err(failed)?;
        match timeout(QUICK, login::connect(&database)).await {
            Ok(connected) => connected.map_err(|error| {
                let fix = match (self.address.dialect(), &error) {
                    (Dialect::Sqlite, _) => "check that its folder exists and may be written",
                    (_, sqlx::Error::Database(_)) => "check the user, password and database name",
                    _ => "check the host, port and TLS parameters, and that the server runs",
                };
                failed(format!("{}; {fix}", describe(&self.address, &error)))
            }),
            Err(_) => Err(Error::Silent { database: self.address.to_string(), seconds: QUICK.as_secs() }),
        }
    }
}

pub struct Session {
    slot: OwnedMutexGuard<Option<Connection>>,
    address: Arc<Address>,
    in_transaction: bool,
}

impl Session {
    pub fn dialect(&self) -> Dialect {
        self.address.dialect()
    }

    pub fn name(&self) -> String {
        self.address.to_string()
    }

    /// A query whose answer is small, and should come at once.
    pub async fn ask(&mut self, sql: impl Into<String>) -> Result<Rows, Error> {
        self.query_within(if self.in_transaction { SLOW } else { QUICK }, sql.into()).await
    }

    pub async fn query(&mut self, sql: impl Into<String>) -> Result<Rows, Error> {
        self.query_within(SLOW, sql.into()).await
    }

    /// The first cell of a small query; empty if there is none.
    pub async fn value(&mut self, sql: impl Into<String>) -> Result<String, Error> {
        Ok(self.ask(sql).await?.rows.first().map(|row| cell(row, 0).to_owned()).unwrap_or_default())
    }

    /// Text that differs whenever another connection has written to this SQLite file.
    pub async fn sqlite_version(&mut self) -> Result<String, Error> {
        let version = self.value("PRAGMA data_version").await?;
        Ok(format!("{:?}/{version}", self.slot.as_ref().map(|connection| connection.serial)))
    }

    /// Runs statements. With parameters there must be just one, with a `?` for each.
    pub async fn execute(&mut self, sql: impl Into<String>, parameters: &[Parameter]) -> Result<(), Error> {
        let mut connection = self.take()?;
        let outcome = timeout(SLOW, connection.driver.execute(sql.into(), parameters)).await;
        self.finish(connection, SLOW, outcome.ok())
    }

    pub async fn insert(&mut self, table: &str, columns: &[&str], rows: &[Vec<Parameter>]) -> Result<(), Error> {
        let marks = format!("({})", vec!["?"; columns.len()].join(", "));
        for batch in rows.chunks(ROWS_PER_STATEMENT) {
            let values = vec![marks.as_str(); batch.len()].join(", ");
            self.execute(format!("INSERT INTO {table} ({}) VALUES {values}", columns.join(", ")), &batch.concat())
                .await?;
        }
        Ok(())
    }

    /// Starts a transaction that sees all tables as of one moment.
    pub async fn begin_reading(&mut self) -> Result<(), Error> {
        self.in_transaction = true;
        let sql = match self.dialect() {
            Dialect::Sqlite => "BEGIN",
            Dialect::Postgres => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Dialect::MySql => "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION READ ONLY",
        };
        self.execute(sql, &[]).await
    }

    /// Starts a transaction once no other Tidegate is in one like it.
    pub async fn begin_writing(&mut self) -> Result<(), Error> {
        self.in_transaction = true;
        match self.dialect() {
            Dialect::Sqlite => self.execute("BEGIN IMMEDIATE", &[]).await,
            Dialect::Postgres => {
                let key = i64::from_be_bytes(*b"tidegate");
                self.execute(format!("BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({key})"), &[])
                    .await
            }
            // A lock of the session, because creating a table ends a transaction.
            Dialect::MySql => {
                let lock =
                    format!("SELECT GET_LOCK(CONCAT('tidegate', CRC32(COALESCE(DATABASE(), ''))), {})", SLOW.as_secs());
                if self.value(lock).await? != "1" {
                    return Err(Error::Silent { database: self.name(), seconds: SLOW.as_secs() });
                }
                self.execute("START TRANSACTION", &[]).await
            }
        }
    }

    pub async fn commit(&mut self) -> Result<(), Error> {
        let sql = if self.dialect() == Dialect::MySql { "COMMIT; DO RELEASE_ALL_LOCKS()" } else { "COMMIT" };
        self.execute(sql, &[]).await?;
        self.in_transaction = false;
        Ok(())
    }

    async fn query_within(&mut self, deadline: Duration, mut sql: String) -> Result<Rows, Error> {
        if self.dialect() == Dialect::Postgres {
            // Otherwise each query that we gave up on would go on waiting for its lock.
            sql = format!("SET LOCAL statement_timeout = {}; {sql}", deadline.as_millis());
        }
        let mut connection = self.take()?;
        match timeout(deadline, connection.driver.query(sql, MAX_ROWS + 1)).await {
            Ok(Ok(found)) if found.rows.len() > MAX_ROWS => {
                Err(Error::TooManyRows { store: self.name(), limit: MAX_ROWS })
            }
            outcome => self.finish(connection, deadline, outcome.ok()),
        }
    }

    fn take(&mut self) -> Result<Connection, Error> {
        self.slot.take().ok_or_else(|| Error::Query { database: self.name(), cause: "the connection was lost".into() })
    }

    fn finish<T>(
        &mut self,
        connection: Connection,
        deadline: Duration,
        outcome: Option<sqlx::Result<T>>,
    ) -> Result<T, Error> {
        let outcome = outcome.ok_or_else(|| Error::Silent { database: self.name(), seconds: deadline.as_secs() })?;
        let value =
            outcome.map_err(|error| Error::Query { database: self.name(), cause: describe(&self.address, &error) })?;
        *self.slot = Some(connection);
        Ok(value)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.in_transaction {
            *self.slot = None;
        }
    }
}

fn describe(address: &Address, error: &sqlx::Error) -> String {
    address.secrets.scrub(&match error {
        sqlx::Error::Database(refusal) => refusal.message().to_owned(),
        sqlx::Error::Io(error) => error.to_string(),
        _ => error.to_string(),
    })
}
