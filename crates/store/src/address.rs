//! A database's URL, checked, and shown only without its secrets.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

use crate::Error;

/// The drivers ignore any other parameter, so a slip in `sslmode` would quietly turn verification off.
const POSTGRES_PARAMETERS: &[&str] = &[
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];
const MYSQL_PARAMETERS: &[&str] = &["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "socket"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
    MySql,
}

#[derive(Clone)]
pub struct Address {
    pub(crate) target: Target,
    pub(crate) password_file: Option<PathBuf>,
}

#[derive(Clone)]
pub(crate) enum Target {
    Sqlite(PathBuf),
    Postgres(Url),
    MySql(Url),
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let (scheme, rest) = text.split_once(':').unwrap_or(("", text));
        // SQLAlchemy's URLs name a driver, as in `postgresql+psycopg2://`.
        let target = match scheme.split('+').next().unwrap_or_default().to_ascii_lowercase().as_str() {
            "sqlite" => sqlite(rest.strip_prefix("//").unwrap_or(rest))?,
            "" if !text.contains(['=', '@']) => sqlite(text)?,
            "postgres" | "postgresql" => Target::Postgres(server("postgres", rest, POSTGRES_PARAMETERS)?),
            "mysql" | "mariadb" => Target::MySql(server("mysql", rest, MYSQL_PARAMETERS)?),
            _ => return Err(Error::Url("should start with sqlite:, postgres:// or mysql://".into())),
        };
        Ok(Self { target, password_file: None })
    }

    /// Takes the password from a file, which is read again for each new connection.
    pub fn with_password_file(self, password_file: Option<PathBuf>) -> Self {
        Self { password_file, ..self }
    }

    pub(crate) fn dialect(&self) -> Dialect {
        match self.target {
            Target::Sqlite(_) => Dialect::Sqlite,
            Target::Postgres(_) => Dialect::Postgres,
            Target::MySql(_) => Dialect::MySql,
        }
    }

    pub(crate) fn sqlite_file(&self) -> Option<&Path> {
        if let Target::Sqlite(path) = &self.target { Some(path) } else { None }
    }

    /// A driver's message without the URL's password.
    pub(crate) fn scrub(&self, message: String) -> String {
        let (Target::Postgres(url) | Target::MySql(url)) = &self.target else { return message };
        let in_query = url.query_pairs().filter(|(key, _)| key == "password").map(|(_, value)| value);
        let written =
            url.password().into_iter().flat_map(|raw| [raw.into(), percent_decode_str(raw).decode_utf8_lossy()]);
        let secrets = written.chain(in_query).filter(|secret| !secret.is_empty());
        secrets.fold(message, |message, secret| message.replace(&*secret, "***"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.target {
            Target::Sqlite(path) => write!(f, "sqlite:{}", path.display()),
            Target::Postgres(url) | Target::MySql(url) => {
                let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
                write!(f, "{}://{}{port}{}", url.scheme(), url.host_str().unwrap_or_default(), url.path())
            }
        }
    }
}

fn sqlite(rest: &str) -> Result<Target, Error> {
    let path = rest.split('?').next().unwrap_or_default();
    if path.is_empty() || path.ends_with(":memory:") {
        return Err(Error::Url("names no file; write it like sqlite:tidegate.db".into()));
    }
    Ok(Target::Sqlite(percent_decode_str(path).decode_utf8_lossy().into_owned().into()))
}

fn server(scheme: &str, rest: &str, parameters: &[&str]) -> Result<Url, Error> {
    // An unescaped `/`, `?` or `#` in a password can leave a valid URL, with the password where it would be shown.
    let is_whole = |url: &Url| {
        let spilled = url.path().contains('@') || url.query_pairs().any(|(key, _)| key.contains('@'));
        rest.starts_with("//") && url.fragment().is_none() && !spilled
    };
    let mut url = Url::parse(&format!("{scheme}:{rest}")).ok().filter(is_whole).ok_or_else(|| {
        Error::Url(format!(
            "is not like {scheme}://user:password@host/database; in a password write # as %23, / as %2F and ? as %3F, \
             or use --db-password-file"
        ))
    })?;
    if url.query_pairs().any(|(key, _)| !parameters.contains(&&*key)) {
        return Err(Error::Url(format!("has an unknown parameter; use only {}", parameters.join(", "))));
    }
    verify_where_tls_is_asked_for(&mut url, "sslmode", "sslrootcert", "verify-full");
    verify_where_tls_is_asked_for(&mut url, "ssl-mode", "ssl-ca", "verify_identity");
    Ok(url)
}

/// Whoever names a CA or requires TLS means the certificate to be checked, but the drivers would not check it.
fn verify_where_tls_is_asked_for(url: &mut Url, mode_key: &str, ca_key: &str, full_mode: &str) {
    let value = |key: &str| url.query_pairs().filter(|(given, _)| given == key).last().map(|(_, value)| value);
    let is_required = |mode: &str| ["require", "required"].iter().any(|word| mode.eq_ignore_ascii_case(word));
    if value(mode_key).map_or(value(ca_key).is_some(), |mode| is_required(&mode)) {
        // The last one counts.
        url.query_pairs_mut().append_pair(mode_key, full_mode);
    }
}

#[cfg(test)]
mod tests {
    use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
    use sqlx::postgres::{PgConnectOptions, PgSslMode};

    use super::*;

    #[test]
    fn requiring_tls_verifies_the_certificate() {
        let url = server("postgres", "//db/rules?sslmode=require", POSTGRES_PARAMETERS).unwrap();
        assert!(matches!(url.as_str().parse::<PgConnectOptions>().unwrap().get_ssl_mode(), PgSslMode::VerifyFull));
        let url = server("mysql", "//db/rules?ssl-mode=REQUIRED", MYSQL_PARAMETERS).unwrap();
        let mode = url.as_str().parse::<MySqlConnectOptions>().unwrap().get_ssl_mode();
        assert!(matches!(mode, MySqlSslMode::VerifyIdentity));
    }
}
