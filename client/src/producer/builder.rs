//! Choosing a producer's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::enqueue::SharedAccumulator;
use super::handle::Producer;
use super::transactional::TransactionalProducer;
use crate::cluster::Cluster;
use crate::config::{Acks, FOREVER, Partitioner, ProducerConfig, require, require_name, setters};
use crate::error::{Error, Result};
use crate::record::Compression;
use crate::wire::batch::require_codec;

/// A producer's settings, from [`Client::producer`](crate::Client::producer).
#[derive(Clone)]
#[must_use]
pub struct ProducerBuilder {
    pub(super) cluster: Arc<Cluster>,
    pub(crate) config: ProducerConfig,
}

impl ProducerBuilder {
    pub(crate) fn new(cluster: Arc<Cluster>, config: ProducerConfig) -> Self {
        Self { cluster, config }
    }

    setters! { config:
        /// Whether the broker can recognise a resend (`enable.idempotence`). Default: on. Without
        /// it a retry can write records twice, or out of order.
        idempotence: bool;
        /// How many replicas must have a record (`acks`). Default: all. Anything less needs
        /// idempotence turned off.
        acks: Acks;
        /// How many requests may await a reply from one broker
        /// (`max.in.flight.requests.per.connection`). Idempotence allows a setting of at most 5.
        /// Default: 5 for each partition, and for a distant broker as many as keep it busy, up to 32.
        max_in_flight: Option<usize>;
        /// How often a batch is sent again (`retries`). Default: until the delivery timeout.
        retries: u32;
        /// How long a batch waits for more records (`linger.ms`). Default: 5 ms. A flush, a commit
        /// and a full buffer end the wait. Up to 5 ms, so does a `send` with no other batch before it.
        linger: Duration;
        /// The size at which a batch is full, before compression (`batch.size`). Default: 256 KiB,
        /// or 1 MB while the round trip is the limit. A batch that the broker finds too large is split.
        batch_bytes: Option<usize>;
        /// The most bytes of batches in a request, and so the largest record
        /// (`max.request.size`). Default: 1 MiB.
        max_request_bytes: usize;
        /// The memory for batches that are not yet acknowledged (`buffer.memory`). Default: 32 MiB.
        /// Past 4 MiB, a caller who outruns the brokers waits for them, but at most a quarter of a second.
        ///
        /// Batches count with their size before compression. An idle producer keeps up to 32 MiB for
        /// reuse.
        buffer_bytes: usize;
        /// How long a record waits for room in a full buffer (`max.block.ms`). Default: 60 s. Those
        /// that wait get room in the order in which they came.
        buffer_timeout: Duration;
        /// How long a batch is tried, from its first record (`delivery.timeout.ms`). Default: 2 min.
        /// It starts anew whenever the partition's leader ends a pause for a quota.
        ///
        /// A partition that is failing gets no such extension. From the first pause on, `enqueue` waits
        /// once the buffer holds as much as was written in the last quarter of this timeout. A caller
        /// that has waited for `buffer_timeout` still gets any room that the buffer has. That limit
        /// ends one delivery timeout after the last pause. In a transaction, the transaction timeout
        /// sets the limit if it is shorter, and no pause extends it.
        delivery_timeout: Duration;
        /// The codec for batches (`compression.type`). Default: none.
        ///
        /// A batch that would not shrink is sent uncompressed. Batches of 64 KiB or more, or 512 KiB
        /// for snappy and lz4, are compressed on tokio's threads for blocking work, up to four at a
        /// time.
        compression: Compression;
        /// Whether to ask the broker to create a missing topic (`allow.auto.create.topics`).
        /// Default: no, so that a misspelt name is an error.
        create_topics: bool;
    }

    /// How keys choose partitions. Default: as the Java client. Producers of one topic must agree on
    /// this, or a key's records lose their order.
    pub fn partitioner(mut self, partitioner: Partitioner) -> Self {
        self.config.partitioner = partitioner;
        self.config.unsupported.remove("partitioner");
        self
    }

    /// How long a transaction may stay open (`transaction.timeout.ms`). Default: 60 s. If this
    /// process dies, `read_committed` readers wait that long, or until its successor starts.
    ///
    /// It counts from the transaction's first request. The producer aborts the transaction itself a
    /// fifth of the timeout earlier, or 1 s earlier if that is less.
    pub fn transaction_timeout(mut self, timeout: Duration) -> Self {
        self.config.transaction_timeout = Some(timeout.min(FOREVER));
        self
    }

    /// Starts a producer without transactions. It connects when it has something to send. It needs a
    /// tokio runtime, or else the cargo feature `blocking`.
    pub fn build(self) -> Result<Producer> {
        #[cfg(feature = "blocking")]
        let _entered = match tokio::runtime::Handle::try_current() {
            Ok(_) => None,
            Err(_) => Some(crate::blocking::runtime()?.enter()),
        };
        tokio::runtime::Handle::try_current()
            .map_err(|_| Error::config("a producer needs a tokio runtime"))?;
        self.shared().map(Producer::start)
    }

    /// Starts a producer with this `transactional.id`. That fences older producers with the id, and
    /// ends their open transaction. It may have done so even if the future is dropped.
    ///
    /// A coordinator forgets an id that has had no transaction for `transactional.id.expiration.ms` (7
    /// days). The next transaction then aborts with [`Retry`](crate::Recovery::Retry), and the producer
    /// registers the id again. If another producer has taken the id in the meantime, this one is fenced
    /// instead.
    #[doc(alias("initTransactions", "init_transactions"))]
    pub async fn transactional(self, id: impl AsRef<str>) -> Result<TransactionalProducer> {
        require_name("transactional.id", id.as_ref())?;
        require(self.config.idempotence, "transactional.id needs enable.idempotence=true")?;
        let id = Arc::from(id.as_ref());
        TransactionalProducer::start(id, self.shared()?).await
    }

    fn shared(self) -> Result<Arc<SharedAccumulator>> {
        self.config.validate()?;
        self.config.unsupported.require_none()?;
        require_codec(self.config.compression)?;
        Ok(SharedAccumulator::new(self.cluster, self.config))
    }
}

impl fmt::Debug for ProducerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.config.fmt(f)
    }
}
