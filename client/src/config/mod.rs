//! Settings, with their defaults and the checks between them. The builders document each one.

mod address;
mod client;
mod consumer;
mod producer;
mod properties;
#[cfg_attr(not(feature = "sasl"), allow(dead_code))]
mod sasl;
mod secret;
#[cfg_attr(not(feature = "key-stores"), allow(dead_code))]
mod tls;

use std::time::Duration;

pub use consumer::{AckMode, Assignor, GroupProtocol, Isolation, OffsetReset};
pub use producer::{Acks, Partitioner};
pub use properties::{EffectiveSetting, Properties, Setting};
pub use sasl::{Sasl, Token};
pub use tls::{KeyStore, Tls};

pub(crate) use address::Address;
pub(crate) use client::{Backoff, ClientConfig};
pub(crate) use consumer::ConsumerConfig;
pub(crate) use producer::ProducerConfig;
pub(crate) use sasl::TokenSource;
#[cfg(feature = "sasl")]
pub(crate) use sasl::{Account, Credentials};
pub(crate) use secret::{HIDDEN, Secret};
#[cfg(feature = "tls")]
pub(crate) use tls::Source;

use crate::error::{Error, Result};

/// A client's own settings, and those that its producers and consumers start from.
#[derive(Debug, Clone, Default)]
pub(crate) struct Configs {
    pub(crate) client: ClientConfig,
    pub(crate) producer: ProducerConfig,
    pub(crate) consumer: ConsumerConfig,
}

/// The longest time that the protocol can express, about 25 days. Longer ones are cut to it, which
/// also keeps deadlines from overflowing.
pub(crate) const FOREVER: Duration = Duration::from_millis(i32::MAX as u64);

pub(crate) fn millis(duration: Duration) -> i32 {
    duration.min(FOREVER).as_millis() as i32
}

pub(crate) fn require(holds: bool, problem: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::config(problem)) }
}

/// Checks a name that goes on the wire as a string with a 16-bit length.
pub(crate) fn require_name(key: &str, name: &str) -> Result<()> {
    let fits = (1..=i16::MAX as usize).contains(&name.len());
    require(fits, &format!("{key} must have 1 to 32767 bytes, but has {}", name.len()))
}

/// Writes a builder's plain setters, each of which stores its argument under the same name.
macro_rules! setters {
    ($($config:ident).+: $(#[$doc:meta])+ $name:ident: $type:ident; $($rest:tt)*) => {
        $(#[$doc])+
        pub fn $name(mut self, $name: $type) -> Self {
            self.$($config).+.$name = $crate::config::setters!(@store $type $name);
            self
        }
        $crate::config::setters! { $($config).+: $($rest)* }
    };
    ($($config:ident).+:) => {};
    (@store Duration $value:ident) => { $value.min($crate::config::FOREVER) };
    (@store $type:ident $value:ident) => { $value };
}

pub(crate) use setters;
