//! Certificates and keys in PEM, and in the DER that PEM wraps.

use base64::prelude::{BASE64_STANDARD, Engine};
use der::asn1::AnyRef;
use der::oid::ObjectIdentifier;
use der::oid::db::{rfc5280, rfc5911};
use der::{Decode, Tag, TagNumber, Tagged};
use rustls::pki_types::PrivateKeyDer;

use super::certificate::Certificate;
use super::contents::{Contents, StoreFault, StoredKey, convertible};

pub(super) const BEGIN: &str = "-----BEGIN ";
const NOTHING: &str = "it holds no certificate or key";

/// Line breaks do not count, as a properties file turns them into spaces or nothing.
pub(super) fn read(text: &str) -> Result<Contents, StoreFault> {
    let text = text.replace(r"\n", "\n");
    let (mut contents, mut other) = (Contents::default(), "");
    for section in text.split(BEGIN).skip(1) {
        let (label, body) = section
            .split_once("-----END ")
            .and_then(|(section, _)| section.split_once("-----"))
            .ok_or(
                "a PEM section has no end; is it cut short, or does a line lack its backslash?",
            )?;
        let body: String = body.split_whitespace().collect();
        let decoded = || BASE64_STANDARD.decode(&body).map_err(|_| "a PEM section is not base64");
        match label {
            "CERTIFICATE" | "X509 CERTIFICATE" | "TRUSTED CERTIFICATE" => {
                add_certificate(&decoded()?, &mut contents);
            }
            "ENCRYPTED PRIVATE KEY" => contents.keys.push(StoredKey::Encrypted(decoded()?)),
            "PRIVATE KEY" | "RSA PRIVATE KEY" | "EC PRIVATE KEY" | "DSA PRIVATE KEY" => {
                contents.keys.push(match body.split_once("DEK-Info:") {
                    Some((_, rest)) => StoredKey::Traditional(rest.to_owned()),
                    None => {
                        StoredKey::Plain(decoded()?.try_into().map_err(|_| "a key is damaged")?)
                    }
                });
            }
            _ => other = label,
        }
    }
    // A label that has lost its dashes runs on into what may be a key.
    let is_label = other.bytes().all(|it| it.is_ascii_uppercase() || b" 0123456789".contains(&it));
    match other {
        _ if !contents.chains.is_empty() || !contents.keys.is_empty() => Ok(contents),
        "PKCS7" | "CMS" => Err(pkcs7("PEM")),
        _ if is_label => Err(format!("{NOTHING}, but a PEM section {other:?}")),
        _ => Err(NOTHING.into()),
    }
}

pub(super) fn read_der(bytes: &[u8]) -> Result<Contents, StoreFault> {
    let Ok((fields, rest)) = Vec::<AnyRef<'_>>::from_der_partial(bytes) else {
        return Err("it is not PEM, DER, JKS or PKCS#12, or it is cut short".into());
    };
    let (mut contents, first) = (Contents::default(), &bytes[..bytes.len() - rest.len()]);
    match (&fields[..], PrivateKeyDer::try_from(first)) {
        (_, Ok(key)) => contents.keys.push(StoredKey::Plain(key.clone_key())),
        ([_, key], _) if key.tag() == Tag::OctetString => {
            contents.keys.push(StoredKey::Encrypted(first.to_vec()));
        }
        ([kind, _], _) if kind.decode_as() == Ok(rfc5911::ID_SIGNED_DATA) => {
            return Err(pkcs7("DER"));
        }
        _ if Certificate::parse(first).is_some() => add_certificate(bytes, &mut contents),
        _ => return Err(NOTHING.into()),
    }
    Ok(contents)
}

fn pkcs7(form: &str) -> StoreFault {
    let command = format!("openssl pkcs7 -print_certs -inform {form} -in OLD -out NEW");
    convertible("a PKCS#7 bundle", &command)
}

/// OpenSSL may follow a certificate with the purposes for which it is trusted, and is not.
fn add_certificate(bytes: &[u8], contents: &mut Contents) {
    let marks = AnyRef::from_der_partial(bytes).map_or(&[][..], |(_, rest)| rest);
    let certificate = &bytes[..bytes.len() - marks.len()];
    if marks.is_empty() || allows_servers(marks) == Some(true) {
        contents.trusted.push(certificate.to_vec().into());
    }
    contents.chains.resize(1, Vec::new());
    contents.chains[0].push(certificate.to_vec().into());
}

fn allows_servers(marks: &[u8]) -> Option<bool> {
    const REJECTED: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };
    let servers = [rfc5280::ID_KP_SERVER_AUTH, rfc5280::ANY_EXTENDED_KEY_USAGE];
    for mark in Vec::<AnyRef<'_>>::from_der(marks).ok()? {
        if [Tag::Sequence, REJECTED].contains(&mark.tag()) {
            let list = AnyRef::new(Tag::Sequence, mark.value()).ok()?;
            let purposes = list.decode_as::<Vec<ObjectIdentifier>>().ok()?;
            if purposes.iter().any(|it| servers.contains(it)) == (mark.tag() == REJECTED) {
                return Some(false);
            }
        }
    }
    Some(true)
}
