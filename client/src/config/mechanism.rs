//! What a SASL mechanism is to the client: a name, and an exchange of bytes with a broker.

use std::fmt;

use super::address::Address;
use crate::error::{BoxError, Result};
use crate::task::BoxFuture;

/// A way to log in, for [`Sasl::custom`](crate::Sasl::custom). The client's own are written the same way.
///
/// One value serves all of a client's connections, several at a time, so it can hold what they
/// share, such as a ticket. The state of one login lives in that call of `authenticate`.
///
/// The client does the handshake and Kafka's framing, so a mechanism needs no cargo feature. An error
/// of the mechanism's own becomes the `source()` of an `Authentication` error. Properties cannot name
/// such a mechanism: give them `security.protocol=SSL` or `PLAINTEXT`, and call `sasl` after
/// `properties`.
///
/// This one is PLAIN, with a password for each region that is read again for each login:
///
/// ```no_run
/// use klamm::{BoxError, Client, ClientBuilder, Sasl, SaslExchange, SaslMechanism, Tls};
///
/// struct PasswordFiles;
///
/// impl SaslMechanism for PasswordFiles {
///     fn name(&self) -> &str {
///         "PLAIN"
///     }
///
///     async fn authenticate(&self, broker: &mut SaslExchange<'_>) -> Result<(), BoxError> {
///         let name = if broker.host().ends_with(".eu.example.com") { "eu" } else { "us" };
///         let read = move || std::fs::read_to_string(format!("/run/secrets/kafka-{name}"));
///         let password = tokio::task::spawn_blocking(read).await??;
///         broker.send(format!("\0billing\0{}", password.trim())).await?;
///         Ok(())
///     }
/// }
///
/// fn with_password_files() -> ClientBuilder {
///     Client::builder().tls(Tls::new()).sasl(Sasl::custom(PasswordFiles))
/// }
/// ```
#[doc(alias = "SaslClient", alias = "AuthenticateCallbackHandler")]
pub trait SaslMechanism: Send + Sync + 'static {
    /// The name under which the broker offers it, such as `AWS_MSK_IAM`.
    fn name(&self) -> &str;

    /// Logs in once, by sending as many messages as the mechanism has. It is called for each new
    /// connection, and again before the broker ends that connection's session (KIP-368).
    ///
    /// It runs in the connection's task, so work that blocks belongs in `spawn_blocking`. The future
    /// is dropped after `connect_timeout`, or when nobody needs the connection any more. An error's
    /// text is shown and logged, so it must hold no secret.
    fn authenticate(
        &self,
        broker: &mut SaslExchange<'_>,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// The broker's end of one login, as a [`SaslMechanism`] sees it.
pub struct SaslExchange<'a> {
    address: &'a Address,
    transport: &'a mut dyn SaslTransport,
}

impl<'a> SaslExchange<'a> {
    pub(crate) fn new(address: &'a Address, transport: &'a mut dyn SaslTransport) -> Self {
        Self { address, transport }
    }

    /// The broker's host, as the bootstrap address or the cluster names it.
    pub fn host(&self) -> &str {
        &self.address.host
    }

    /// The broker's port.
    pub fn port(&self) -> u16 {
        self.address.port
    }

    /// Sends one message, which may be empty, and gives the broker's answer to it. An error, such as
    /// the broker's refusal, fails the login whatever the mechanism returns. After dropping the
    /// future, the mechanism should return an error, as the answer is still on its way.
    pub async fn send(&mut self, message: impl Into<Vec<u8>>) -> Result<Vec<u8>> {
        self.transport.send(message.into()).await
    }
}

impl fmt::Debug for SaslExchange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SaslExchange").field("address", self.address).finish_non_exhaustive()
    }
}

/// What carries a mechanism's messages.
pub(crate) trait SaslTransport: Send {
    fn send(&mut self, message: Vec<u8>) -> BoxFuture<'_, Result<Vec<u8>>>;
}

/// A [`SaslMechanism`] in the form that `dyn` takes.
pub(crate) trait AnyMechanism: Send + Sync {
    fn name(&self) -> &str;

    fn authenticate<'a>(
        &'a self,
        broker: &'a mut SaslExchange<'_>,
    ) -> BoxFuture<'a, Result<(), BoxError>>;
}

impl<M: SaslMechanism> AnyMechanism for M {
    fn name(&self) -> &str {
        SaslMechanism::name(self)
    }

    fn authenticate<'a>(
        &'a self,
        broker: &'a mut SaslExchange<'_>,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(SaslMechanism::authenticate(self, broker))
    }
}
