//! A server's URL, taken apart.
//!
//! The `url` crate reads it, once lists of URLs and of hosts are split. That crate takes `user:12/34@host` for the host
//! `user`, which would put part of a password in every log line. So anything that looks like a broken password is
//! refused, and no error quotes the URL.

use std::fmt;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use url::{ParseError, Url};

use crate::tls::TlsOptions;
use crate::{sql, typed};

const LONGEST: usize = 16 * 1024;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum AddressError {
    #[error("the URL does not start with a scheme; write it like amqp://user:password@host:5672/vhost")]
    Scheme,
    #[error(
        "the URL cannot be read, perhaps because its password holds one of # / ? @; write those as %23 %2F %3F %40, \
         or leave the password out and give `password_file` in --config"
    )]
    Ambiguous,
    #[error("the URL names no host, or not a valid one; an IPv6 address needs [brackets]")]
    Host,
    #[error("the URL's port is not a number from 1 to 65535; a password must be followed by @ and the host")]
    Port,
    #[error("a %-escape in the URL is not UTF-8; write a plain % as %25")]
    Escape,
    #[error("that is a JDBC URL; with the password in place of any ***, write {0}")]
    Jdbc(String),
    #[error("the URL is longer than {LONGEST} bytes")]
    TooLong,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// A name or an address, with no brackets.
    pub name: String,
    pub port: Option<u16>,
}

/// Its `Display` and `Debug` show neither the password nor the options.
#[derive(Clone)]
pub struct Address {
    /// In lower case, and without the driver that an app may name, as in `postgresql+psycopg2`.
    pub scheme: String,
    pub user: Option<String>,
    pub password: Option<SecretString>,
    /// Empty for a file, as in `sqlite:jobs.db`.
    pub hosts: Vec<Host>,
    /// With its leading slash, and still %-escaped.
    pub path: String,
    pub(crate) query: String,
}

impl Address {
    /// Reads one URL, or several that `;` separates.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, AddressError> {
        if text.len() > LONGEST {
            return Err(AddressError::TooLong);
        }
        let text = text.trim().trim_end_matches(';');
        let mut addresses = Vec::new();
        let mut start = 0;
        for (at, _) in text.match_indices(';') {
            if split_scheme(text[at + 1..].trim_start()).is_some_and(|(_, rest)| rest.starts_with("//")) {
                addresses.push(Self::parse(&text[start..at])?);
                start = at + 1;
            }
        }
        addresses.push(Self::parse(&text[start..])?);
        Ok(addresses)
    }

    pub fn parse(text: &str) -> Result<Self, AddressError> {
        let (scheme, rest) = split_scheme(text.trim()).ok_or(AddressError::Scheme)?;
        let scheme = scheme.to_ascii_lowercase();
        if scheme == "jdbc" {
            return Err(AddressError::Jdbc(sql::in_place_of_jdbc(rest)));
        }
        let scheme = sql::without_driver(&scheme).to_owned();
        let rest = if scheme.starts_with("http") { without_page(rest) } else { rest };
        if scheme == "sqlite" {
            let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
            let (path, query) = (path.into(), query.into());
            return Ok(Self { scheme, user: None, password: None, hosts: Vec::new(), path, query });
        }
        let rest = rest.strip_prefix("//").ok_or(AddressError::Scheme)?;
        let (authority, after_hosts) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let url = parse_url(&format!("{login}@host{after_hosts}")).map_err(|_| AddressError::Ambiguous)?;
        let query = url.query().unwrap_or_default();
        let mut keys = query.split('&').filter_map(|pair| pair.split('=').next());
        if rest.contains('#') || url.path().contains('@') || keys.any(|key| key.contains('@')) {
            return Err(AddressError::Ambiguous);
        }
        decode(url.path())?;
        // A database's host may be among the options, as in `postgres:///jobs?host=/run/postgresql`.
        let has_no_host = hosts.is_empty() && sql::Dialect::of(&scheme).is_some();
        let hosts =
            if has_no_host { Vec::new() } else { hosts.split(',').map(Host::parse).collect::<Result<_, _>>()? };
        let unless_empty = |text: String| (!text.is_empty()).then_some(text);
        Ok(Self {
            scheme,
            user: unless_empty(decode(url.username())?),
            password: unless_empty(decode(url.password().unwrap_or_default())?).map(Into::into),
            hosts,
            path: url.path().into(),
            query: query.into(),
        })
    }

    /// The first host. For a file, that is this machine.
    pub fn host(&self) -> Host {
        self.hosts.first().cloned().unwrap_or_else(|| Host { name: "localhost".into(), port: None })
    }

    /// The path without its first slash, unescaped: a vhost, or a database.
    pub fn path_name(&self) -> String {
        percent_decode_str(self.path.strip_prefix('/').unwrap_or(&self.path)).decode_utf8_lossy().into()
    }

    /// The `?options`, unescaped. A `+` stays a plus, as PromQL needs it to.
    pub fn options(&self) -> impl Iterator<Item = (String, String)> {
        self.query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let [key, value] = [key, value].map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned());
            (key, value)
        })
    }

    pub fn option(&self, key: &str) -> Option<String> {
        self.options().filter(|(name, _)| name == key).last().map(|(_, value)| value)
    }

    /// The options as a struct, whose `deny_unknown_fields` refuses any other. Of two with one name, the last counts.
    ///
    /// The TLS options (`ssl_*`) are left out: they reach every kind of server through [`crate::Access::tls`].
    pub fn options_as<T: DeserializeOwned>(&self) -> Result<T, String> {
        let tls_options = typed::key_names::<TlsOptions>();
        if let Some((slip, _)) = self.own_options().find(|(key, _)| typed::typo_for(key, tls_options).is_some()) {
            return Err(typed::unknown("URL option", &slip, tls_options));
        }
        typed::read(&self.own_options().map(|(key, value)| (key, value.into())).collect(), "URL option")
    }

    /// The options that are left to the kind of server, in order.
    pub fn own_options(&self) -> impl Iterator<Item = (String, String)> {
        self.options().filter(|(key, _)| !TlsOptions::claims(key))
    }

    /// For a kind of server that takes options which it does not know. In `user:12?pass=word@host`, the user would pass
    /// for a host, and half of the password for an option.
    pub fn check_unknown_option(&self, key: &str) -> Result<(), AddressError> {
        let mut pairs = self.query.split('&').filter_map(|pair| pair.split_once('='));
        if pairs.any(|(name, value)| value.contains('@') && decode(name).is_ok_and(|name| name == key)) {
            return Err(AddressError::Ambiguous);
        }
        Ok(())
    }

    /// The whole URL with its password, for a driver that wants one.
    pub fn to_url(&self) -> SecretString {
        let password = self.password.as_ref().map(|password| encode(password.expose_secret()));
        let separator = if self.query.is_empty() { "" } else { "?" };
        format!("{}{separator}{}", self.without_options(password.as_deref()), self.query).into()
    }

    fn without_options(&self, password: Option<&str>) -> String {
        if self.scheme == "sqlite" {
            return format!("{}:{}", self.scheme, self.path);
        }
        let user = self.user.as_deref().map(encode).unwrap_or_default();
        let login = match password {
            Some(password) => format!("{user}:{password}@"),
            None if user.is_empty() => user,
            None => format!("{user}@"),
        };
        let hosts = self.hosts.iter().map(Host::to_string).collect::<Vec<_>>().join(",");
        format!("{}://{login}{hosts}{}", self.scheme, self.path)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.without_options(self.password.as_ref().map(|_| crate::secrets::MASK)))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Host {
    fn parse(text: &str) -> Result<Self, AddressError> {
        let url = parse_url(text).map_err(|error| match error {
            ParseError::InvalidPort => AddressError::Port,
            _ => AddressError::Host,
        })?;
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "-._%".contains(c));
        let name = match url.host() {
            Some(url::Host::Ipv6(address)) => address.to_string(),
            Some(url::Host::Domain(name)) if !name.is_empty() && is_name(name) => name.into(),
            _ => return Err(AddressError::Host),
        };
        if url.port() == Some(0) {
            return Err(AddressError::Port);
        }
        Ok(Self { name, port: url.port() })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.contains(':') { write!(f, "[{}]", self.name) } else { f.write_str(&self.name) }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// Reads what follows `scheme://`. The scheme is one that the `url` crate has no special rules for.
fn parse_url(rest: &str) -> Result<Url, ParseError> {
    // It would drop these, and so join the lines of a query.
    let rest = rest.replace('\t', "%09").replace('\n', "%0A").replace('\r', "%0D");
    Url::parse(&format!("server://{rest}"))
}

/// An address from a browser may end in a page, as RabbitMQ's `/#/queues` does.
fn without_page(rest: &str) -> &str {
    match rest.split_once("/#/") {
        Some((server, page)) if !page.contains('@') => server,
        _ => rest,
    }
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    text.split_once(':').filter(|(scheme, _)| is_scheme(scheme))
}

fn decode(text: &str) -> Result<String, AddressError> {
    percent_decode_str(text).decode_utf8().map(Into::into).map_err(|_| AddressError::Escape)
}

/// Escapes text so that it stays one part of a URL.
pub fn encode(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}
