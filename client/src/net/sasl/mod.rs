//! The SASL mechanisms that come with the client.

#[cfg(feature = "aws")]
mod aws_credentials;
#[cfg(feature = "sasl")]
pub(super) mod expiring;
#[cfg(all(feature = "kerberos", unix))]
mod gssapi;
#[cfg(feature = "aws")]
mod msk_iam;
#[cfg(feature = "sasl")]
mod oauthbearer;
#[cfg(feature = "oidc")]
pub(super) mod oidc;
#[cfg(feature = "sasl")]
mod plain;
#[cfg(feature = "sasl")]
mod scram;

use std::sync::Arc;

use crate::config::{AnyMechanism, ClientConfig, Credentials, Sasl};
use crate::error::{Error, Result};

/// One for all of a client's connections, which so share a token or a salted password.
#[cfg_attr(not(feature = "sasl"), allow(unused_variables))]
#[allow(unreachable_patterns, reason = "each is for a build that lacks a feature")]
pub(super) fn mechanism(sasl: &Sasl, config: &ClientConfig) -> Result<Arc<dyn AnyMechanism>> {
    Ok(match sasl.credentials.clone() {
        Credentials::Custom(mechanism) => mechanism.0,
        #[cfg(feature = "sasl")]
        Credentials::Plain(account) => Arc::new(plain::Plain(account)),
        #[cfg(feature = "sasl")]
        Credentials::ScramSha256(account) => {
            Arc::new(scram::Scram::sha_256(account, &sasl.extensions))
        }
        #[cfg(feature = "sasl")]
        Credentials::ScramSha512(account) => {
            Arc::new(scram::Scram::sha_512(account, &sasl.extensions))
        }
        #[cfg(feature = "sasl")]
        Credentials::OAuthBearer(issuer) => {
            let tokens = tokens(issuer, config)?;
            Arc::new(oauthbearer::OAuthBearer::new(tokens, &sasl.extensions, config))
        }
        #[cfg(feature = "aws")]
        Credentials::AwsMskIam(identity) => Arc::new(msk_iam::MskIam::new(identity, config)),
        #[cfg(all(feature = "kerberos", unix))]
        Credentials::Gssapi(kerberos) => Arc::new(gssapi::Gssapi(kerberos)),
        Credentials::Gssapi(_) if cfg!(not(unix)) => {
            return Err(Error::config("klamm has GSSAPI only on Unix; see sasl.mechanism"));
        }
        Credentials::Gssapi(_) => return Err(lacks_optional("GSSAPI", "kerberos")),
        Credentials::AwsMskIam(_) => return Err(lacks_optional("AWS_MSK_IAM", "aws")),
        _ => return Err(lacks("SASL", "sasl")),
    })
}

/// The application's token source comes before what the settings say.
#[cfg(feature = "sasl")]
#[allow(unreachable_patterns, reason = "each is for a build that lacks a feature")]
fn tokens(
    issuer: crate::config::Issuer,
    config: &ClientConfig,
) -> Result<expiring::Fetch<crate::config::Secret>> {
    use crate::config::Issuer;
    if let Some(source) = config.token_source.clone() {
        return Ok(oauthbearer::from_application(source));
    }
    match issuer {
        Issuer::Application => Err(Error::config(
            "OAUTHBEARER needs tokens: set sasl.oauthbearer.token.endpoint.url, or give \
             ClientBuilder::token_source",
        )),
        Issuer::Unsigned { principal, lifetime } => Ok(oauthbearer::unsigned(principal, lifetime)),
        #[cfg(feature = "oidc")]
        Issuer::Endpoint(endpoint) => oidc::tokens(*endpoint, config),
        #[cfg(feature = "aws")]
        Issuer::Aws(identity) => Ok(msk_iam::tokens(identity, config)),
        Issuer::Endpoint(_) => Err(lacks("sasl.oauthbearer.token.endpoint.url", "oidc")
            .hint("or give ClientBuilder::token_source")),
        Issuer::Aws(_) => Err(lacks_optional("IAMOAuthBearerLoginCallbackHandler", "aws")),
    }
}

fn lacks(what: &str, feature: &str) -> Error {
    Error::config(format!("this build cannot honour {what}; turn on the cargo feature {feature}"))
}

/// For a feature that the command does not have by default either.
fn lacks_optional(what: &str, feature: &str) -> Error {
    let install = format!("cargo install --locked --path bin --features {feature}");
    lacks(what, feature).hint(format_args!("the klamm command gets it with: {install}"))
}
