//! What a key store holds, in any format.

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// What is wrong with a store. It never quotes the content.
pub(super) type StoreFault = String;

#[derive(Default)]
pub(super) struct Contents {
    /// What it holds as a trust store.
    pub(super) trusted: Vec<CertificateDer<'static>>,
    /// The chain of each key, where the format says which that is.
    pub(super) chains: Vec<Vec<CertificateDer<'static>>>,
    pub(super) keys: Vec<StoredKey>,
}

impl Contents {
    /// Certificates that are kept apart from their key are one chain.
    pub(super) fn chains(&self) -> Vec<Vec<CertificateDer<'static>>> {
        let all = self.chains.iter().chain(self.chains.is_empty().then_some(&self.trusted));
        all.filter(|chain| !chain.is_empty()).cloned().collect()
    }
}

/// A key is decrypted only when it is needed, as a trust store may hold one whose password nobody gives.
#[cfg_attr(not(feature = "key-stores"), allow(dead_code))]
pub(super) enum StoredKey {
    Plain(PrivateKeyDer<'static>),
    /// PKCS#8's `EncryptedPrivateKeyInfo`, which JKS and JCEKS use too.
    Encrypted(Vec<u8>),
    /// OpenSSL's traditional encryption: the text after `DEK-Info:`, with no white space.
    Traditional(String),
}

/// The fault of a file in a form that klamm does not read.
pub(super) fn convertible(form: &str, command: &str) -> StoreFault {
    format!("it is {form}, which klamm does not read; convert it with `{command}`")
}

/// The same for a key. `options` tell `openssl` how to read it.
pub(super) fn convertible_key(form: &str, options: &str) -> StoreFault {
    let providers = "-provider legacy -provider default";
    convertible(form, &format!("openssl pkey {options}{providers} -aes256 -in OLD -out NEW"))
}
