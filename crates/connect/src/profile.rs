//! One server, as the operator declared it. Secrets that live in files are read anew for every connection.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use tidegate_core::Name;

use crate::secrets::Secrets;
use crate::tls::TlsOptions;
use crate::{Access, AccessError, Address, Identity, Tls, typed, with_causes};

/// A bundle of every public authority is a fifth of this.
const LARGEST_FILE: u64 = 1024 * 1024;

#[derive(Clone)]
pub enum Url {
    Given(SecretString),
    InFile(PathBuf),
}

/// What a server has besides its URL.
#[derive(Clone, Default)]
pub struct Declaration {
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// Those that only its kind knows. See [`Profile::keys`].
    pub keys: typed::Keys,
    /// What a relative path in a key is relative to.
    pub directory: PathBuf,
    /// What one in the URL is relative to. The URL may come from elsewhere than the keys.
    pub url_directory: PathBuf,
}

#[derive(Clone)]
pub struct Profile(Arc<Shared>);

struct Shared {
    name: Name,
    url: Url,
    shown_url: Name,
    /// Those that a `url_file` may change to.
    schemes: &'static [&'static str],
    declaration: Declaration,
    secrets: Secrets,
}

impl Profile {
    /// `addresses` are what `url` now holds. Judges the TLS settings, with no I/O.
    pub fn new(
        name: Name,
        url: Url,
        addresses: &[Address],
        schemes: &'static [&'static str],
        declaration: Declaration,
    ) -> Result<Self, AccessError> {
        declaration.tls_files(&TlsOptions::of(addresses)?)?;
        let shown_url = addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(";").into();
        Ok(Self(Arc::new(Shared { name, url, shown_url, schemes, declaration, secrets: Secrets::default() })))
    }

    pub fn name(&self) -> &Name {
        &self.0.name
    }

    /// The URL without its password and options.
    pub fn redacted_url(&self) -> &Name {
        &self.0.shown_url
    }

    pub fn has_password_file(&self) -> bool {
        self.0.declaration.password_file.is_some()
    }

    /// The keys that only this kind of server has.
    pub fn keys<T: DeserializeOwned>(&self) -> Result<T, String> {
        typed::read(&self.0.declaration.keys, "key")
    }

    /// Registers a secret, so that [`Self::scrub`] masks it from now on.
    pub fn remember(&self, secret: &str) {
        self.0.secrets.remember(secret);
    }

    /// Masks this server's secrets in text that it or a library wrote.
    pub fn scrub(&self, text: &str) -> String {
        self.0.secrets.scrub(text)
    }

    /// An error with its causes, safe to show.
    pub fn describe(&self, error: &(dyn std::error::Error + 'static)) -> String {
        self.scrub(&with_causes(error))
    }

    /// Reads the server's files. Call it for each connection, so that a rotated secret is picked up.
    pub async fn access(&self) -> Result<Access, AccessError> {
        let profile = self.clone();
        tokio::task::spawn_blocking(move || profile.read_files()).await.map_err(AccessError::Interrupted)?
    }

    /// Reads the secret in the file that one of [`Self::keys`] names, such as `token_file`, and remembers it.
    pub async fn read_secret(&self, key: &'static str, path: &Path) -> Result<SecretString, AccessError> {
        let path = self.0.declaration.directory.join(path);
        let reading = tokio::task::spawn_blocking(move || read_setting(key, &path));
        let secret = reading.await.map_err(AccessError::Interrupted)??;
        self.remember(secret.trim());
        Ok(secret.into())
    }

    fn read_files(&self) -> Result<Access, AccessError> {
        let Shared { url, schemes, declaration, secrets, .. } = &*self.0;
        let read = |key, path: Option<PathBuf>| path.map(|path| read_setting(key, &path)).transpose();
        let password = read("password_file", declaration.resolve(&declaration.password_file))?;
        let mut addresses = url.addresses()?;
        for address in &mut addresses {
            if !schemes.contains(&address.scheme.as_str()) {
                return Err(AccessError::KindChanged);
            }
            if let Some(password) = &password {
                address.password = Some(password.as_str().into());
            }
            secrets.remember_those_in(address);
        }
        let in_url = TlsOptions::of(&addresses)?;
        let files = declaration.tls_files(&in_url)?;
        let identity = read("cert_file", files.certificate)?.zip(read("key_file", files.key)?);
        let tls = Tls {
            ca: read("ca_file", files.ca)?,
            identity: identity.map(|(certificate, key)| Identity { certificate, key: key.into() }),
            is_asked_for_in_url: in_url.ask_for_tls(),
        };
        Ok(Access {
            profile: self.clone(),
            address: addresses.remove(0),
            failover: addresses,
            tls,
            directory: declaration.url_directory.clone(),
        })
    }
}

struct TlsFiles {
    ca: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl Declaration {
    fn resolve(&self, path: &Option<PathBuf>) -> Option<PathBuf> {
        path.as_ref().map(|path| self.directory.join(path))
    }

    /// A key wins over the URL, whose paths may be those of the app's own container.
    fn tls_files(&self, in_url: &TlsOptions) -> Result<TlsFiles, AccessError> {
        let either = |key, option: &Option<PathBuf>| {
            self.resolve(key).or_else(|| option.as_ref().map(|path| self.url_directory.join(path)))
        };
        let files = TlsFiles {
            ca: either(&self.ca_file, &in_url.ssl_ca_certs),
            certificate: either(&self.cert_file, &in_url.ssl_certfile),
            key: either(&self.key_file, &in_url.ssl_keyfile),
        };
        if files.certificate.is_some() != files.key.is_some() {
            return Err(AccessError::HalfAnIdentity);
        }
        Ok(files)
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

/// Reads a small text file.
pub fn read_text(path: &Path) -> io::Result<String> {
    tidegate_formats::text::read_at_most(File::open(path)?, LARGEST_FILE)
}
