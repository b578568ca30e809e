//! Writing and reading a topic in one call, past any proxy.

use klamm::{Isolation, Offset, OwnedRecord, Record, TopicPartition};

use crate::{Kafka, PATIENCE};

/// A value as text.
pub fn value_text(value: Option<&[u8]>) -> String {
    String::from_utf8(value.expect("a value").to_vec()).unwrap()
}

/// The values of records as text.
pub fn texts(records: &[OwnedRecord]) -> Vec<String> {
    records.iter().map(|record| value_text(record.value())).collect()
}

impl Kafka {
    /// Writes the values to one partition.
    pub async fn write(
        &self,
        topic: &str,
        partition: i32,
        values: impl IntoIterator<Item = impl ToString>,
    ) {
        let producer = self.client().await.producer().build().unwrap();
        for value in values {
            producer
                .enqueue(Record::to(topic).partition(partition).value(value.to_string()))
                .await
                .unwrap();
        }
        producer.close().await.unwrap();
    }

    /// Every record up to the high watermark, by partition and offset. Under `ReadCommitted` it waits
    /// for open transactions to end.
    pub async fn read(&self, topic: &str, isolation: Isolation) -> Vec<OwnedRecord> {
        let consumer = self.client().await.consumer().isolation(isolation).stop_at(Offset::End);
        let consumer =
            consumer.open_transaction_timeout(PATIENCE / 2).subscribe([topic]).await.unwrap();
        let (mut stream, mut records) = (consumer.into_stream(), Vec::new());
        while let Some(record) = stream.try_next().await.unwrap() {
            records.push(record);
        }
        records.sort_by_key(|record| record.partition());
        records
    }

    /// The values that a `read_committed` reader gets.
    pub async fn committed_values(&self, topic: &str) -> Vec<String> {
        texts(&self.read(topic, Isolation::ReadCommitted).await)
    }

    /// The values that a `read_uncommitted` reader gets.
    pub async fn all_values(&self, topic: &str) -> Vec<String> {
        texts(&self.read(topic, Isolation::ReadUncommitted).await)
    }

    /// A partition's high watermark.
    pub async fn end_offset(&self, topic: &str, partition: i32) -> i64 {
        let admin = self.client().await.admin();
        let ends =
            admin.list_offsets([(topic, partition)], Offset::End, Isolation::ReadUncommitted).await;
        ends.unwrap()[&TopicPartition::new(topic, partition)]
    }

    /// What a group has committed for a partition.
    pub async fn committed_offset(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        let offsets = self.client().await.admin().group_offsets(group).await.unwrap();
        offsets.get(&TopicPartition::new(topic, partition)).map(|committed| committed.offset())
    }
}
