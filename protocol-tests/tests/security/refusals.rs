//! A failed handshake or login is an error at once, and names its cause.

use std::error::Error as _;
use std::time::Duration;

use klamm::ErrorKind::Authentication;
use klamm::{ErrorCode, ErrorKind, KeyStore, Sasl, Tls, Token};
use klamm_fixtures::{Listener, Mechanism, Proxy, User};

use crate::support::{assert_says, from_text, java_file, on, patient, refusal, security};

fn trusting_the_sandbox() -> Tls {
    Tls::new().trust(KeyStore::file(security().ca_certificate()))
}

#[tokio::test]
async fn a_wrong_password() {
    for login in [Sasl::plain, Sasl::scram_sha_256, Sasl::scram_sha_512] {
        let error = refusal(on(Listener::SaslPlaintext).sasl(login("alice", "wrong"))).await;
        assert_says(&error, Authentication, "login failed");
        assert_eq!(error.code(), Some(ErrorCode::SASL_AUTHENTICATION_FAILED));
    }
}

#[tokio::test]
async fn a_token_that_the_broker_refuses() {
    let client = on(Listener::SaslPlaintext).sasl(Sasl::oauth_bearer());
    let client = client.token_source(async || Ok(Token::new("a.b.", Duration::from_secs(60))));
    assert_says(&refusal(client).await, Authentication, "invalid_token");
}

#[tokio::test]
async fn a_token_source_that_fails_or_is_missing() {
    let client = on(Listener::SaslPlaintext).sasl(Sasl::oauth_bearer());
    assert_says(&client.clone().build().unwrap_err(), ErrorKind::Config, "token_source");
    let error = refusal(client.token_source(async || Err("the vault is sealed".into()))).await;
    assert_says(&error, Authentication, "the vault is sealed");
    assert_eq!(error.source().unwrap().to_string(), "the vault is sealed");
}

#[tokio::test]
async fn a_broker_that_cannot_prove_that_it_knows_the_password() {
    let proxy = Proxy::start(security().bootstrap(Listener::SaslPlaintext)).await.unwrap();
    let forgery = proxy.on("SaslAuthenticate").skip(1).rewrite_reply(|reply| {
        assert!(reply["AuthBytes"].as_bytes().unwrap().starts_with(b"v="));
        reply.set("AuthBytes", b"v=AAAA".to_vec());
    });
    let login = Sasl::scram_sha_256(User::ADMIN.name(), User::ADMIN.password());
    let error = refusal(patient().bootstrap(proxy.bootstrap()).sasl(login)).await;
    assert_says(&error, Authentication, "signature");
    assert_eq!(forgery.fired(), 1);
}

#[tokio::test]
async fn a_mechanism_that_the_broker_lacks() {
    let proxy = Proxy::start(security().bootstrap(Listener::SaslPlaintext)).await.unwrap();
    proxy.on("SaslHandshake").rewrite_request(|request| request.set("Mechanism", "OTHER"));
    let error = refusal(patient().bootstrap(proxy.bootstrap()).sasl(Sasl::plain("a", "b"))).await;
    assert_says(&error, Authentication, "the broker offers");
    assert_says(&error, Authentication, "SCRAM-SHA-512");
}

#[tokio::test]
async fn an_unknown_ca_even_without_host_name_checks() {
    let tls = Tls::new().trust(KeyStore::file(security().unrelated_ca_certificate()));
    for tls in [tls.clone().check_host_name(false), tls, Tls::new()] {
        assert_says(&refusal(on(Listener::Ssl).tls(tls)).await, Authentication, "unknown CA");
    }
}

#[tokio::test]
async fn an_expired_certificate_even_without_host_name_checks() {
    for check in [true, false] {
        let tls = trusting_the_sandbox().check_host_name(check);
        let error = refusal(on(Listener::ExpiredCertificate).tls(tls)).await;
        assert_says(&error, Authentication, "has expired");
        let cause = error.source().unwrap().downcast_ref::<std::io::Error>().unwrap();
        assert!(cause.get_ref().unwrap().is::<rustls::Error>());
    }
}

#[tokio::test]
async fn a_wrong_host_name_unless_that_check_is_off() {
    let file = java_file(Listener::WrongHostName, Mechanism::Plain);
    let error = refusal(from_text(&file)).await;
    assert_says(&error, Authentication, "another host name");
    assert_says(&error, Authentication, "elsewhere.invalid");
    from_text(&format!("{file}\nssl.endpoint.identification.algorithm=")).connect().await.unwrap();
}

#[tokio::test]
async fn no_certificate_is_refused_if_verification_is_off() {
    let text = "security.protocol=ssl\nenable.ssl.certificate.verification=false";
    let properties = klamm::Properties::parse(text).unwrap();
    assert!(properties.warnings()[0].contains("pose as a broker"));
    on(Listener::ExpiredCertificate).properties(&properties).unwrap().connect().await.unwrap();
}

#[tokio::test]
async fn a_missing_client_certificate() {
    for version in ["TLSv1.2", "TLSv1.3"] {
        let file = java_file(Listener::Ssl, Mechanism::Plain);
        let client = from_text(&format!("{file}\nssl.enabled.protocols={version}"));
        let error = refusal(client.bootstrap(security().bootstrap(Listener::MutualTls))).await;
        assert_says(&error, Authentication, "client certificate");
    }
}
