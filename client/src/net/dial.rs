//! A connection for the application's own frames.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, io};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::handshake::{DialStep, establish};
use super::network::Network;
use super::socket::Socket;
use crate::config::Address;
use crate::error::Result;

/// A connection to a broker that is ready for requests, from [`Client::dial`](crate::Client::dial).
pub struct BrokerStream(Box<dyn Socket>);

impl BrokerStream {
    pub(crate) async fn dial(
        address: &str,
        network: &Arc<Network>,
        on_step: impl FnMut(DialStep),
    ) -> Result<Self> {
        let address = Address::parse(address.trim())?;
        let established = establish(&address, network, on_step).await;
        Ok(Self(established.map_err(|error| error.with_broker(&address))?.channel.into_socket()))
    }
}

impl AsyncRead for BrokerStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for BrokerStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}

impl fmt::Debug for BrokerStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BrokerStream").finish_non_exhaustive()
    }
}
