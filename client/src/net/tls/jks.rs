//! Java's own store formats, JKS and JCEKS. The crate for them cannot open a trust store without its
//! password, as Java does, and allocates whatever a damaged file asks for.

use rustls::pki_types::CertificateDer;

use super::contents::{Contents, StoreFault, StoredKey, convertible};
use super::encrypted::{JKS_DIGEST_LENGTH, WRONG_STORE_PASSWORD, jks_digest};

const DAMAGED: &str = "it is a damaged JKS or JCEKS store";
/// The JDK mixes these words into a store's digest.
const WHITENER: &[u8] = b"Mighty Aphrodite";

pub(super) fn read(bytes: &[u8], password: Option<&str>) -> Result<Contents, StoreFault> {
    let (body, check) = bytes.split_last_chunk::<JKS_DIGEST_LENGTH>().ok_or(DAMAGED)?;
    if password.is_some_and(|password| jks_digest(password, &[WHITENER, body]) != *check) {
        return Err(WRONG_STORE_PASSWORD.into());
    }
    read_entries(&mut JksReader(body)).unwrap_or_else(|| Err(DAMAGED.into()))
}

fn read_entries(input: &mut JksReader<'_>) -> Option<Result<Contents, StoreFault>> {
    let mut contents = Contents::default();
    let (_magic, _version) = (input.take(4)?, input.number(4).filter(|version| *version == 2)?);
    for _ in 0..input.number(4)? {
        let (kind, _alias, _created) = (input.number(4)?, input.sized(2)?, input.take(8)?);
        match kind {
            1 => {
                contents.keys.push(StoredKey::Encrypted(input.sized(4)?.to_vec()));
                let chain = (0..input.number(4)?).map(|_| input.certificate());
                let chain: Vec<_> = chain.collect::<Option<_>>()?;
                contents.trusted.extend(chain.clone());
                contents.chains.push(chain);
            }
            2 => contents.trusted.push(input.certificate()?),
            // A serialized Java object, whose length nothing gives.
            3 => {
                let command = "keytool -importkeystore -srckeystore OLD -srcstoretype JCEKS \
                    -destkeystore NEW -deststoretype PKCS12";
                return Some(Err(convertible("a JCEKS store with a secret key", command)));
            }
            _ => return None,
        }
    }
    Some(Ok(contents))
}

struct JksReader<'a>(&'a [u8]);

impl<'a> JksReader<'a> {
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
