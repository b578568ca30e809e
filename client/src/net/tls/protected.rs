//! PKCS#12 stores and encrypted keys.

use p12_keystore::Pkcs12Archive;
use p12_keystore::error::Error as Pkcs12Error;
use pkcs8::der::asn1::AnyRef;
use pkcs8::der::{Decode, Encode, Tag, TagNumber};
use pkcs8::{EncryptedPrivateKeyInfoRef, ObjectIdentifier, PrivateKeyInfoRef};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::ParsedCertificate;

use super::contents::{CONVERT_KEY, Contents, StoreFault};
use crate::config::KeyStore;

const ELLIPTIC_CURVE: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");

pub(super) const WRONG_STORE_PASSWORD: &str = "the store's password is wrong, or it is damaged";
pub(super) const WRONG_KEY_PASSWORD: &str = "the key's password is wrong; see ssl.key.password";

pub(super) fn key_password(store: &KeyStore) -> Result<&str, StoreFault> {
    let password = store.key_password.as_ref().or(store.password.as_ref());
    Ok(&password.ok_or("the key is encrypted, and needs ssl.key.password")?.0)
}

pub(super) fn decrypt_key(encrypted: &[u8], store: &KeyStore) -> Result<Vec<u8>, StoreFault> {
    let key = EncryptedPrivateKeyInfoRef::from_der(encrypted).ok();
    let key = key.filter(|key| key.encryption_algorithm.pbes2().is_some()).ok_or(CONVERT_KEY)?;
    let key = key.decrypt(key_password(store)?).map_err(|_| WRONG_KEY_PASSWORD)?;
    Ok(key.as_bytes().to_vec())
}

pub(super) fn read_pkcs12(bytes: &[u8], store: &KeyStore) -> Result<Contents, StoreFault> {
    let password = store.password.as_ref().or(store.key_password.as_ref());
    let archive = Pkcs12Archive::from_pkcs12(bytes, password.map_or("", |password| &password.0));
    let Pkcs12Archive { keys, certs: mut others, .. } = archive.map_err(|error| match error {
        Pkcs12Error::MacError(_) if password.is_none() => "the store needs its password".into(),
        Pkcs12Error::MacError(_) => WRONG_STORE_PASSWORD.into(),
        other => format!("it cannot be read as PKCS#12: {other}"),
    })?;
    let mut chain = Vec::new();
    if let Some(key) = keys.first() {
        let id = key.local_key_id.as_ref().map(|id| &id.0);
        let mut next = others.iter().position(|bag| bag.local_key_id.as_ref() == id);
        while let Some(index) = next {
            let link = others.remove(index);
            next = others.iter().position(|bag| bag.cert.subject() == link.cert.issuer());
            chain.push(link);
        }
    }
    Ok(Contents {
        chain_length: Some(chain.len()).filter(|length| *length > 0),
        certificates: chain
            .iter()
            .chain(&others)
            .map(|b| b.cert.as_der().to_vec().into())
            .collect(),
        key: keys.first().map(|bag| PrivateKeyDer::Pkcs8(bag.key.as_der().to_vec().into())),
    })
}

/// Java leaves the public half out of an elliptic-curve key, and `ring` refuses that. The
/// certificate has it. `None` for any other kind of key.
pub(super) fn with_public_half(
    key: &PrivateKeyDer<'_>,
    certificate: &CertificateDer<'_>,
) -> Option<PrivateKeyDer<'static>> {
    let key = PrivateKeyInfoRef::from_der(key.secret_der()).ok()?;
    key.algorithm.assert_algorithm_oid(ELLIPTIC_CURVE).ok()?;
    let private = Vec::<AnyRef<'_>>::from_der(key.private_key.as_bytes()).ok()?;
    let public = ParsedCertificate::try_from(certificate).ok()?.subject_public_key_info();
    let point = Vec::<AnyRef<'_>>::from_der(&public).ok()?.get(1)?.to_der().ok()?;
    // The fields of RFC 5915: the version, the secret, and the point as field 1.
    let point =
        AnyRef::new(Tag::ContextSpecific { constructed: true, number: TagNumber(1) }, &point)
            .ok()?;
    let fields = vec![*private.first()?, *private.get(1)?, point];
    Some(PrivateKeyDer::Sec1(fields.to_der().ok()?.into()))
}
