//! Whom to trust, and who we are. A server's certificate is always verified.

use std::sync::{Arc, LazyLock};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use secrecy::{ExposeSecret, SecretString};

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
    #[error("cannot set up TLS")]
    Setup(#[source] rustls::Error),
}

/// The contents of a source's `ca_file`, `cert_file` and `key_file`, as PEM.
#[derive(Clone, Debug, Default)]
pub struct Tls {
    /// Takes the place of the system's authorities.
    pub ca: Option<String>,
    pub identity: Option<Identity>,
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub certificate: String,
    pub key: SecretString,
}

impl Tls {
    /// The operator gave certificates, and so expects TLS.
    pub fn is_expected(&self) -> bool {
        self.ca.is_some() || self.identity.is_some()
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

fn certificates(pem: &str, key: &'static str) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or(TlsError::Certificates(key))
}
