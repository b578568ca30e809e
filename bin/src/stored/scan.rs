//! Fetching batches as they are stored, markers and aborted ones included. Partitions that have the
//! same leader share a Fetch, and the leaders are asked side by side.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use klamm::admin::{Admin, RawRequest, Recipient};
use klamm::wire::{Api, Batch, Batches, Value};
use klamm::{ErrorCode, ErrorKind, Recovery, TopicPartition};

use crate::failure::Result;
use crate::limits;

const PARTITION_BYTES: usize = 1 << 20;
const FETCH_BYTES: usize = 8 << 20;
const FETCH_PARTITIONS: usize = 1000;
const PAUSE: Duration = Duration::from_millis(100);

/// The batches that overlap a range of a partition's offsets, one fetch in memory at a time. A clone
/// goes on from the same place.
#[derive(Clone)]
pub(crate) struct Scan {
    admin: Admin,
    partition: TopicPartition,
    leader: Option<i32>,
    unread: Range<i64>,
    fetched: Batches,
    /// The size of the latest fetch.
    fetched_bytes: usize,
    /// How long its fetches have been in vain.
    waited: Duration,
    failure: Option<String>,
}

/// What a Fetch gave for one partition.
#[derive(Clone)]
enum Fetched {
    Batches(Bytes),
    /// That is never the end. The reply may be full, a quota used up, or tiered storage slow.
    Nothing,
    Retry(String),
    Failure(String),
}

impl Scan {
    /// The range must end at or before the high watermark.
    pub(crate) fn new(admin: &Admin, partition: &TopicPartition, offsets: Range<i64>) -> Self {
        Self {
            admin: admin.clone(),
            partition: partition.clone(),
            leader: None,
            unread: offsets,
            fetched: Batches::new(Bytes::new()),
            fetched_bytes: 0,
            waited: Duration::ZERO,
            failure: None,
        }
    }

    /// The offsets after the last batch given.
    pub(crate) fn unread(&self) -> Range<i64> {
        self.unread.clone()
    }

    pub(crate) fn until(mut self, end: i64) -> Self {
        self.unread.end = end;
        self
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Batch>> {
        loop {
            match self.next_fetched()? {
                None if self.needs_fetch() => fetch(std::slice::from_mut(self)).await,
                batch => return Ok(batch),
            }
        }
    }

    fn next_fetched(&mut self) -> Result<Option<Batch>> {
        let mut advance = || {
            // A batch past the end stays, for a clone that reads further.
            while !self.unread.is_empty()
                && let Some(batch) = self.fetched.clone().next().transpose()?
                && batch.base_offset() < self.unread.end
            {
                self.fetched.next();
                if batch.last_offset() >= self.unread.start {
                    self.unread.start = batch.last_offset() + 1;
                    return Ok(Some(batch));
                }
            }
            self.failure.clone().map_or(Ok(None), |failure| Err(anyhow!(failure)))
        };
        advance().with_context(|| self.place())
    }

    fn place(&self) -> String {
        format!("cannot read {} at offset {}", self.partition, self.unread.start)
    }

    fn needs_fetch(&self) -> bool {
        !self.unread.is_empty() && self.failure.is_none() && self.fetched.clone().next().is_none()
    }

    /// Only the first partition of a reply is sure to get a whole batch.
    fn advances(&self, bytes: &Bytes) -> bool {
        let is_unread = |batch: Batch| batch.last_offset() >= self.unread.start;
        Batches::new(bytes.clone()).any(|batch| batch.map_or(true, is_unread))
    }

    /// `spent` counts against the operation timeout, unless the fetch brought something.
    fn handle_fetched(&mut self, fetched: Fetched, spent: Duration) {
        let cause = match fetched {
            Fetched::Batches(bytes) => {
                (self.fetched_bytes, self.waited) = (bytes.len(), Duration::ZERO);
                self.fetched = Batches::new(bytes);
                return;
            }
            Fetched::Failure(cause) => return self.failure = Some(cause),
            Fetched::Nothing => {
                "the leader sends no records, although the partition has more offsets".to_owned()
            }
            Fetched::Retry(cause) => {
                self.leader = None;
                cause
            }
        };
        self.waited += spent;
        if self.waited >= limits::operation_timeout() {
            self.failure =
                Some(format!("gave up after {:?}: {cause}", limits::operation_timeout()));
        }
    }
}

/// Reads all scans to their ends, in no order among them, and gives the outcome of each. `each` gets
/// the index of a scan with each of its batches, and says whether that scan goes on.
pub(crate) async fn scan_all(
    mut scans: Vec<Scan>,
    mut each: impl FnMut(usize, &Batch) -> Result<bool>,
) -> Vec<Result> {
    let mut outcomes = Vec::from_iter(scans.iter().map(|_| Ok(())));
    while scans.iter().any(Scan::needs_fetch) {
        fetch(&mut scans).await;
        for (index, scan) in scans.iter_mut().enumerate() {
            let mut drain = || {
                while let Some(batch) = scan.next_fetched()? {
                    if !each(index, &batch).with_context(|| scan.partition.to_string())? {
                        return Ok(false);
                    }
                }
                anyhow::Ok(!scan.unread.is_empty())
            };
            let goes_on = drain().unwrap_or_else(|error| {
                outcomes[index] = Err(error);
                false
            });
            // Even an empty rest would keep the whole fetch in memory.
            if !goes_on || !scan.needs_fetch() {
                (scan.unread, scan.failure) = (0..0, None);
            }
            scan.fetched = Batches::new(Bytes::new());
        }
    }
    outcomes
}

/// For scans that are read in order: if the first must fetch, the later ones get their first batches
/// in the same round trip, as far as memory allows.
pub(crate) async fn fetch_ahead(scans: &mut [Scan]) {
    if scans.first().is_some_and(Scan::needs_fetch)
        && scans.iter().map(|scan| scan.fetched_bytes).sum::<usize>() < FETCH_BYTES
    {
        fetch(scans).await;
    }
}

/// One Fetch from each broker that leads a scan with nothing left in memory.
async fn fetch(scans: &mut [Scan]) {
    let started = Instant::now();
    let mut scans = Vec::from_iter(scans.iter_mut().filter(|scan| scan.needs_fetch()));
    find_leaders(&mut scans).await;
    let mut by_leader = BTreeMap::<i32, Vec<&mut Scan>>::new();
    for scan in scans {
        let Some(leader) = scan.leader else { continue };
        let led = by_leader.entry(leader).or_default();
        led.extend((led.len() < FETCH_PARTITIONS).then_some(scan));
    }
    let requests = Vec::from_iter(by_leader.iter().map(|(leader, scans)| {
        let (admin, request) = (scans[0].admin.clone(), request(scans));
        let request = request.to(Recipient::Broker(*leader));
        tokio::spawn(async move { admin.request(request).await.map(|reply| reply.body) })
    }));
    let mut answered = Vec::new();
    for (scans, reply) in by_leader.into_values().zip(requests) {
        let fetched = read_reply(reply.await.expect("a request does not panic"), &scans);
        let was_served = fetched.iter().any(|it| matches!(it, Fetched::Batches(_)));
        answered.extend(scans.into_iter().zip(fetched).map(|(scan, it)| (scan, it, was_served)));
    }
    if answered.iter().all(|(_, it, _)| matches!(it, Fetched::Nothing | Fetched::Retry(_))) {
        tokio::time::sleep(PAUSE).await;
    }
    for (scan, fetched, was_served) in answered {
        // Where others were served, there may just have been no room.
        if !(was_served && matches!(fetched, Fetched::Nothing)) {
            scan.handle_fetched(fetched, started.elapsed());
        }
    }
}

/// Gives each scan a leader or a failure, with one Metadata request at most.
async fn find_leaders(scans: &mut [&mut Scan]) {
    let mut lacking = Vec::from_iter(scans.iter_mut().filter(|scan| scan.leader.is_none()));
    let Some(first) = lacking.first() else { return };
    let topics = match BTreeSet::from_iter(lacking.iter().map(|it| it.partition.topic())).len() {
        1 => first.admin.describe_topic(first.partition.topic()).await.map(|topic| vec![topic]),
        _ => first.admin.list_topics().await,
    };
    let mut leaders = HashMap::new();
    for topic in topics.iter().flatten() {
        leaders.extend(topic.partitions.iter().map(|it| ((&*topic.name, it.partition), it.leader)));
    }
    for scan in &mut lacking {
        let name = scan.partition.clone();
        scan.leader = leaders.get(&(name.topic(), name.partition())).copied().flatten();
        scan.failure = match (scan.leader, &topics) {
            (Some(_), _) => None,
            (None, Ok(_)) => Some("there is no leader".to_owned()),
            (None, Err(error)) => Some(error.to_string()),
        };
    }
}

fn request(scans: &[&mut Scan]) -> RawRequest {
    let topics = scans.chunk_by(|one, next| one.partition.topic() == next.partition.topic());
    let topics = topics.map(|scans| {
        let partitions = scans.iter().map(|scan| {
            Value::empty()
                .with("Partition", scan.partition.partition())
                .with("FetchOffset", scan.unread.start)
                .with("PartitionMaxBytes", PARTITION_BYTES as i32)
        });
        let topic = Value::empty().with("Topic", scans[0].partition.topic());
        topic.with("Partitions", Value::from_iter(partitions))
    });
    let body = Value::empty()
        .with("MaxBytes", FETCH_BYTES.min(limits::frame_bytes() / 2) as i32)
        .with("Topics", Value::from_iter(topics));
    RawRequest::new(Api::from_name("Fetch").expect("the layout table has Fetch"), body)
}

fn read_reply(reply: klamm::Result<Value>, scans: &[&mut Scan]) -> Vec<Fetched> {
    let mut reply = match reply {
        Ok(reply) => reply,
        // A broker that has left the cluster is an invalid recipient.
        Err(error)
            if error.recovery() == Recovery::Retry || error.kind() == ErrorKind::InvalidInput =>
        {
            return vec![Fetched::Retry(error.to_string()); scans.len()];
        }
        Err(error) => return vec![Fetched::Failure(error.to_string()); scans.len()],
    };
    if let Some(refusal) = refusal(&reply) {
        return vec![refusal; scans.len()];
    }
    let mut partitions = HashMap::new();
    for mut topic in take_array(&mut reply, "Responses") {
        for partition in take_array(&mut topic, "Partitions") {
            let name = topic.get("Topic").and_then(Value::as_str).unwrap_or_default();
            let number = partition.get("PartitionIndex").and_then(Value::as_int).unwrap_or(-1);
            partitions.insert(TopicPartition::new(name, number as i32), partition);
        }
    }
    let read = |scan: &&mut Scan| {
        let mut partition = partitions.remove(&scan.partition).unwrap_or_default();
        let bytes = match partition.get_mut("Records").map(std::mem::take) {
            Some(Value::Bytes(bytes)) => Bytes::from(bytes),
            _ => Bytes::new(),
        };
        let batches = || scan.advances(&bytes).then(|| Fetched::Batches(bytes.clone()));
        refusal(&partition).or_else(batches).unwrap_or(Fetched::Nothing)
    };
    scans.iter().map(read).collect()
}

fn refusal(part: &Value) -> Option<Fetched> {
    match ErrorCode::new(part.get("ErrorCode")?.as_int()? as i16) {
        ErrorCode::NONE => None,
        ErrorCode::OFFSET_OUT_OF_RANGE => {
            Some(Fetched::Failure("that offset was deleted meanwhile".to_owned()))
        }
        // A read from tiered storage that fails has no code of its own.
        code if code.is_retriable() || code == ErrorCode::UNKNOWN_SERVER_ERROR => {
            Some(Fetched::Retry(code.to_string()))
        }
        code => Some(Fetched::Failure(code.to_string())),
    }
}

fn take_array(parent: &mut Value, field: &str) -> Vec<Value> {
    match parent.get_mut(field).map(std::mem::take) {
        Some(Value::Array(elements)) => elements,
        _ => Vec::new(),
    }
}
