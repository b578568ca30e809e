//! The SASL login: SaslHandshake, a SaslAuthenticate for each message of the mechanism, and the
//! time at which it must all be done again (KIP-368).

use std::time::Duration;

use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use tokio::time::Instant;

use super::channel::Channel;
use crate::config::{FOREVER, SaslExchange, SaslTransport};
use crate::error::{BoxError, Error, ErrorCode, ErrorKind, Result};
use crate::task::BoxFuture;
use crate::wire::call::{Versions, text};

/// A broker refuses a re-authentication that starts within a second of the last.
const LEAST_GAP: Duration = Duration::from_millis(1_010);

/// A login that the broker will end. It closes the connection at the first request after that, unless
/// the request is a new login. So an idle connection needs no renewal until it is used.
#[derive(Debug, Clone, Copy)]
pub(super) struct SaslSession {
    /// From then on a request waits for a renewal.
    pub(super) stale_at: Instant,
    pub(super) renewable_at: Instant,
}

/// Logs in, if the client has SASL. Needs the channel to itself. `None` if no end is in sight.
pub(super) async fn log_in(
    channel: &mut Channel,
    versions: &Versions,
) -> Result<Option<SaslSession>> {
    let (network, address) = (channel.network.clone(), channel.address.clone());
    let Some(mechanism) = &network.sasl else { return Ok(None) };
    let (name, started) = (mechanism.name(), Instant::now());
    let mut authenticator = Authenticator { channel, versions, name, latest: None };
    let outcome =
        mechanism.authenticate(&mut SaslExchange::new(&address, &mut authenticator)).await;
    // A failure of the broker or the connection counts, whatever the mechanism made of it.
    let lifetime = match (authenticator.latest, outcome) {
        (Some(Err(error)), _) => Err(error),
        (_, Err(error)) => Err(mechanism_failed(error)),
        (Some(Ok(lifetime)), Ok(())) => Ok(lifetime),
        (None, Ok(())) => Err(Error::new(ErrorKind::Authentication, "the mechanism sent nothing")),
    };
    let lifetime = lifetime.map_err(|error| error.context(format!("the {name} login failed")))?;
    Ok(lifetime.map(|lifetime| {
        // The broker looks at its clock when it reads a request, which may be long after it was
        // sent, behind others.
        let margin = network.config.request_timeout.clamp(lifetime / 7, lifetime * 2 / 5);
        SaslSession {
            stale_at: started + (lifetime - margin),
            renewable_at: Instant::now() + LEAST_GAP,
        }
    }))
}

fn mechanism_failed(error: BoxError) -> Error {
    match error.downcast::<Error>() {
        Ok(ours) => *ours,
        Err(own) => {
            Error::application("the mechanism gave up", own).with_kind(ErrorKind::Authentication)
        }
    }
}

struct Authenticator<'a> {
    channel: &'a mut Channel,
    versions: &'a Versions,
    name: &'a str,
    /// How the latest message fared: the session's lifetime that the broker's reply gave, if any.
    latest: Option<Result<Option<Duration>>>,
}

impl SaslTransport for Authenticator<'_> {
    fn send(&mut self, message: Vec<u8>) -> BoxFuture<'_, Result<Vec<u8>>> {
        Box::pin(async {
            let answer = self.authenticate(message).await;
            answer.inspect_err(|error| self.latest = Some(Err(error.clone())))
        })
    }
}

impl Authenticator<'_> {
    async fn authenticate(&mut self, message: Vec<u8>) -> Result<Vec<u8>> {
        match self.latest.clone() {
            None => self.name_the_mechanism().await?,
            Some(earlier) => _ = earlier?,
        }
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
        let reply = self.channel.ask(&request, self.versions, 0).await?;
        Error::check_explained(reply.error_code, reply.error_message.as_deref())?;
        let millis = u64::try_from(reply.session_lifetime_ms).ok().filter(|millis| *millis > 0);
        self.latest = Some(Ok(millis.map(|millis| Duration::from_millis(millis).min(FOREVER))));
        Ok(reply.auth_bytes.to_vec())
    }

    async fn name_the_mechanism(&mut self) -> Result<()> {
        let request = SaslHandshakeRequest::default().with_mechanism(text(self.name));
        // After version 0 the mechanism's messages would travel without Kafka's framing.
        let reply = self.channel.ask(&request, self.versions, 1).await?;
        Error::check(reply.error_code).map_err(|error| {
            if error.is(ErrorCode::ILLEGAL_SASL_STATE) {
                return error.hint("does this port use SASL, as security.protocol says?");
            }
            let offered: Vec<_> = reply.mechanisms.iter().map(|name| name.as_str()).collect();
            error.hint(format_args!("the broker offers {}", offered.join(", ")))
        })
    }
}
