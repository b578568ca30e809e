//! Whether to trust a broker's certificate.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, ServerName,
    SignatureVerificationAlgorithm, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::{Certificate, Normalized};
use super::refusal::{Presented, Proof};
use super::store::Snapshot;
use crate::config::require;

#[derive(Debug)]
pub(super) struct Verifier {
    /// Every certificate of the trust stores, each of which is trusted as itself. With `None`, any is.
    trusted: Option<Vec<CertificateDer<'static>>>,
    /// Those of them that may vouch for others.
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// With no stores it trusts the system's roots.
    pub(super) fn new(
        stores: &[Snapshot],
        checks_name: bool,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> crate::Result<Self> {
        let mut trusted = Vec::new();
        for store in stores {
            let certificates = store.trusted()?;
            if RootCertStore::empty().add_parsable_certificates(certificates.clone()).0 == 0 {
                return Err(store.error("it holds no usable certificate"));
            }
            trusted.extend(certificates);
        }
        if stores.is_empty() {
            trusted = rustls_native_certs::load_native_certs().certs;
        }
        require(!trusted.is_empty(), "this system has no root certificates; set ssl.ca.location")?;
        let is_ca = |der: &&CertificateDer<'_>| Certificate::parse(der).is_none_or(|it| it.is_ca());
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().filter(is_ca).cloned());
        Ok(Self { trusted: Some(trusted), roots, checks_name, algorithms })
    }

    /// It takes any certificate whose key the broker holds.
    pub(super) fn trusting_all(algorithms: WebPkiSupportedAlgorithms) -> Self {
        Self { trusted: None, roots: RootCertStore::empty(), checks_name: false, algorithms }
    }

    fn check(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        let Some(trusted) = &self.trusted else { return Ok(()) };
        let counts_common_name = self.checks_name && matches!(name, ServerName::DnsName(_));
        let normalized = Normalized::new(certificate, counts_common_name);
        let parsed = ParsedCertificate::try_from(&normalized.der)?;
        if trusted.contains(certificate) {
            let pinned = Certificate::parse(certificate).ok_or(CertificateError::BadEncoding)?;
            pinned.check_dates(now)?;
            if !pinned.is_for_servers() {
                return Err(CertificateError::InvalidPurpose.into());
            }
        } else {
            let all = self.algorithms.all.iter();
            let all = Vec::from_iter(all.map(|algorithm| OverOriginal(*algorithm, &normalized)));
            let all =
                Vec::from_iter(all.iter().map(|it| it as &dyn SignatureVerificationAlgorithm));
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, &all)?;
        }
        if self.checks_name { verify_server_name(&parsed, name) } else { Ok(()) }
    }

    /// Has `verify` check the broker's signature of the handshake.
    fn check_key(
        &self,
        certificate: &CertificateDer<'_>,
        verify: impl FnOnce(&CertificateDer<'_>) -> Result<HandshakeSignatureValid, Error>,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify(&Normalized::new(certificate, false).der).map_err(|error| {
            let path = Vec::from_iter(Certificate::parse(certificate));
            Presented { path, algorithms: self.algorithms.all, proof: Proof::OfKey }.explain(error)
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(certificate, chain, name, now).map_err(|error| {
            let others = self.trusted.iter().flatten().map(|der| &**der);
            let path = Certificate::path(certificate, others.chain(chain.iter().map(|der| &**der)));
            let proof = Proof::OfName(name);
            Presented { path, algorithms: self.algorithms.all, proof }.explain(error)
        })?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.check_key(certificate, |it| {
            verify_tls12_signature(message, it, signature, &self.algorithms)
        })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.check_key(certificate, |it| {
            verify_tls13_signature(message, it, signature, &self.algorithms)
        })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Checks the issuer's signature on a normalized certificate against what the issuer really signed.
/// That gives a broker nothing to put into its chain, as a normalized certificate is no CA.
struct OverOriginal<'a>(&'a dyn SignatureVerificationAlgorithm, &'a Normalized);

impl SignatureVerificationAlgorithm for OverOriginal<'_> {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let Normalized { signed, signed_originally, .. } = self.1;
        let message = if message == signed { signed_originally } else { message };
        self.0.verify_signature(public_key, message, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.0.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.0.signature_alg_id()
    }
}

impl std::fmt::Debug for OverOriginal<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
