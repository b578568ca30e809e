//! A gateway in front of the real registry, which can demand a login and can be down.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

use crate::support::REGISTRY;

#[derive(Default)]
pub(crate) struct GatewayState {
    /// It then closes connections and answers 503 in turn.
    pub(crate) is_down: bool,
    /// The value that `Authorization` must have.
    pub(crate) login: Option<&'static str>,
    /// What it replaces in a request, and by what.
    pub(crate) rewrite: Option<(String, String)>,
    /// The next request takes effect, and is answered as if another had come first.
    pub(crate) loses_race: bool,
    pub(crate) requests: usize,
}

pub(crate) struct Gateway {
    pub(crate) url: String,
    state: Arc<Mutex<GatewayState>>,
}

impl Gateway {
    /// `certificates` is a folder with `server` and `client`, each as `.pem` and `.key`.
    pub(crate) fn start(certificates: Option<&Path>) -> Self {
        let (registry, path) = REGISTRY.url()["http://".len()..].split_once('/').unwrap();
        let (listener, tls) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), certificates.map(mutual_tls));
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}/{path}", listener.local_addr().unwrap());
        let (gateway, registry) = (Self { url, state: Arc::default() }, registry.parse().unwrap());
        let state = gateway.state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let _ = match tls.clone().map(ServerConnection::new) {
                    Some(tls) => relay(StreamOwned::new(tls.unwrap(), client), registry, &state),
                    None => relay(client, registry, &state),
                };
            }
        });
        gateway
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, GatewayState> {
        self.state.lock().unwrap()
    }
}

#[allow(deprecated, reason = "the library uses ring too")]
fn mutual_tls(folder: &Path) -> Arc<ServerConfig> {
    let certificate = |name| CertificateDer::from_pem_file(folder.join(name)).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificate("client.pem")).unwrap();
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let key = PrivateKeyDer::from_pem_file(folder.join("server.key")).unwrap();
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_client_cert_verifier(clients.build().unwrap());
    config.with_single_cert(vec![certificate("server.pem")], key).unwrap().into()
}

fn relay(
    client: impl Read + Write,
    registry: SocketAddr,
    state: &Mutex<GatewayState>,
) -> io::Result<()> {
    let (mut client, mut request) = (BufReader::new(client), String::new());
    while client.read_line(&mut request)? > 2 {}
    let header = |name: &str| {
        let mut headers = request.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_owned())
    };
    let (login, length) = (header("authorization"), header("content-length"));
    client
        .by_ref()
        .take(length.map_or(0, |it| it.parse().unwrap()))
        .read_to_string(&mut request)?;
    let (client, mut state) = (client.get_mut(), state.lock().unwrap());
    state.requests += 1;
    let mut refuse = |status| {
        write!(client, "HTTP/1.1 {status} No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
    };
    if state.is_down {
        return if state.requests % 2 == 0 { refuse(503) } else { Ok(()) };
    }
    if state.login.is_some() && state.login != login.as_deref() {
        return refuse(401);
    }
    if let Some((from, to)) = &state.rewrite {
        request = request.replace(from, to);
    }
    let mut registry = TcpStream::connect(registry)?;
    registry.write_all(request.replacen("\r\n", "\r\nConnection: close\r\n", 1).as_bytes())?;
    if std::mem::take(&mut state.loses_race) {
        return io::copy(&mut registry, &mut io::sink()).and_then(|_| refuse(409));
    }
    io::copy(&mut registry, client).and_then(|_| client.flush())
}
