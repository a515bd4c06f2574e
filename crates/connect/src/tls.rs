//! Whom to trust, and who we are. A server's certificate is always verified.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::{Address, typed};

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("`{0}` holds no valid certificate; it must be PEM text with a BEGIN CERTIFICATE line")]
    Certificates(&'static str),
    #[error("`key_file` holds no private key; it must be PEM text, and not encrypted")]
    Key,
    #[error("`cert_file` and `key_file` cannot be used together; check that the key is that certificate's")]
    Identity(#[source] rustls::Error),
    #[error("{0}")]
    Option(String),
    #[error("certificates are always verified; write `ssl_cert_reqs=required`, and give `ca_file` if needed")]
    Unverified,
    #[error("cannot set up TLS")]
    Setup(#[source] rustls::Error),
}

/// The contents of a source's `ca_file`, `cert_file` and `key_file`, as PEM.
#[derive(Clone, Debug, Default)]
pub struct Tls {
    /// Takes the place of the system's authorities.
    pub ca: Option<String>,
    pub identity: Option<Identity>,
    /// By `ssl_cert_reqs` or another `ssl_*` option.
    pub is_asked_for_in_url: bool,
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub certificate: String,
    pub key: SecretString,
}

impl Tls {
    /// The operator gave certificates or TLS options, and so expects TLS.
    pub fn is_expected(&self) -> bool {
        self.ca.is_some() || self.identity.is_some() || self.is_asked_for_in_url
    }

    #[expect(deprecated, reason = "ring lacks post-quantum key exchange; it is the one provider that we link")]
    pub fn client_config(&self) -> Result<ClientConfig, TlsError> {
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(TlsError::Setup)?
            .with_root_certificates(self.roots()?);
        let Some(Identity { certificate, key }) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_slice(key.expose_secret().as_bytes()).map_err(|_| TlsError::Key)?;
        builder.with_client_auth_cert(certificates(certificate, "cert_file")?, key).map_err(TlsError::Identity)
    }

    fn roots(&self) -> Result<Arc<RootCertStore>, TlsError> {
        let Some(ca) = &self.ca else { return Ok(SYSTEM_ROOTS.clone()) };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(ca, "ca_file")?);
        if roots.is_empty() { Err(TlsError::Certificates("ca_file")) } else { Ok(Arc::new(roots)) }
    }
}

/// Whether an option of this name may be meant to secure a connection, and so must not be passed over.
pub fn may_secure(option: &str) -> bool {
    const WORDS: &[&str] = &[
        "ssl", "tls", "cert", "verif", "trust", "secure", "crypt", "cipher", "auth", "krb", "gss", "require", "binding",
    ];
    let option = option.to_ascii_lowercase().replace('-', "_");
    WORDS.iter().any(|word| option.contains(word)) || option.ends_with("_file") || option == "ca"
}

/// TLS as Celery and redis-py write it in a URL.
#[derive(Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TlsOptions {
    pub ssl_ca_certs: Option<PathBuf>,
    pub ssl_certfile: Option<PathBuf>,
    pub ssl_keyfile: Option<PathBuf>,
    ssl_cert_reqs: Option<String>,
    /// The name is checked whatever this says.
    ssl_check_hostname: Option<bool>,
}

impl TlsOptions {
    pub fn claims(option: &str) -> bool {
        typed::key_names::<Self>().contains(&option)
    }

    /// The URLs of a list share them, so that they can be written once.
    pub fn of(addresses: &[Address]) -> Result<Self, TlsError> {
        let given = addresses.iter().flat_map(Address::options).filter(|(key, _)| Self::claims(key));
        let given = given.map(|(key, value)| (key, value.into())).collect();
        let options: Self = typed::read(&given, "URL option").map_err(TlsError::Option)?;
        match &options.ssl_cert_reqs {
            Some(demand) if !demand.to_ascii_lowercase().ends_with("required") => Err(TlsError::Unverified),
            _ => Ok(options),
        }
    }

    pub fn ask_for_tls(&self) -> bool {
        *self != Self::default()
    }
}

fn certificates(pem: &str, key: &'static str) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or(TlsError::Certificates(key))
}
