//! Keys under a password. The older schemes differ only in how they derive a cipher's key from it.

use aes::{Aes128, Aes192, Aes256};
use base64::prelude::{BASE64_STANDARD, Engine};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use der::asn1::{AnyRef, OctetStringRef};
use der::oid::ObjectIdentifier;
use der::{Decode, Sequence};
use des::{Des, TdesEde3};
use md5::Md5;
use pkcs8::{AlgorithmIdentifierRef, EncryptedPrivateKeyInfoRef};
use pkcs12::kdf::{Pkcs12KeyType, derive_key_utf8};
use rustls::pki_types::PrivateKeyDer;
use sha1::{Digest, Sha1};

use super::contents::{StoreFault, convertible_key};

pub(super) const JKS_DIGEST_LENGTH: usize = 20;
pub(super) const WRONG_STORE_PASSWORD: &str = "the store's password is wrong, or it is damaged; \
    see ssl.keystore.password or ssl.truststore.password";
const WRONG_KEY_PASSWORD: &str = "the key's password is wrong; see ssl.key.password";
const NO_PASSWORD: &str = "the key is encrypted, and needs ssl.key.password";
const DAMAGED: &str = "the encrypted key is damaged";

const JKS: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.42.2.17.1.1");
const JCEKS: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.42.2.19.1");
/// The two that the Java client reads in PEM.
const MD5_DES: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.5.3");
const SHA1_TRIPLE_DES: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.12.1.3");

/// The JDK's limit. A damaged count would otherwise keep a thread busy for hours.
const MAX_ROUNDS: i32 = 5_000_000;

#[derive(Sequence)]
struct EncryptedKey<'a> {
    scheme: AlgorithmIdentifierRef<'a>,
    data: &'a OctetStringRef,
}

#[derive(Sequence)]
struct Derivation<'a> {
    salt: &'a OctetStringRef,
    rounds: i32,
}

pub(super) fn open_pkcs8(
    bytes: &[u8],
    password: Option<&str>,
) -> Result<PrivateKeyDer<'static>, StoreFault> {
    let EncryptedKey { scheme, data } = EncryptedKey::from_der(bytes).map_err(|_| DAMAGED)?;
    let (password, data) = (password.ok_or(NO_PASSWORD)?, data.as_bytes());
    let derivation = || {
        let found = scheme.parameters.and_then(|it| it.decode_as::<Derivation<'_>>().ok());
        let found = found.filter(|found| (1..=MAX_ROUNDS).contains(&found.rounds));
        found.map(|found| (found.salt.as_bytes(), found.rounds)).ok_or(DAMAGED)
    };
    checked(match scheme.oid {
        JKS => open_jks(data, password),
        JCEKS => {
            let (salt, rounds) = derivation()?;
            let secret = jceks_secret(password, salt.try_into().map_err(|_| DAMAGED)?, rounds);
            cbc::<TdesEde3>(&secret[..24], &secret[24..], data)
        }
        MD5_DES => {
            let (salt, rounds) = derivation()?;
            let secret = md5_rounds(&[password.as_bytes(), salt].concat(), &[], rounds);
            cbc::<Des>(&secret[..8], &secret[8..], data)
        }
        SHA1_TRIPLE_DES => {
            let (salt, rounds) = derivation()?;
            let [key, iv] =
                [(Pkcs12KeyType::EncryptionKey, 24), (Pkcs12KeyType::Iv, 8)].map(|(part, size)| {
                    derive_key_utf8::<Sha1>(password, salt, part, rounds, size).ok()
                });
            key.zip(iv).and_then(|(key, iv)| cbc::<TdesEde3>(&key, &iv, data))
        }
        _ => {
            let key = EncryptedPrivateKeyInfoRef::from_der(bytes).ok();
            let key = key.filter(|key| key.encryption_algorithm.pbes2().is_some());
            let rare = || convertible_key("a PKCS#8 key under a rare cipher", "");
            key.ok_or_else(rare)?.decrypt(password).ok().map(|key| key.as_bytes().to_vec())
        }
    })
}

/// `text` is the cipher's name, a comma, the initialization vector in hex, and the key in base64.
pub(super) fn open_traditional(
    text: &str,
    password: Option<&str>,
) -> Result<PrivateKeyDer<'static>, StoreFault> {
    type Decrypt = fn(&[u8], &[u8], &[u8]) -> Option<Vec<u8>>;
    let (name, rest) = text.split_once(',').filter(|(name, _)| name.len() <= 20).ok_or(DAMAGED)?;
    let (decrypt, key_length, iv_length): (Decrypt, _, _) = match name {
        "DES-EDE3-CBC" => (cbc::<TdesEde3>, 24, 8),
        "AES-128-CBC" => (cbc::<Aes128>, 16, 16),
        "AES-192-CBC" => (cbc::<Aes192>, 24, 16),
        "AES-256-CBC" => (cbc::<Aes256>, 32, 16),
        _ => return Err(convertible_key(&format!("a key under the cipher {name:?}"), "")),
    };
    let (iv, data) = rest.split_at_checked(2 * iv_length).ok_or(DAMAGED)?;
    let iv = &u128::from_str_radix(iv, 16).map_err(|_| DAMAGED)?.to_be_bytes()[16 - iv_length..];
    let data = BASE64_STANDARD.decode(data).map_err(|_| DAMAGED)?;
    // OpenSSL's `EVP_BytesToKey`, salted with the start of that vector.
    let salted = [password.ok_or(NO_PASSWORD)?.as_bytes(), &iv[..8]].concat();
    let key = [md5_rounds(&salted, &[], 1), md5_rounds(&Md5::digest(&salted), &salted, 1)].concat();
    checked(decrypt(&key[..key_length], iv, &data))
}

/// One wrong password in 256 gives bytes whose padding is right.
fn checked(key: Option<Vec<u8>>) -> Result<PrivateKeyDer<'static>, StoreFault> {
    let key = key.filter(|key| AnyRef::from_der(key).is_ok());
    Ok(key.and_then(|key| key.try_into().ok()).ok_or(WRONG_KEY_PASSWORD)?)
}

fn cbc<C: BlockCipherDecrypt + KeyInit>(key: &[u8], iv: &[u8], data: &[u8]) -> Option<Vec<u8>> {
    cbc::Decryptor::<C>::new_from_slices(key, iv).ok()?.decrypt_padded_vec::<Pkcs7>(data).ok()
}

/// Each round digests the result of the last, followed by `suffix`.
fn md5_rounds(start: &[u8], suffix: &[u8], rounds: i32) -> [u8; 16] {
    let round =
        |input: &[u8]| Md5::new().chain_update(input).chain_update(suffix).finalize().into();
    (1..rounds).fold(round(start), |last: [u8; 16], _| round(&last))
}

/// Each half of the salt gives half of the secret, so the JDK sees to it that they differ.
fn jceks_secret(password: &str, mut salt: [u8; 8], rounds: i32) -> Vec<u8> {
    if salt[..4] == salt[4..] {
        salt[..4].reverse();
    }
    salt.chunks(4).flat_map(|half| md5_rounds(half, password.as_bytes(), rounds)).collect()
}

/// A salt, the key masked with a chain of digests, and a digest of the key.
fn open_jks(data: &[u8], password: &str) -> Option<Vec<u8>> {
    let (salt, rest) = data.split_first_chunk::<JKS_DIGEST_LENGTH>()?;
    let (masked, check) = rest.split_last_chunk::<JKS_DIGEST_LENGTH>()?;
    let chain = std::iter::successors(Some(*salt), |link| Some(jks_digest(password, &[link])));
    let mask = chain.skip(1).flatten();
    let key: Vec<u8> = masked.iter().zip(mask).map(|(byte, mask)| byte ^ mask).collect();
    (jks_digest(password, &[&key]) == *check).then_some(key)
}

pub(super) fn jks_digest(password: &str, parts: &[&[u8]]) -> [u8; JKS_DIGEST_LENGTH] {
    let mut hasher = Sha1::new();
    password.encode_utf16().for_each(|unit| hasher.update(unit.to_be_bytes()));
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize().into()
}
