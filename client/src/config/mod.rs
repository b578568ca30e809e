//! Settings, with their defaults and the checks between them. The builders document each one.

mod address;
mod bounds;
mod client;
mod configs;
mod consumer;
mod mechanism;
mod partitioner;
mod producer;
mod properties;
#[cfg_attr(not(feature = "security"), allow(dead_code))]
mod rotating;
#[cfg_attr(
    not(all(feature = "aws", feature = "kerberos", feature = "oidc", unix)),
    allow(dead_code)
)]
mod sasl;
mod secret;
#[cfg_attr(not(feature = "key-stores"), allow(dead_code))]
mod tls;
mod unsupported;

pub use consumer::{AckMode, Assignor, GroupProtocol, OffsetReset};
pub use mechanism::{SaslExchange, SaslMechanism};
pub use partitioner::Partitioner;
pub use producer::Acks;
pub use properties::{EffectiveSetting, Properties, Setting};
pub use sasl::{Sasl, Token};
pub use tls::{KeyStore, Tls};

pub(crate) use address::Address;
pub(crate) use bounds::{FOREVER, millis, require, require_name, setters};
pub(crate) use client::{Backoff, ClientConfig};
pub(crate) use configs::Configs;
pub(crate) use consumer::ConsumerConfig;
pub(crate) use mechanism::{AnyMechanism, SaslTransport};
pub(crate) use producer::ProducerConfig;
#[cfg(feature = "schema-registry")]
pub(crate) use properties::{RegistryConfig, RegistryLogin};
pub(crate) use rotating::Rotating;
pub(crate) use sasl::Credentials;
#[cfg(feature = "oidc")]
pub(crate) use sasl::TokenEndpoint;
#[cfg(feature = "sasl")]
pub(crate) use sasl::{Account, Issuer, TokenSource};
#[cfg(feature = "aws")]
pub(crate) use sasl::{AwsIdentity, AwsRole};
#[cfg(all(feature = "kerberos", unix))]
pub(crate) use sasl::{Kerberos, Kinit};
pub(crate) use secret::{HIDDEN, Secret};
#[cfg(feature = "tls")]
pub(crate) use tls::StoreSource;
