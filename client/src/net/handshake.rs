//! From an address to a channel that is ready for requests.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Buf;
use kafka_protocol::messages::ApiVersionsRequest;
use kafka_protocol::protocol::Message;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, sleep_until, timeout};

use super::channel::Channel;
use super::login::{SaslSession, log_in};
use super::network::Network;
use super::socket::{self, Socket};
use crate::config::Address;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::task::Underway;
use crate::wire::call::{Call, Versions, decode_checked};

/// How long one address of a name gets for a step before the next is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

/// A step in setting up a connection, in their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum DialStep {
    /// Looking up the host's name.
    Name,
    /// Opening the TCP connection.
    Tcp,
    /// The TLS handshake, if the client has TLS.
    Tls,
    /// Asking what the broker can do.
    ApiVersions,
    /// Logging in, if the client has SASL.
    Sasl,
}

impl fmt::Display for DialStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Name => "the name look-up",
            Self::Tcp => "the TCP connection",
            Self::Tls => "the TLS handshake",
            Self::ApiVersions => "the ApiVersions exchange",
            Self::Sasl => "the SASL login",
        })
    }
}

pub(super) struct Established {
    pub(super) channel: Channel,
    pub(super) versions: Arc<Versions>,
    pub(super) session: Option<SaslSession>,
}

/// One deadline covers every step, as a peer can fall silent at any of them. The step that `on_step`
/// heard of last is the one to blame for a failure.
pub(super) async fn establish(
    address: &Address,
    network: &Arc<Network>,
    mut on_step: impl FnMut(DialStep),
) -> Result<Established> {
    let (limit, mut current) = (network.config.connect_timeout, DialStep::Name);
    let steps = take_steps(address, network, |step| {
        current = step;
        on_step(step);
    });
    let established = timeout(limit, steps).await;
    established.unwrap_or_else(|_| {
        let error = Error::timeout(format!("waited {limit:?} for {current}"));
        Err(match current {
            DialStep::Tls | DialStep::ApiVersions => error.hint("is the peer a Kafka broker?"),
            _ => error,
        })
    })
}

async fn take_steps(
    address: &Address,
    network: &Arc<Network>,
    mut begin: impl FnMut(DialStep),
) -> Result<Established> {
    begin(DialStep::Name);
    let found = lookup_host((&*address.host, address.port)).await;
    let found = found.map_err(|cause| failed("cannot look up the host", cause))?;

    begin(DialStep::Tcp);
    let (mut channel, versions) =
        reach(&Vec::from_iter(found), address, network, &mut begin).await?;

    if network.sasl.is_some() {
        begin(DialStep::Sasl);
    }
    let session = log_in(&mut channel, &versions).await?;
    Ok(Established { channel, versions: Arc::new(versions), session })
}

/// Kafka refuses a version of ApiVersions that it does not know, and Azure Event Hubs hangs up. So
/// after a hang-up at that step the peer gets a second connection, and the version that all know.
async fn reach(
    found: &[SocketAddr],
    address: &Address,
    network: &Arc<Network>,
    mut begin: impl FnMut(DialStep),
) -> Result<(Channel, Versions)> {
    let newest = ApiVersionsRequest::VERSIONS.max;
    let version = if network.greets_in_version_0.load(Relaxed) { 0 } else { newest };
    let mut reached = DialStep::Tcp;
    let first = race(found, address, network, version, |step| {
        reached = step;
        begin(step);
    });
    let error = match first.await {
        Err(error) if error.kind() == ErrorKind::Connection => error,
        outcome => return outcome,
    };
    if reached != DialStep::ApiVersions || version == 0 {
        return Err(error);
    }
    let (channel, versions) = race(found, address, network, 0, drop).await.or(Err(error))?;
    // With a peer that does know the newest version, the hang-up was chance.
    if versions.choose::<ApiVersionsRequest>(newest..=newest).is_err() {
        network.greets_in_version_0.store(true, Relaxed);
    }
    Ok((channel, versions))
}

/// How far one address has come.
enum Reached {
    Tcp(TcpStream),
    Transport(Box<dyn Socket>),
    Kafka(Box<Channel>, Versions),
}

/// The first of a name's addresses at which Kafka answers. An accepted connection is not enough, as a
/// load balancer accepts for a broker that is gone. `begin` follows whichever has come furthest.
async fn race(
    found: &[SocketAddr],
    address: &Address,
    network: &Arc<Network>,
    version: i16,
    mut begin: impl FnMut(DialStep),
) -> Result<(Channel, Versions)> {
    // Every address gets its turn within the deadline.
    let share = network.config.connect_timeout / (found.len() as u32 + 1);
    let (mut untried, mut next_at) = (found.iter(), Instant::now());
    let mut attempts = Underway::<Result<Reached, (DialStep, Error)>>::default();
    let mut furthest = DialStep::Tcp;
    let mut failure = None::<(DialStep, Error)>;
    while untried.len() > 0 || !attempts.is_empty() {
        if (attempts.is_empty() || next_at <= Instant::now())
            && let Some(target) = untried.next()
        {
            attempts.start(connect_tcp(*target, network.clone()));
            next_at = Instant::now() + HEAD_START.min(share);
        }
        let reached = tokio::select! {
            reached = attempts.next() => reached,
            () = sleep_until(next_at), if untried.len() > 0 => continue,
        };
        let (address, network) = (address.clone(), network.clone());
        let step = match reached {
            Ok(Reached::Tcp(stream)) => {
                // The steps that follow take several round trips.
                next_at = Instant::now() + (4 * HEAD_START).min(share);
                let step = if network.tls.is_some() { DialStep::Tls } else { DialStep::Tcp };
                attempts.start(secure(stream, address, network));
                step
            }
            Ok(Reached::Transport(socket)) => {
                attempts.start(greet(Channel::new(socket, &address, network), version));
                DialStep::ApiVersions
            }
            Ok(Reached::Kafka(channel, versions)) => return Ok((*channel, versions)),
            Err(new) => {
                // The address that came furthest says the most.
                failure = failure.filter(|kept| kept.0 >= new.0).or(Some(new));
                next_at = Instant::now();
                continue;
            }
        };
        if step > furthest {
            furthest = step;
            begin(step);
        }
    }
    let none = || (DialStep::Name, Error::new(ErrorKind::Connection, "the host has no address"));
    let (step, error) = failure.unwrap_or_else(none);
    if step != furthest {
        begin(step);
    }
    Err(error)
}

async fn connect_tcp(
    target: SocketAddr,
    network: Arc<Network>,
) -> Result<Reached, (DialStep, Error)> {
    let stream = socket::connect(target, &network.config).await;
    stream.map(Reached::Tcp).map_err(|cause| (DialStep::Tcp, failed("cannot connect", cause)))
}

async fn secure(
    stream: TcpStream,
    address: Address,
    network: Arc<Network>,
) -> Result<Reached, (DialStep, Error)> {
    let Some(tls) = &network.tls else { return Ok(Reached::Transport(Box::new(stream))) };
    let socket = tls.connect(&address.host, stream).await;
    socket.map(Reached::Transport).map_err(|error| (DialStep::Tls, error))
}

async fn greet(mut channel: Channel, version: i16) -> Result<Reached, (DialStep, Error)> {
    let has_tls = channel.network.tls.is_some();
    let mut error = match negotiate(&mut channel, version).await {
        Ok(versions) => return Ok(Reached::Kafka(Box::new(channel), versions)),
        Err(error) => error,
    };
    if has_tls && error.kind() == ErrorKind::Connection {
        // A broker that refuses our certificate may hang up before we write, with its reason unread.
        error = channel.last_words().await.unwrap_or(error);
    }
    let error = match error.kind() {
        ErrorKind::Authentication => return Err((DialStep::Tls, error)),
        ErrorKind::Connection if has_tls => error.hint("does this port want a client certificate?"),
        ErrorKind::Connection => error.hint("does security.protocol match this port?"),
        _ => error,
    };
    Err((DialStep::ApiVersions, error))
}

fn failed(doing: &str, cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Connection, format!("{doing}: {cause}")).with_source(cause)
}

async fn negotiate(channel: &mut Channel, mut version: i16) -> Result<Versions> {
    loop {
        let (sent, mut body) =
            channel.exchange(Call::new(&Versions::request(version), version)?).await?;
        // An older broker refuses in the layout of version 0. The code comes first in every layout.
        let code = body.clone().try_get_i16().map(ErrorCode::new);
        if code == Ok(ErrorCode::UNSUPPORTED_VERSION) && version > 0 {
            version -= 1;
            continue;
        }
        channel.check_reply(sent, &mut body)?;
        return Versions::new(decode_checked(body, version)?);
    }
}
