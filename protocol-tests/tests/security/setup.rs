//! The steps from an address to a connection, and peers that are not what the settings say.

use std::time::Duration;

use klamm::DialStep::{self, ApiVersions, Name, Tcp};
use klamm::wire::{Api, Frame, Limits, Value};
use klamm::{Client, ClientBuilder, ErrorKind, KeyStore, Sasl, Tls};
use klamm_fixtures::{Listener, Mechanism, Proxy};
use protocol_tests::{PATIENCE, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

use crate::support::{assert_says, from_text, java_file, kafka, on, patient, security};

fn tls() -> Tls {
    Tls::new().trust(KeyStore::file(security().ca_certificate()))
}

async fn failing_step(client: ClientBuilder, address: &str) -> (DialStep, klamm::Error) {
    let (client, mut last) = (client.bootstrap(address).build().unwrap(), Name);
    let error = within(client.dial(address, |step| last = step)).await.unwrap_err();
    (last, error)
}

#[tokio::test]
async fn a_dialled_stream_is_ready_for_requests() {
    let client = from_text(&java_file(Listener::SaslSsl, Mechanism::ScramSha256)).build().unwrap();
    let (address, mut steps) = (security().bootstrap(Listener::SaslSsl), Vec::new());
    let mut stream = client.dial(address, |step| steps.push(step)).await.unwrap();
    assert_eq!(steps, [Name, Tcp, DialStep::Tls, ApiVersions, DialStep::Sasl]);

    let metadata = Api::from_name("Metadata").unwrap();
    let request = Frame::request(metadata, 4, 7, Some("raw"), &Value::empty()).unwrap();
    stream.write_all(&request.encode()).await.unwrap();
    stream.flush().await.unwrap();
    let mut reply = vec![0; within(stream.read_u32()).await.unwrap() as usize];
    stream.read_exact(&mut reply).await.unwrap();
    let reply = Frame::parse_response(reply, metadata.key(), 4).unwrap();
    assert!(reply.decode(&Limits::default()).unwrap().contains("Host", "127.0.0.1"));
}

#[tokio::test]
async fn a_mismatched_protocol_is_named_with_its_step() {
    let (plain, ssl) = (kafka().bootstrap(), security().bootstrap(Listener::Ssl));
    let mutual = security().bootstrap(Listener::MutualTls);
    let cases = [
        (patient(), ssl, ApiVersions, "security.protocol"),
        (patient().tls(tls()), plain, DialStep::Tls, "does this port speak TLS"),
        (patient().tls(tls()), mutual, DialStep::Tls, "client certificate"),
        (patient().sasl(Sasl::plain("a", "b")), plain, DialStep::Sasl, "does this port use SASL"),
    ];
    for (client, address, expected, words) in cases {
        let (step, error) = failing_step(client, address).await;
        assert!(step == expected && error.to_string().contains(words), "{step}: {error}");
    }
}

#[tokio::test]
async fn a_port_that_wants_sasl_is_named() {
    let error = within(on(Listener::SaslPlaintext).connect()).await.unwrap_err();
    assert_says(&error, ErrorKind::Connection, "does this port want SASL");
}

#[tokio::test]
async fn an_http_server_is_named() {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = server.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        let mut clients = Vec::new();
        while let Ok((mut client, _)) = server.accept().await {
            client.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await.unwrap();
            clients.push(client);
        }
    });
    assert_says(&failing_step(patient(), &address).await.1, ErrorKind::Protocol, "HTTP server");
    let (_, error) = failing_step(patient().tls(tls()), &address).await;
    assert_says(&error, ErrorKind::Authentication, "does this port speak TLS");
}

#[tokio::test]
async fn an_advertised_address_that_is_closed_is_named() {
    // Bound and not listening, so it refuses, and nobody else can get it.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (port, proxy) = (closed.local_addr().unwrap().port(), kafka().proxy().await);
    let misdirection = proxy.on("Metadata").always().corrupt_reply({
        let host = b"127.0.0.1";
        move |bytes| {
            let start = bytes.windows(host.len()).position(|at| at == host).unwrap() + host.len();
            bytes[start..start + 4].copy_from_slice(&u32::from(port).to_be_bytes());
        }
    });
    let client = patient().bootstrap(proxy.bootstrap()).operation_timeout(Duration::from_secs(3));
    let error = client.connect().await.unwrap().admin().broker_versions(1).await.unwrap_err();
    assert!(error.to_string().contains("advertised.listeners"), "{error}");
    assert_eq!(error.broker(), Some(&*format!("127.0.0.1:{port}")));
    let cause = std::error::Error::source(&error).unwrap().downcast_ref::<std::io::Error>();
    assert_eq!(cause.unwrap().kind(), std::io::ErrorKind::ConnectionRefused);
    assert!(misdirection.fired() > 0);
}

#[tokio::test]
async fn one_deadline_covers_a_peer_that_falls_silent_at_any_step() {
    let mute = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mute = mute.local_addr().unwrap().to_string();
    let proxy = Proxy::start(security().bootstrap(Listener::SaslPlaintext)).await.unwrap();
    let silence = proxy.on("SaslAuthenticate").drop_request();
    let hasty = || Client::builder().connect_timeout(Duration::from_secs(5));
    let failures = tokio::join!(
        failing_step(hasty().tls(tls()), &mute),
        failing_step(hasty(), &mute),
        failing_step(hasty().sasl(Sasl::plain("a", "b")), proxy.bootstrap()),
    );
    let expected = [DialStep::Tls, ApiVersions, DialStep::Sasl];
    for ((step, error), expected) in <[_; 3]>::from(failures).into_iter().zip(expected) {
        assert_eq!(step, expected);
        assert_says(&error, ErrorKind::Timeout, &format!("waited 5s for {step}"));
    }
    assert_eq!(silence.fired(), 1);
}

#[tokio::test]
async fn a_silent_peer_does_not_keep_the_client_from_the_next() {
    let mute = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let both = format!("{},{}", mute.local_addr().unwrap(), security().bootstrap(Listener::Ssl));
    let client = Client::builder().connect_timeout(2 * PATIENCE).bootstrap(both).tls(tls());
    within(client.connect()).await.unwrap();
    within(mute.accept()).await.unwrap();
}
