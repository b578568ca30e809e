//! The callers' side of the accumulator: waiting for metadata, for room and for a flush.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use tokio::sync::{Notify, OnceCell};
use tokio::time::{Instant, timeout};

use super::accumulator::{Accumulator, AppendError, LONGEST_HOLD, Turn, Wakeup};
use super::batch::{OpenBatch, ReadyBatch, Slot};
use super::delivery::{Ack, Delivery, Written};
use super::unreported::{Caller, HandleId};
use crate::cluster::Cluster;
use crate::config::ProducerConfig;
use crate::error::{Error, Result};
use crate::record::{Record, Topic};
use crate::task::{lock, until};
use crate::wire::batch::SizedRecord;

/// What a producer's handles share with its sender.
pub(super) struct SharedAccumulator {
    pub(super) cluster: Arc<Cluster>,
    pub(super) config: Arc<ProducerConfig>,
    accumulator: Mutex<Accumulator>,
    /// Wakes the sender.
    pub(super) work: Notify,
    /// A batch is full, and the sender has not run since.
    pub(super) sender_is_due: AtomicBool,
    /// Wakes the callers when a batch is taken or finished, or the buffer is shut.
    progress: Notify,
    /// Held by the first of those who wait for room. It is handed on in the order of asking.
    first_in_line: tokio::sync::Mutex<()>,
    lookups: Mutex<HashMap<String, Weak<TopicLookup>>>,
}

type TopicLookup = OnceCell<Result<Topic>>;

impl SharedAccumulator {
    pub(super) fn new(cluster: Arc<Cluster>, config: ProducerConfig) -> Arc<Self> {
        let config = Arc::new(config);
        let accumulator = Mutex::new(Accumulator::new(config.clone(), cluster.meters().clone()));
        let (work, sender_is_due, progress, first_in_line, lookups) = Default::default();
        Arc::new(Self {
            cluster,
            config,
            accumulator,
            work,
            sender_is_due,
            progress,
            first_in_line,
            lookups,
        })
    }

    #[inline]
    pub(super) fn accumulator(&self) -> MutexGuard<'_, Accumulator> {
        lock(&self.accumulator)
    }

    /// Runs `change`, then wakes the sender if that made work for it.
    #[inline]
    fn change<T>(&self, change: impl FnOnce(&mut Accumulator) -> T) -> T {
        let mut accumulator = self.accumulator();
        let result = change(&mut accumulator);
        let wakeup = std::mem::replace(&mut accumulator.wakeup, Wakeup::None);
        if wakeup != Wakeup::None {
            drop(accumulator);
            self.sender_is_due.fetch_or(wakeup == Wakeup::Urgent, Relaxed);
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
    pub(super) async fn enqueue(
        &self,
        record: &mut Record<'_>,
        handle: Option<HandleId>,
    ) -> Result<Delivery> {
        crate::trace::inject(record);
        if let Some(timestamp) = record.timestamp.filter(|timestamp| *timestamp < -1) {
            return Err(Error::invalid_input(format!(
                "a record's timestamp cannot be {timestamp}"
            )));
        }
        let (sized, caller) = (SizedRecord::new(record), handle.map(HandleId::in_this_task));
        match self.change(|accumulator| accumulator.append(&sized, caller, Turn::Newcomer)) {
            Ok(delivery) => Ok(delivery),
            // Boxed, to keep the future that nearly every record needs small.
            Err(refusal) => Box::pin(self.enqueue_after(refusal, &sized, caller)).await,
        }
    }

    pub(super) async fn send(
        &self,
        record: &mut Record<'_>,
        handle: Option<HandleId>,
    ) -> Result<Written> {
        let delivery = self.enqueue(record, handle).await?;
        if self.config.lingers_briefly() {
            self.change(Accumulator::hurry_if_alone);
        }
        delivery.await
    }

    async fn enqueue_after(
        &self,
        refusal: AppendError,
        sized: &SizedRecord<'_, '_>,
        caller: Option<Caller>,
    ) -> Result<Delivery> {
        let topic = &sized.record.topic.name;
        let attempt = |turn| {
            self.change(|accumulator| match accumulator.append(sized, caller, turn) {
                Ok(delivery) => Some(Ok(delivery)),
                Err(AppendError::Failed(error)) => Some(Err(error)),
                Err(AppendError::Unknown) => {
                    let partition = sized.record.partition.unwrap_or(-1);
                    let problem = format!("topic {topic} has no partition {partition}");
                    Some(Err(Error::invalid_input(problem).with_partition(topic, partition)))
                }
                Err(AppendError::Full) => {
                    accumulator.hurry();
                    None
                }
                Err(AppendError::Ahead) => None,
            })
        };
        match refusal {
            AppendError::Failed(error) => return Err(error),
            AppendError::Unknown => {
                self.topic(topic).await?;
                if let Some(result) = attempt(Turn::Newcomer) {
                    return result;
                }
            }
            AppendError::Full | AppendError::Ahead => {}
        }
        let _place = PlaceInLine::take(self);
        let in_turn = async {
            let _first = self.first_in_line.lock().await;
            loop {
                let room = until(&self.progress, || attempt(Turn::First));
                if let Ok(result) = timeout(LONGEST_HOLD, room).await {
                    return result;
                }
            }
        };
        let limit = self.config.buffer_timeout;
        let result = timeout(limit, in_turn).await.ok().or_else(|| attempt(Turn::Overdue));
        result.unwrap_or_else(|| {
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
        let topic = found
            .into_iter()
            .map(|metadata| self.change(|all| all.learn(Instant::now(), metadata)))
            .next();
        topic.ok_or_else(|| Error::protocol(format!("no metadata came for topic {name}")))
    }

    /// Takes the partition's next batch, which a caller who is ahead may be waiting for.
    pub(super) fn take_if(
        &self,
        slot: Slot,
        wanted: impl FnOnce(&OpenBatch) -> bool,
    ) -> Option<OpenBatch> {
        let mut accumulator = self.accumulator();
        let open = accumulator.take_if(slot, wanted)?;
        if open.is_full && accumulator.waiting > 0 {
            drop(accumulator);
            self.progress.notify_waiters();
        }
        Some(open)
    }

    /// Refuses records from now on, also those that wait for room.
    pub(super) fn shut(&self, reason: Error) {
        self.accumulator().shut = Some(reason);
        self.progress.notify_waiters();
    }

    /// Holds back callers who could wait, once so much memory is in use.
    pub(super) fn allow(&self, memory: usize) {
        if std::mem::replace(&mut self.accumulator().allowance, memory) < memory {
            self.progress.notify_waiters();
        }
    }

    /// Tells the callers of these batches their outcome, and lets others have the room.
    pub(super) fn finish(&self, resolved: Vec<(ReadyBatch, Result<Ack>)>) {
        if resolved.is_empty() {
            return;
        }
        let mut accumulator = self.accumulator();
        resolved.into_iter().for_each(|(ready, outcome)| accumulator.finish(ready.claim, outcome));
        drop(accumulator);
        self.progress.notify_waiters();
    }

    /// Waits until every record that is in the buffer now is written or has failed.
    pub(super) async fn drain(&self) {
        let mark = self.change(Accumulator::hurry);
        until(&self.progress, || self.accumulator().is_resolved_below(mark).then_some(())).await;
    }
}

/// Counts a caller as waiting for room, until it has some or its future is dropped.
struct PlaceInLine<'a>(&'a SharedAccumulator);

impl<'a> PlaceInLine<'a> {
    fn take(shared: &'a SharedAccumulator) -> Self {
        shared.accumulator().waiting += 1;
        Self(shared)
    }
}

impl Drop for PlaceInLine<'_> {
    fn drop(&mut self) {
        self.0.accumulator().waiting -= 1;
    }
}
