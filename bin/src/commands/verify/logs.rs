//! Reading the logs as the brokers store them, with bare Fetch requests and no consumer.

use anyhow::{Context, Result, bail, ensure};
use klamm::admin::{Admin, RawRequest, Recipient};
use klamm::wire::{Api, Batch, Batches, Marker, Value};
use klamm::{ErrorCode, TopicPartition};

use super::history::{Event, Topic};

pub(super) async fn ask(admin: &Admin, api: &str, body: Value, to: Recipient) -> Result<Value> {
    let api = Api::from_name(api).with_context(|| format!("no API is named {api}"))?;
    Ok(admin.request(RawRequest::new(api, body).to(to)).await?.body)
}

/// Every record and marker up to the high watermark, those of aborted and open transactions too.
pub(super) async fn read(admin: &Admin, topic: Topic, name: &TopicPartition) -> Result<Vec<Event>> {
    let (mut events, mut position) = (Vec::new(), 0);
    loop {
        let wanted = (Value::empty().with("Partition", name.partition()))
            .with("FetchOffset", position)
            .with("PartitionMaxBytes", 1 << 20);
        let wanted = Value::empty().with("Topic", name.topic()).with("Partitions", vec![wanted]);
        let request = Value::empty().with("Topics", vec![wanted]);
        let reply = ask(admin, "Fetch", request, Recipient::Leader(name.clone())).await?;
        let field = |name| reply.get("Responses[0].Partitions[0]")?.get(name);
        let number = |name| field(name).and_then(Value::as_int).context("a Fetch came back empty");
        let code = ErrorCode::new(number("ErrorCode")?.try_into()?);
        ensure!(code == ErrorCode::NONE, "a Fetch of {name} was answered with {code}");

        let bytes = field("Records").and_then(Value::as_bytes).unwrap_or_default().to_vec();
        let start = position;
        for batch in Batches::new(bytes.into()) {
            let batch = batch?;
            position = batch.last_offset() + 1;
            add_events(&batch, topic, name.partition(), &mut events)?;
        }
        if position >= number("HighWatermark")? {
            return Ok(events);
        }
        if position <= start {
            bail!("{name} gives no records at offset {start}, which is before its end");
        }
    }
}

fn add_events(batch: &Batch, topic: Topic, partition: i32, events: &mut Vec<Event>) -> Result<()> {
    let (limits, producer) = (crate::limits::get(), batch.producer_id());
    batch.verify_crc()?;
    if let Some(marker) = batch.marker(&limits)? {
        let (offset, commit) = (batch.base_offset(), marker == Marker::Commit);
        events.push(Event::Marker { topic, partition, offset, producer, commit });
    } else if !batch.is_control() {
        events.extend(batch.records(&limits)?.iter().map(|record| Event::Stored {
            topic,
            partition,
            offset: record.offset(),
            key: record.key().map(|key| String::from_utf8_lossy(key).into_owned()),
            value: String::from_utf8_lossy(record.value().unwrap_or_default()).into_owned(),
            producer: batch.is_transactional().then_some(producer),
        }));
    }
    Ok(())
}
