//! `ssl.cipher.suites`, which is a list of IANA's names to Java, and OpenSSL's cipher list to librdkafka.

use rustls::SupportedCipherSuite;

use crate::config::Tls;
use crate::error::{Error, Result};

/// Those of the provider's suites that the setting allows, in its order.
pub(super) fn choose(tls: &Tls, all: &[SupportedCipherSuite]) -> Result<Vec<SupportedCipherSuite>> {
    let list = tls.cipher_suites.join(":").to_ascii_uppercase().replace('@', ":@");
    let items = Vec::from_iter(list.split([':', ';', ' ']).filter(|item| !item.is_empty()));
    let refuse = |why| Error::config(format!("klamm cannot honour ssl.cipher.suites, as {why}"));
    let (mut left, mut chosen) = (all.to_vec(), Vec::new());
    for item in &items {
        // Level 2 asks for keys of 2048 bits and for SHA-2, as rustls does.
        if item.strip_prefix("@SECLEVEL=").is_some_and(|level| level > "2") {
            return Err(refuse(format!("it has no {item}")));
        }
        let (sign, words) = item.split_at(usize::from(item.starts_with(['!', '-', '+'])));
        let is_meant = |suite: &mut _| words.split('+').all(|word| has_name(suite, word));
        let taken =
            Vec::from_iter(chosen.extract_if(.., |suite| !sign.is_empty() && is_meant(suite)));
        match sign {
            "!" => left.retain_mut(|suite| !is_meant(suite)),
            "-" => left.extend(taken),
            "+" => chosen.extend(taken),
            _ => chosen.extend(left.extract_if(.., is_meant)),
        }
    }
    // Java's list covers TLS 1.3, and OpenSSL's does not.
    let is_javas = items.iter().all(|item| item.starts_with("TLS_") || item.starts_with("SSL_"));
    if !is_javas && !chosen.iter().any(is_tls_1_3) {
        chosen.splice(..0, left.into_iter().filter(is_tls_1_3));
    }
    let is_enabled = |suite: &&SupportedCipherSuite| tls.versions[usize::from(is_tls_1_3(suite))];
    if chosen.iter().find(is_enabled).is_none() {
        let names = Vec::from_iter(all.iter().filter(is_enabled).map(iana_name));
        return Err(refuse(format!("it has none of them; add one of {}", names.join(", "))));
    }
    Ok(chosen)
}

fn is_tls_1_3(suite: &SupportedCipherSuite) -> bool {
    suite.tls13().is_some()
}

fn iana_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}

/// Whether `word` is the suite's name, or OpenSSL's for a group that it is in. The groups `RSA` and
/// `SHA256` have none of rustls's suites, as they mean the key exchange and the MAC.
fn has_name(suite: &SupportedCipherSuite, word: &str) -> bool {
    let name = iana_name(suite);
    if word == name || is_tls_1_3(suite) {
        return word == name;
    }
    let part = match word {
        "ALL" | "DEFAULT" | "HIGH" | "TLSV1.2" => "TLS_",
        "ECDH" | "ECDHE" | "EECDH" | "KECDHE" | "KEECDH" => "_ECDHE_",
        "AECDSA" | "ECDSA" => "_ECDSA_",
        "ARSA" => "_RSA_",
        "AES" | "FIPS" => "_AES_",
        "AES128" => "_AES_128_",
        "AES256" => "_AES_256_",
        "AESGCM" => "_GCM_",
        "CHACHA20" => "_CHACHA20_",
        _ => {
            let short = name.replace("TLS_", "").replace("WITH_", "").replace("AES_", "AES");
            return word == short.replace("POLY1305_SHA256", "POLY1305").replace('_', "-");
        }
    };
    name.contains(part)
}
