//! Whether the API server would trust the webhook's certificate, and for how much longer.

use std::path::Path;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, RootCertStore};
use tidegate_web::tls::read_pem;

use super::{Issue, Severity};

const CODE: &str = "guard_certificate";
/// By default cert-manager renews 30 days ahead, so this much means that it has not.
const WARN_WITHIN: SignedDuration = SignedDuration::from_hours(14 * 24);
const RENEW: &str = "renew it, or see why cert-manager has not";

pub struct Chain {
    leaf: CertificateDer<'static>,
    intermediates: Vec<CertificateDer<'static>>,
}

impl Chain {
    pub async fn read(file: &Path) -> Result<Self, Issue> {
        let unusable = |text: String| Issue::new(Severity::Error, CODE, text, "check --guard-cert-file");
        let pem = read_pem(file).await.map_err(|error| unusable(error.to_string()))?;
        let mut all = certificates(&pem);
        let leaf = all.next().ok_or_else(|| unusable(format!("{} has no certificate in PEM form", file.display())))?;
        Ok(Self { leaf, intermediates: all.collect() })
    }

    pub fn expiry(&self, now: Timestamp) -> Option<Issue> {
        expiry("the webhook's certificate", not_after_of(&self.leaf)?, now)
    }
}

/// A bundle keeps an old authority beside the new one, so only the last to expire counts.
pub fn bundle_expiry(configuration: &str, bundle: &[u8], now: Timestamp) -> Option<Issue> {
    let end = certificates(bundle).filter_map(|authority| not_after_of(&authority)).max()?;
    expiry(&format!("the caBundle of {configuration}"), end, now)
}

/// Why the API server might not trust the webhook.
pub fn mismatch(configuration: &str, bundle: &[u8], host: Option<&str>, chain: Option<&Chain>) -> Option<Issue> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(bundle));
    if roots.is_empty() {
        return Some(Issue::warning(
            CODE,
            format!("{configuration} has no certificate in its caBundle, so only a public authority is trusted"),
            "check that the chart's certificate job, or cert-manager's CA injector, has run",
        ));
    }
    let Chain { leaf, intermediates } = chain?;
    if let Some(CertificateError::UnknownIssuer | CertificateError::BadSignature) =
        fault(leaf, intermediates, &roots, UnixTime::now())
    {
        let text = format!("the caBundle of {configuration} has not signed the webhook's certificate");
        return Some(Issue::new(Severity::Error, CODE, text, "put the certificate's authority into that caBundle"));
    }
    let host = host?;
    verify_server_name(&ParsedCertificate::try_from(leaf).ok()?, &ServerName::try_from(host).ok()?).err()?;
    let text = format!("the webhook's certificate is not for {host}, which {configuration} calls");
    Some(Issue::new(Severity::Error, CODE, text, "issue one that has this among its subject alternative names"))
}

fn expiry(what: &str, end: Timestamp, now: Timestamp) -> Option<Issue> {
    if end < now {
        return Some(Issue::new(Severity::Error, CODE, format!("{what} expired at {end}"), RENEW));
    }
    let text = format!("{what} expires at {end}, and the guard then stops working");
    (end.duration_since(now) < WARN_WITHIN).then(|| Issue::warning(CODE, text, RENEW))
}

/// rustls reveals `notAfter` only in the error for an expired certificate, so this verifies it at the latest possible
/// time. Expiry is checked before the issuer, so no root is needed.
fn not_after_of(certificate: &CertificateDer<'_>) -> Option<Timestamp> {
    let end_of_time = UnixTime::since_unix_epoch(Duration::MAX);
    match fault(certificate, &[], &RootCertStore::empty(), end_of_time)? {
        CertificateError::ExpiredContext { not_after, .. } => {
            Timestamp::from_second(not_after.as_secs().try_into().ok()?).ok()
        }
        _ => None,
    }
}

fn fault(
    leaf: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    roots: &RootCertStore,
    time: UnixTime,
) -> Option<CertificateError> {
    let algorithms = CryptoProvider::get_default()?.signature_verification_algorithms.all;
    let leaf = ParsedCertificate::try_from(leaf).ok()?;
    match verify_server_cert_signed_by_trust_anchor(&leaf, roots, intermediates, time, algorithms) {
        Err(rustls::Error::InvalidCertificate(fault)) => Some(fault),
        _ => None,
    }
}

fn certificates(pem: &[u8]) -> impl Iterator<Item = CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).map_while(Result::ok)
}
