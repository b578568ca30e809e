//! From an address to a link that is ready for requests.

use std::sync::Arc;

use bytes::Buf;
use kafka_protocol::messages::ApiVersionsRequest;
use kafka_protocol::protocol::Message;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Network;
use super::link::Link;
use crate::config::Address;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::wire::call::{Call, Versions, decode_checked};

/// One deadline covers every step, as a peer can fall silent at any of them.
pub(super) async fn establish(
    address: &Address,
    network: &Arc<Network>,
) -> Result<(Link, Versions)> {
    let mut step = "the TCP connection";
    let steps = async {
        let socket = connect(address).await?;
        let mut link = Link::new(Box::new(socket), address, network.clone());
        step = "an answer to ApiVersions; is the peer a Kafka broker?";
        let versions = negotiate(&mut link).await.map_err(|error| match error.kind() {
            ErrorKind::Connection => error.hint("does security.protocol match this port?"),
            _ => error,
        })?;
        Ok((link, versions))
    };
    let limit = network.config.connect_timeout;
    let established = timeout(limit, steps).await;
    established.unwrap_or_else(|_| Err(Error::timeout(format!("waited {limit:?} for {step}"))))
}

async fn connect(address: &Address) -> Result<TcpStream> {
    let failed = |error| Error::new(ErrorKind::Connection, format!("cannot connect: {error}"));
    let socket = TcpStream::connect((&*address.host, address.port)).await.map_err(failed)?;
    socket.set_nodelay(true).map_err(failed)?;
    Ok(socket)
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
