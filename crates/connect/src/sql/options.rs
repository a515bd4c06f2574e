//! The `?options` of a database server's URL.
//!
//! Every client library spells them differently, and the drivers pass over any that they do not know: a slip in
//! `sslmode` would quietly turn verification off. So each is looked up here, whatever its case, `-` and `_`. An unknown
//! one is refused if it may be about security. The rest tune an app's own client, and are set aside.

use super::Dialect;
use crate::tls::TlsOptions;
use crate::{Address, may_secure, typed};

/// The driver's names.
const POSTGRES: &[&str] = &[
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
    "timezone",
    "statement-cache-capacity",
];
const MYSQL: &[&str] = &[
    "ssl-mode",
    "ssl-ca",
    "ssl-cert",
    "ssl-key",
    "tls-sni-servername",
    "socket",
    "charset",
    "collation",
    "timezone",
    "statement-cache-capacity",
];

#[derive(Default)]
pub struct Options {
    pub(super) for_driver: Vec<(String, String)>,
    /// By another option than `sslmode`.
    pub(super) requires_tls: bool,
    /// Whether any option was set aside.
    pub has_unused: bool,
}

impl Options {
    pub fn of(address: &Address, dialect: Dialect) -> Result<Self, String> {
        let mut options = Self::default();
        // Unlike in other URLs, a `+` is a space, as the drivers have it.
        for (key, value) in url::form_urlencoded::parse(address.query.as_bytes()) {
            if !options.apply(dialect, &key, &value) {
                check_unused(address, dialect, &key)?;
                options.has_unused = true;
            }
        }
        Ok(options)
    }

    pub fn names(dialect: Dialect) -> &'static [&'static str] {
        if dialect == Dialect::MySql { MYSQL } else { POSTGRES }
    }

    /// The values of an option, by the driver's name for it.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.for_driver.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn names_an_authority(&self) -> bool {
        self.values("sslrootcert").chain(self.values("ssl-ca")).next().is_some()
    }

    /// Translates one option for the driver. Returns false if it is not recognised.
    fn apply(&mut self, dialect: Dialect, key: &str, value: &str) -> bool {
        let is_postgres = dialect == Dialect::Postgres;
        let (word, setting) = (normalised(key), value.to_ascii_lowercase());
        let is_switch = ["ssl", "tls", "usessl", "requiressl"].contains(&&*word)
            || ["sslverifycert", "sslverifyidentity", "verifyservercertificate"].contains(&&*word);
        match (&*word, &*setting) {
            (_, "true" | "1" | "yes" | "require" | "required") if is_switch => self.requires_tls = true,
            (_, "false" | "0" | "no") if is_switch => {}
            // asyncpg's name for `sslmode`.
            ("ssl", "disable" | "allow" | "prefer" | "verify-ca" | "verify-full") => self.pass("sslmode", value),
            ("sslrootcert", "system") => self.requires_tls = true,
            // The driver has no channel binding. Verifying the server keeps out the same man in the middle.
            ("channelbinding", "require") => self.requires_tls = true,
            ("channelbinding" | "gssencmode", "disable" | "prefer") => {}
            ("sslsni" | "sslcompression" | "sslnegotiation", _) => {}
            ("sslca", _) if is_postgres => self.pass("sslrootcert", value),
            ("unixsocket", _) if !is_postgres => self.pass("socket", value),
            _ if is_postgres && key.starts_with("options[") => self.pass(key, value),
            _ => match Self::names(dialect).iter().find(|name| normalised(name) == word) {
                Some(name) => self.pass(name, value),
                None => return false,
            },
        }
        true
    }

    fn pass(&mut self, name: &str, value: &str) {
        self.for_driver.push((name.into(), value.into()));
    }
}

fn check_unused(address: &Address, dialect: Dialect, key: &str) -> Result<(), String> {
    address.check_unknown_option(key).map_err(|error| error.to_string())?;
    if TlsOptions::claims(key) {
        return Ok(());
    }
    let securing: Vec<_> = Options::names(dialect).iter().copied().filter(|name| may_secure(name)).collect();
    if typed::typo_for(key, &securing).is_some() {
        return Err(typed::unknown("URL option", key, &securing));
    }
    if may_secure(key) {
        return Err(format!(
            "one of the URL's options may be meant to secure the connection, and Tidegate cannot follow it; \
             use only {}, as in ?sslmode={}",
            securing.join(", "),
            if dialect == Dialect::MySql { "verify_identity" } else { "verify-full" }
        ));
    }
    Ok(())
}

fn normalised(name: &str) -> String {
    name.to_ascii_lowercase().replace(['-', '_'], "")
}
