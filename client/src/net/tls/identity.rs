//! The certificate that a client shows. It is only sent, so nothing about it is judged here.

use std::sync::Arc;

use der::asn1::{AnyRef, ContextSpecific};
use der::{Decode, Encode, Tag, TagMode, TagNumber, Tagged};
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::crypto::KeyProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::sign::CertifiedKey;

use super::certificate::Certificate;
use super::contents::StoreFault;
use super::refusal::reissue;
use super::store::Snapshot;
use crate::error::Result;

/// Each key of the key store that can be used, with its chain.
#[derive(Debug)]
pub(super) struct Identity(pub(super) Vec<(Arc<CertifiedKey>, PrivateKeyDer<'static>)>);

impl Identity {
    /// The first store has the certificates, and the last the keys.
    pub(super) fn new(stores: &[Snapshot], provider: &dyn KeyProvider) -> Result<Self> {
        let (Some(certificates), Some(keys)) = (stores.first(), stores.last()) else {
            return Ok(Self(Vec::new()));
        };
        let contents = certificates.open()?;
        let chains = contents.chains();
        if chains.is_empty() {
            return Err(certificates.error("it holds no certificate"));
        }
        let stored = if keys == certificates { contents.keys } else { keys.open()?.keys };
        let (mut usable, mut failure) = (Vec::new(), None);
        for key in stored {
            let paired = |key| {
                Ok((pair(&key, &chains, provider).map_err(|it| certificates.error(it))?, key))
            };
            match keys.decrypt(key).and_then(paired) {
                Ok((certified, key)) => usable.push((Arc::new(certified), key)),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        match failure {
            Some(error) if usable.is_empty() => return Err(error),
            Some(error) => tracing::warn!("{error}; the store's other keys are used"),
            None if usable.is_empty() => {
                return Err(keys.error("it holds no private key; see ssl.key.location"));
            }
            None => {}
        }
        // A store may keep the key of its CA, or of a certificate that has been replaced.
        usable.sort_by_cached_key(|(certified, _)| {
            let leaf = Certificate::parse(&certified.cert[0]);
            leaf.map(|leaf| (leaf.check_dates(UnixTime::now()).is_err(), leaf.is_ca()))
        });
        Ok(Self(usable))
    }
}

impl ResolvesClientCert for Identity {
    /// Java chooses by the CAs that the broker names. OpenSSL sends what it has in any case.
    fn resolve(&self, cas: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let is_named = |certified: &CertifiedKey| {
            let mut chain = certified.cert.iter().filter_map(|der| Certificate::parse(der));
            chain.any(|link| cas.iter().any(|ca| link.is_issued_by(ca)))
        };
        let usable =
            self.0.iter().map(|(it, _)| it).filter(|it| it.key.choose_scheme(schemes).is_some());
        usable.min_by_key(|certified| !is_named(certified)).cloned()
    }

    fn has_certs(&self) -> bool {
        !self.0.is_empty()
    }
}

/// The key with the chain that begins with its certificate.
fn pair(
    key: &PrivateKeyDer<'_>,
    chains: &[Vec<CertificateDer<'static>>],
    provider: &dyn KeyProvider,
) -> Result<CertifiedKey, StoreFault> {
    let as_it_is = provider.load_private_key(key.clone_key()).ok();
    let leaves =
        chains.iter().filter_map(|chain| Some((Certificate::parse(chain.first()?)?, chain)));
    let leaves = Vec::from_iter(leaves);
    for (leaf, chain) in &leaves {
        let completed = || provider.load_private_key(with_public_half(key, leaf)?).ok();
        let Some(key) = as_it_is.clone().or_else(completed) else { continue };
        let certified = leaf.public_key().and_then(|key| key.to_der().ok());
        if key.public_key().is_none_or(|own| Some(own.to_vec()) == certified) {
            return Ok(CertifiedKey::new(chain.to_vec(), key));
        }
    }
    let Some((leaf, _)) = leaves.first() else { return Err("its certificate is damaged".into()) };
    Err(match as_it_is {
        Some(_) => "the certificate cannot be used with its key, which belongs to another; see \
            ssl.key.location, and put the client's own certificate first"
            .into(),
        None => format!(
            "the certificate cannot be used with its key, which belongs to another or is of a \
             kind that klamm cannot sign with; the certificate's is {}, and {:?} gets a new one \
             with {}",
            leaf.key_name(),
            leaf.subject(),
            reissue("SUBJECT")
        ),
    })
}

/// Java leaves the public half out of an elliptic-curve key, and `ring` refuses that. The
/// certificate has it, and `ring` checks that the halves match.
fn with_public_half(
    key: &PrivateKeyDer<'_>,
    certificate: &Certificate<'_>,
) -> Option<PrivateKeyDer<'static>> {
    let mut fields = Vec::<AnyRef<'_>>::from_der(key.secret_der()).ok()?;
    if let PrivateKeyDer::Pkcs8(_) = key {
        fields = Vec::from_der(fields.get(2)?.value()).ok()?;
    }
    // The fields of RFC 5915: the version, the secret, and the point as field 1.
    let (version, secret) = (*fields.first()?, *fields.get(1)?);
    let value =
        certificate.public_key().filter(|_| secret.tag() == Tag::OctetString)?.subject_public_key;
    let point = ContextSpecific { tag_number: TagNumber(1), tag_mode: TagMode::Explicit, value };
    let point = point.to_der().ok()?;
    let fields = vec![version, secret, AnyRef::from_der(&point).ok()?];
    Some(PrivateKeyDer::Sec1(fields.to_der().ok()?.into()))
}
