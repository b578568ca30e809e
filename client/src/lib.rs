//! A pure-Rust Kafka client where exactly-once is hard to get wrong.
//!
//! Everything starts from a [`Client`]:
//!
//! | To | Use |
//! |---|---|
//! | write records, each once and in order | [`Producer`] |
//! | write to several partitions atomically | [`TransactionalProducer`] |
//! | read records, alone or in a group | [`Consumer`] |
//! | read, transform and write exactly once | [`Processor`] |
//! | do that with state, retries and many keys at once | [`Service`](service::Service) |
//! | work off a queue, with any number of consumers | [`ShareConsumer`](share::ShareConsumer) |
//! | look at the cluster, or change it | [`Admin`](admin::Admin) |
//!
//! ```no_run
//! # async fn example() -> klamm::Result<()> {
//! let client = klamm::Client::connect("localhost:9092").await?;
//! let mut orders = client.processor("billing", "billing-1").subscribe(["orders"]).await?;
//! while let Some(step) = orders.next().await? {
//!     for order in step.records() {
//!         step.enqueue(klamm::Record::to("invoices").value(order.value())).await?;
//!     }
//!     step.commit().await?;
//! }
//! # Ok(()) }
//! ```
//!
//! It runs on tokio, in either flavour. Every [`Error`] says what to do next, and whether the data
//! may have been written.

pub mod admin;
#[cfg(feature = "blocking")]
pub mod blocking;
mod client;
mod cluster;
pub mod codec;
mod config;
mod consumer;
mod error;
mod metrics;
mod net;
mod primitive;
mod processor;
mod producer;
mod record;
mod recycle;
#[cfg(feature = "schema-registry")]
#[cfg_attr(
    not(any(feature = "avro", feature = "protobuf", feature = "json-schema")),
    allow(unused, reason = "with no format, only the registry's own calls work")
)]
pub mod schema;
pub mod service;
pub mod share;
mod task;
mod trace;
pub mod wire;

pub use client::{Client, ClientBuilder};
pub use config::{
    AckMode, Acks, Assignor, EffectiveSetting, GroupProtocol, KeyStore, OffsetReset, Partitioner,
    Properties, Sasl, SaslExchange, SaslMechanism, Setting, Tls, Token,
};
pub use consumer::{
    Acknowledgment, ConsumedRecord, Consumer, ConsumerBuilder, ConsumerHandle, OwnedRecord,
    PartitionStream, Partitions, PendingCommit, RebalanceListener, RecordIter, RecordStream,
    Records,
};
pub use error::{BoxError, Error, ErrorCode, ErrorKind, Recovery, Result};
pub use metrics::{Latency, Metrics};
pub use net::{BrokerStream, DialStep, Direction, FrameEvent};
pub use processor::{
    Handler, Output, Processor, ProcessorBuilder, Step, StepOutcome, Stopper, handler_fn,
};
pub use producer::{
    BeginError, Delivery, OwnedTransaction, PooledProducer, Producer, ProducerBuilder,
    ProducerPool, Transaction, TransactionOutcome, TransactionalProducer, Written,
};
pub use record::{
    CommittedOffset, Compression, Destination, GroupIdentity, Header, HeaderIter, Headers,
    Isolation, Offset, Offsets, Payload, Record, Topic, TopicPartition,
};
