//! All of a client's settings together.

use super::client::ClientConfig;
use super::consumer::ConsumerConfig;
use super::producer::ProducerConfig;

/// A client's own settings, and those that its producers and consumers start from.
#[derive(Debug, Clone, Default)]
pub(crate) struct Configs {
    pub(crate) client: ClientConfig,
    pub(crate) producer: ProducerConfig,
    pub(crate) consumer: ConsumerConfig,
}
