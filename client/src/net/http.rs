//! The one HTTP client, for the services beside Kafka: token endpoints, AWS and Schema Registries.
//! All of it blocks.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::http::{Request, Response};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use super::tls;
use crate::config::{ClientConfig, KeyStore, Tls};
use crate::error::{Error, Result};

/// It follows no redirect, which would take a secret elsewhere, and takes any status for an answer.
#[derive(Debug, Clone)]
pub(crate) struct HttpClient {
    agent: Agent,
    timeout: Duration,
}

impl HttpClient {
    /// Trusts `roots`, or else the system's. Of the brokers' TLS settings only the provider counts.
    pub(crate) fn new(config: &ClientConfig, roots: Option<&KeyStore>) -> Result<Self> {
        Self::with_tls(config, Some(&Tls { roots: Vec::from_iter(roots.cloned()), ..Tls::new() }))
    }

    /// Takes the roots and the client's certificate from `own`, and whether to check the server's at all.
    pub(crate) fn with_tls(config: &ClientConfig, own: Option<&Tls>) -> Result<Self> {
        let mut settings = own.cloned().unwrap_or_default();
        settings.provider = config.tls.as_ref().and_then(|tls| tls.provider.clone());
        let mut roots = Vec::new();
        for store in &settings.roots {
            roots.extend(store.certificates()?);
        }
        if own.is_some() && roots.is_empty() {
            roots.extend(
                rustls_native_certs::load_native_certs().certs.iter().map(|it| it.to_vec()),
            );
        }
        let (provider, certificate) =
            (tls::provider(&settings)?, |der: &[u8]| Certificate::from_der(der).to_owned());
        let identity = tls::chain_and_key(&settings, provider.key_provider)?.map(|(chain, key)| {
            let key =
                PrivateKey::from_pem(key.as_bytes()).map_err(|it| Error::config(it.to_string()))?;
            Ok::<_, Error>(ClientCert::new_with_certs(
                &Vec::from_iter(chain.iter().map(|it| certificate(it))),
                key,
            ))
        });
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .root_certs(RootCerts::from(roots.iter().map(|it| certificate(it))))
            .client_cert(identity.transpose()?)
            .disable_verification(!settings.checks_certificate);
        let agent = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .max_redirects(0);
        // A silent server is then named, before the connection that waits for it is given up.
        Ok(Self { agent: agent.build().into(), timeout: config.connect_timeout / 8 * 7 })
    }

    /// The same client, which waits no longer than this for a whole answer.
    #[cfg(feature = "aws")]
    pub(crate) fn within(&self, timeout: Duration) -> Self {
        Self { agent: self.agent.clone(), timeout: timeout.min(self.timeout) }
    }

    pub(crate) fn send(&self, request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>, ureq::Error> {
        let is_direct = request.uri().host().is_some_and(is_beyond_proxies);
        let request = self.agent.configure_request(request).timeout_global(Some(self.timeout));
        let request = if is_direct { request.proxy(None) } else { request };
        let (head, mut body) = self.agent.run(request.build())?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?))
    }
}

/// Through the proxy that the environment names, these addresses would be another machine's.
fn is_beyond_proxies(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => address.is_loopback() || address.is_link_local(),
        Ok(IpAddr::V6(address)) => address.is_loopback() || address.is_unique_local(),
        Err(_) => host == "localhost",
    }
}
