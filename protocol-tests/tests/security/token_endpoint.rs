//! OAUTHBEARER's tokens from an endpoint. No identity provider can be had, so an HTTPS server of the
//! test's own issues the unsigned tokens that the broker takes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use klamm::{ErrorKind, Record};
use klamm_fixtures::{Listener, User};
use protocol_tests::{eventually, within};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::{Folder, assert_says, from_text, kafka, refusal, run, security};

struct Issuer {
    /// A client's file, but for the endpoint's CA.
    file: String,
    issued: Arc<AtomicUsize>,
    folder: Folder,
}

impl Issuer {
    fn start() -> Self {
        let folder = Folder::new();
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=issuer \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key -out pem";
        run(Command::new("openssl").args(request.split(' ')).current_dir(&folder.0));
        #[allow(deprecated, reason = "the provider that the client has")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let chain = vec![CertificateDer::from_pem_file(folder.0.join("pem")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(folder.0.join("key")).unwrap();
        let tls =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let tls =
            Arc::new(tls.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap());

        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let file = format!(
            "bootstrap.servers={}\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n\
             sasl.oauthbearer.token.endpoint.url=https://{}/token\n\
             sasl.oauthbearer.client.id=app\nsasl.oauthbearer.client.secret=secret\n",
            security().bootstrap(Listener::ShortSessions),
            server.local_addr().unwrap(),
        );
        let issued = Arc::new(AtomicUsize::new(0));
        let count = issued.clone();
        std::thread::spawn(move || {
            server.incoming().flatten().for_each(|socket| drop(issue(socket, &tls, &count)));
        });
        Self { file, issued, folder }
    }
}

fn issue(socket: TcpStream, tls: &Arc<ServerConfig>, count: &AtomicUsize) -> io::Result<()> {
    let stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket);
    let mut client = BufReader::new(stream);
    while client.read_line(&mut String::new())? > 2 {}
    client.read_exact(&mut [0; "grant_type=client_credentials".len()])?;
    count.fetch_add(1, SeqCst);
    let token = User::ADMIN.token(Duration::from_secs(600));
    let body = format!(r#"{{"access_token":"{token}","expires_in":"2"}}"#);
    write!(client.get_mut(), "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
    client.get_mut().flush()
}

#[tokio::test]
async fn the_library_fetches_a_token_over_https_and_the_next_when_it_expires() {
    let (issuer, topic) = (Issuer::start(), kafka().topic(1).await);
    let file = format!("{}https.ca.location={}/pem", issuer.file, issuer.folder.0.display());
    let producer = from_text(&file).connect().await.unwrap().producer().build().unwrap();
    let before = issuer.issued.load(SeqCst);
    eventually("another token is issued", async || {
        producer.send(Record::to(&topic).value("x")).await.unwrap();
        issuer.issued.load(SeqCst) > before
    })
    .await;
    within(producer.close()).await.unwrap();
}

#[tokio::test]
async fn an_endpoint_of_an_unknown_ca_is_not_sent_the_secret() {
    let issuer = Issuer::start();
    let file =
        format!("{}https.ca.location={}", issuer.file, security().ca_certificate().display());
    let error = refusal(from_text(&file)).await;
    assert_says(&error, ErrorKind::Authentication, "the token endpoint on 127.0.0.1");
    assert_says(&error, ErrorKind::Authentication, "certificate");
    assert_eq!(issuer.issued.load(SeqCst), 0);
}
