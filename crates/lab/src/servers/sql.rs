//! One test's database on a PostgreSQL or MySQL server.

use std::net::SocketAddr;

use sqlx::{AssertSqlSafe, Connection, MySqlConnection, PgConnection};

use super::{PASSWORD, USER};
use crate::unique_name;

#[derive(Clone, Copy, Debug)]
pub(super) enum Dialect {
    Postgres,
    MySql,
}

/// A database in which [`USER`] may do anything. On a server with TLS, that user is let in only over TLS.
#[derive(Clone, Debug)]
pub struct SqlDatabase {
    dialect: Dialect,
    address: SocketAddr,
    name: String,
}

impl SqlDatabase {
    pub(super) async fn create(dialect: Dialect, address: SocketAddr) -> Self {
        let name = unique_name("test").replace('-', "_");
        Self::system(dialect, address).execute(&format!("CREATE DATABASE {name}")).await;
        Self { dialect, address, name }
    }

    pub(super) fn system(dialect: Dialect, address: SocketAddr) -> Self {
        Self { dialect, address, name: dialect.scheme().into() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn url(&self) -> String {
        self.url_as(USER)
    }

    /// Runs statements as the administrator, on a connection of their own. They must succeed.
    pub async fn execute(&self, sql: &str) {
        let statements = sqlx::raw_sql(AssertSqlSafe(sql.to_owned()));
        let outcome = match self.dialect {
            Dialect::Postgres => {
                let url = self.url_as("postgres") + "?sslmode=disable";
                let mut connection = PgConnection::connect(&url).await.expect("connect to PostgreSQL");
                statements.execute(&mut connection).await.and(connection.close().await)
            }
            Dialect::MySql => {
                let url = self.url_as("admin") + "?ssl-mode=disabled";
                let mut connection = MySqlConnection::connect(&url).await.expect("connect to MySQL");
                statements.execute(&mut connection).await.and(connection.close().await)
            }
        };
        outcome.unwrap_or_else(|error| panic!("{sql}\nfailed: {error}"));
    }

    fn url_as(&self, user: &str) -> String {
        format!("{}://{user}:{PASSWORD}@{}/{}", self.dialect.scheme(), self.address, self.name)
    }
}

impl Dialect {
    /// Also the name of the database that is always there.
    fn scheme(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::MySql => "mysql",
        }
    }
}
