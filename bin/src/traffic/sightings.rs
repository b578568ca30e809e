//! What traffic gives away of the partitions: batches that were written or fetched, and how their
//! transactions ended.

use std::collections::{BTreeMap, HashMap};

use klamm::wire::{Batch, Batches, Marker, Value};

use super::names::{Names, int};
use super::summary::batches;
use crate::stored::Pieced;

#[derive(Default)]
pub(crate) struct Sightings {
    pub(crate) partitions: BTreeMap<String, Pieced>,
    /// Where each producer id and epoch has written since its last EndTxn.
    undecided: HashMap<(i64, i64), Vec<(String, i64)>>,
}

impl Sightings {
    pub(super) fn learn(&mut self, api: &str, request: &Value, reply: &Value, names: &Names) {
        match api {
            "Fetch" | "ShareFetch" => {
                for (name, entry) in names.partitions(reply) {
                    batches(entry).into_iter().for_each(|batch| self.add(&name, batch));
                }
            }
            "Produce" => self.written(request, reply, names),
            "EndTxn" if int(reply, "ErrorCode") == Some(0) => self.ended(request),
            _ => {}
        }
    }

    fn written(&mut self, request: &Value, reply: &Value, names: &Names) {
        let sent: HashMap<_, _> = names.partitions(request).into_iter().collect();
        for (name, result) in names.partitions(reply) {
            if int(result, "ErrorCode") == Some(0)
                && let Some(offset @ 0..) = int(result, "BaseOffset")
                && let Some(batch) = sent.get(&name).and_then(|entry| batches(entry).pop())
                && let Some(batch) = placed_at(offset, &batch)
            {
                let producer = (batch.producer_id(), batch.producer_epoch().into());
                self.add(&name, batch);
                self.undecided.entry(producer).or_default().push((name, offset));
            }
        }
    }

    fn ended(&mut self, request: &Value) {
        let producer = int(request, "ProducerId").zip(int(request, "ProducerEpoch"));
        let end = if request.contains("Committed", true) { Marker::Commit } else { Marker::Abort };
        for (name, offset) in producer.and_then(|it| self.undecided.remove(&it)).unwrap_or_default()
        {
            self.partitions.entry(name).or_default().decide(offset, end);
        }
    }

    fn add(&mut self, partition: &str, batch: Batch) {
        self.partitions.entry(partition.to_owned()).or_default().add(batch);
    }
}

/// As the broker does it: a batch starts with its offset, which its CRC does not cover.
fn placed_at(offset: i64, batch: &Batch) -> Option<Batch> {
    let bytes = [&offset.to_be_bytes(), &batch.bytes()[size_of::<i64>()..]].concat();
    Batches::new(bytes.into()).next()?.ok()
}
