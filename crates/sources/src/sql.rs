//! PostgreSQL, MySQL and SQLite: a rule names one of the operator's queries, which returns one number.
//!
//! The database also serves the user's application. So each query runs read-only, at most once a second and less
//! often if it is slow, and the server itself stops it after `QUERY_TIME`.

mod answer;
mod mysql;
mod pool;
mod postgres;
mod session;
mod sqlite;
mod time_zone;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, ready, try_join_all};
use serde::Deserialize;
use tidegate_connect::AddressError;
use tidegate_connect::sql::{Database, Dialect};
use tidegate_core::Name;
use tidegate_core::reading::{Abilities, Depth, Probe, QueueProbe, Reading, Unknown};
use tidegate_core::rule::{QueueSelector, closest};

use self::pool::Pool;
use self::session::Login;
use crate::{Access, Address, Advice, Failure, Kind, Source, SourceConfig, Tls};

const QUERY_TIME: Duration = Duration::from_secs(3);

pub(crate) const POSTGRES: Kind = kind("postgres", Dialect::Postgres);
pub(crate) const MYSQL: Kind = kind("mysql", Dialect::MySql);
pub(crate) const SQLITE: Kind = kind("sqlite", Dialect::Sqlite);

/// The three differ only in what they are called.
const fn kind(name: &'static str, dialect: Dialect) -> Kind {
    Kind { name, schemes: dialect.schemes(), ..Kind::of::<SqlConfig>() }
}

#[derive(Debug, thiserror::Error)]
enum QueryError {
    #[error("cannot connect to the database")]
    Connect(#[source] sqlx::Error),
    #[error("lost the connection to the database")]
    Lost(#[source] sqlx::Error),
    #[error("was refused: {0}")]
    Refused(String),
    #[error("was stopped after {QUERY_TIME:?}; an index may help, or counting only up to a LIMIT")]
    Slow,
    #[error("found no free connection; slow queries of this source hold them all")]
    Crowded,
}

impl From<sqlx::Error> for QueryError {
    fn from(error: sqlx::Error) -> Self {
        // SQLSTATE classes: a broken connection, and PostgreSQL going down.
        let ends_the_session = |state: &str| state.starts_with("08") || state.starts_with("57P");
        match error {
            sqlx::Error::Database(refusal) if !refusal.code().is_some_and(|state| ends_the_session(&state)) => {
                Self::Refused(refusal.message().into())
            }
            sqlx::Error::InvalidArgument(why) => Self::Refused(why),
            sqlx::Error::ColumnIndexOutOfBounds { .. } | sqlx::Error::ColumnDecode { .. } => {
                Self::Refused("it does not return a number".into())
            }
            _ => Self::Lost(error),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SqlConfig {
    /// SQL by name, for rules to refer to.
    queries: BTreeMap<Name, String>,
}

impl SourceConfig for SqlConfig {
    const NAME: &str = "SQL";
    const SCHEMES: &[&str] = &[];
    const FASTEST: Duration = Duration::from_secs(1);
    type Keys = Self;

    fn parse(urls: &[Address], keys: Self) -> Result<Self, String> {
        let url = Self::only_url(urls)?;
        let names_a_server = |key: &String| ["host", "hostaddr", "socket", "unix_socket"].contains(&key.as_str());
        if url.scheme != "sqlite" && url.hosts.is_empty() && !url.options().any(|(key, _)| names_a_server(&key)) {
            return Err(AddressError::Host.to_string());
        }
        Database::of(url, &Tls::default(), ".".as_ref())?;
        Ok(keys)
    }

    fn abilities(&self) -> Abilities {
        Abilities { queries: true, ..Abilities::default() }
    }

    async fn open(self, access: Access) -> Result<Box<dyn Source>, Failure> {
        let pool = Pool::open(Login::of(&access)?).await?;
        Ok(Box::new(Sql { pool, queries: self.queries }))
    }

    fn read_alone(_: &Probe) -> bool {
        true
    }
}

struct Sql {
    pool: Pool,
    queries: BTreeMap<Name, String>,
}

impl Source for Sql {
    fn read<'a>(&'a self, probes: &'a [Probe]) -> BoxFuture<'a, Result<Vec<Reading>, Failure>> {
        try_join_all(probes.iter().map(|probe| self.answer(probe))).boxed()
    }

    fn advise<'a>(&'a self, probes: &'a [Probe]) -> BoxFuture<'a, Result<Vec<Advice>, Failure>> {
        let queries = probes.iter().filter_map(|probe| match probe {
            Probe::Query(name) => self.queries.get(name),
            Probe::Queue(QueueProbe { selector: QueueSelector::Name(name), .. }) => self.queries.get(name),
            Probe::Queue(_) => None,
        });
        let advice = self.pool.zone.as_ref().and_then(|zone| zone.advice(queries));
        ready(Ok(advice.into_iter().collect())).boxed()
    }
}

impl Sql {
    async fn answer(&self, probe: &Probe) -> Result<Reading, Failure> {
        let (name, reading): (_, fn(f64) -> Reading) = match probe {
            Probe::Query(name) => (name, Reading::Value),
            Probe::Queue(QueueProbe { selector: QueueSelector::Name(name), .. }) => {
                (name, |work| Reading::Queue(Depth::whole(work)))
            }
            Probe::Queue(_) => return Ok(Reading::Unknown(Unknown::failed("a SQL source takes no pattern"))),
        };
        let Some(sql) = self.queries.get(name) else { return Ok(Reading::Unknown(self.no_such_query(name))) };
        let number = match self.pool.run(name, sql).await {
            Ok(rows) => answer::number(&rows, name),
            Err(error @ (QueryError::Connect(_) | QueryError::Lost(_))) => return Err(error.into()),
            Err(error) => Err(Unknown::failed(format!("query `{name}` {error}"))),
        };
        Ok(number.map_or_else(Reading::Unknown, reading))
    }

    /// Not "missing": no worker will ever declare it.
    fn no_such_query(&self, name: &str) -> Unknown {
        let nearest = closest(name, self.queries.keys().map(|known| &**known));
        let hint = nearest.map(|nearest| format!(" (the nearest is `{nearest}`)")).unwrap_or_default();
        Unknown::failed(format!("no query is called `{name}`{hint}; add it to the source's `queries` in --config"))
    }
}
