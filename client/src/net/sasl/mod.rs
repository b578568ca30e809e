//! The SASL mechanisms that come with the client.

#[cfg(feature = "sasl")]
mod oauthbearer;
#[cfg(feature = "sasl")]
mod plain;
#[cfg(feature = "sasl")]
mod scram;

use std::sync::Arc;

use crate::config::{AnyMechanism, ClientConfig, Credentials, Sasl};
use crate::error::Result;

/// One for all of a client's connections, which so share a token or a salted password.
#[cfg_attr(not(feature = "sasl"), allow(unused_variables))]
pub(super) fn mechanism(sasl: &Sasl, config: &ClientConfig) -> Result<Arc<dyn AnyMechanism>> {
    match sasl.credentials.clone() {
        Credentials::Custom(mechanism) => Ok(mechanism.0),
        #[cfg(feature = "sasl")]
        Credentials::Plain(account) => Ok(Arc::new(plain::Plain(account))),
        #[cfg(feature = "sasl")]
        Credentials::ScramSha256(account) => Ok(Arc::new(scram::Scram::sha_256(account))),
        #[cfg(feature = "sasl")]
        Credentials::ScramSha512(account) => Ok(Arc::new(scram::Scram::sha_512(account))),
        #[cfg(feature = "sasl")]
        Credentials::Token | Credentials::UnsignedToken { .. } => {
            Ok(Arc::new(oauthbearer::OAuthBearer::new(sasl, config)?))
        }
        #[cfg(not(feature = "sasl"))]
        _ => Err(crate::error::Error::config(
            "this build cannot honour SASL; turn on the cargo feature sasl",
        )),
    }
}
