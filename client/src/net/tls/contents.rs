//! What a key store holds, in any format.

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub(super) const CONVERT_KEY: &str = "klamm cannot decrypt this kind of key; \
    convert it with: openssl pkcs8 -topk8 -v2 aes-256-cbc -in OLD -out NEW";

/// What is wrong with a store. It never quotes the content.
pub(super) type StoreFault = String;

#[derive(Default)]
pub(super) struct Contents {
    /// Every certificate. If there is a key, its chain comes first.
    pub(super) certificates: Vec<CertificateDer<'static>>,
    /// How many of them that chain has, if the format says so.
    pub(super) chain_length: Option<usize>,
    pub(super) key: Option<PrivateKeyDer<'static>>,
}

/// A store of CAs may hold a key too, whose password nobody gives.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Certificates,
    Key,
}
