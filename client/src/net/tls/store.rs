//! A store's bytes as they are on disk now, and what they hold, whatever the file's name says.

use std::sync::Arc;
use std::{fmt, fs};

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::contents::{Contents, StoreFault, StoredKey, convertible_key};
use super::pem;
#[cfg(feature = "key-stores")]
use super::{encrypted, jks, pkcs12};
use crate::config::{KeyStore, Rotating, StoreSource};
use crate::error::{Error, Result};

impl KeyStore {
    /// The certificates in it as DER, for trusting the same CAs elsewhere, such as in the HTTP
    /// client of a token source.
    pub fn certificates(&self) -> Result<Vec<Vec<u8>>> {
        Ok(Snapshot::take(self)?.trusted()?.iter().map(|it| it.to_vec()).collect())
    }

    pub(super) fn error(&self, fault: impl fmt::Display) -> Error {
        let error = Error::config(match &self.source {
            StoreSource::File(path) => format!("cannot use {}: {fault}", path.display()),
            _ => format!("cannot use the given certificates or key: {fault}"),
        });
        self.origin.iter().fold(error, Error::context)
    }
}

type Opener<T> = Box<dyn Fn(&[Snapshot]) -> Result<T> + Send>;

/// What some stores held when they last made sense together. Files are replaced one by one and
/// written bit by bit, so stores that make none are no reason to stop a client that works.
pub(super) struct Reloading<T> {
    seen: Vec<Snapshot>,
    open: Opener<T>,
    value: Arc<T>,
}

impl<T> Reloading<T> {
    pub(super) fn new<'a>(
        stores: impl IntoIterator<Item = &'a KeyStore>,
        open: impl Fn(&[Snapshot]) -> Result<T> + Send + 'static,
    ) -> Result<Self> {
        let seen = stores.into_iter().map(Snapshot::take).collect::<Result<Vec<_>>>()?;
        Ok(Self { value: Arc::new(open(&seen)?), seen, open: Box::new(open) })
    }

    pub(super) fn value(&self) -> Arc<T> {
        self.value.clone()
    }

    /// Tells whether there is a new value. It compares the bytes, as a file's time and size can
    /// stay the same, and reading is cheap beside a handshake.
    pub(super) fn reload(&mut self) -> bool {
        let mut attempt = || {
            let now = self.seen.iter().map(Snapshot::take_again).collect::<Result<Vec<_>>>()?;
            if now == self.seen {
                return Ok(false);
            }
            self.seen = now;
            self.value = Arc::new((self.open)(&self.seen)?);
            tracing::info!("new connections use the certificates or keys that have changed");
            Ok(true)
        };
        attempt().unwrap_or_else(|error: Error| {
            tracing::warn!("{error}; what was last read stays in use");
            false
        })
    }
}

/// A store at one moment.
pub(super) struct Snapshot {
    store: KeyStore,
    bytes: StoreBytes,
    password: Option<String>,
    key_password: Option<String>,
}

#[derive(Clone, PartialEq)]
enum StoreBytes {
    File(Vec<u8>),
    Folder(Vec<Vec<u8>>),
}

impl PartialEq for Snapshot {
    fn eq(&self, other: &Self) -> bool {
        (&self.bytes, &self.password, &self.key_password)
            == (&other.bytes, &other.password, &other.key_password)
    }
}

impl Snapshot {
    fn take(store: &KeyStore) -> Result<Self> {
        let bytes = match &store.source {
            StoreSource::File(path) if path.is_dir() => fs::read_dir(path).map(|entries| {
                let files = entries.flatten().map(|it| it.path()).filter(|path| path.is_file());
                StoreBytes::Folder(files.flat_map(fs::read).collect())
            }),
            StoreSource::File(path) => fs::read(path).map(StoreBytes::File),
            StoreSource::Bytes(bytes) => Ok(StoreBytes::File(bytes.0.clone())),
            StoreSource::Text(text) => Ok(StoreBytes::File(text.read().into())),
        };
        Ok(Self::of(store, bytes.map_err(|cause| store.error(&cause).with_source(cause))?))
    }

    fn take_again(&self) -> Result<Self> {
        match &self.store.source {
            // A pipe, such as a shell's `<(...)`, gives its bytes once.
            StoreSource::File(path)
                if path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()) =>
            {
                Ok(Self::of(&self.store, self.bytes.clone()))
            }
            _ => Self::take(&self.store),
        }
    }

    fn of(store: &KeyStore, bytes: StoreBytes) -> Self {
        let [password, key_password] =
            [&store.password, &store.key_password].map(|it| it.as_ref().map(Rotating::read));
        Self { store: store.clone(), bytes, password, key_password }
    }

    pub(super) fn error(&self, fault: impl fmt::Display) -> Error {
        self.store.error(fault)
    }

    pub(super) fn trusted(&self) -> Result<Vec<CertificateDer<'static>>> {
        let StoreBytes::Folder(files) = &self.bytes else { return Ok(self.open()?.trusted) };
        Ok(files.iter().flat_map(|file| read(file, None, None)).flat_map(|it| it.trusted).collect())
    }

    pub(super) fn open(&self) -> Result<Contents> {
        let contents = match &self.bytes {
            StoreBytes::File(bytes) => {
                read(bytes, self.password.as_deref(), self.key_password.as_deref())
            }
            StoreBytes::Folder(_) => Err("it is a folder, which only a trust store can be".into()),
        };
        contents.map_err(|fault| self.error(fault))
    }

    pub(super) fn decrypt(&self, key: StoredKey) -> Result<PrivateKeyDer<'static>> {
        let password = self.key_password.as_deref().or(self.password.as_deref());
        let key = match key {
            StoredKey::Plain(key) => Ok(key),
            StoredKey::Encrypted(bytes) => encrypted::open_pkcs8(&bytes, password),
            StoredKey::Traditional(text) => encrypted::open_traditional(&text, password),
        };
        key.map_err(|fault| self.error(fault))
    }
}

fn read(
    bytes: &[u8],
    password: Option<&str>,
    key_password: Option<&str>,
) -> Result<Contents, StoreFault> {
    match bytes {
        [] => Err("it is empty".into()),
        [0xfe, 0xed, 0xfe, 0xed, ..] | [0xce, 0xce, 0xce, 0xce, ..] => jks::read(bytes, password),
        _ if is_pkcs12(bytes) => pkcs12::read(bytes, password.or(key_password)),
        [0x1e, 0xf1, 0xb5, 0xb0, ..] => Err(convertible_key("a PVK key", "-inform PVK ")),
        [7, 2, 0, 0, ..] => Err(convertible_key("an MSBLOB key", "-inform MSBLOB ")),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err("it is UTF-16 text; save it as UTF-8".into()),
        _ => match String::from_utf8_lossy(bytes) {
            text if text.contains(pem::BEGIN) => pem::read(&text),
            _ => pem::read_der(bytes),
        },
    }
}

/// A sequence that opens with the version 3. Its length takes one byte, or says how many more.
fn is_pkcs12(bytes: &[u8]) -> bool {
    let [0x30, length, rest @ ..] = bytes else { return false };
    let content = rest.get(usize::from(length.saturating_sub(0x80))..);
    content.is_some_and(|content| content.starts_with(&[2, 1, 3]))
}

#[cfg(not(feature = "key-stores"))]
use absent::{self as encrypted, self as jks, self as pkcs12};

#[cfg(not(feature = "key-stores"))]
mod absent {
    pub(super) use {read as open_pkcs8, read as open_traditional};

    pub(super) fn read<T>(_: impl Sized, _: Option<&str>) -> Result<T, String> {
        Err("JKS, JCEKS, PKCS#12 and encrypted keys need the cargo feature key-stores".into())
    }
}
