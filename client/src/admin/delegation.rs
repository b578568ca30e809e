//! Delegation tokens (KIP-48): passwords that the cluster issues, and that stand for their owner.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use kafka_protocol::messages::create_delegation_token_request::CreatableRenewers;
use kafka_protocol::messages::{
    CreateDelegationTokenRequest, ExpireDelegationTokenRequest, RenewDelegationTokenRequest,
};

use super::route::{Admin, Recipient, unless_done};
use crate::config::{FOREVER, Secret};
use crate::error::{Error, ErrorCode, Result};
use crate::wire::call::text;

/// A token, from [`Admin::create_delegation_token`]. It is the user and the password of a SCRAM login:
///
/// ```
/// # fn example(token: klamm::admin::DelegationToken) -> klamm::Sasl {
/// klamm::Sasl::scram_sha_512(token.id(), token.hmac()).extension("tokenauth", "true")
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct DelegationToken {
    id: String,
    hmac: Secret,
    expires_at: SystemTime,
}

impl DelegationToken {
    /// The user to log in as.
    #[doc(alias = "tokenId")]
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The password, which is the token's HMAC in Base64.
    #[doc(alias = "hmacAsBase64String")]
    pub fn hmac(&self) -> &str {
        &self.hmac.0
    }

    /// When it expires, unless it is renewed before.
    #[doc(alias = "expiryTimestamp")]
    pub fn expires_at(&self) -> SystemTime {
        self.expires_at
    }
}

impl Admin {
    /// A token with the rights of this client, which must have logged in by other means than a token.
    /// Its owner and the `renewers`, such as `User:scheduler`, can renew it until it is `max_lifetime`
    /// old. Without that, the broker's limit holds. A broker may need a moment to learn of it.
    #[doc(alias = "createDelegationToken")]
    pub async fn create_delegation_token(
        &self,
        renewers: &[&str],
        max_lifetime: Option<Duration>,
    ) -> Result<DelegationToken> {
        let renewer = |principal: &&str| {
            let (kind, name) = principal.split_once(':').ok_or_else(|| {
                Error::invalid_input(format!("the renewer {principal:?} is not like User:NAME"))
            })?;
            let renewer = CreatableRenewers::default().with_principal_type(text(kind));
            Ok(renewer.with_principal_name(text(name)))
        };
        let request = CreateDelegationTokenRequest::default()
            .with_owner_principal_type(None)
            .with_owner_principal_name(None)
            .with_renewers(renewers.iter().map(renewer).collect::<Result<_>>()?)
            .with_max_lifetime_ms(millis_or_default(max_lifetime));
        let create = |target| {
            self.send(target, &request, |reply| {
                check(reply.error_code)?;
                Ok(DelegationToken {
                    id: reply.token_id.to_string(),
                    hmac: Secret(BASE64_STANDARD.encode(reply.hmac)),
                    expires_at: time(reply.expiry_timestamp_ms),
                })
            })
        };
        self.change(Recipient::Any, create).await
    }

    /// Makes the token with this [HMAC](DelegationToken::hmac) last for `period` from now, or else for
    /// the broker's `delegation.token.expiry.time.ms`. Gives its new expiry.
    #[doc(alias = "renewDelegationToken")]
    pub async fn renew_delegation_token(
        &self,
        hmac: &str,
        period: Option<Duration>,
    ) -> Result<SystemTime> {
        let request = RenewDelegationTokenRequest::default()
            .with_hmac(decode(hmac)?)
            .with_renew_period_ms(millis_or_default(period));
        let renew = |target| {
            self.send(target, &request, |reply| {
                check(reply.error_code).map(|()| time(reply.expiry_timestamp_ms))
            })
        };
        self.change(Recipient::Any, renew).await
    }

    /// Ends the token with this [HMAC](DelegationToken::hmac) now. Connections that have logged in
    /// with it last until their sessions end.
    #[doc(alias = "expireDelegationToken")]
    pub async fn expire_delegation_token(&self, hmac: &str) -> Result<()> {
        let request = ExpireDelegationTokenRequest::default()
            .with_hmac(decode(hmac)?)
            .with_expiry_time_period_ms(-1);
        let expire = |target| self.send(target, &request, |reply| check(reply.error_code));
        unless_done(
            self.change(Recipient::Any, expire).await,
            ErrorCode::DELEGATION_TOKEN_NOT_FOUND,
        )
    }
}

fn check(code: i16) -> Result<()> {
    Error::check(code).map_err(|error| match error.code() {
        Some(ErrorCode::DELEGATION_TOKEN_AUTH_DISABLED) => {
            error.hint("the brokers need a delegation.token.secret.key")
        }
        Some(ErrorCode::DELEGATION_TOKEN_REQUEST_NOT_ALLOWED) => {
            error.hint("log in with SASL or a client certificate, and not with a token")
        }
        _ => error,
    })
}

fn decode(hmac: &str) -> Result<Bytes> {
    let bytes = BASE64_STANDARD.decode(hmac.trim());
    bytes.map(Bytes::from).map_err(|_| Error::invalid_input("a token's HMAC must be in Base64"))
}

/// To a broker, 0 too stands for its default.
fn millis_or_default(duration: Option<Duration>) -> i64 {
    duration.map_or(-1, |duration| duration.as_millis().clamp(1, 1 << 60) as i64)
}

/// A time that the system cannot hold is as good as never.
fn time(millis: i64) -> SystemTime {
    let since = Duration::from_millis(millis.try_into().unwrap_or_default());
    UNIX_EPOCH.checked_add(since).unwrap_or_else(|| SystemTime::now() + FOREVER)
}
