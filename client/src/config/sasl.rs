//! How a client logs in.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use super::bounds::{FOREVER, require, require_name};
use super::mechanism::{AnyMechanism, SaslMechanism};
use super::rotating::Rotating;
use super::secret::Secret;
use super::tls::KeyStore;
use crate::error::{BoxError, Result};
use crate::task::BoxFuture;

pub(crate) type TokenSource =
    Secret<Arc<dyn Fn() -> BoxFuture<'static, Result<Token, BoxError>> + Send + Sync>>;

/// The settings for [`ClientBuilder::sasl`](crate::ClientBuilder::sasl). All but a custom mechanism
/// need the cargo feature `sasl`. Without TLS, PLAIN and OAUTHBEARER show their secret to the network.
///
/// Kerberos, Amazon MSK's IAM and an OAuth token endpoint are set by [`Properties`](crate::Properties).
#[derive(Debug, Clone)]
#[must_use]
#[doc(alias = "sasl.mechanism", alias = "sasl.jaas.config")]
pub struct Sasl {
    pub(crate) credentials: Credentials,
    pub(crate) extensions: Vec<(String, String)>,
}

// The `dyn` of a custom mechanism would take these away. A `Sasl` only hands that mechanism on.
impl UnwindSafe for Sasl {}
impl RefUnwindSafe for Sasl {}

#[derive(Debug, Clone)]
pub(crate) enum Credentials {
    Plain(Account),
    ScramSha256(Account),
    ScramSha512(Account),
    OAuthBearer(Issuer),
    Gssapi(Kerberos),
    AwsMskIam(AwsIdentity),
    Custom(Secret<Arc<dyn AnyMechanism>>),
}

#[derive(Debug, Clone)]
pub(crate) struct Account {
    pub(crate) user: Rotating,
    pub(crate) password: Rotating,
}

/// Where OAUTHBEARER's tokens come from.
#[derive(Debug, Clone)]
pub(crate) enum Issuer {
    Application,
    Unsigned { principal: String, lifetime: Duration },
    Endpoint(Box<TokenEndpoint>),
    Aws(AwsIdentity),
}

/// It is checked only when it is used, as the application's token source may stand in for it.
#[derive(Debug, Clone)]
pub(crate) struct TokenEndpoint {
    pub(crate) url: Secret,
    pub(crate) client_id: Option<Rotating>,
    pub(crate) client_secret: Option<Rotating>,
    pub(crate) scope: Option<String>,
    pub(crate) encodes_header: bool,
    pub(crate) roots: Option<KeyStore>,
}

/// This login uses the system's library, because no crate in pure Rust could be trusted with it:
///
/// - `krb5-gss` 0.2 does not compare the nonce in the KDC's reply, takes `billing/host` for a name of one
///   part, and reads no ticket cache.
/// - `sspi` 0.23 reads no ticket cache, needs Rust 1.93, and pins release candidates of RSA and X.509 crates.
/// - `rskrb5` 0.2 calls itself a preview, and pins a release candidate of the `pbkdf2` that SCRAM uses.
#[derive(Debug, Clone)]
pub(crate) struct Kerberos {
    pub(crate) service_name: String,
    /// Without one, whoever the ticket cache belongs to.
    pub(crate) principal: Option<String>,
    pub(crate) kinit: Option<Kinit>,
}

/// The command that puts a ticket into the cache.
#[derive(Debug, Clone)]
pub(crate) struct Kinit {
    pub(crate) program: String,
    pub(crate) arguments: Secret<Vec<String>>,
}

#[derive(Debug, Clone)]
pub(crate) enum AwsIdentity {
    DefaultChain,
    Profile(String),
    Role(Box<AwsRole>),
}

#[derive(Debug, Clone)]
pub(crate) struct AwsRole {
    pub(crate) arn: String,
    pub(crate) session_name: String,
    pub(crate) external_id: Option<Secret>,
    pub(crate) sts_region: Option<String>,
    pub(crate) uses_fips: bool,
    /// The key's id, its secret and a session token, which assume the role in the default chain's place.
    pub(crate) keys: Option<Secret<(String, String, Option<String>)>>,
}

impl Account {
    fn new(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { user: user.into().into(), password: password.into().into() }
    }
}

impl Sasl {
    /// PLAIN.
    pub fn plain(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self::new(Credentials::Plain(Account::new(user, password)))
    }

    /// SCRAM-SHA-256.
    pub fn scram_sha_256(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self::new(Credentials::ScramSha256(Account::new(user, password)))
    }

    /// SCRAM-SHA-512.
    pub fn scram_sha_512(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self::new(Credentials::ScramSha512(Account::new(user, password)))
    }

    /// OAUTHBEARER, with tokens from [`ClientBuilder::token_source`](crate::ClientBuilder::token_source).
    pub fn oauth_bearer() -> Self {
        Self::new(Credentials::OAuthBearer(Issuer::Application))
    }

    /// A mechanism of the application's own.
    #[doc(alias = "sasl.client.callback.handler.class")]
    pub fn custom(mechanism: impl SaslMechanism) -> Self {
        Self::new(Credentials::Custom(Secret(Arc::new(mechanism))))
    }

    /// Adds an extension to an OAUTHBEARER login, such as `logicalCluster` (KIP-342). SCRAM has
    /// one too: `tokenauth` set to `true` says that the user and password are a delegation token.
    pub fn extension(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.extensions.push((name.into(), value.into()));
        self
    }

    pub(super) fn new(credentials: Credentials) -> Self {
        Self { credentials, extensions: Vec::new() }
    }

    pub(crate) fn is_oauth_bearer(&self) -> bool {
        matches!(self.credentials, Credentials::OAuthBearer(_))
    }

    pub(crate) fn account(&self) -> Option<&Account> {
        match &self.credentials {
            Credentials::Plain(account)
            | Credentials::ScramSha256(account)
            | Credentials::ScramSha512(account) => Some(account),
            _ => None,
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        if let Some(Account { user, password }) = self.account() {
            let is_usable = |text: &str| !text.is_empty() && !text.contains('\0');
            require(is_usable(&user.last()), "sasl.username must not be empty or hold a NUL")?;
            require(is_usable(&password.last()), "sasl.password must not be empty or hold a NUL")?;
        }
        if let Credentials::Custom(mechanism) = &self.credentials {
            require_name("the name of a SASL mechanism", mechanism.0.name())?;
        }
        let is_scram =
            matches!(self.credentials, Credentials::ScramSha256(_) | Credentials::ScramSha512(_));
        let fits = |(name, value): &(String, String)| {
            self.is_oauth_bearer() || is_scram && name == "tokenauth" && value == "true"
        };
        require(
            self.extensions.iter().all(fits),
            "only OAUTHBEARER has SASL extensions, apart from SCRAM's tokenauth=true",
        )?;
        self.extensions.iter().try_for_each(|(name, value)| check_extension(name, value))
    }
}

/// The grammar is that of RFC 7628, section 3.1.
pub(super) fn check_extension(name: &str, value: &str) -> Result<()> {
    require(
        !name.is_empty() && name != "auth" && name.bytes().all(|byte| byte.is_ascii_alphabetic()),
        "a SASL extension's name must be ASCII letters, and not auth",
    )?;
    require(
        !value.is_empty() && value.bytes().all(|byte| matches!(byte, b' '..=b'~')),
        "a SASL extension's value must be printable ASCII",
    )
}

/// A bearer token, as a [token source](crate::ClientBuilder::token_source) gives it.
#[derive(Debug, Clone)]
#[doc(alias = "OAuthBearerToken", alias = "OAuthToken")]
pub struct Token {
    pub(crate) value: Secret,
    pub(crate) lifetime: Duration,
}

impl Token {
    /// A token that is good for `lifetime` from now.
    pub fn new(value: impl Into<String>, lifetime: Duration) -> Self {
        Self { value: Secret(value.into()), lifetime: lifetime.min(FOREVER) }
    }
}
