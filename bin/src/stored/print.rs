//! Showing batches and their records, whether they were fetched or read from a segment file.

use std::collections::BTreeMap;
use std::ops::Range;

use console::style;
use klamm::TopicPartition;
use klamm::wire::{Batch, RecordView};
use serde_json::{Value as Json, json};

use super::describe::{content, coordinator_epoch, fields, heading, sequence, span, state};
use super::{BatchFate, coordinator};
use crate::failure::Result;
use crate::json::from_bytes;
use crate::limits;
use crate::records::{Decoded, Decoding};
use crate::ui::{self, Stdout};

/// Prints the batches of one partition in order. As text, it also names each offset with no record.
pub(crate) struct BatchPrinter<'a> {
    out: &'a mut Stdout,
    json: bool,
    topic: &'a str,
    partition: Option<i32>,
    /// The offsets that are to be shown and have not been.
    unshown: Range<i64>,
    corrupt_batches: u64,
    /// By offset, for the next batch.
    by_schema: BTreeMap<i64, Decoded>,
}

impl<'a> BatchPrinter<'a> {
    /// Records outside `offsets` are left out. The topic decides whether records are decoded as a
    /// coordinator's.
    pub(crate) fn new(
        out: &'a mut Stdout,
        json: bool,
        topic: &'a str,
        partition: Option<i32>,
        offsets: Range<i64>,
    ) -> Self {
        Self {
            out,
            json,
            topic,
            partition,
            unshown: offsets,
            corrupt_batches: 0,
            by_schema: BTreeMap::new(),
        }
    }

    /// Has the batch's keys and values shown as JSON when it is printed.
    pub(crate) async fn decode(
        &mut self,
        name: &TopicPartition,
        batch: &Batch,
        decoding: &mut Decoding,
    ) -> Result {
        let records = batch.verify_crc().and_then(|()| batch.records(&limits::get()));
        let Some(records) = records.ok().filter(|_| !batch.is_control()) else { return Ok(()) };
        for record in records.iter().filter(|record| self.unshown.contains(&record.offset())) {
            let (place, fields) = ((name, record.offset()), (record.key(), record.value()));
            self.by_schema
                .insert(record.offset(), decoding.decode(place, fields, record.headers()).await?);
        }
        Ok(())
    }

    /// A corrupt batch is reported on standard error and passed over.
    pub(crate) fn print(&mut self, batch: &Batch, fate: BatchFate) -> Result {
        self.skip_to(batch.base_offset())?;
        if !self.json {
            self.out.line(style(heading(batch, fate)).dim())?;
        }
        let limits = limits::get();
        let read = || Ok::<_, klamm::Error>((batch.records(&limits)?, batch.marker(&limits)?));
        let (records, marker) = match batch.verify_crc().and_then(|()| read()) {
            Ok(read) => read,
            Err(error) => {
                self.out.flush()?;
                ui::error(error);
                self.corrupt_batches += 1;
                self.unshown.start = batch.last_offset() + 1;
                return Ok(());
            }
        };
        let state = state(batch, marker, fate);
        for record in records.iter() {
            if !self.unshown.contains(&record.offset()) {
                continue;
            }
            self.skip_to(record.offset())?;
            self.unshown.start += 1;
            let decoded =
                if batch.is_control() { None } else { coordinator::decode(self.topic, &record) };
            let by_schema = self.by_schema.remove(&record.offset()).unwrap_or_default();
            if self.json {
                let mut object = self.object(batch, &record, (state.0, fate), decoded);
                for (name, text) in [("key", by_schema.key), ("payload", by_schema.value)] {
                    if let Some(text) = text {
                        object[name] = serde_json::from_slice(&text)?;
                    }
                }
                self.out.json(&object)?;
            } else {
                let (offset, time) = (record.offset(), ui::time(record.timestamp()));
                let state = state.1.apply_to(state.0);
                let content = match by_schema {
                    Decoded { key: None, value: None } => content(batch, &record, decoded),
                    _ => fields(&record, &by_schema),
                };
                self.out.line(format_args!("{offset:>10}  {state:<13}  {time}  {content}"))?;
            }
        }
        self.skip_to(batch.last_offset() + 1)
    }

    /// Accounts for the offsets up to `end`, and gives the number of corrupt batches.
    pub(crate) fn finish(mut self, end: i64) -> Result<u64> {
        self.skip_to(end)?;
        self.out.flush()?;
        Ok(self.corrupt_batches)
    }

    fn skip_to(&mut self, offset: i64) -> Result {
        let gap = self.unshown.start..offset.min(self.unshown.end);
        if gap.is_empty() {
            return Ok(());
        }
        self.unshown.start = gap.end;
        if self.json {
            return Ok(());
        }
        let offsets = span(gap.start, gap.end - 1);
        self.out
            .line(style(format_args!("{offsets:>10}  empty          removed by compaction")).dim())
    }

    fn object(
        &self,
        batch: &Batch,
        record: &RecordView<'_>,
        (state, fate): (&str, BatchFate),
        decoded: Option<Json>,
    ) -> Json {
        let mut object = json!({
            "topic": self.topic,
            "partition": self.partition,
            "offset": record.offset(),
            "producer_id": batch.producer_id(),
            "producer_epoch": batch.producer_epoch(),
            "sequence": sequence(batch, record.offset()),
            "state": state,
            "marker_offset": if let BatchFate::Ended(_, offset) = fate { Some(offset) } else { None },
            "batch_offset": batch.base_offset(),
            "leader_epoch": batch.leader_epoch(),
            "codec": batch.compression().ok().map(|codec| codec.to_string()),
            "ts": record.timestamp(),
        });
        if batch.is_control() {
            object["coordinator_epoch"] = coordinator_epoch(batch, record).into();
            return object;
        }
        let headers = record.headers().into_iter();
        object["key"] = from_bytes(record.key());
        object["payload"] = from_bytes(record.value());
        object["headers"] =
            headers.flat_map(|it| [Some(it.name_bytes()), it.value()]).map(from_bytes).collect();
        if let Some(decoded) = decoded {
            object["decoded"] = decoded;
        }
        object
    }
}
