//! Certificates and keys out of a file, whatever its name says that it is.

use std::{fmt, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::contents::{CONVERT_KEY, Contents, StoreFault, Wanted};
#[cfg(feature = "key-stores")]
use super::{jks, protected};
use crate::config::{KeyStore, StoreSource};
use crate::error::{Error, Result};

impl KeyStore {
    /// The certificates in it as DER, for trusting the same CAs elsewhere, such as in the HTTP
    /// client of a token source.
    pub fn certificates(&self) -> Result<Vec<Vec<u8>>> {
        Ok(self.trusted()?.iter().map(|certificate| certificate.to_vec()).collect())
    }

    pub(super) fn trusted(&self) -> Result<Vec<CertificateDer<'static>>> {
        let files = match &self.source {
            StoreSource::File(path) if path.is_dir() => {
                fs::read_dir(path).map_err(|cause| self.error(&cause).with_source(cause))?
            }
            _ => return Ok(self.open(Wanted::Certificates)?.certificates),
        };
        let stores = files.flatten().map(|file| Self::file(file.path()));
        let opened = stores.filter_map(|store| store.open(Wanted::Certificates).ok());
        Ok(opened.flat_map(|contents| contents.certificates).collect())
    }

    /// This store's certificate chain, and the key for it from `keys`.
    pub(super) fn identity(
        &self,
        keys: &Self,
    ) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let Contents { mut certificates, chain_length, .. } = self.open(Wanted::Certificates)?;
        certificates.truncate(chain_length.unwrap_or(usize::MAX));
        let Some(_leaf) = certificates.first() else {
            return Err(self.error("it holds no certificate"));
        };
        let key = keys.open(Wanted::Key)?.key;
        let key = key.ok_or_else(|| keys.error("it holds no private key; see ssl.key.location"))?;
        #[cfg(feature = "key-stores")]
        let key = protected::with_public_half(&key, _leaf).unwrap_or(key);
        Ok((certificates, key))
    }

    pub(super) fn error(&self, fault: impl fmt::Display) -> Error {
        let error = Error::config(match &self.source {
            StoreSource::File(path) => format!("cannot use {}: {fault}", path.display()),
            StoreSource::Bytes(_) => format!("cannot use the given certificates or key: {fault}"),
        });
        self.origin.iter().fold(error, Error::context)
    }

    fn open(&self, wanted: Wanted) -> Result<Contents> {
        let bytes = match &self.source {
            StoreSource::File(path) => {
                &fs::read(path).map_err(|cause| self.error(&cause).with_source(cause))?
            }
            StoreSource::Bytes(bytes) => &bytes.0,
        };
        let contents = match bytes[..] {
            [0xfe, 0xed, 0xfe, 0xed, ..] => jks::read(bytes, self, wanted),
            _ if is_pkcs12(bytes) => protected::read_pkcs12(bytes, self),
            [0x30, 0x81 | 0x82, ..] => Ok(read_der(bytes)),
            _ => self.read_pem(&String::from_utf8_lossy(bytes), wanted),
        };
        contents.map_err(|fault| self.error(fault))
    }

    /// Line breaks do not count, as a properties file turns them into spaces or nothing.
    fn read_pem(&self, text: &str, wanted: Wanted) -> Result<Contents, StoreFault> {
        let text = text.replace(r"\n", "\n");
        if !text.contains("-----BEGIN ") {
            return Err("it is not PEM, DER, JKS or PKCS#12".into());
        }
        let mut contents = Contents::default();
        for section in text.split("-----BEGIN ").skip(1) {
            let (label, body) = section
                .split_once("-----END ")
                .and_then(|(section, _)| section.split_once("-----"))
                .ok_or("a PEM section has no end; does a line lack its backslash?")?;
            let decoded = || {
                let digits: String = body.split_whitespace().collect();
                BASE64_STANDARD.decode(digits).map_err(|_| "a PEM section is not base64")
            };
            if label == "CERTIFICATE" {
                contents.certificates.push(decoded()?.into());
            } else if label.ends_with("PRIVATE KEY") && wanted == Wanted::Key {
                let key = match label {
                    _ if body.contains("Proc-Type") => return Err(CONVERT_KEY.into()),
                    "ENCRYPTED PRIVATE KEY" => protected::decrypt_key(&decoded()?, self)?,
                    _ => decoded()?,
                };
                contents.key.get_or_insert(key.try_into()?);
            }
        }
        Ok(contents)
    }
}

/// A sequence that opens with the version 3. Its length takes one byte, or says how many more.
fn is_pkcs12(bytes: &[u8]) -> bool {
    let [0x30, length, rest @ ..] = bytes else { return false };
    let content = rest.get(usize::from(length.saturating_sub(0x80))..);
    content.is_some_and(|content| content.starts_with(&[2, 1, 3]))
}

fn read_der(bytes: &[u8]) -> Contents {
    match PrivateKeyDer::try_from(bytes) {
        Ok(key) => Contents { key: Some(key.clone_key()), ..Contents::default() },
        Err(_) => Contents { certificates: vec![bytes.to_vec().into()], ..Contents::default() },
    }
}

#[cfg(not(feature = "key-stores"))]
use absent::{self as jks, self as protected};

#[cfg(not(feature = "key-stores"))]
mod absent {
    use super::{Contents, KeyStore, StoreFault, Wanted};

    pub(super) fn read(_: &[u8], _: &KeyStore, _: Wanted) -> Result<Contents, StoreFault> {
        Err("JKS needs the cargo feature key-stores".into())
    }

    pub(super) fn read_pkcs12(_: &[u8], _: &KeyStore) -> Result<Contents, StoreFault> {
        Err("PKCS#12 needs the cargo feature key-stores".into())
    }

    pub(super) fn decrypt_key(_: &[u8], _: &KeyStore) -> Result<Vec<u8>, StoreFault> {
        Err("an encrypted key needs the cargo feature key-stores".into())
    }
}
