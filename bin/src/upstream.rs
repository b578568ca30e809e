//! The proxy in front of the cluster that the flags describe.

use std::io;

use klamm::wire::Frame;
use klamm::{BrokerStream, Client};
use klamm_proxy::{Message, Proxy, ProxyBuilder};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};

use crate::failure::Result;
use crate::globals::Globals;
use crate::traffic::Passage;
use crate::{limits, ui};

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// A proxy that connects as the settings say. Fails unless some bootstrap address can be reached.
pub(crate) async fn upstream(globals: &Globals) -> Result<ProxyBuilder> {
    // No metadata is asked for, as a listener with SASL would refuse that where clients log in
    // for themselves.
    let client = globals.builder()?.build()?;
    let properties = globals.properties()?;
    let bootstrap = properties.get("bootstrap.servers").unwrap_or_default();
    let addresses = bootstrap.split(',').map(|address| {
        address.trim().split_once("://").map_or(address.trim(), |(_scheme, address)| address)
    });
    let addresses: Vec<_> = addresses.filter(|address| !address.is_empty()).collect();
    let mut reached = Ok(());
    for address in &addresses {
        reached = client.dial(address, drop).await.map(drop);
        if reached.is_ok() {
            break;
        }
    }
    reached?;
    let builder = Proxy::builder(&addresses.join(",")).limits(limits::get());
    // Dialling sends an ApiVersions, and a broker takes only one before a client's own login.
    if properties.get("security.protocol").is_none_or(|it| it.eq_ignore_ascii_case("plaintext")) {
        return Ok(builder);
    }
    Ok(builder.connect_with(move |address| dial(client.clone(), address)))
}

/// A connection that stays logged in.
pub(crate) async fn dial(client: Client, address: String) -> io::Result<Box<dyn Stream>> {
    let broker = client.dial(&address, drop).await.map_err(io::Error::other)?;
    if !broker.login_expires() {
        return Ok(Box::new(broker));
    }
    let (near, far) = tokio::io::duplex(64 << 10);
    tokio::spawn(relay(far, broker));
    Ok(Box::new(near))
}

/// Passes on one request at a time, as a broker reads them anyway. One that waited in the broker's
/// socket behind a long fetch might be read after the session's end.
async fn relay(mut proxy: DuplexStream, mut broker: BrokerStream) -> io::Result<()> {
    loop {
        let size = tokio::select! {
            size = proxy.read_u32() => size?,
            // No reply is due, so the broker has hung up.
            _ = broker.read_u8() => return Ok(()),
        };
        // The proxy has held all of it, so its size is bounded.
        let mut request = vec![0; size as usize];
        proxy.read_exact(&mut request).await?;
        broker = broker
            .renew_login()
            .await
            .inspect_err(|error| ui::warning(error))
            .map_err(io::Error::other)?;
        broker.write_all(&[&size.to_be_bytes()[..], &request].concat()).await?;
        broker.flush().await?;
        let produce = Frame::parse_request(request).ok().filter(|it| it.api_name() == "Produce");
        let body = produce.and_then(|frame| frame.decode(&limits::get()).ok());
        if body.is_none_or(|body| !body.contains("Acks", 0)) {
            let size = broker.read_u32().await?;
            proxy.write_u32(size).await?;
            tokio::io::copy(&mut (&mut broker).take(size.into()), &mut proxy).await?;
        }
    }
}

pub(crate) fn passage(message: &Message) -> Passage {
    let time = jiff::Timestamp::try_from(message.time()).unwrap_or_default();
    let passage = Passage::new(message.frame().clone()).at(time.as_microsecond());
    passage.on(message.connection(), message.upstream(), message.broker())
}
