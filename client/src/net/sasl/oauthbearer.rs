//! OAUTHBEARER (RFC 7628), and the token that a client's connections share.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::config::{
    ClientConfig, Credentials, Sasl, SaslExchange, SaslMechanism, Secret, Token, TokenSource,
};
use crate::error::{BoxError, Error, ErrorCode, ErrorKind, Result};

pub(super) struct OAuthBearer {
    /// As the first message has them.
    extensions: String,
    source: TokenSource,
    /// How long a renewal may take while the old token would still do.
    patience: Duration,
    /// Locked during a fetch, so that connections that open together cause one.
    cached: Mutex<Option<CachedToken>>,
}

struct CachedToken {
    value: Secret,
    renew_at: Instant,
    expires_at: Instant,
}

impl SaslMechanism for OAuthBearer {
    fn name(&self) -> &str {
        "OAUTHBEARER"
    }

    async fn authenticate(&self, broker: &mut SaslExchange<'_>) -> Result<(), BoxError> {
        let (token, extensions) = (self.current().await?, &self.extensions);
        match broker.send(format!("n,,\x01auth=Bearer {}\x01{extensions}\x01", token.0)).await {
            Ok(answer) if answer.is_empty() => return Ok(()),
            Err(error) if error.kind() != ErrorKind::Authentication => return Err(error.into()),
            _ => self.discard(&token).await,
        }
        // An answer is a complaint. Once we acknowledge it, the broker gives it as an error.
        broker.send("\x01").await?;
        Err(Error::refused(ErrorCode::SASL_AUTHENTICATION_FAILED, None).into())
    }
}

impl OAuthBearer {
    pub(super) fn new(sasl: &Sasl, config: &ClientConfig) -> Result<Self> {
        let source: TokenSource = match (config.token_source.clone(), sasl.credentials.clone()) {
            (Some(source), _) => source,
            (None, Credentials::UnsignedToken { principal, lifetime }) => {
                Secret(Arc::new(move || {
                    Box::pin(std::future::ready(Ok(unsigned(&principal, lifetime))))
                }))
            }
            (None, _) => {
                return Err(Error::config(
                    "OAUTHBEARER needs tokens: an application gives ClientBuilder::token_source, and \
                     the command line takes sasl.oauthbearer.token.endpoint.url",
                ));
            }
        };
        let extensions = sasl.extensions.iter().map(|(k, v)| format!("{k}={v}\x01")).collect();
        let patience = config.connect_timeout / 2;
        Ok(Self { extensions, source, patience, cached: Mutex::default() })
    }

    async fn current(&self) -> Result<Secret> {
        let mut cached = self.cached.lock().await;
        if let Some(old) = cached.as_mut().filter(|old| Instant::now() < old.expires_at) {
            if Instant::now() < old.renew_at {
                return Ok(old.value.clone());
            }
            let renewed = timeout(self.patience, self.fetch()).await;
            let silent = |_| Err(Error::timeout("the token source does not answer"));
            match renewed.unwrap_or_else(silent) {
                Ok(new) => *old = new,
                Err(error) if Instant::now() < old.expires_at => {
                    tracing::warn!(%error, "keeping the old token until it expires");
                    old.renew_at = Instant::now() + self.patience;
                }
                Err(error) => return Err(error),
            }
            return Ok(old.value.clone());
        }
        Ok(cached.insert(self.fetch().await?).value.clone())
    }

    /// Makes the next login fetch another.
    async fn discard(&self, refused: &Secret) {
        self.cached.lock().await.take_if(|cached| cached.value == *refused);
    }

    async fn fetch(&self) -> Result<CachedToken> {
        let asked = Instant::now();
        let Token { value, lifetime } = self.source.0().await.map_err(|cause| {
            Error::application("the token source failed", cause)
                .with_kind(ErrorKind::Authentication)
        })?;
        // A token read from a file tends to end in a line break.
        let value = value.0.trim();
        if value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            let problem = "the token source gave a token that is empty, or not printable ASCII";
            return Err(Error::new(ErrorKind::Authentication, problem));
        }
        let (renew_at, expires_at) = (asked + lifetime * 4 / 5, asked + lifetime);
        Ok(CachedToken { value: Secret(value.to_owned()), renew_at, expires_at })
    }
}

/// What the Java client and librdkafka make for a broker that has no identity provider.
fn unsigned(principal: &str, lifetime: Duration) -> Token {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let (issued, expires) = (now.as_secs(), (now + lifetime).as_secs_f64());
    let subject: String = principal.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
    let claims = format!(r#"{{"sub":"{subject}","iat":{issued},"exp":{expires:.3}}}"#);
    let [header, claims] = [r#"{"alg":"none"}"#, &claims].map(|p| BASE64_URL_SAFE_NO_PAD.encode(p));
    Token::new(format!("{header}.{claims}."), lifetime)
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;
    use crate::task::lock;

    /// Tokens of 100 s, or failures, in this order.
    fn tokens(answers: &'static [Result<&str, &str>]) -> OAuthBearer {
        let answers = std::sync::Mutex::new(answers.iter());
        let source: TokenSource = Secret(Arc::new(move || {
            let answer = *lock(&answers).next().expect("one fetch too many");
            Box::pin(async move { Ok(Token::new(answer?, Duration::from_secs(100))) })
        }));
        let config = ClientConfig { token_source: Some(source), ..ClientConfig::default() };
        OAuthBearer::new(&Sasl::oauth_bearer(), &config).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_is_kept_for_four_fifths_of_its_life() {
        let tokens = tokens(&[Ok("first\n"), Ok("second")]);
        for (wait, expected) in [(0, "first"), (79, "first"), (2, "second"), (79, "second")] {
            advance(Duration::from_secs(wait)).await;
            assert_eq!(tokens.current().await.unwrap().0, expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_failing_source_matters_only_once_the_token_has_expired() {
        let tokens = tokens(&[Ok("first"), Err("down"), Err("still down")]);
        for wait in [0, 90, 1] {
            advance(Duration::from_secs(wait)).await;
            assert_eq!(tokens.current().await.unwrap().0, "first");
        }
        advance(Duration::from_secs(10)).await;
        let error = tokens.current().await.unwrap_err();
        assert!(!error.is_transient() && error.to_string().contains("still down"), "{error}");
    }

    #[tokio::test]
    async fn a_refused_token_is_not_used_again() {
        let tokens = tokens(&[Ok("first"), Ok("second")]);
        tokens.discard(&tokens.current().await.unwrap()).await;
        assert_eq!(tokens.current().await.unwrap().0, "second");
    }
}
