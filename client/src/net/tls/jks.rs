//! Java's own store format. The crate for it cannot open a trust store without its password, as Java
//! does, and allocates whatever a damaged file asks for.

use pkcs8::der::Decode;
use pkcs8::der::asn1::AnyRef;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sha1::{Digest, Sha1};

use super::contents::{Contents, StoreFault, Wanted};
use super::protected::{WRONG_KEY_PASSWORD, WRONG_STORE_PASSWORD, key_password};
use crate::config::KeyStore;

const DIGEST_LENGTH: usize = 20;
const DAMAGED: &str = "it is a damaged JKS store";
/// The JDK mixes these words into a store's digest.
const WHITENER: &[u8] = b"Mighty Aphrodite";

pub(super) fn read(bytes: &[u8], store: &KeyStore, wanted: Wanted) -> Result<Contents, StoreFault> {
    let (body, check) = bytes.split_last_chunk::<DIGEST_LENGTH>().ok_or(DAMAGED)?;
    if store.password.as_ref().is_some_and(|word| digest(&word.0, &[WHITENER, body]) != *check) {
        return Err(WRONG_STORE_PASSWORD.into());
    }
    let (mut contents, key) = read_entries(&mut StoreBytes(body)).ok_or(DAMAGED)?;
    if let Some(key) = key.filter(|_| wanted == Wanted::Key) {
        let key = decrypt(key, key_password(store)?).ok_or(WRONG_KEY_PASSWORD)?;
        contents.key = Some(PrivateKeyDer::Pkcs8(key.into()));
    }
    Ok(contents)
}

/// The certificates, and the first key as it is stored.
fn read_entries<'a>(input: &mut StoreBytes<'a>) -> Option<(Contents, Option<&'a [u8]>)> {
    let (mut contents, mut first_key) = (Contents::default(), None);
    let (_magic, _version) = (input.take(4)?, input.number(4).filter(|version| *version == 2)?);
    for _ in 0..input.number(4)? {
        let (kind, _alias, _created) = (input.number(4)?, input.sized(2)?, input.take(8)?);
        match kind {
            1 => {
                let key = input.sized(4)?;
                let chain = (0..input.number(4)?).map(|_| input.certificate());
                let chain: Vec<_> = chain.collect::<Option<_>>()?;
                if first_key.is_none() {
                    (first_key, contents.chain_length) = (Some(key), Some(chain.len()));
                    contents.certificates.splice(..0, chain);
                }
            }
            2 => contents.certificates.push(input.certificate()?),
            _ => return None,
        }
    }
    Some((contents, first_key))
}

/// After the algorithm come a salt, the key masked with a chain of digests, and a digest of the key.
fn decrypt(stored: &[u8], password: &str) -> Option<Vec<u8>> {
    let protected = Vec::<AnyRef<'_>>::from_der(stored).ok()?.get(1)?.value();
    let (salt, rest) = protected.split_first_chunk::<DIGEST_LENGTH>()?;
    let (masked, check) = rest.split_last_chunk::<DIGEST_LENGTH>()?;
    let chain = std::iter::successors(Some(*salt), |link| Some(digest(password, &[link])));
    let mask = chain.skip(1).flatten();
    let key: Vec<u8> = masked.iter().zip(mask).map(|(byte, mask)| byte ^ mask).collect();
    (digest(password, &[&key]) == *check).then_some(key)
}

fn digest(password: &str, parts: &[&[u8]]) -> [u8; DIGEST_LENGTH] {
    let mut hasher = Sha1::new();
    password.encode_utf16().for_each(|unit| hasher.update(unit.to_be_bytes()));
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize().into()
}

struct StoreBytes<'a>(&'a [u8]);

impl<'a> StoreBytes<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        crate::primitive::take(&mut self.0, length)
    }

    fn number(&mut self, width: usize) -> Option<usize> {
        bytes::Buf::try_get_uint(&mut self.0, width).ok()?.try_into().ok()
    }

    fn sized(&mut self, width: usize) -> Option<&'a [u8]> {
        self.number(width).and_then(|length| self.take(length))
    }

    fn certificate(&mut self) -> Option<CertificateDer<'static>> {
        let _format = self.sized(2)?;
        Some(self.sized(4)?.to_vec().into())
    }
}
