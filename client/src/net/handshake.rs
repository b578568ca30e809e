//! From an address to a link that is ready for requests.

use std::fmt;
use std::sync::Arc;

use bytes::Buf;
use kafka_protocol::messages::ApiVersionsRequest;
use kafka_protocol::protocol::Message;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::Network;
use super::link::Link;
use super::session::Session;
use crate::config::Address;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::wire::call::{Call, Versions, decode_checked};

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
    pub(super) link: Link,
    pub(super) versions: Arc<Versions>,
    pub(super) session: Option<Session>,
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
    let failed = |doing, error| Error::new(ErrorKind::Connection, format!("{doing}: {error}"));
    begin(DialStep::Name);
    let found = lookup_host((&*address.host, address.port)).await;
    let found: Vec<_> = found.map_err(|error| failed("cannot look up the host", error))?.collect();

    begin(DialStep::Tcp);
    let socket = TcpStream::connect(&found[..]).await;
    let socket = socket.and_then(|socket| socket.set_nodelay(true).map(|()| socket));
    let socket = socket.map_err(|error| failed("cannot connect", error))?;

    let socket = match &network.tls {
        Some(tls) => {
            begin(DialStep::Tls);
            tls.connect(&address.host, socket).await?
        }
        None => Box::new(socket),
    };

    begin(DialStep::ApiVersions);
    let mut link = Link::new(socket, address, network.clone());
    let mut versions = negotiate(&mut link).await;
    if network.tls.is_some() && versions.as_ref().is_err_and(|e| e.kind() == ErrorKind::Connection)
    {
        // A broker that refuses our certificate may hang up before we write, with its reason unread.
        versions = link.last_words().await.map_or(versions, Err);
    }
    let versions = versions.map_err(|error| match error.kind() {
        ErrorKind::Authentication => {
            begin(DialStep::Tls);
            error
        }
        ErrorKind::Connection if network.tls.is_some() => {
            error.hint("does this port want a client certificate?")
        }
        ErrorKind::Connection => error.hint("does security.protocol match this port?"),
        _ => error,
    })?;

    if network.sasl.is_some() {
        begin(DialStep::Sasl);
    }
    let session = Session::start(&mut link, &versions).await?;
    Ok(Established { link, versions: Arc::new(versions), session })
}

async fn negotiate(link: &mut Link) -> Result<Versions> {
    let mut version = ApiVersionsRequest::VERSIONS.max;
    loop {
        let (sent, body) = link.exchange(Call::new(&Versions::request(version), version)?).await?;
        // An older broker refuses in the layout of version 0. The code comes first in every layout.
        let code = body.clone().try_get_i16().map(ErrorCode::new);
        if code == Ok(ErrorCode::UNSUPPORTED_VERSION) && version > 0 {
            version -= 1;
            continue;
        }
        link.check_reply(sent, &body)?;
        return Versions::new(decode_checked(body, version)?);
    }
}
