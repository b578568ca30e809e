//! PKCS#12 stores.

use p12_keystore::error::Error as Pkcs12Error;
use p12_keystore::{CertificateBag, Pkcs12Archive};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::contents::{Contents, StoreFault, StoredKey, convertible};
use super::encrypted::WRONG_STORE_PASSWORD;

pub(super) fn read(bytes: &[u8], password: Option<&str>) -> Result<Contents, StoreFault> {
    let archive = Pkcs12Archive::from_pkcs12(bytes, password.unwrap_or_default());
    let Pkcs12Archive { keys, certs: bags, .. } = archive.map_err(|error| match error {
        Pkcs12Error::MacError(_) if password.is_none() => {
            "the store needs its password; see ssl.keystore.password or ssl.truststore.password"
                .into()
        }
        Pkcs12Error::MacError(_) => WRONG_STORE_PASSWORD.into(),
        other => convertible(
            &format!("a damaged PKCS#12 store, or one of a rare kind ({other})"),
            "openssl pkcs12 -legacy -in OLD -out NEW",
        ),
    })?;
    let der = |bag: &CertificateBag| CertificateDer::from(bag.cert.as_der().to_vec());
    let mut contents = Contents { trusted: bags.iter().map(der).collect(), ..Contents::default() };
    for key in keys {
        let (mut others, mut chain) = (Vec::from_iter(&bags), Vec::new());
        let id = key.local_key_id.as_ref().map(|id| &id.0);
        let mut next = others.iter().position(|bag| bag.local_key_id.as_ref() == id);
        while let Some(index) = next {
            let link = others.remove(index);
            let issuer = Some(link.cert.issuer()).filter(|issuer| *issuer != link.cert.subject());
            next = others.iter().position(|bag| Some(bag.cert.subject()) == issuer);
            chain.push(der(link));
        }
        contents.chains.extend(Some(chain).filter(|chain| !chain.is_empty()));
        contents
            .keys
            .push(StoredKey::Plain(PrivateKeyDer::Pkcs8(key.key.as_der().to_vec().into())));
    }
    Ok(contents)
}
