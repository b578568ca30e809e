//! The body of a Produce request, written by hand so that it can refer to the batches in place.

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::ProduceRequest;

use super::batch::{SealedBatch, Stamp};
use super::call::Call;
use crate::primitive::put_unsigned_varint;
use crate::record::{TopicPartition, by_topic};

/// Later versions name their topics by id.
pub(crate) const NEWEST_PRODUCE_VERSION: i16 = 12;

/// The most that a batch adds to a request beside its own bytes and its topic's name.
pub(crate) const BYTES_AROUND_A_BATCH: usize = 16;

/// How far batches and requests are filled. Azure Event Hubs hangs up at a request of over 1,046,528
/// bytes, just below the default limit of 1 MiB. So up to that default, only a single record may use
/// the last of the limit.
pub(crate) fn fill_limit(max_request_bytes: usize) -> usize {
    if max_request_bytes > 1 << 20 { max_request_bytes } else { max_request_bytes.min(1_000_000) }
}

pub(crate) struct Produce<'a> {
    pub(crate) transactional_id: Option<&'a str>,
    pub(crate) acks: i16,
    pub(crate) timeout_ms: i32,
    pub(crate) batches: &'a [(TopicPartition, SealedBatch, Option<Stamp>)],
}

impl Produce<'_> {
    pub(crate) fn call(&self, version: i16) -> Call {
        let mut out = Envelope { bytes: Vec::new(), flexible: version >= 9 };
        let mut gaps = Vec::with_capacity(self.batches.len());
        out.string(self.transactional_id);
        out.bytes.put_i16(self.acks);
        out.bytes.put_i32(self.timeout_ms);
        let topics = by_topic(self.batches.iter().map(|entry| (&entry.0, entry)));
        out.length(topics.len());
        for (topic, batches) in topics {
            out.string(Some(topic));
            out.length(batches.len());
            for (partition, batch, stamp) in batches {
                out.bytes.put_i32(partition.partition);
                out.length(batch.size());
                batch.put_header(&mut out.bytes, *stamp, self.transactional_id.is_some());
                gaps.push((out.bytes.len(), batch.pieces()));
                out.end_struct();
            }
            out.end_struct();
        }
        out.end_struct();

        let envelope = Bytes::from(out.bytes);
        let (mut body, mut start) = (Vec::with_capacity(2 * gaps.len() + 1), 0);
        for (end, pieces) in gaps {
            body.push(envelope.slice(start..end));
            body.extend_from_slice(pieces);
            start = end;
        }
        body.push(envelope.slice(start..));
        let mut call = Call::with_body::<ProduceRequest>(body, version);
        call.flexible_reply = call.flexible_reply.filter(|_| self.acks != 0);
        call
    }
}

/// Flexible versions write a length as a varint, plus one so that zero can stand for null.
struct Envelope {
    bytes: Vec<u8>,
    flexible: bool,
}

impl Envelope {
    fn length(&mut self, length: usize) {
        if self.flexible {
            put_unsigned_varint(&mut self.bytes, length as u64 + 1);
        } else {
            self.bytes.put_i32(length as i32);
        }
    }

    fn string(&mut self, text: Option<&str>) {
        let length = text.map_or(-1, |text| text.len() as i64);
        if self.flexible {
            put_unsigned_varint(&mut self.bytes, (length + 1) as u64);
        } else {
            self.bytes.put_i16(length as i16);
        }
        self.bytes.put_slice(text.unwrap_or_default().as_bytes());
    }

    fn end_struct(&mut self) {
        if self.flexible {
            self.bytes.put_u8(0); // No tagged fields.
        }
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};

    use super::*;
    use crate::record::{Compression, Record};
    use crate::wire::batch::{BatchBuilder, SizedRecord};
    use crate::wire::call::text;

    #[test]
    fn the_body_equals_that_of_the_generated_encoder() {
        let mut builder = BatchBuilder::default();
        builder.push(&SizedRecord::new(&Record::to("").value(vec![7; 300])), 5);
        let batch = builder.seal(Compression::None);
        let batches = [("a", 0), ("a", 4), ("b", 1)].map(|name| (name.into(), batch.clone(), None));

        for transactional_id in [None, Some("billing")] {
            let mut whole = Vec::new();
            batch.put_header(&mut whole, None, transactional_id.is_some());
            whole.extend_from_slice(&batch.pieces().concat());
            let data = PartitionProduceData::default().with_records(Some(whole.into()));
            let topic = |name, partitions: &[i32]| {
                let partitions = partitions.iter().map(|index| data.clone().with_index(*index));
                TopicProduceData::default()
                    .with_name(text(name))
                    .with_partition_data(partitions.collect())
            };
            let expected = ProduceRequest::default()
                .with_transactional_id(transactional_id.map(text))
                .with_acks(-1)
                .with_timeout_ms(900)
                .with_topic_data(vec![topic("a", &[0, 4]), topic("b", &[1])]);
            let produce =
                Produce { transactional_id, acks: -1, timeout_ms: 900, batches: &batches };
            for version in 3..=NEWEST_PRODUCE_VERSION {
                let expected = Call::new(&expected, version).unwrap();
                assert_eq!(produce.call(version).body.concat(), expected.body.concat());
            }
        }
    }
}
