//! A TCP connection and its options.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};

use crate::config::ClientConfig;

/// A byte stream, with or without TLS.
pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Socket for S {}

pub(super) async fn connect(address: SocketAddr, config: &ClientConfig) -> io::Result<TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    if let Err(error) = tune(&SockRef::from(&socket), config) {
        tracing::warn!(%error, "the system refuses the keepalive or buffer settings of a socket");
    }
    let stream = socket.connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Comes before connecting, as TCP agrees on the scale of its window at the start.
fn tune(socket: &SockRef<'_>, config: &ClientConfig) -> io::Result<()> {
    if config.tcp_keepalive {
        // Systems wait two hours by default, and a NAT forgets a quiet connection within minutes.
        // This way it does not, and a request that waits on a dead one fails after 30 s.
        let keepalive = TcpKeepalive::new().with_time(Duration::from_secs(15));
        #[cfg(any(target_os = "linux", target_os = "macos", target_os = "freebsd", windows))]
        let keepalive = keepalive.with_interval(Duration::from_secs(5)).with_retries(3);
        socket.set_tcp_keepalive(&keepalive)?;
    }
    let size = |bytes: usize| (bytes > 0).then(|| bytes.min(i32::MAX as usize));
    if let Some(bytes) = size(config.socket_send_buffer_bytes) {
        socket.set_send_buffer_size(bytes)?;
    }
    if let Some(bytes) = size(config.socket_receive_buffer_bytes) {
        socket.set_recv_buffer_size(bytes)?;
    }
    Ok(())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_socket_has_the_options_that_the_settings_give() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, mut config) = (listener.local_addr().unwrap(), ClientConfig::default());
        let stream = connect(address, &config).await.unwrap();
        let socket = SockRef::from(&stream);
        assert!(socket.keepalive().unwrap());
        let probing = socket.tcp_keepalive_interval().unwrap() * 3;
        assert_eq!(socket.tcp_keepalive_time().unwrap() + probing, config.request_timeout);

        config.tcp_keepalive = false;
        (config.socket_send_buffer_bytes, config.socket_receive_buffer_bytes) = (10_000, 20_000);
        let stream = connect(address, &config).await.unwrap();
        let socket = SockRef::from(&stream);
        assert!(!socket.keepalive().unwrap());
        // Linux doubles each, for its own bookkeeping.
        assert_eq!(socket.send_buffer_size().unwrap(), 20_000);
        assert_eq!(socket.recv_buffer_size().unwrap(), 40_000);
    }
}
