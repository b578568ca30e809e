//! TLS around a socket, by rustls.

mod certificate;
mod cipher_suites;
mod contents;
#[cfg(feature = "ring")]
mod curves;
#[cfg(feature = "key-stores")]
mod encrypted;
mod identity;
#[cfg(feature = "key-stores")]
mod jks;
mod pem;
#[cfg(feature = "key-stores")]
mod pkcs12;
mod refusal;
mod store;
mod verifier;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ConfigBuilder, WantsVerifier};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio_rustls::TlsConnector;

use super::socket::Socket;
use crate::config::{Secret, Tls, require};
use crate::error::{Error, Result};
use crate::task::offload;
use identity::Identity;
pub(super) use refusal::refusal;
use store::Reloading;
use verifier::Verifier;

pub(super) enum Connector {
    ReadyMade(Arc<ClientConfig>),
    /// Connections take turns, so that a changed store is decrypted once.
    FromStores(Arc<Mutex<TlsContext>>),
}

impl Connector {
    /// Reads the stores, so that a bad one is an error before any connection.
    pub(super) fn new(tls: &Tls) -> Result<Self> {
        let Some(Secret(config)) = &tls.ready_made else {
            return Ok(Self::FromStores(Arc::new(TlsContext::new(tls)?.into())));
        };
        require(tls.adds_nothing(), "no TLS setting can be added to Tls::from_rustls")?;
        Ok(Self::ReadyMade(config.clone()))
    }

    pub(super) async fn connect(&self, host: &str, socket: TcpStream) -> Result<Box<dyn Socket>> {
        let name = ServerName::try_from(host.to_owned())
            .map_err(|_| Error::config(format!("no certificate can be for the host {host:?}")))?;
        let config = match self {
            Self::ReadyMade(config) => config.clone(),
            Self::FromStores(context) => {
                let mut context = context.clone().lock_owned().await;
                offload(move || context.current()).await
            }
        };
        let stream = TlsConnector::from(config).connect(name, socket).await;
        Ok(Box::new(stream.map_err(refusal::failed_handshake)?))
    }
}

/// The configuration of rustls, which follows the stores as they change.
pub(super) struct TlsContext {
    builder: ConfigBuilder<ClientConfig, WantsVerifier>,
    verifier: Reloading<Verifier>,
    identity: Reloading<Identity>,
    config: Option<Arc<ClientConfig>>,
}

impl TlsContext {
    fn new(tls: &Tls) -> Result<Self> {
        let provider = Arc::new(provider(tls)?);
        let (algorithms, keys) =
            (provider.signature_verification_algorithms, provider.key_provider);
        let versions = [&rustls::version::TLS12, &rustls::version::TLS13].into_iter();
        let versions = versions.zip(tls.versions).filter_map(|(version, on)| on.then_some(version));
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&Vec::from_iter(versions))
            .map_err(|error| Error::config(format!("ssl.enabled.protocols: {error}")))?;

        let checks_name = tls.checks_host_name;
        let verifier = match tls.checks_certificate {
            true => {
                Reloading::new(&tls.roots, move |it| Verifier::new(it, checks_name, algorithms))
            }
            false => Reloading::new([], move |_| Ok(Verifier::trusting_all(algorithms))),
        }?;
        if let (None, Some(key)) = (&tls.certificate, &tls.key) {
            return Err(key.error("it needs a certificate; see ssl.certificate.location"));
        }
        let stores = tls.certificate.iter().chain(&tls.key);
        let identity = Reloading::new(stores, move |stores| Identity::new(stores, keys))?;
        Ok(Self { builder, verifier, identity, config: None })
    }

    /// Blocks, to read the stores. A new configuration has no sessions to resume, which would go on
    /// with the old certificates.
    fn current(&mut self) -> Arc<ClientConfig> {
        if self.verifier.reload() | self.identity.reload() {
            self.config = None;
        }
        let configure = || {
            let builder = self.builder.clone().dangerous();
            let builder = builder.with_custom_certificate_verifier(self.verifier.value());
            Arc::new(builder.with_client_cert_resolver(self.identity.value()))
        };
        self.config.get_or_insert_with(configure).clone()
    }
}

/// The client's certificate as it is now, and its key in PEM.
#[cfg(feature = "oidc")]
pub(super) fn chain_and_key(
    tls: &Tls,
    keys: &'static dyn rustls::crypto::KeyProvider,
) -> Result<Option<(Vec<rustls::pki_types::CertificateDer<'static>>, String)>> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use rustls::pki_types::PrivateKeyDer;

    let stores = tls.certificate.iter().chain(&tls.key);
    let identity = Reloading::new(stores, move |stores| Identity::new(stores, keys))?.value();
    Ok(identity.0.first().map(|(certified, key)| {
        let label = match key {
            PrivateKeyDer::Pkcs1(_) => "RSA PRIVATE KEY",
            PrivateKeyDer::Sec1(_) => "EC PRIVATE KEY",
            _ => "PRIVATE KEY",
        };
        let key = BASE64_STANDARD.encode(key.secret_der());
        (certified.cert.clone(), format!("-----BEGIN {label}-----\n{key}\n-----END {label}-----\n"))
    }))
}

pub(super) fn provider(tls: &Tls) -> Result<CryptoProvider> {
    let chosen = tls.provider.as_ref().or(CryptoProvider::get_default());
    let chosen = chosen.map(|provider| CryptoProvider::clone(provider));
    #[cfg(feature = "ring")]
    let chosen = chosen.or_else(|| Some(curves::ring_with_all_curves()));
    let mut provider = chosen.ok_or_else(|| {
        Error::config("TLS needs the cargo feature ring, or a provider in Tls::crypto_provider")
    })?;
    if !tls.cipher_suites.is_empty() {
        provider.cipher_suites = cipher_suites::choose(tls, &provider.cipher_suites)?;
    }
    Ok(provider)
}
