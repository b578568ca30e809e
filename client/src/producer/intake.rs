//! The callers' side of the buffer: waiting for metadata, for room and for a flush.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use tokio::sync::{Notify, OnceCell};
use tokio::time::timeout;

use super::batch::Outgoing;
use super::buffer::{Buffer, Call, Refusal};
use super::delivery::{Ack, Delivery};
use crate::cluster::Cluster;
use crate::config::ProducerConfig;
use crate::error::{Error, Result};
use crate::record::{Record, Topic};
use crate::task::{lock, until};
use crate::wire::batch::SizedRecord;

/// What a producer's handles share with its sender.
pub(super) struct Intake {
    pub(super) cluster: Arc<Cluster>,
    pub(super) config: Arc<ProducerConfig>,
    buffer: Mutex<Buffer>,
    /// Wakes the sender.
    pub(super) work: Notify,
    /// A batch is full, and the sender has not run since.
    pub(super) sender_is_due: AtomicBool,
    /// Wakes the callers when a batch is finished or the buffer is shut.
    progress: Notify,
    lookups: Mutex<HashMap<String, Weak<Lookup>>>,
}

type Lookup = OnceCell<Result<Topic>>;

impl Intake {
    pub(super) fn new(cluster: Arc<Cluster>, config: ProducerConfig) -> Arc<Self> {
        let config = Arc::new(config);
        let buffer = Mutex::new(Buffer::new(config.clone(), cluster.meters().clone()));
        let (work, sender_is_due, progress, lookups) = Default::default();
        Arc::new(Self { cluster, config, buffer, work, sender_is_due, progress, lookups })
    }

    #[inline]
    pub(super) fn buffer(&self) -> MutexGuard<'_, Buffer> {
        lock(&self.buffer)
    }

    /// Runs `change`, then wakes the sender if that made work for it.
    #[inline]
    fn change<T>(&self, change: impl FnOnce(&mut Buffer) -> T) -> T {
        let mut buffer = self.buffer();
        let result = change(&mut buffer);
        let call = std::mem::replace(&mut buffer.call, Call::None);
        if call != Call::None {
            drop(buffer);
            self.sender_is_due.fetch_or(call == Call::Urgent, Relaxed);
            self.work.notify_one();
        }
        result
    }

    /// A loop of enqueues never has to wait while there is room, so it would keep the sender from a
    /// thread that they share. It yields before a record, as one that is in cannot be taken back.
    #[inline]
    pub(super) async fn let_sender_run(&self) {
        if self.sender_is_due.load(Relaxed) {
            tokio::task::yield_now().await;
            self.sender_is_due.store(false, Relaxed);
        }
    }

    #[inline]
    pub(super) async fn enqueue(&self, record: &Record<'_>) -> Result<Delivery> {
        if let Some(timestamp) = record.timestamp.filter(|timestamp| *timestamp < -1) {
            return Err(Error::invalid_input(format!(
                "a record's timestamp cannot be {timestamp}"
            )));
        }
        let sized = SizedRecord::new(record);
        match self.change(|buffer| buffer.append(&sized)) {
            Ok(delivery) => Ok(delivery),
            // Boxed, to keep the future that nearly every record needs small.
            Err(refusal) => Box::pin(self.enqueue_after(refusal, &sized)).await,
        }
    }

    async fn enqueue_after(
        &self,
        refusal: Refusal,
        sized: &SizedRecord<'_, '_>,
    ) -> Result<Delivery> {
        let topic = &sized.record.topic.name;
        match refusal {
            Refusal::Failed(error) => return Err(error),
            Refusal::Unknown => drop(self.topic(topic).await?),
            Refusal::Full => {}
        }
        let attempt = |buffer: &mut Buffer| match buffer.append(sized) {
            Ok(delivery) => Some(Ok(delivery)),
            Err(Refusal::Failed(error)) => Some(Err(error)),
            Err(Refusal::Unknown) => {
                let partition = sized.record.partition.unwrap_or(-1);
                let problem = format!("topic {topic} has no partition {partition}");
                Some(Err(Error::invalid_input(problem).with_partition(topic, partition)))
            }
            Err(Refusal::Full) => {
                buffer.hurry();
                None
            }
        };
        let limit = self.config.buffer_timeout;
        timeout(limit, until(&self.progress, || self.change(attempt))).await.unwrap_or_else(|_| {
            Err(Error::timeout(format!(
                "the producer's buffer stayed full for max.block.ms, {limit:?}"
            )))
        })
    }

    /// Callers who want the same topic at the same time share one look-up.
    pub(super) async fn topic(&self, name: &str) -> Result<Topic> {
        let lookup = {
            let mut lookups = lock(&self.lookups);
            let shared = lookups.get(name).and_then(Weak::upgrade);
            shared.filter(|lookup| !lookup.initialized()).unwrap_or_else(|| {
                let lookup = Arc::default();
                lookups.retain(|_, other| other.strong_count() > 0);
                lookups.insert(name.to_owned(), Arc::downgrade(&lookup));
                lookup
            })
        };
        lookup.get_or_init(|| self.look_up(name)).await.clone()
    }

    async fn look_up(&self, name: &str) -> Result<Topic> {
        let found = self.cluster.require_topics(&[name.into()], self.config.create_topics).await?;
        let topic = found.into_iter().map(|metadata| self.buffer().learn(metadata)).next();
        topic.ok_or_else(|| Error::protocol(format!("no metadata came for topic {name}")))
    }

    /// Refuses records from now on, also those that wait for room.
    pub(super) fn shut(&self, reason: Error) {
        self.buffer().shut = Some(reason);
        self.progress.notify_waiters();
    }

    /// Tells the callers of these batches their outcome, and lets others have the room.
    pub(super) fn finish(&self, resolved: Vec<(Outgoing, Result<Ack>)>) {
        if resolved.is_empty() {
            return;
        }
        let mut buffer = self.buffer();
        resolved.into_iter().for_each(|(outgoing, outcome)| buffer.finish(outgoing.claim, outcome));
        drop(buffer);
        self.progress.notify_waiters();
    }

    /// Waits until every record that is in the buffer now is written or has failed.
    pub(super) async fn drain(&self) {
        let mark = self.change(Buffer::hurry);
        until(&self.progress, || self.buffer().is_resolved_below(mark).then_some(())).await;
    }
}
