//! Logging in.

mod scram;
mod tokens;

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use kafka_protocol::protocol::Request;

use super::link::Link;
use crate::config::{Account, ClientConfig, Credentials, Sasl, Secret};
use crate::error::{Error, ErrorCode, Result};
use crate::wire::call::{Call, Versions, decode_checked, text};
use scram::{Hash, Scram};
use tokens::Tokens;

/// One for all of a client's connections, which so share a token or a salted password.
pub(super) struct Authenticator {
    name: &'static str,
    mechanism: Mechanism,
}

enum Mechanism {
    Plain(Account),
    Scram(Scram),
    OAuthBearer { tokens: Tokens, extensions: String },
}

impl Authenticator {
    pub(super) fn new(sasl: &Sasl, config: &ClientConfig) -> Result<Self> {
        let mechanism = match sasl.credentials.clone() {
            Credentials::Plain(account) => Mechanism::Plain(account),
            Credentials::ScramSha256(account) => {
                Mechanism::Scram(Scram::new(Hash::SHA_256, account))
            }
            Credentials::ScramSha512(account) => {
                Mechanism::Scram(Scram::new(Hash::SHA_512, account))
            }
            Credentials::Token | Credentials::UnsignedToken { .. } => Mechanism::OAuthBearer {
                tokens: Tokens::new(&sasl.credentials, config)?,
                extensions: sasl.extensions.iter().map(|(k, v)| format!("{k}={v}\x01")).collect(),
            },
        };
        Ok(Self { name: sasl.mechanism(), mechanism })
    }

    /// Needs the link to itself. Gives the time after which the broker ends the session, if it does.
    pub(super) async fn log_in(
        &self,
        link: &mut Link,
        versions: &Versions,
    ) -> Result<Option<Duration>> {
        let mut dialogue = Dialogue { link, versions, lifetime: None };
        let outcome = self.converse(&mut dialogue).await;
        outcome.map_err(|error| error.context(format!("the {} login failed", self.name)))?;
        Ok(dialogue.lifetime)
    }

    async fn converse(&self, dialogue: &mut Dialogue<'_>) -> Result<()> {
        match &self.mechanism {
            Mechanism::Plain(Account { user, password: Secret(password) }) => {
                dialogue.open(self.name).await?;
                dialogue.say(format!("\0{user}\0{password}")).await.map(drop)
            }
            Mechanism::Scram(scram) => {
                dialogue.open(self.name).await?;
                let nonce = scram::nonce()?;
                let challenge = dialogue.say(scram.first_message(&nonce)).await?;
                let (proof, expected) = scram.answer(&nonce, &challenge).await?;
                scram::verify(&dialogue.say(proof).await?, &expected)
            }
            Mechanism::OAuthBearer { tokens, extensions } => {
                let token = tokens.current().await?;
                dialogue.open(self.name).await?;
                let message = format!("n,,\x01auth=Bearer {}\x01{extensions}\x01", token.0);
                if dialogue.say(message).await?.is_empty() {
                    return Ok(());
                }
                // That was a complaint. Once we acknowledge it, the broker gives it as an error (RFC 7628).
                tokens.discard(&token).await;
                dialogue.say("\x01".to_owned()).await?;
                Err(Error::refused(ErrorCode::SASL_AUTHENTICATION_FAILED, None))
            }
        }
    }
}

struct Dialogue<'a> {
    link: &'a mut Link,
    versions: &'a Versions,
    lifetime: Option<Duration>,
}

impl Dialogue<'_> {
    async fn open(&mut self, mechanism: &str) -> Result<()> {
        // After version 0 the mechanism's messages would travel without Kafka's framing.
        let reply = self.ask(SaslHandshakeRequest::default().with_mechanism(text(mechanism)), 1);
        let reply = reply.await?;
        Error::check(reply.error_code).map_err(|error| {
            if error.is(ErrorCode::ILLEGAL_SASL_STATE) {
                return error.hint("does this port use SASL, as security.protocol says?");
            }
            let offered: Vec<_> = reply.mechanisms.iter().map(|name| name.as_str()).collect();
            error.hint(format_args!("the broker offers {}", offered.join(", ")))
        })
    }

    async fn say(&mut self, message: String) -> Result<Bytes> {
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
        let reply = self.ask(request, 0).await?;
        Error::check_explained(reply.error_code, reply.error_message.as_deref())?;
        let millis = u64::try_from(reply.session_lifetime_ms).ok().filter(|millis| *millis > 0);
        self.lifetime = millis.map(Duration::from_millis);
        Ok(reply.auth_bytes)
    }

    async fn ask<R: Request>(&mut self, request: R, oldest: i16) -> Result<R::Response> {
        let version = self.versions.choose::<R>(oldest..=i16::MAX)?;
        let (sent, body) = self.link.exchange(Call::new(&request, version)?).await?;
        self.link.check_reply(sent, &body)?;
        decode_checked(body, version)
    }
}
