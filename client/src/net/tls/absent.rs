//! What stands in for TLS in a build without it: a refusal to build the client.

use tokio::net::TcpStream;

use crate::config::Tls;
use crate::error::{Error, Result};
use crate::net::socket::Socket;

pub(super) enum Connector {}

impl Connector {
    pub(super) fn new(_: &Tls) -> Result<Self> {
        Err(Error::config("this build cannot honour TLS; turn on the cargo feature ring or tls"))
    }

    pub(super) async fn connect(&self, _: &str, _: TcpStream) -> Result<Box<dyn Socket>> {
        match *self {}
    }
}

pub(super) fn refusal(_: &std::io::Error) -> Option<Error> {
    None
}
