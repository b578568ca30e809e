//! Whom a client trusts, and what it shows of itself.

use std::path::PathBuf;
#[cfg(feature = "tls")]
use std::sync::Arc;

use super::rotating::Rotating;
use super::secret::Secret;

/// The settings for [`ClientBuilder::tls`](crate::ClientBuilder::tls). Connecting with them needs
/// the cargo feature `ring`, or `tls` and a provider of your own.
///
/// ```
/// use klamm::{KeyStore, Tls};
///
/// let tls = Tls::new()
///     .trust(KeyStore::file("ca.pem"))
///     .client_certificate(KeyStore::file("client.p12").password("changeit"));
/// ```
///
/// A broker is trusted if a trusted CA issued its certificate, or if that exact certificate is trusted.
/// Only a CA can vouch for another certificate. The broker's certificate may be of X.509 version 1, and
/// may call itself a CA.
///
/// The certificate must name the host. If it has no host name among its subject alternative names, its
/// last common name counts, as in Java. An IP address counts only as an alternative name.
///
/// A certificate is refused if it has expired, has a bad signature, or has an extended key usage
/// without `serverAuth`. Unlike Java, klamm checks the dates and the usage even of a certificate that
/// is itself in the trust store.
#[derive(Debug, Clone)]
#[must_use]
#[doc(alias = "SSL")]
pub struct Tls {
    pub(crate) roots: Vec<KeyStore>,
    pub(crate) certificate: Option<KeyStore>,
    pub(crate) key: Option<KeyStore>,
    pub(crate) checks_host_name: bool,
    pub(crate) checks_certificate: bool,
    /// Whether TLS 1.2 is offered, and 1.3.
    pub(crate) versions: [bool; 2],
    /// If empty, all of the provider's.
    pub(crate) cipher_suites: Vec<String>,
    #[cfg(feature = "tls")]
    pub(crate) provider: Option<Arc<rustls::crypto::CryptoProvider>>,
    #[cfg(feature = "tls")]
    pub(crate) ready_made: Option<Secret<Arc<rustls::ClientConfig>>>,
}

impl Default for Tls {
    fn default() -> Self {
        Self::new()
    }
}

impl Tls {
    /// Trusts the system's roots, checks host names, and shows no certificate.
    pub fn new() -> Self {
        Self {
            roots: Vec::new(),
            certificate: None,
            key: None,
            checks_host_name: true,
            checks_certificate: true,
            versions: [true; 2],
            cipher_suites: Vec::new(),
            #[cfg(feature = "tls")]
            provider: None,
            #[cfg(feature = "tls")]
            ready_made: None,
        }
    }

    /// Leaves everything to a rustls configuration. No other setting can be added to it.
    #[cfg(feature = "tls")]
    pub fn from_rustls(config: impl Into<Arc<rustls::ClientConfig>>) -> Self {
        Self { ready_made: Some(Secret(config.into())), ..Self::new() }
    }

    /// Trusts these CAs in place of the system's (`ssl.truststore.location`). A broker's own
    /// certificate among them is trusted as itself. Each call adds more.
    pub fn trust(mut self, authorities: KeyStore) -> Self {
        self.roots.push(authorities);
        self
    }

    /// The certificate chain to show, and its key unless [`client_key`](Self::client_key) has that
    /// (`ssl.keystore.location`).
    pub fn client_certificate(mut self, store: KeyStore) -> Self {
        self.certificate = Some(store);
        self
    }

    /// The key of the client certificate, if it is kept apart (`ssl.key.location`).
    pub fn client_key(mut self, store: KeyStore) -> Self {
        self.key = Some(store);
        self
    }

    /// Whether a broker's certificate must name its host (`ssl.endpoint.identification.algorithm`).
    /// Default: yes. If not, whoever has any certificate from a trusted CA can pose as a broker.
    pub fn check_host_name(mut self, check: bool) -> Self {
        self.checks_host_name = check;
        self
    }

    /// The cryptography to use. Default: the process's default provider if one is installed, or else
    /// `ring` if that feature is on.
    ///
    /// To `ring`, klamm adds P-521 and ECDSA with SHA-512 from RustCrypto's crates. rustls marks `ring`
    /// as deprecated because it has no post-quantum key exchange, so use another provider if you need
    /// that.
    #[cfg(feature = "tls")]
    pub fn crypto_provider(
        mut self,
        provider: impl Into<Arc<rustls::crypto::CryptoProvider>>,
    ) -> Self {
        self.provider = Some(provider.into());
        self
    }

    #[cfg(feature = "tls")]
    pub(crate) fn adds_nothing(&self) -> bool {
        let has_stores = !self.roots.is_empty() || self.certificate.is_some() || self.key.is_some();
        let narrows = self.versions != [true; 2] || !self.cipher_suites.is_empty();
        let relaxes = !self.checks_host_name || !self.checks_certificate;
        !(has_stores || narrows || relaxes || self.provider.is_some())
    }
}

/// Certificates, keys, or both: PEM, DER, JKS, JCEKS or PKCS#12, told apart by content. The last three
/// and encrypted keys need the cargo feature `key-stores`.
///
/// A file is read when the client is built, and again before each new connection, so it can be replaced
/// while the client runs. While it cannot be used, what was last read from it stays in use.
///
/// A pipe and the system's roots are read only once.
///
/// | Form | What opens | What must be converted, as the error explains |
/// |---|---|---|
/// | Certificates | PEM, DER, and OpenSSL's `TRUSTED CERTIFICATE`, whose trust marks are honoured | PKCS#7 |
/// | Keys | PKCS#8, PKCS#1 and SEC1, in PEM or DER | PVK, MSBLOB |
/// | Encrypted keys | AES and triple DES, in PKCS#8 or OpenSSL's traditional form; `PBE-SHA1-3DES` and `PBE-MD5-DES` | Other ciphers, such as RC4 and Camellia |
/// | PKCS#12 | The present and the legacy algorithms of `keytool` and `openssl` | Other ciphers, and an MD5 checksum |
/// | JKS, JCEKS | Keys and certificates. A trust store opens without its password. | JCEKS with a secret key in it |
///
/// If a store has several keys, the client prefers one from a CA that the broker names, and then one
/// that has not expired.
#[derive(Debug, Clone)]
#[must_use]
#[doc(alias = "TrustStore")]
pub struct KeyStore {
    pub(crate) source: StoreSource,
    pub(crate) password: Option<Rotating>,
    pub(crate) key_password: Option<Rotating>,
    /// The line and the key that named it.
    pub(crate) origin: Option<String>,
}

#[derive(Debug, Clone)]
pub(crate) enum StoreSource {
    File(PathBuf),
    Bytes(Secret<Vec<u8>>),
    /// PEM in a setting, which a config provider may take from a file.
    Text(Rotating),
}

impl KeyStore {
    /// A file, or a folder of certificate files.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::new(StoreSource::File(path.into()))
    }

    /// What such a file would hold.
    pub fn bytes(content: impl Into<Vec<u8>>) -> Self {
        Self::new(StoreSource::Bytes(Secret(content.into())))
    }

    /// The password of the store, and of the key in it.
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.password = Some(password.into().into());
        self
    }

    /// The password of the key, if it differs from the store's.
    pub fn key_password(mut self, password: impl Into<String>) -> Self {
        self.key_password = Some(password.into().into());
        self
    }

    pub(super) fn new(source: StoreSource) -> Self {
        Self { source, password: None, key_password: None, origin: None }
    }
}
