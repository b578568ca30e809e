//! A transaction that takes its producer along.

use std::fmt;
use std::ops::Deref;

use super::{Transaction, TransactionalProducer};
use crate::error::{Error, Result};
use crate::record::{CommittedOffset, GroupIdentity, TopicPartition};

/// A [`Transaction`] that owns its producer, and gives it back when it ends.
#[derive(Debug)]
#[must_use = "a transaction that is dropped is aborted"]
pub struct OwnedTransaction {
    transaction: Transaction<'static>,
    producer: TransactionalProducer,
}

impl TransactionalProducer {
    /// As [`begin`](Self::begin), but the transaction owns the producer, so it can move into a task.
    /// An error hands the producer back. If the future is dropped, so is the producer.
    pub async fn begin_owned(mut self) -> Result<OwnedTransaction, BeginError> {
        match self.begin_detached().await {
            Ok(transaction) => Ok(OwnedTransaction { transaction, producer: self }),
            Err(error) => Err(BeginError { producer: self, error }),
        }
    }
}

impl OwnedTransaction {
    /// See [`Transaction::add_offsets`].
    pub fn add_offsets(
        &mut self,
        member: GroupIdentity,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, impl Into<CommittedOffset>)>,
    ) {
        self.transaction.add_offsets(member, offsets);
    }

    /// See [`Transaction::commit`]. If the future is dropped, so is the producer.
    pub async fn commit(self) -> (TransactionalProducer, Result<()>) {
        let result = self.transaction.commit().await;
        (self.producer, result)
    }

    /// See [`Transaction::abort`]. If the future is dropped, so is the producer.
    pub async fn abort(self) -> (TransactionalProducer, Result<()>) {
        let result = self.transaction.abort().await;
        (self.producer, result)
    }
}

// No `DerefMut`: that would let a caller swap the transaction away from its producer.
impl Deref for OwnedTransaction {
    type Target = Transaction<'static>;

    fn deref(&self) -> &Self::Target {
        &self.transaction
    }
}

/// A failure of [`begin_owned`](TransactionalProducer::begin_owned). `?` turns it into an [`Error`].
#[derive(Debug)]
#[non_exhaustive]
pub struct BeginError {
    /// The producer, which can begin again unless the error says to rebuild it.
    pub producer: TransactionalProducer,
    /// What went wrong.
    pub error: Error,
}

impl From<BeginError> for Error {
    fn from(failure: BeginError) -> Self {
        failure.error
    }
}

impl fmt::Display for BeginError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for BeginError {}
