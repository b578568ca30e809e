//! What stands in for TLS and SASL in a build without them: a refusal to build the client.

#[cfg(not(feature = "tls"))]
pub(super) mod tls {
    use crate::config::Tls;
    use crate::error::{Error, Result};
    use crate::net::socket::Socket;

    pub(in crate::net) enum Connector {}

    impl Connector {
        pub(in crate::net) fn new(_: &Tls) -> Result<Self> {
            Err(Error::config(
                "this build cannot honour TLS; turn on the cargo feature ring or tls",
            ))
        }

        pub(in crate::net) async fn connect(
            &self,
            _: &str,
            _: tokio::net::TcpStream,
        ) -> Result<Box<dyn Socket>> {
            match *self {}
        }
    }

    pub(in crate::net) fn refusal(_: &std::io::Error) -> Option<Error> {
        None
    }
}

#[cfg(not(feature = "sasl"))]
pub(super) mod sasl {
    use std::time::Duration;

    use crate::config::{ClientConfig, Sasl};
    use crate::error::{Error, Result};
    use crate::net::link::Link;
    use crate::wire::call::Versions;

    pub(in crate::net) enum Authenticator {}

    impl Authenticator {
        pub(in crate::net) fn new(_: &Sasl, _: &ClientConfig) -> Result<Self> {
            Err(Error::config("this build cannot honour SASL; turn on the cargo feature sasl"))
        }

        pub(in crate::net) async fn log_in(
            &self,
            _: &mut Link,
            _: &Versions,
        ) -> Result<Option<Duration>> {
            match *self {}
        }
    }
}
