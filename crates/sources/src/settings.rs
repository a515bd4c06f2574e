//! One source, as the operator declared it. Secrets that live in files are read anew for every connection.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use tidegate_core::Name;
use tidegate_core::reading::Abilities;

use crate::secrets::{Secrets, names_a_secret};
use crate::source::with_causes;
use crate::{Access, AccessError, Address, Identity, Kind, Tls};

/// A bundle of every public authority is a fifth of this.
const LARGEST_FILE: u64 = 1024 * 1024;

#[derive(Clone)]
pub(crate) enum Url {
    Given(SecretString),
    InFile(PathBuf),
}

/// A source's keys in the config file, with paths made whole.
#[derive(Clone, Default)]
pub(crate) struct Declaration {
    pub url: Option<Url>,
    pub password_file: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub headers: Vec<(String, SecretString)>,
    pub queries: Arc<BTreeMap<Name, String>>,
    pub directory: PathBuf,
}

#[derive(Clone)]
pub struct Settings {
    pub(crate) name: Name,
    pub(crate) kind: &'static Kind,
    pub(crate) abilities: Abilities,
    pub(crate) shown_url: Name,
    pub(crate) url: Url,
    pub(crate) declaration: Arc<Declaration>,
    pub(crate) secrets: Arc<Secrets>,
}

impl Settings {
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Such as `rabbitmq` or `redis`.
    pub fn kind(&self) -> &'static str {
        self.kind.name
    }

    /// The URL without its password and options.
    pub fn redacted_url(&self) -> &Name {
        &self.shown_url
    }

    /// Strikes this source's secrets from text that a server or a library wrote.
    pub fn scrub(&self, text: &str) -> String {
        self.secrets.scrub(text)
    }

    /// An error with its causes, safe to show.
    pub fn describe(&self, error: &(dyn std::error::Error + 'static)) -> String {
        self.scrub(&with_causes(error))
    }

    /// Reads the source's files. Call it for each connection, so that a rotated secret is picked up.
    pub async fn access(&self) -> Result<Access, AccessError> {
        let settings = self.clone();
        tokio::task::spawn_blocking(move || settings.read_files()).await.map_err(AccessError::Interrupted)?
    }

    fn read_files(&self) -> Result<Access, AccessError> {
        let declared = &*self.declaration;
        let read = |key, path: &Option<PathBuf>| path.as_deref().map(|path| read_setting(key, path)).transpose();
        let password = read("password_file", &declared.password_file)?;
        let mut addresses = self.url.addresses()?;
        for address in &mut addresses {
            if !self.kind.schemes.contains(&address.scheme.as_str()) {
                return Err(AccessError::KindChanged);
            }
            if let Some(password) = &password {
                address.password = Some(password.as_str().into());
            }
            self.secrets.remember_those_in(address);
        }
        let token = read("token_file", &declared.token_file)?.map(|token| token.trim().to_owned());
        token.iter().for_each(|token| self.secrets.remember(token));
        for (_, value) in declared.headers.iter().filter(|(name, _)| names_a_secret(name)) {
            // The last word, because of `Bearer TOKEN`.
            value.expose_secret().split_whitespace().last().iter().for_each(|word| self.secrets.remember(word));
        }
        let identity = read("cert_file", &declared.cert_file)?.zip(read("key_file", &declared.key_file)?);
        Ok(Access {
            settings: self.clone(),
            address: addresses.remove(0),
            failover: addresses,
            token: token.map(Into::into),
            headers: declared.headers.clone(),
            tls: Tls {
                ca: read("ca_file", &declared.ca_file)?,
                identity: identity.map(|(certificate, key)| Identity { certificate, key: key.into() }),
            },
            queries: declared.queries.clone(),
            directory: declared.directory.clone(),
        })
    }
}

impl Url {
    /// Never empty.
    pub fn addresses(&self) -> Result<Vec<Address>, AccessError> {
        Ok(match self {
            Self::Given(url) => Address::parse_list(url.expose_secret())?,
            Self::InFile(path) => Address::parse_list(&read_setting("url_file", path)?)?,
        })
    }
}

/// Editors and `echo` end a file with a line break, which is no part of the secret. Spaces may be.
fn read_setting(key: &'static str, path: &Path) -> Result<String, AccessError> {
    let text = read_text(path).map_err(|source| AccessError::File { key, path: path.into(), source })?;
    Ok(text.trim_end_matches(['\r', '\n']).into())
}

/// Reads a small text file: UTF-8, or UTF-16 with a byte order mark, as PowerShell writes it.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(io::Error::other(format!("it is larger than {} MiB", LARGEST_FILE >> 20)));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        (_, _, true) => Err(io::Error::other("it is not UTF-8 text; save it as that")),
    }
}
