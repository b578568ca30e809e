//! Fetching a partition's batches as they are, markers and aborted ones included.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use bytes::Bytes;
use klamm::admin::{Admin, RawRequest, Recipient};
use klamm::wire::{Api, Batch, Batches, Value};
use klamm::{ErrorCode, Recovery, TopicPartition};

use crate::failure::Result;

const FETCH_BYTES: i32 = 1 << 20;
/// How long a partition may be between leaders.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(250);

/// The batches that overlap a range of offsets, one fetch in memory at a time. A clone goes on from
/// the same place.
#[derive(Clone)]
pub(crate) struct Scan {
    admin: Admin,
    partition: TopicPartition,
    unread: Range<i64>,
    fetched: Batches,
}

enum Fetched {
    Batches(Bytes),
    Nothing,
    Later(anyhow::Error),
}

impl Scan {
    /// The range must end at or before the high watermark.
    pub(crate) fn new(admin: &Admin, partition: &TopicPartition, offsets: Range<i64>) -> Self {
        let fetched = Batches::new(Bytes::new());
        Self { admin: admin.clone(), partition: partition.clone(), unread: offsets, fetched }
    }

    /// The offset after the last batch given.
    pub(crate) fn position(&self) -> i64 {
        self.unread.start
    }

    pub(crate) fn until(mut self, end: i64) -> Self {
        self.unread.end = end;
        self
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Batch>> {
        let next = self.advance().await;
        next.with_context(|| {
            format!("cannot read {} at offset {}", self.partition, self.position())
        })
    }

    async fn advance(&mut self) -> Result<Option<Batch>> {
        let mut has_fetched = false;
        while !self.unread.is_empty() {
            // A batch past the end stays, for a clone that reads further.
            match self.fetched.clone().next().transpose()? {
                Some(batch) if batch.base_offset() >= self.unread.end => break,
                Some(batch) => {
                    self.fetched.next();
                    if batch.last_offset() >= self.unread.start {
                        self.unread.start = batch.last_offset() + 1;
                        return Ok(Some(batch));
                    }
                }
                None if has_fetched => bail!("the broker sends no whole batch"),
                None => {
                    let Some(bytes) = self.fetch().await? else { break };
                    (self.fetched, has_fetched) = (Batches::new(bytes), true);
                }
            }
        }
        Ok(None)
    }

    async fn fetch(&self) -> Result<Option<Bytes>> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.fetch_once().await? {
                Fetched::Batches(bytes) => return Ok(Some(bytes)),
                Fetched::Nothing => return Ok(None),
                Fetched::Later(error) if Instant::now() > deadline => return Err(error),
                Fetched::Later(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    async fn fetch_once(&self) -> Result<Fetched> {
        let later = |why: &str| Ok(Fetched::Later(anyhow::Error::msg(why.to_owned())));
        let mut reply = match self.admin.request(self.request()?).await {
            Ok(reply) => reply.body,
            Err(error) if error.recovery() == Recovery::Retry => {
                return Ok(Fetched::Later(error.into()));
            }
            Err(error) => return Err(error.into()),
        };
        let codes = reply.find_all("ErrorCode").into_iter().filter_map(Value::as_int);
        match codes.map(|code| ErrorCode::new(code as i16)).find(|code| *code != ErrorCode::NONE) {
            Some(ErrorCode::OFFSET_OUT_OF_RANGE) => bail!("that offset was deleted meanwhile"),
            Some(code) if code.is_retriable() => return later(&code.to_string()),
            Some(code) => bail!("{code}"),
            None => {}
        }
        let Some(partition) = reply.get_mut("Responses[0].Partitions[0]") else {
            return later("the broker holds back its answer for a quota");
        };
        let high_watermark = partition.get("HighWatermark").and_then(Value::as_int);
        match partition.get_mut("Records").map(std::mem::take) {
            Some(Value::Bytes(bytes)) if !bytes.is_empty() => Ok(Fetched::Batches(bytes.into())),
            _ if high_watermark >= Some(self.unread.end) => Ok(Fetched::Nothing),
            _ => later("the high watermark has moved back"),
        }
    }

    fn request(&self) -> Result<RawRequest> {
        let partition = Value::empty()
            .with("Partition", self.partition.partition())
            .with("FetchOffset", self.position())
            .with("PartitionMaxBytes", FETCH_BYTES);
        let topic = Value::empty()
            .with("Topic", self.partition.topic())
            .with("Partitions", vec![partition]);
        let api = Api::from_name("Fetch").context("the layout table lacks Fetch")?;
        let request = RawRequest::new(api, Value::empty().with("Topics", vec![topic]));
        Ok(request.to(Recipient::Leader(self.partition.clone())))
    }
}
