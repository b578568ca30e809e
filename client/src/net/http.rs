//! The one HTTP client, for the services beside Kafka: token endpoints and AWS. All of it blocks.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::http::{Request, Response};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::tls;
use crate::config::{ClientConfig, KeyStore, Tls};
use crate::error::Result;

/// It follows no redirect, which would take a secret elsewhere, and takes any status for an answer.
#[derive(Debug, Clone)]
pub(crate) struct HttpClient {
    agent: Agent,
    timeout: Duration,
}

impl HttpClient {
    /// Trusts `roots`, or else the system's. Of the brokers' TLS settings only the provider counts.
    pub(crate) fn new(config: &ClientConfig, roots: Option<&KeyStore>) -> Result<Self> {
        let mut plain = Tls::new();
        plain.provider = config.tls.as_ref().and_then(|tls| tls.provider.clone());
        let system = || rustls_native_certs::load_native_certs().certs.into_iter();
        let roots = match roots {
            Some(store) => store.certificates()?,
            None => system().map(|root| root.to_vec()).collect(),
        };
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(tls::provider(&plain)?))
            .root_certs(RootCerts::from(
                roots.iter().map(|it| Certificate::from_der(it).to_owned()),
            ));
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
