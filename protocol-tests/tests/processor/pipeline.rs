//! An input topic, an output topic and a group, as every test here needs them.

use klamm::{Client, ConsumedRecord, Isolation, Offset, ProcessorBuilder, Record, Step};
use protocol_tests::{Kafka, unique, value_text};

pub(crate) struct Pipeline<'a> {
    pub(crate) kafka: &'a Kafka,
    pub(crate) input: String,
    pub(crate) output: String,
    pub(crate) group: String,
}

impl<'a> Pipeline<'a> {
    /// With one partition in each topic.
    pub(crate) async fn with_input(
        kafka: &'a Kafka,
        values: impl IntoIterator<Item = impl ToString>,
    ) -> Self {
        let (input, output) = (kafka.topic(1).await, kafka.topic(1).await);
        kafka.write(&input, 0, values).await;
        Self { kafka, input, output, group: unique("group") }
    }

    /// A processor that stops at the end of the input.
    pub(crate) fn processor(&self, client: &Client) -> ProcessorBuilder {
        client
            .processor(&self.group, format!("{}-1", self.group))
            .consumer(|consumer| consumer.stop_at(Offset::End))
    }

    pub(crate) fn shout(&self, record: &ConsumedRecord<'_>) -> Record<'_> {
        Record::to(&self.output).value(value_text(record.value()).to_uppercase())
    }

    /// Writes the step's output to the broker, and leaves it open.
    pub(crate) async fn shout_all(&self, step: &Step<'_>) {
        for record in step.records() {
            step.enqueue(self.shout(&record)).await.unwrap();
        }
        step.flush().await.unwrap();
    }

    pub(crate) async fn visible(&self) -> Vec<String> {
        self.kafka.committed_values(&self.output).await
    }

    pub(crate) async fn visible_offsets(&self) -> Vec<i64> {
        self.kafka
            .read(&self.output, Isolation::ReadCommitted)
            .await
            .iter()
            .map(|record| record.offset())
            .collect()
    }

    pub(crate) async fn await_committed_offset(&self, offset: i64) {
        let is_there =
            async || self.kafka.committed_offset(&self.group, &self.input, 0).await == Some(offset);
        protocol_tests::eventually(&format!("the group is at {offset}"), is_there).await;
    }
}
