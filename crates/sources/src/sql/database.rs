//! The three drivers behind one face.

use std::path::Path;

use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, MySqlConnection, PgConnection, SqliteConnection};

use super::answer::Rows;
use super::{mysql, postgres, sqlite};
use crate::{Address, Tls};

pub(super) enum Database {
    Postgres(PgConnectOptions),
    MySql(MySqlConnectOptions),
    Sqlite(SqliteConnectOptions),
}

pub(super) enum Session {
    Postgres(PgConnection),
    MySql(MySqlConnection),
    Sqlite(SqliteConnection),
}

impl Database {
    pub fn of(address: &Address, tls: &Tls, directory: &Path) -> Result<Self, sqlx::Error> {
        match address.scheme.as_str() {
            "sqlite" => sqlite::options(address, directory).map(Self::Sqlite),
            "mysql" | "mariadb" => mysql::options(address, tls).map(Self::MySql),
            _ => postgres::options(address, tls).map(Self::Postgres),
        }
    }

    pub async fn connect(&self) -> Result<Session, sqlx::Error> {
        match self {
            Self::Postgres(options) => options.connect().await.map(Session::Postgres),
            Self::MySql(options) => mysql::connect(options).await.map(Session::MySql),
            Self::Sqlite(options) => options.connect().await.map(Session::Sqlite),
        }
    }
}

impl Session {
    pub async fn run(&mut self, sql: &str) -> Result<Rows, sqlx::Error> {
        match self {
            Self::Postgres(connection) => postgres::run(connection, sql).await,
            Self::MySql(connection) => mysql::run(connection, sql).await,
            Self::Sqlite(connection) => sqlite::run(connection, sql).await,
        }
    }

    pub fn is_worth_keeping(&self) -> bool {
        !matches!(self, Self::Sqlite(_))
    }
}
