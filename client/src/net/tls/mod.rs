//! TLS around a socket, by rustls.

mod contents;
#[cfg(feature = "key-stores")]
mod jks;
mod lenient;
#[cfg(feature = "key-stores")]
mod protected;
mod store;

use std::io;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::{AlertDescription, CertificateError, ClientConfig, RootCertStore};
use tokio::net::TcpStream;

use super::socket::Socket;
use crate::config::{Secret, Tls, require};
use crate::error::{Error, ErrorKind, Result};
use lenient::Lenient;

pub(super) struct Connector(tokio_rustls::TlsConnector);

impl Connector {
    /// Reads the stores, so that a bad one is an error before any connection.
    pub(super) fn new(tls: &Tls) -> Result<Self> {
        let config = match &tls.ready_made {
            Some(Secret(config)) => {
                require(tls.adds_nothing(), "no TLS setting can be added to Tls::from_rustls")?;
                config.clone()
            }
            None => Arc::new(configure(tls)?),
        };
        Ok(Self(config.into()))
    }

    pub(super) async fn connect(&self, host: &str, socket: TcpStream) -> Result<Box<dyn Socket>> {
        let name = ServerName::try_from(host.to_owned())
            .map_err(|_| Error::config(format!("no certificate can be for the host {host:?}")))?;
        let error = match self.0.connect(name, socket).await {
            Ok(stream) => return Ok(Box::new(stream)),
            Err(error) => error,
        };
        let failure = refusal(&error).unwrap_or_else(|| {
            let kind = cause(&error).map_or(ErrorKind::Connection, |_| ErrorKind::Authentication);
            let error = Error::new(kind, format!("the TLS handshake failed: {error}"));
            error.hint("does this port speak TLS, as security.protocol says?")
        });
        Err(failure.with_source(error))
    }
}

/// The error for one side's refusal of the other. Under TLS 1.3 a client only hears that its
/// certificate is refused when it first reads.
pub(super) fn refusal(error: &io::Error) -> Option<Error> {
    use AlertDescription as Alert;
    let problem = match cause(error)? {
        rustls::Error::InvalidCertificate(fault) => {
            format!("the broker's certificate {}", describe(fault))
        }
        rustls::Error::AlertReceived(
            alert @ (Alert::BadCertificate
            | Alert::CertificateExpired
            | Alert::CertificateRequired
            | Alert::CertificateRevoked
            | Alert::CertificateUnknown
            | Alert::UnknownCA
            | Alert::UnsupportedCertificate),
        ) => format!(
            "the broker wants a client certificate that it trusts ({alert:?}); \
             see ssl.keystore.location"
        ),
        rustls::Error::AlertReceived(
            alert @ (Alert::HandshakeFailure | Alert::ProtocolVersion),
        ) => {
            format!(
                "the broker refuses the TLS handshake ({alert:?}); it may want a client \
                 certificate, or another TLS version or cipher suite"
            )
        }
        _ => return None,
    };
    Some(Error::new(ErrorKind::Authentication, problem))
}

fn cause(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

fn describe(fault: &CertificateError) -> String {
    use CertificateError as C;
    match fault {
        C::UnknownIssuer => "is signed by an unknown CA; give that CA in ssl.truststore.location \
            or ssl.ca.location"
            .to_owned(),
        C::Expired | C::ExpiredContext { .. } => format!("has expired ({fault})"),
        C::NotValidForName | C::NotValidForNameContext { .. } => {
            format!("is for another host name ({fault}); only subject alternative names count")
        }
        _ => format!("is invalid: {fault}"),
    }
}

fn configure(tls: &Tls) -> Result<ClientConfig> {
    let provider = provider(tls)?;
    let algorithms = provider.signature_verification_algorithms;
    let versions = [&rustls::version::TLS12, &rustls::version::TLS13].into_iter().zip(tls.versions);
    let versions: Vec<_> = versions.filter_map(|(version, on)| on.then_some(version)).collect();
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(&versions)
        .map_err(|error| Error::config(format!("ssl.enabled.protocols: {error}")))?;
    let builder = if tls.checks_certificate && tls.checks_host_name {
        builder.with_root_certificates(roots(tls)?)
    } else {
        let roots = tls.checks_certificate.then(|| roots(tls)).transpose()?;
        let verifier = Arc::new(Lenient { roots, algorithms });
        builder.dangerous().with_custom_certificate_verifier(verifier)
    };
    let Some(certificate) = &tls.certificate else {
        return match &tls.key {
            Some(key) => Err(key.error("it needs a certificate; see ssl.certificate.location")),
            None => Ok(builder.with_no_client_auth()),
        };
    };
    let (chain, key) = certificate.identity(tls.key.as_ref().unwrap_or(certificate))?;
    builder.with_client_auth_cert(chain, key).map_err(|error| {
        let problem = format!("the certificate cannot be used with its key: {error}");
        certificate.error(problem).with_source(error)
    })
}

fn provider(tls: &Tls) -> Result<CryptoProvider> {
    let chosen = tls.provider.as_ref().or(CryptoProvider::get_default());
    let chosen = chosen.map(|provider| CryptoProvider::clone(provider));
    #[cfg(feature = "ring")]
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but builds with any C compiler"
    )]
    let chosen = chosen.or_else(|| Some(rustls::crypto::ring::default_provider()));
    let mut provider = chosen.ok_or_else(|| {
        Error::config("TLS needs the cargo feature ring, or a provider in Tls::crypto_provider")
    })?;
    if !tls.cipher_suites.is_empty() {
        provider.cipher_suites.retain(|suite| {
            let name = suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_");
            tls.cipher_suites.iter().any(|listed| listed.eq_ignore_ascii_case(&name))
        });
        require(
            !provider.cipher_suites.is_empty(),
            "klamm cannot honour ssl.cipher.suites; list IANA names such as TLS_AES_256_GCM_SHA384",
        )?;
    }
    Ok(provider)
}

fn roots(tls: &Tls) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for store in &tls.roots {
        let (usable, _) = roots.add_parsable_certificates(store.trusted()?);
        if usable == 0 {
            return Err(store.error("it holds no usable certificate"));
        }
    }
    if tls.roots.is_empty() {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    require(!roots.is_empty(), "this system has no root certificates; set ssl.ca.location")?;
    Ok(roots)
}
