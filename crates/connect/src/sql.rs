//! PostgreSQL, MySQL and SQLite: from a URL to a [`Connection`] on which every value that is read is text.

mod connection;
mod jdbc;
mod options;

use std::path::Path;

use secrecy::ExposeSecret;
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::sqlite::SqliteConnectOptions;
use url::Url;

pub use self::connection::{Connection, Parameter, Row, Rows};
pub(crate) use self::jdbc::in_place_of_jdbc;
pub use self::options::Options;
use crate::{Address, Tls};

/// The drivers' own words may quote the URL.
const REFUSED: &str = "the driver refuses the value of one of the URL's ?options";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
    MySql,
}

impl Dialect {
    pub const fn schemes(self) -> &'static [&'static str] {
        match self {
            Self::Sqlite => &["sqlite"],
            Self::Postgres => &["postgres", "postgresql", "postgis"],
            Self::MySql => &["mysql", "mariadb", "mysql2"],
        }
    }

    pub fn of(scheme: &str) -> Option<Self> {
        [Self::Sqlite, Self::Postgres, Self::MySql].into_iter().find(|dialect| dialect.schemes().contains(&scheme))
    }
}

/// SQLAlchemy names a driver, as in `postgresql+psycopg2`, and Celery puts `db+` or `sqla+` before that.
pub fn without_driver(scheme: &str) -> &str {
    let mut parts = scheme.split('+').skip_while(|part| ["db", "sqla", "sqlalchemy"].contains(part));
    parts.next().filter(|part| Dialect::of(part).is_some()).unwrap_or(scheme)
}

/// Where a database is, and how to log in. A caller may adjust the driver's options before it connects.
pub enum Database {
    Sqlite(SqliteConnectOptions),
    Postgres(PgConnectOptions),
    MySql(MySqlConnectOptions),
}

impl Database {
    /// Judges a URL, and makes no connection. A relative SQLite file is in `directory`.
    pub fn of(address: &Address, tls: &Tls, directory: &Path) -> Result<Self, String> {
        let dialect = Dialect::of(&address.scheme).ok_or("the URL is not a database's")?;
        if address.hosts.len() > 1 {
            return Err("a database's URL names one host".into());
        }
        let database = match dialect {
            Dialect::Sqlite => sqlite(address, directory),
            Dialect::Postgres => postgres(address, &Options::of(address, dialect)?, tls),
            Dialect::MySql => mysql(address, &Options::of(address, dialect)?, tls),
        };
        database.map_err(|_| REFUSED.into())
    }

    pub async fn connect(&self) -> sqlx::Result<Connection> {
        Ok(match self {
            Self::Sqlite(options) => Connection::Sqlite(options.connect().await?),
            Self::Postgres(options) => Connection::Postgres(Box::new(options.connect().await?)),
            Self::MySql(options) => Connection::MySql(options.connect().await?),
        })
    }
}

fn sqlite(address: &Address, directory: &Path) -> sqlx::Result<Database> {
    let options: SqliteConnectOptions = address.to_url().expose_secret().parse()?;
    let file = directory.join(options.get_filename());
    Ok(Database::Sqlite(options.filename(file).disable_statement_logging()))
}

fn postgres(address: &Address, given: &Options, tls: &Tls) -> sqlx::Result<Database> {
    // PgBouncer refuses `extra_float_digits`, and floats are exact without it since PostgreSQL 12.
    let mut options = PgConnectOptions::from_url(&for_driver(address, given)?)?.extra_float_digits(None);
    if options.get_application_name().is_none() {
        options = options.application_name("tidegate");
    }
    if let Some(password) = &address.password {
        options = options.password(password.expose_secret());
    }
    if let Some(ca) = &tls.ca {
        options = options.ssl_root_cert_from_pem(ca.clone().into());
    }
    if let Some(identity) = &tls.identity {
        options = options.ssl_client_cert_from_pem(&identity.certificate);
        options = options.ssl_client_key_from_pem(identity.key.expose_secret());
    }
    let mode = match options.get_ssl_mode() {
        PgSslMode::Disable => Mode::Off,
        PgSslMode::Allow | PgSslMode::Prefer => Mode::IfOffered,
        PgSslMode::VerifyCa => Mode::VerifyAuthority,
        PgSslMode::Require | PgSslMode::VerifyFull => Mode::Required,
    };
    if verifies_fully(mode, given, tls) {
        options = options.ssl_mode(PgSslMode::VerifyFull);
    }
    Ok(Database::Postgres(options.disable_statement_logging()))
}

fn mysql(address: &Address, given: &Options, tls: &Tls) -> sqlx::Result<Database> {
    let mut options = MySqlConnectOptions::from_url(&for_driver(address, given)?)?;
    if let Some(password) = &address.password {
        options = options.password(password.expose_secret());
    }
    if let Some(ca) = &tls.ca {
        options = options.ssl_ca_from_pem(ca.clone().into());
    }
    if let Some(identity) = &tls.identity {
        options = options.ssl_client_cert_from_pem(&identity.certificate);
        options = options.ssl_client_key_from_pem(identity.key.expose_secret());
    }
    let mode = match options.get_ssl_mode() {
        MySqlSslMode::Disabled => Mode::Off,
        MySqlSslMode::Preferred => Mode::IfOffered,
        MySqlSslMode::VerifyCa => Mode::VerifyAuthority,
        MySqlSslMode::Required | MySqlSslMode::VerifyIdentity => Mode::Required,
    };
    if verifies_fully(mode, given, tls) {
        options = options.ssl_mode(MySqlSslMode::VerifyIdentity);
    }
    Ok(Database::MySql(options.disable_statement_logging()))
}

/// What `sslmode` says, in either driver's words.
enum Mode {
    Off,
    IfOffered,
    Required,
    VerifyAuthority,
}

/// Whoever names an authority or requires TLS means the server to be checked. The drivers would encrypt without
/// verifying the certificate.
fn verifies_fully(mode: Mode, given: &Options, tls: &Tls) -> bool {
    let is_asked_for = tls.is_expected() || given.requires_tls;
    match mode {
        Mode::Off => is_asked_for,
        Mode::IfOffered => is_asked_for || given.names_an_authority(),
        Mode::Required => true,
        Mode::VerifyAuthority => false,
    }
}

/// The URL with only the options that the driver knows, and without the password before the host.
fn for_driver(address: &Address, given: &Options) -> sqlx::Result<Url> {
    let host = address.hosts.first().map(ToString::to_string);
    let authority = match &address.user {
        // A user must be followed by a host. The option that names the real one takes its place.
        Some(user) => format!("{}@{}", crate::encode(user), host.as_deref().unwrap_or("localhost")),
        None => host.unwrap_or_default(),
    };
    let mut url = Url::parse(&format!("database://{authority}{}", address.path)).map_err(sqlx::Error::config)?;
    url.query_pairs_mut().extend_pairs(&given.for_driver);
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(url: &str) -> String {
        match Database::of(&Address::parse(url).unwrap(), &Tls::default(), Path::new("")).unwrap() {
            Database::Postgres(options) => format!("{:?}", options.get_ssl_mode()),
            Database::MySql(options) => format!("{:?}", options.get_ssl_mode()),
            Database::Sqlite(_) => String::new(),
        }
    }

    #[test]
    fn requiring_tls_or_naming_an_authority_verifies_the_server() {
        for (url, expected) in [
            ("postgres://db/rules?sslmode=require", "VerifyFull"),
            ("postgres://db/rules?sslmode=prefer&sslrootcert=ca.pem", "VerifyFull"),
            ("postgres://db/rules?sslmode=verify-ca&ssl=true", "VerifyCa"),
            ("postgres://db/rules?sslmode=disable&sslrootcert=ca.pem", "Disable"),
            ("postgres://db/rules?ssl=verify-ca", "VerifyCa"),
            ("mysql://db/rules?ssl-mode=REQUIRED", "VerifyIdentity"),
            ("mysql://db/rules?useSSL=false", "Preferred"),
        ] {
            assert_eq!(mode(url), expected, "{url}");
        }
    }
}
