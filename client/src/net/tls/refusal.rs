//! Why one side refused the other, and what mends it.

use std::sync::Arc;
use std::{fmt, io};

use der::asn1::Any;
use rustls::pki_types::{ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::{AlertDescription, CertificateError, OtherError};

use super::certificate::Certificate;
use crate::error::{Error, ErrorKind};

const NEW_KEY: &str = "openssl req -x509 -newkey rsa:2048 -nodes";

/// The command that has a CA issue a certificate for a new key, of a kind that every client takes.
pub(super) fn reissue(subject: &str) -> String {
    format!(
        "`{NEW_KEY} -days 365 -subj {subject} -addext basicConstraints=CA:FALSE \
         -CA CA.pem -CAkey CA.key -keyout NEW.key -out NEW.pem`"
    )
}

pub(super) fn failed_handshake(error: io::Error) -> Error {
    let failure = refusal(&error).unwrap_or_else(|| {
        let kind = cause(&error).map_or(ErrorKind::Connection, |_| ErrorKind::Authentication);
        let error = Error::new(kind, format!("the TLS handshake failed: {error}"));
        // Kafka hangs up without an alert at some hellos that it cannot serve.
        error.hint(
            "does this port speak TLS, as security.protocol says? if so, the broker's log has the \
             reason, which may be its kind of key, ssl.cipher.suites or ssl.enabled.protocols",
        )
    });
    match cause(&error).and_then(Explained::within) {
        Some(explained) => {
            failure.with_source(io::Error::new(error.kind(), explained.cause.clone()))
        }
        None => failure.with_source(error),
    }
}

/// The error for one side's refusal of the other. Under TLS 1.3 a client only hears that its
/// certificate is refused when it first reads.
pub(in crate::net) fn refusal(error: &io::Error) -> Option<Error> {
    use AlertDescription as Alert;
    let cause = cause(error)?;
    let problem = match cause {
        rustls::Error::InvalidCertificate(fault) => match Explained::within(cause) {
            Some(explained) => explained.to_string(),
            // From the verifier of an application's own configuration.
            None => Presented { path: Vec::new(), algorithms: &[], proof: Proof::Unknown }
                .describe(fault),
        },
        rustls::Error::AlertReceived(
            alert @ (Alert::BadCertificate
            | Alert::CertificateExpired
            | Alert::CertificateRequired
            | Alert::CertificateRevoked
            | Alert::CertificateUnknown
            | Alert::UnknownCA
            | Alert::UnsupportedCertificate),
        ) => format!(
            "the broker wants a client certificate that it trusts ({alert:?}); give one that has \
             not expired, from a CA in the broker's trust store, in ssl.keystore.location or \
             ssl.certificate.location"
        ),
        rustls::Error::AlertReceived(Alert::ProtocolVersion) => {
            "the broker offers none of the client's versions of TLS; see ssl.enabled.protocols on \
             both sides, where klamm has TLSv1.2 and TLSv1.3"
                .to_owned()
        }
        rustls::Error::AlertReceived(
            alert @ (Alert::HandshakeFailure | Alert::InsufficientSecurity),
        ) => format!(
            "the broker refuses it ({alert:?}), and does not say why; it may want a client \
             certificate (ssl.keystore.location), share no cipher suite with the client \
             (ssl.cipher.suites on both sides), or have a key of DSA, Ed448 or RSASSA-PSS, which \
             klamm cannot check"
        ),
        _ => return None,
    };
    Some(Error::new(ErrorKind::Authentication, problem).context("the TLS handshake failed"))
}

fn cause(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

/// Carries a message out of the verifier, which alone sees the certificates.
#[derive(Debug)]
struct Explained {
    message: String,
    cause: rustls::Error,
}

impl Explained {
    fn within(error: &rustls::Error) -> Option<&Self> {
        let rustls::Error::InvalidCertificate(CertificateError::Other(other)) = error else {
            return None;
        };
        other.0.downcast_ref()
    }
}

impl fmt::Display for Explained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Explained {}

/// What a broker failed to prove.
pub(super) enum Proof<'a> {
    /// That its certificate is trusted for this host.
    OfName(&'a ServerName<'a>),
    /// That it holds the certificate's key.
    OfKey,
    Unknown,
}

/// A refused certificate. Nothing here decides whether to trust it.
pub(super) struct Presented<'a> {
    /// The broker's certificate, and its issuers as far as they are known.
    pub(super) path: Vec<Certificate<'a>>,
    pub(super) algorithms: &'a [&'a dyn SignatureVerificationAlgorithm],
    pub(super) proof: Proof<'a>,
}

impl Presented<'_> {
    pub(super) fn explain(&self, cause: rustls::Error) -> rustls::Error {
        let rustls::Error::InvalidCertificate(fault) = &cause else { return cause };
        let explained = Explained { message: self.describe(fault), cause };
        CertificateError::Other(OtherError(Arc::new(explained))).into()
    }

    fn describe(&self, fault: &CertificateError) -> String {
        use CertificateError as C;
        let (it, reissue) = (called(self.path.first()), self.reissue());
        let closer_look = match fault {
            C::ExpiredContext { time, .. } | C::NotValidYetContext { time, .. } => {
                self.bad_dates(*time)
            }
            C::BadSignature
            | C::UnsupportedSignatureAlgorithmContext { .. }
            | C::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => self.bad_algorithm(),
            C::UnknownIssuer | C::Other(_) => self.bad_issuer(),
            _ => None,
        };
        closer_look.unwrap_or_else(|| match fault {
            C::UnknownIssuer => format!(
                "{it} is signed by an unknown CA{}; give that CA, or the certificate itself, in \
                 ssl.truststore.location or ssl.ca.location",
                self.path.last().map_or(String::new(), |last| format!(", {:?}", last.issuer()))
            ),
            C::Expired | C::ExpiredContext { .. } => format!("{it} has expired ({fault})"),
            C::NotValidForName | C::NotValidForNameContext { .. } => format!(
                "{it} is for another host name ({fault}); use a name of the certificate in \
                 bootstrap.servers and the broker's advertised.listeners, turn the check off with \
                 an empty ssl.endpoint.identification.algorithm, or {reissue}"
            ),
            C::BadSignature if matches!(self.proof, Proof::OfKey) => format!(
                "the broker does not hold the key of {it}; see the broker's ssl.keystore.location"
            ),
            C::BadSignature => format!(
                "{it} or its chain has a signature that is not its issuer's; if the CA was made \
                 anew under the same name, give the new one in ssl.truststore.location"
            ),
            C::InvalidPurpose | C::InvalidPurposeContext { .. } => {
                format!("{it} lacks serverAuth in its extended key usage; {reissue}")
            }
            C::Other(other) => format!("{it} is invalid ({other}); {reissue}"),
            _ => format!("{it} is invalid ({fault}); {reissue}"),
        })
    }

    fn bad_dates(&self, now: UnixTime) -> Option<String> {
        let (link, fault) =
            self.path.iter().find_map(|it| Some((it, it.check_dates(now).err()?)))?;
        let has_expired = matches!(fault, CertificateError::ExpiredContext { .. });
        let (state, dates) =
            (if has_expired { "has expired" } else { "is not valid yet" }, link.validity()?);
        Some(format!(
            "{} {state}, as it is for {} to {}; renew it in the broker's ssl.keystore.location, or \
             set this machine's clock",
            called(Some(link)),
            dates.not_before,
            dates.not_after
        ))
    }

    fn bad_issuer(&self) -> Option<String> {
        let issuer = self.path.iter().skip(1).find(|issuer| !issuer.is_ca())?;
        Some(format!(
            "{} is vouched for by {:?}, which is no CA, as it lacks basicConstraints=CA:TRUE; give \
             the broker's certificate itself in ssl.truststore.location, or {}",
            called(self.path.first()),
            issuer.subject(),
            self.replace_ca()
        ))
    }

    /// The first signature that cannot be checked at all, for its algorithm or its issuer's key.
    fn bad_algorithm(&self) -> Option<String> {
        if let Proof::OfKey = self.proof {
            let leaf = self.path.first().filter(|leaf| !self.takes_key_of(leaf))?;
            let (it, key, reissue) = (called(Some(leaf)), leaf.key_name(), self.reissue());
            return Some(format!("{it} has a key that klamm does not accept, {key}; {reissue}"));
        }
        self.path.iter().zip(self.path.iter().skip(1)).enumerate().find_map(
            |(depth, (link, ca))| {
                let (name, key) = (ca.subject(), ca.key_name());
                if !self.takes_key_of(ca) {
                    let replace = self.replace_ca();
                    return Some(format!(
                        "the CA {name:?} has a key that klamm does not accept, {key}; {replace}"
                    ));
                }
                let id = link.signature_algorithm.value();
                let mut known = self.algorithms.iter().filter(|it| *it.signature_alg_id() == *id);
                (!known.any(|algorithm| fits(*algorithm, ca))).then(|| {
                    format!(
                        "{} is signed in a way that klamm does not accept, {} by {key}; {}",
                        called(Some(link)),
                        link.signature_name(),
                        if depth == 0 { self.reissue() } else { self.replace_ca() }
                    )
                })
            },
        )
    }

    fn takes_key_of(&self, certificate: &Certificate<'_>) -> bool {
        certificate.rsa_bits().is_none_or(|bits| (2048..=8192).contains(&bits))
            && self.algorithms.iter().any(|algorithm| fits(*algorithm, certificate))
    }

    fn reissue(&self) -> String {
        let (kind, host) = match self.proof {
            Proof::OfName(name @ ServerName::IpAddress(_)) => ("IP", name.to_str()),
            Proof::OfName(name) => ("DNS", name.to_str()),
            _ => ("DNS", "HOST".into()),
        };
        let command = reissue(&format!("/CN=broker -addext subjectAltName={kind}:{host}"));
        format!("issue a new certificate for the broker's ssl.keystore.location with {command}")
    }

    fn replace_ca(&self) -> String {
        format!(
            "make a new CA for ssl.truststore.location with `{NEW_KEY} -days 3650 -subj /CN=kafka-ca \
             -keyout NEW-CA.key -out NEW-CA.pem`, and {}",
            self.reissue().replace(" CA.", " NEW-CA.")
        )
    }
}

fn fits(algorithm: &dyn SignatureVerificationAlgorithm, certificate: &Certificate<'_>) -> bool {
    let id = certificate.public_key().and_then(|key| Any::encode_from(&key.algorithm).ok());
    id.is_some_and(|id| *id.value() == *algorithm.public_key_alg_id())
}

fn called(certificate: Option<&Certificate<'_>>) -> String {
    let subject = certificate.map_or(String::new(), |it| format!(" {:?}", it.subject()));
    format!("the broker's certificate{subject}")
}
