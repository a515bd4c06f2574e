//! Server certificates, and client authentication for the external metrics server.
//!
//! The Kubernetes API server checks each caller's permissions and then forwards the request under its front-proxy
//! certificate. So that certificate is the only one to accept: signed by the front-proxy CA, and with an allowed name.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{VerifierBuilderError, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];
const MAX_PEM_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("could not make a self-signed certificate")]
    SelfSign(#[from] rcgen::Error),
    #[error("the serving certificate is not in PEM form")]
    ReadCertificate(#[source] pem::Error),
    // The cause is left out because it can quote the key.
    #[error("the serving key is not an unencrypted key in PEM form")]
    ReadKey,
    #[error("the serving certificate and its key cannot be used together")]
    UseCertificate(#[source] rustls::Error),
    #[error("the front-proxy CA is not in PEM form")]
    ReadAuthority(#[source] pem::Error),
    #[error("the front-proxy CA holds no usable certificate")]
    UseAuthority(#[source] VerifierBuilderError),
    #[error("no name is allowed for the front-proxy certificate")]
    NoAllowedName,
}

/// The server's certificate chain and key, in PEM form.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

impl Identity {
    pub fn self_signed() -> Result<Self, TlsError> {
        let made = rcgen::generate_simple_self_signed(["tidegate".to_owned()])?;
        Ok(Self { certificate: made.cert.pem().into(), key: made.signing_key.serialize_pem().into() })
    }

    /// Whether the certificate and key are sound and belong together.
    pub fn check(&self) -> Result<(), TlsError> {
        self.load().map(drop)
    }

    /// For a server that asks nothing of its clients.
    pub fn acceptor(&self) -> Result<TlsAcceptor, TlsError> {
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(TlsError::UseCertificate)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(self.load()?)));
        Ok(Arc::new(config).into())
    }

    fn load(&self) -> Result<CertifiedKey, TlsError> {
        let chain = certificates(&self.certificate).map_err(TlsError::ReadCertificate)?;
        let key = PrivateKeyDer::from_pem_slice(&self.key).map_err(|_| TlsError::ReadKey)?;
        CertifiedKey::from_der(chain, key, &provider()).map_err(TlsError::UseCertificate)
    }
}

/// Reads a certificate's or a key's file. An error names the file.
pub async fn read_pem(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let reading = async { tokio::fs::File::open(path).await?.take(MAX_PEM_BYTES + 1).read_to_end(&mut bytes).await };
    let problem = match reading.await {
        Ok(length) if length as u64 <= MAX_PEM_BYTES => return Ok(bytes),
        Ok(_) => format!("{} is larger than 1 MiB, which no certificate is", path.display()),
        Err(error) => format!("cannot read {}: {error}", path.display()),
    };
    Err(std::io::Error::other(problem))
}

/// How to recognise the Kubernetes API server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrontProxy {
    /// One or more certificates, in PEM form.
    pub authority: Vec<u8>,
    /// Common names.
    pub allowed_names: Vec<String>,
}

/// A checked TLS configuration.
#[derive(Clone)]
pub struct Tls {
    acceptor: TlsAcceptor,
    allowed_names: Arc<[String]>,
}

impl Tls {
    pub fn new(identity: &Identity, front_proxy: &FrontProxy) -> Result<Self, TlsError> {
        if front_proxy.allowed_names.is_empty() {
            return Err(TlsError::NoAllowedName);
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&front_proxy.authority).map_err(TlsError::ReadAuthority)?);
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider())
            .build()
            .map_err(TlsError::UseAuthority)?;
        let identity = SingleCertAndKey::from(identity.load()?);
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(TlsError::UseCertificate)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(identity));
        Ok(Self { acceptor: Arc::new(config).into(), allowed_names: front_proxy.allowed_names.as_slice().into() })
    }

    pub(crate) async fn admit(self, stream: TcpStream) -> Option<TlsStream<TcpStream>> {
        let stream = self.acceptor.accept(stream).await;
        let stream = stream.inspect_err(|error| tracing::debug!(%error, "the metrics API refused a client")).ok()?;
        let name = common_name(stream.get_ref().1.peer_certificates()?.first()?);
        if !name.as_ref().is_some_and(|name| self.allowed_names.contains(name)) {
            tracing::warn!(?name, allowed = ?self.allowed_names, "the metrics API refused a certificate for its name");
            return None;
        }
        Some(stream)
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange; it is the one provider that we link")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn certificates(text: &[u8]) -> Result<Vec<CertificateDer<'static>>, pem::Error> {
    let found = CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>()?;
    if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) }
}

/// The subject's common name, if it has exactly one.
fn common_name(certificate: &CertificateDer<'_>) -> Option<String> {
    let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
    // webpki hands over the subject without the SEQUENCE around it.
    let subject = yasna::construct_der(|out| out.write_sequence(|out| out.next().write_der(certificate.subject())));
    let mut names = Vec::new();
    let mut read_attribute = |attribute: &mut yasna::BERReaderSeq<'_, '_>| {
        let (kind, value) = (attribute.next().read_oid()?, attribute.next().read_tagged_der()?);
        if *kind.components() == COMMON_NAME {
            names.push(value.value().to_vec());
        }
        Ok(())
    };
    yasna::parse_der(&subject, |subject| {
        subject.read_sequence_of(|part| part.read_set_of(|attribute| attribute.read_sequence(&mut read_attribute)))
    })
    .ok()?;
    let [name] = <[_; 1]>::try_from(names).ok()?;
    String::from_utf8(name).ok()
}
