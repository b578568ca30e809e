//! The state's copy in Kafka, and restoring a table from it.
//!
//! Partition N of the changelog has a record for each change to the state of partition N: the key, the
//! value or a tombstone, and the header `klamm.state` with the format's version, 1.

use std::sync::Arc;
use std::time::Duration;

use super::blob::Blob;
use super::store::Store;
use super::table::{Change, ChangelogPosition, Table};
use crate::admin::Admin;
use crate::cluster::{Cluster, TopicId};
use crate::config::{ConsumerConfig, FOREVER, OffsetReset};
use crate::consumer::{ConsumedRecord, ConsumerBuilder};
use crate::error::{Error, ErrorKind, Recovery, Result};
use crate::record::{Header, Isolation, Offset, Record, TopicPartition};
use crate::task::{offload, unix_millis};

const VERSION_HEADER: &str = "klamm.state";
const VERSION: &[u8] = b"1";

pub(crate) struct Changelog {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) store: Store,
    pub(crate) topic: Arc<str>,
    pub(crate) topic_id: TopicId,
    pub(crate) partitions: usize,
    /// For the batches of all partitions that are being restored.
    pub(crate) buffer_bytes: usize,
    /// The topic's `delete.retention.ms`: how long a tombstone stays at the least.
    pub(crate) tombstones_last: Duration,
}

impl Changelog {
    pub(crate) fn header() -> [Header<'static>; 1] {
        [Header::new(VERSION_HEADER, VERSION)]
    }

    pub(crate) fn record<'a>(&'a self, partition: i32, (key, value): &'a Change) -> Record<'a> {
        Record::to(&*self.topic).partition(partition).key(&key[..]).value(value.as_deref())
    }

    pub(crate) fn check_topic_id(&self) -> Result<()> {
        let id = self.cluster.metadata().topic(&self.topic).map_or(self.topic_id, |topic| topic.id);
        if id == self.topic_id {
            return Ok(());
        }
        let problem = format!("{} was deleted and created again, so the state is lost", self.topic);
        Err(Error::new(ErrorKind::TopicRecreated, problem).with_recovery(Recovery::Rebuild))
    }

    /// Brings the table up to date with changes that are committed, up to `offset` if that is known.
    pub(crate) async fn save(
        &self,
        table: &Arc<dyn Table>,
        changes: Vec<Change>,
        offset: Option<i64>,
        current_at: i64,
    ) -> Result<()> {
        // Changes that are read again in order do no harm, so an older offset will do.
        let offset = offset.or(table.position().map(|it| it.offset)).unwrap_or(0);
        let position = ChangelogPosition { topic_id: self.topic_id, offset, current_at };
        change(table, move |table| table.write(changes, position)).await
    }

    /// Reads a partition to its true end, which means waiting out an open transaction of the last
    /// owner. Once `cancelled` is ready, it gives the table as far as it has come.
    pub(crate) async fn restore<F: Future<Output = ()>>(
        self: Arc<Self>,
        partition: i32,
        table: Option<Arc<dyn Table>>,
        cancelled: impl Fn() -> F,
    ) -> Result<Arc<dyn Table>> {
        let (name, this) = (TopicPartition::of(&self.topic, partition), self.clone());
        let file = name.to_string();
        let table = match table {
            Some(table) => table,
            None => offload(move || this.store.open(&file, this.partitions)).await?,
        };
        // A write that was left under way could land after those of the next restore.
        let writing = tokio::sync::Mutex::new(());
        loop {
            let result = tokio::select! {
                result = self.catch_up(&name, &table, &writing) => result,
                _ = async { (cancelled().await, writing.lock().await) } => Ok(()),
            };
            match result {
                Ok(()) => return Ok(table),
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::OffsetOutOfRange | ErrorKind::LogTruncated
                    ) =>
                {
                    tracing::warn!(%error, "the store is rebuilt");
                    change(&table, |table| table.clear()).await?;
                }
                Err(error) if error.recovery() == Recovery::Retry => {
                    self.cluster.note_retry(&error);
                    tokio::time::sleep(self.cluster.config().backoff.first).await;
                }
                Err(error) => return Err(error.context("restoring the state")),
            }
        }
    }

    async fn catch_up(
        &self,
        name: &TopicPartition,
        table: &Arc<dyn Table>,
        writing: &tokio::sync::Mutex<()>,
    ) -> Result<()> {
        let (admin, now) = (Admin::new(&self.cluster), unix_millis());
        let locate = async |place| {
            let found = admin.list_offsets([name], place, Isolation::ReadUncommitted).await?;
            Ok::<_, Error>(found.get(name).copied().unwrap_or(0))
        };
        // A leader that is deposed, and does not know it yet, would give an end that is too early.
        self.cluster.refresh(Some(std::slice::from_ref(&self.topic)), false).await?;
        self.check_topic_id()?;
        let (start, end) = (locate(Offset::Beginning).await?, locate(Offset::End).await?);
        let known = table.position().filter(|known| self.can_continue(known, start..=end, now));
        if known.is_none() {
            let _writing = writing.lock().await;
            change(table, |table| table.clear()).await?;
        }
        // Until it is at the end, it can have missed whatever came after it was last there.
        let (from, current_at) =
            known.map_or((start, now), |known| (known.offset, known.current_at));
        tracing::info!(partition = %name, from, end, "restoring the state");
        if from < end {
            let config = ConsumerConfig {
                start_at: Offset::At(from),
                stop_at: Some(Offset::At(end)),
                offset_reset: OffsetReset::Fail,
                open_transaction_timeout: FOREVER,
                buffer_bytes: (self.buffer_bytes / self.partitions).clamp(1 << 20, 8 << 20),
                max_poll_records: 10_000,
                max_poll_bytes: 1 << 20,
                ..ConsumerConfig::default()
            };
            let mut consumer =
                ConsumerBuilder::new(self.cluster.clone(), config).assign([name]).await?;
            while let Some(records) = consumer.next().await? {
                let changes = records.iter().map(read_change).collect::<Result<_>>()?;
                let next = records.iter().last().map(|last| last.offset() + 1);
                let _writing = writing.lock().await;
                self.save(table, changes, next, current_at).await?;
            }
        }
        let _writing = writing.lock().await;
        self.save(table, Vec::new(), Some(end), now).await
    }

    fn can_continue(
        &self,
        known: &ChangelogPosition,
        log: std::ops::RangeInclusive<i64>,
        now: i64,
    ) -> bool {
        // One more offset is the marker of its own last transaction.
        let is_at_end = log.end() - known.offset <= 1;
        // Half of the time is for clocks that differ, and for the restore itself.
        let has_every_tombstone =
            now - known.current_at < (self.tombstones_last / 2).as_millis() as i64;
        known.topic_id == self.topic_id
            && log.contains(&known.offset)
            && (is_at_end || has_every_tombstone)
    }
}

async fn change(
    table: &Arc<dyn Table>,
    change: impl FnOnce(&dyn Table) -> Result<()> + Send + 'static,
) -> Result<()> {
    let table = table.clone();
    if table.blocks() { offload(move || change(&*table)).await } else { change(&*table) }
}

fn read_change(record: ConsumedRecord<'_>) -> Result<Change> {
    let key = record.key().filter(|_| record.headers().get(VERSION_HEADER) == Some(VERSION));
    let key = key.ok_or_else(|| {
        let problem = format!("a record in the changelog lacks a key or {VERSION_HEADER}=1");
        record.topic_partition().blame(Error::invalid_input(problem)).with_offset(record.offset())
    })?;
    Ok((Blob::from(key), record.value().map(Blob::from)))
}
