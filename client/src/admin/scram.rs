//! The users that log in with SCRAM (KIP-554).

use std::fmt;

use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};
use pbkdf2::pbkdf2_hmac_array;
use sha2::{Sha256, Sha512};

use super::route::{Admin, Recipient, only, unless_done};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::task::offload;
use crate::wire::call::text;

/// The hash of a SCRAM password. It prints as its SASL name, such as `SCRAM-SHA-512`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ScramMechanism {
    /// `SCRAM-SHA-256`.
    Sha256 = 1,
    /// `SCRAM-SHA-512`.
    Sha512 = 2,
}

/// That a user has a password for a mechanism. The cluster never tells more of it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct ScramCredential {
    /// The user's name.
    pub user: String,
    /// The mechanism.
    pub mechanism: ScramMechanism,
    /// How often the password is hashed.
    pub iterations: u32,
}

impl fmt::Display for ScramMechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        })
    }
}

impl Admin {
    /// The credentials of all SCRAM users, in order.
    #[doc(alias = "describeUserScramCredentials")]
    pub async fn list_scram_credentials(&self) -> Result<Vec<ScramCredential>> {
        let request = DescribeUserScramCredentialsRequest::default().with_users(None);
        self.ask(Recipient::Any, request, read_credentials).await
    }

    /// Gives a user a password, or a new one. Only a salted hash of it is sent. Kafka takes 4,096 to
    /// 16,384 iterations. Brokers know of it a moment after this returns.
    #[doc(alias = "alterUserScramCredentials")]
    pub async fn set_scram_password(
        &self,
        user: &str,
        mechanism: ScramMechanism,
        password: &str,
        iterations: u32,
    ) -> Result<()> {
        if password.is_empty() {
            return Err(Error::invalid_input("a password cannot be empty"));
        }
        if !(4096..=16_384).contains(&iterations) {
            let problem = format!("Kafka takes 4096 to 16384 iterations, not {iterations}");
            return Err(Error::invalid_input(problem));
        }
        let (mut salt, password) = ([0; 24], password.as_bytes().to_vec());
        getrandom::fill(&mut salt).map_err(|error| {
            Error::new(ErrorKind::Unsupported, format!("no random numbers: {error}"))
        })?;
        let stretch = move || match mechanism {
            ScramMechanism::Sha256 => {
                pbkdf2_hmac_array::<Sha256, 32>(&password, &salt, iterations).to_vec()
            }
            ScramMechanism::Sha512 => {
                pbkdf2_hmac_array::<Sha512, 64>(&password, &salt, iterations).to_vec()
            }
        };
        let upsertion = ScramCredentialUpsertion::default()
            .with_name(text(user))
            .with_mechanism(mechanism as i8)
            .with_iterations(iterations as i32)
            .with_salt(salt.to_vec().into())
            .with_salted_password(offload(stretch).await.into());
        let request = AlterUserScramCredentialsRequest::default().with_upsertions(vec![upsertion]);
        self.alter_user(user, request).await
    }

    /// Takes a password away. One that the user lacks is an error with the code `RESOURCE_NOT_FOUND`.
    /// Connections that have logged in with it last until their sessions end.
    pub async fn delete_scram_password(&self, user: &str, mechanism: ScramMechanism) -> Result<()> {
        let deletion = ScramCredentialDeletion::default()
            .with_name(text(user))
            .with_mechanism(mechanism as i8);
        let request = AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion]);
        unless_done(self.alter_user(user, request).await, ErrorCode::RESOURCE_NOT_FOUND)
    }

    async fn alter_user(
        &self,
        user: &str,
        request: AlterUserScramCredentialsRequest,
    ) -> Result<()> {
        let read = |reply: AlterUserScramCredentialsResponse| {
            let result = only(reply.results)?;
            Error::check_explained(result.error_code, result.error_message.as_deref())
        };
        let altered = self.change(Recipient::Any, |target| self.send(target, &request, read));
        altered.await.map_err(|error| error.context(format!("user {user}")))
    }
}

fn read_credentials(reply: DescribeUserScramCredentialsResponse) -> Result<Vec<ScramCredential>> {
    Error::check_explained(reply.error_code, reply.error_message.as_deref())?;
    let mut credentials = Vec::new();
    // A user who was deleted meanwhile has an error code, and no credentials.
    for result in &reply.results {
        credentials.extend(result.credential_infos.iter().filter_map(|info| {
            let mut known = [ScramMechanism::Sha256, ScramMechanism::Sha512].into_iter();
            Some(ScramCredential {
                user: result.user.to_string(),
                mechanism: known.find(|it| *it as i8 == info.mechanism)?,
                iterations: info.iterations.try_into().unwrap_or(0),
            })
        }));
    }
    credentials.sort();
    Ok(credentials)
}
