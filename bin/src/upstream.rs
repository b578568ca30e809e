//! The proxy in front of the cluster that the flags describe.

use std::io;

use klamm_proxy::{Message, Proxy, ProxyBuilder};

use crate::failure::Result;
use crate::globals::Globals;
use crate::limits;
use crate::traffic::Passage;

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
    Ok(builder.connect_with(move |address| {
        let client = client.clone();
        async move { client.dial(&address, drop).await.map_err(io::Error::other) }
    }))
}

pub(crate) fn passage(message: &Message) -> Passage {
    let time = jiff::Timestamp::try_from(message.time()).unwrap_or_default();
    let passage = Passage::new(message.frame().clone()).at(time.as_microsecond());
    passage.on(message.connection(), message.upstream(), message.broker())
}
