//! A producer's settings.

use std::time::Duration;

use super::bounds::require;
use super::partitioner::Partitioner;
use super::unsupported::Unsupported;
use crate::error::Result;
use crate::record::Compression;

/// A broker remembers this many batches of a producer in each partition, to recognise a resend.
const REMEMBERED_BATCHES: usize = 5;
const DEFAULT_LINGER: Duration = Duration::from_millis(5);

/// How many replicas must have a record before it counts as written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Acks {
    /// Every replica that is in sync.
    #[default]
    All,
    /// The leader alone. The record is lost if the leader fails before it is copied.
    Leader,
    /// None: the broker does not answer, so neither offsets nor failures are known.
    ///
    /// A broker that no longer leads a partition drops the records and hangs up. The producer then
    /// looks for the new leader before it sends more, so only the records that were on their way are
    /// lost.
    None,
}

#[derive(Debug, Clone)]
pub(crate) struct ProducerConfig {
    pub(crate) idempotence: bool,
    pub(crate) acks: Acks,
    /// This and the size of a batch grow with the round trip, unless they are given.
    pub(crate) max_in_flight: Option<usize>,
    pub(crate) retries: u32,
    pub(crate) linger: Duration,
    pub(crate) batch_bytes: Option<usize>,
    pub(crate) max_request_bytes: usize,
    pub(crate) buffer_bytes: usize,
    pub(crate) buffer_timeout: Duration,
    pub(crate) delivery_timeout: Duration,
    /// Its default differs between a producer and a processor.
    pub(crate) transaction_timeout: Option<Duration>,
    pub(crate) compression: Compression,
    pub(crate) partitioner: Partitioner,
    pub(crate) create_topics: bool,
    pub(crate) unsupported: Unsupported,
}

impl Default for ProducerConfig {
    fn default() -> Self {
        Self {
            idempotence: true,
            acks: Acks::All,
            max_in_flight: None,
            retries: u32::MAX,
            linger: DEFAULT_LINGER,
            batch_bytes: None,
            max_request_bytes: 1 << 20,
            buffer_bytes: 32 << 20,
            buffer_timeout: Duration::from_secs(60),
            delivery_timeout: Duration::from_secs(120),
            transaction_timeout: None,
            compression: Compression::None,
            partitioner: Partitioner::Murmur2,
            create_topics: false,
            unsupported: Unsupported::default(),
        }
    }
}

impl ProducerConfig {
    pub(crate) fn max_in_flight(&self) -> usize {
        self.max_in_flight.unwrap_or(REMEMBERED_BATCHES)
    }

    pub(crate) fn batch_bytes(&self) -> usize {
        self.batch_bytes.unwrap_or(256 << 10)
    }

    /// Whoever sets a longer linger time wants few requests more than quick ones.
    pub(crate) fn lingers_briefly(&self) -> bool {
        (Duration::from_nanos(1)..=DEFAULT_LINGER).contains(&self.linger)
    }

    pub(crate) fn transaction_timeout(&self) -> Duration {
        self.transaction_timeout.unwrap_or(Duration::from_secs(60))
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.idempotence {
            require(self.acks == Acks::All, "enable.idempotence=true needs acks=all")?;
            require(self.retries > 0, "enable.idempotence=true needs retries above 0")?;
            require(
                self.max_in_flight() <= REMEMBERED_BATCHES,
                "enable.idempotence=true needs max.in.flight.requests.per.connection of at most 5",
            )?;
        }
        require(self.max_in_flight() > 0, "max.in.flight.requests.per.connection must be above 0")?;
        require(self.buffer_bytes > 0, "buffer.memory must be above 0")?;
        require(
            (1..=1 << 30).contains(&self.max_request_bytes),
            "max.request.size must be above 0 and at most 1 GiB",
        )?;
        require(!self.transaction_timeout().is_zero(), "transaction.timeout.ms must be above 0")?;
        require(self.delivery_timeout > self.linger, "delivery.timeout.ms must be above linger.ms")
    }
}
