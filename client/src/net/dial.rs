//! A connection for the application's own frames.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, io};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, sleep_until, timeout};

use super::channel::Channel;
use super::handshake::{DialStep, Established, establish};
use super::login::{SaslSession, log_in};
use super::network::Network;
use super::socket::Socket;
use crate::config::Address;
use crate::error::{Error, Result};
use crate::wire::call::Versions;

/// A connection to a broker that is ready for requests, from [`Client::dial`](crate::Client::dial).
pub struct BrokerStream {
    socket: Box<dyn Socket>,
    address: Address,
    network: Arc<Network>,
    versions: Arc<Versions>,
    session: Option<SaslSession>,
}

impl BrokerStream {
    pub(crate) async fn dial(
        address: &str,
        network: &Arc<Network>,
        on_step: impl FnMut(DialStep),
    ) -> Result<Self> {
        let address = Address::parse(address.trim())?;
        let established = establish(&address, network, on_step).await;
        let Established { channel, versions, session } =
            established.map_err(|error| error.with_broker(&address))?;
        let (socket, network) = (channel.into_socket(), network.clone());
        Ok(Self { socket, address, network, versions, session })
    }

    /// Whether the broker will end the SASL session (KIP-368), and then hang up at the next request.
    pub fn login_expires(&self) -> bool {
        self.session.is_some()
    }

    /// Logs in again if the session is near its end. Call it before a request, when no reply is due.
    /// Dropping the future closes the connection.
    pub async fn renew_login(self) -> Result<Self> {
        let Some(session) = self.session.filter(|it| it.stale_at <= Instant::now()) else {
            return Ok(self);
        };
        sleep_until(session.renewable_at).await;
        let limit = self.network.config.connect_timeout;
        let mut channel = Channel::new(self.socket, &self.address, self.network.clone());
        let session = timeout(limit, log_in(&mut channel, &self.versions))
            .await
            .unwrap_or_else(|_| Err(Error::timeout(format!("waited {limit:?} for the SASL login"))))
            .map_err(|error| error.with_broker(&self.address))?;
        Ok(Self { socket: channel.into_socket(), session, ..self })
    }
}

impl AsyncRead for BrokerStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for BrokerStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

impl fmt::Debug for BrokerStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BrokerStream").finish_non_exhaustive()
    }
}
