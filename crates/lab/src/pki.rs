//! Private certificate authorities.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};

use crate::scratch::write;
use crate::{host, scratch_dir, unique_name};

/// Whether a server offers TLS, with a certificate from [`Pki::shared`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tls {
    #[default]
    Off,
    Server,
    /// The server also demands a certificate from the client: see [`Pki::client`].
    Mutual,
}

/// A certificate and its key, as PEM files.
#[derive(Clone, Debug)]
pub struct Identity {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

/// A certificate authority.
pub struct Pki {
    issuer: CertifiedIssuer<'static, KeyPair>,
    dir: PathBuf,
    ca_file: PathBuf,
}

impl Pki {
    /// The authority that every server of the lab uses and trusts.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Pki> = LazyLock::new(Pki::generate);
        &SHARED
    }

    /// An authority that nobody trusts yet.
    pub fn generate() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, unique_name("lab-authority"));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(params, new_key()).expect("sign a CA certificate");
        let dir = scratch_dir("pki");
        let ca_file = write(&dir, "ca.pem", issuer.pem());
        Self { issuer, dir, ca_file }
    }

    pub fn ca_file(&self) -> &Path {
        &self.ca_file
    }

    pub fn ca_pem(&self) -> String {
        self.issuer.pem()
    }

    /// A new server certificate for `localhost` and [`host`].
    pub fn server(&self) -> Identity {
        self.server_for(&["localhost", "127.0.0.1", &host().to_string()])
    }

    /// A new server certificate for these host names and addresses.
    pub fn server_for(&self, names: &[&str]) -> Identity {
        self.issue("lab-server", names, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A new client certificate.
    pub fn client(&self, common_name: &str) -> Identity {
        self.issue(common_name, &[], ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(&self, common_name: &str, names: &[&str], purpose: ExtendedKeyUsagePurpose) -> Identity {
        let names: Vec<String> = names.iter().map(ToString::to_string).collect();
        let mut params = CertificateParams::new(names).expect("use valid host names");
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let key = new_key();
        let certificate = params.signed_by(&key, &self.issuer).expect("sign a certificate");
        let stem = unique_name("identity");
        Identity {
            cert_file: write(&self.dir, &format!("{stem}.pem"), certificate.pem()),
            key_file: write(&self.dir, &format!("{stem}.key"), key.serialize_pem()),
        }
    }
}

pub(crate) fn new_key() -> KeyPair {
    KeyPair::generate().expect("generate a key")
}
