//! Writing records: idempotently, or in transactions.
//!
//! Callers encode records into the `accumulator`. One `sender` task takes batches from it, has a
//! `sequence` machine per partition number and resend them, and has the `transaction` manager say
//! when they may go.

mod accumulator;
mod batch;
mod builder;
mod clock;
mod delivery;
mod enqueue;
mod handle;
#[cfg(test)]
mod model;
mod pool;
mod sender;
mod sequence;
mod transaction;
mod transactional;
mod unreported;

pub use builder::ProducerBuilder;
pub use delivery::{Delivery, Written};
pub use handle::Producer;
pub use pool::{PooledProducer, ProducerPool};
pub use transaction::TransactionOutcome;
pub use transactional::{BeginError, OwnedTransaction, Transaction, TransactionalProducer};
