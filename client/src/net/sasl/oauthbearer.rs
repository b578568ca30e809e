//! OAUTHBEARER (RFC 7628): a token, in one message.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::expiring::{Expiring, Fetch};
use crate::config::{ClientConfig, SaslExchange, SaslMechanism, Secret, Token, TokenSource};
use crate::error::{BoxError, Error, ErrorCode, ErrorKind, Result};

pub(super) struct OAuthBearer {
    token: Expiring<Secret>,
    /// As the first message has them.
    extensions: String,
}

impl SaslMechanism for OAuthBearer {
    fn name(&self) -> &str {
        "OAUTHBEARER"
    }

    async fn authenticate(&self, broker: &mut SaslExchange<'_>) -> Result<(), BoxError> {
        let (token, extensions) = (self.token.current().await?, &self.extensions);
        match broker.send(format!("n,,\x01auth=Bearer {}\x01{extensions}\x01", token.0)).await {
            Ok(answer) if answer.is_empty() => return Ok(()),
            Err(error) if error.kind() != ErrorKind::Authentication => return Err(error.into()),
            _ => self.token.discard(&token).await,
        }
        // An answer is a complaint. Once we acknowledge it, the broker gives it as an error.
        broker.send("\x01").await?;
        Err(Error::refused(ErrorCode::SASL_AUTHENTICATION_FAILED, None).into())
    }
}

impl OAuthBearer {
    pub(super) fn new(
        tokens: Fetch<Secret>,
        extensions: &[(String, String)],
        config: &ClientConfig,
    ) -> Self {
        let checked: Fetch<_> = Box::new(move || {
            let fetch = tokens();
            Box::pin(async { fetch.await.and_then(|(token, life)| Ok((clean(&token.0)?, life))) })
        });
        let extensions = extensions.iter().map(|(k, v)| format!("{k}={v}\x01")).collect();
        Self { token: Expiring::new(checked, config), extensions }
    }
}

/// A token read from a file tends to end in a line break, and may start with a byte-order mark.
fn clean(token: &str) -> Result<Secret> {
    let token = token.trim_start_matches('\u{feff}').trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let problem = "the token source gave a token that is empty, or not printable ASCII";
        return Err(Error::new(ErrorKind::Authentication, problem));
    }
    Ok(Secret(token.to_owned()))
}

pub(super) fn from_application(source: TokenSource) -> Fetch<Secret> {
    Box::new(move || {
        let fetch = source.0();
        Box::pin(async {
            let Token { value, lifetime } = fetch.await.map_err(|cause| {
                Error::application("the token source failed", cause)
                    .with_kind(ErrorKind::Authentication)
            })?;
            Ok((value, lifetime))
        })
    })
}

/// What the Java client and librdkafka make for a broker that has no identity provider.
pub(super) fn unsigned(principal: String, lifetime: Duration) -> Fetch<Secret> {
    let subject: String = principal.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
    Box::new(move || {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let (issued, expires) = (now.as_secs(), (now + lifetime).as_secs_f64());
        let claims = format!(r#"{{"sub":"{subject}","iat":{issued},"exp":{expires:.3}}}"#);
        let [header, claims] =
            [r#"{"alg":"none"}"#, &claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
        Box::pin(std::future::ready(Ok((Secret(format!("{header}.{claims}.")), lifetime))))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_from_a_file_loses_what_an_editor_adds() {
        assert_eq!(clean("\u{feff}a.b.c \r\n").unwrap().0, "a.b.c");
        for token in ["", "\n", "a b", "a\x01b"] {
            assert!(!clean(token).unwrap_err().is_transient());
        }
    }
}
