//! Several transactional producers under one id prefix.

use std::collections::VecDeque;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::builder::ProducerBuilder;
use super::transactional::TransactionalProducer;
use crate::config::require;
use crate::error::{Error, ErrorKind, Result};
use crate::task::{Underway, lock};

/// Producers with the ids `prefix-0`, `prefix-1` and so on, for a service that runs many
/// transactions at once. Clones share the producers.
///
/// Each instance of the service needs its own prefix, and the same one after a restart.
#[derive(Clone)]
pub struct ProducerPool(Arc<PoolState>);

struct PoolState {
    builder: ProducerBuilder,
    /// Lent in turn, which gives each the longest time to finish its last transaction.
    idle: Mutex<VecDeque<TransactionalProducer>>,
    turns: Arc<Semaphore>,
}

impl ProducerBuilder {
    /// Starts `size` transactional producers with the ids `prefix-0`, `prefix-1` and so on. Each has
    /// its own buffer. Dropping the future is as for [`transactional`](Self::transactional).
    ///
    /// Each also has its own connections.
    pub async fn pool(self, prefix: &str, size: usize) -> Result<ProducerPool> {
        require((1..=10_000).contains(&size), "a pool has 1 to 10000 producers")?;
        // Every id starts now, so that none leaves a predecessor's transaction open.
        let mut starts = Underway::default();
        for index in 0..size {
            starts.start(self.clone().transactional(format!("{prefix}-{index}")));
        }
        let mut idle = VecDeque::new();
        while !starts.is_empty() {
            idle.push_back(starts.next().await?);
        }
        let (idle, turns) = (Mutex::new(idle), Arc::new(Semaphore::new(size)));
        Ok(ProducerPool(Arc::new(PoolState { builder: self, idle, turns })))
    }
}

impl ProducerPool {
    /// Waits for a free producer, in the order of asking and up to the client's operation timeout.
    /// Dropping the future gives up the place in line.
    ///
    /// A producer that has stopped is started again, unless it was fenced: that means that another
    /// instance has the prefix now.
    pub async fn acquire(&self) -> Result<PooledProducer> {
        let (pool, limit) = (self.0.clone(), self.0.builder.cluster.config().operation_timeout);
        let busy =
            || Error::timeout(format!("no producer of the pool became free within {limit:?}"));
        let turn = timeout(limit, pool.turns.clone().acquire_owned())
            .await
            .map_err(|_| busy())?
            .map_err(|_| busy())?;
        let producer = lock(&pool.idle).pop_front();
        let mut pooled = PooledProducer { producer, pool, _turn: turn };
        if pooled.stopped().is_some_and(|kind| kind != ErrorKind::Fenced) {
            *pooled = self.0.builder.clone().transactional(pooled.id()).await?;
        }
        pooled.disown_unheard_commit();
        Ok(pooled)
    }
}

impl fmt::Debug for ProducerPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProducerPool").field("idle", &self.0.turns.available_permits()).finish()
    }
}

/// A producer on loan from a [`ProducerPool`]. Dropping it gives it back.
pub struct PooledProducer {
    producer: Option<TransactionalProducer>,
    pool: Arc<PoolState>,
    _turn: OwnedSemaphorePermit,
}

const ON_LOAN: &str = "each turn has a producer until the loan is dropped";

impl Deref for PooledProducer {
    type Target = TransactionalProducer;

    fn deref(&self) -> &TransactionalProducer {
        self.producer.as_ref().expect(ON_LOAN)
    }
}

impl DerefMut for PooledProducer {
    fn deref_mut(&mut self) -> &mut TransactionalProducer {
        self.producer.as_mut().expect(ON_LOAN)
    }
}

impl Drop for PooledProducer {
    fn drop(&mut self) {
        lock(&self.pool.idle).extend(self.producer.take());
    }
}

impl fmt::Debug for PooledProducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PooledProducer").field(&**self).finish()
    }
}
