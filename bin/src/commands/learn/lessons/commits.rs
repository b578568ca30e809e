//! Position against committed offset, and the ways to commit.

use std::time::Duration;

use klamm::{CommittedOffset, Consumer, ConsumerBuilder, TopicPartition};
use serde_json::json;

use super::common::{Conclusion, Result, Stage, next, until};
use crate::ui;

pub(super) const QUESTION: &str = "Where does a consumer go on after a restart?";
pub(super) const SOURCE: &str = "client/src/consumer/partition/offsets.rs";

const ORDERS: [&str; 10] = ["tea", "jam", "rye", "oil", "fig", "gin", "rum", "ale", "egg", "ham"];
const PER_CALL: usize = 2;
const INTERVAL: Duration = Duration::from_millis(100);

/// The two offsets, noted after each step.
struct Notes {
    partition: TopicPartition,
    group: String,
    rows: Vec<(&'static str, i64, Option<i64>)>,
}

pub(super) async fn run(stage: &mut Stage) -> Result<Conclusion> {
    let topic = stage.cluster.topic("orders", 1).await?;
    stage.cluster.write(&topic, 0, &ORDERS).await?;
    let (partition, group) = (TopicPartition::new(&topic, 0), stage.cluster.group("audit"));
    let mut notes = Notes { partition: partition.clone(), group, rows: Vec::new() };
    stage.show_log(&topic).await?;
    stage.watch(&["OffsetFetch", "OffsetCommit"])?;

    stage.say(format_args!(
        "A consumer with automatic commits off takes {PER_CALL} records at a time. It takes some, \
         commits nothing, and is restarted. Each start asks the group where to begin."
    ))?;
    let mut consumer = notes.start(stage, |it| it.auto_commit(false)).await?;
    next(&mut consumer).await?;
    let reached = notes.take(stage, &consumer, "reading").await?;
    consumer.close().await?;
    let mut consumer = notes.start(stage, |it| it.auto_commit(false)).await?;
    let restarted = notes.take(stage, &consumer, "a restart").await?;

    stage.say("`commit` stores the offset after the records given, and waits for the reply.")?;
    let records = next(&mut consumer).await?;
    consumer.commit(&records).await?;
    notes.take(stage, &consumer, "commit").await?;

    stage.say(
        "`commit_in_background` stores what is acknowledged, and lets you read on meanwhile.",
    )?;
    next(&mut consumer).await?.ack();
    let pending = consumer.commit_in_background();
    let records = next(&mut consumer).await?;
    pending.await?;
    notes.take(stage, &consumer, "commit_in_background").await?;

    stage
        .say("`commit_offsets` stores an offset that you choose, here in the middle of a batch.")?;
    let first =
        records.iter().take(1).map(|it| (&partition, CommittedOffset::new(it.offset() + 1)));
    consumer.commit_offsets(first).await?;
    notes.take(stage, &consumer, "commit_offsets").await?;
    consumer.close().await?;

    stage.say(
        "After another restart, a timer commits what is acknowledged. Asking for more records \
         acknowledges the previous ones, but never those that the consumer has just returned.",
    )?;
    let mut consumer = notes.start(stage, |it| it.auto_commit_interval(INTERVAL)).await?;
    let resumed = notes.take(stage, &consumer, "a restart").await?;
    next(&mut consumer).await?;
    let _in_hand = next(&mut consumer).await?;
    until(async || Ok(notes.committed(stage).await? > Some(resumed))).await?;
    notes.take(stage, &consumer, "an automatic commit").await?;

    stage.show_table(&["AFTER", "POSITION", "COMMITTED"], notes.table())?;
    let text = format!(
        "It goes on at the committed offset, which the group stores. The position is only in the \
         consumer's memory: it had reached {reached} with nothing committed, and the restart began \
         at {restarted} again. The next restart began at {resumed}. The records between the \
         committed offset and the position come again, so commit after the work is done, and expect \
         repeats."
    );
    Ok(Conclusion::new(text, json!({ "steps": notes.rows })))
}

impl Notes {
    async fn start(
        &self,
        stage: &Stage,
        settings: impl FnOnce(ConsumerBuilder) -> ConsumerBuilder,
    ) -> Result<Consumer> {
        let builder = stage.client("reader").await?.consumer().group(&self.group);
        Ok(settings(builder.max_poll_records(PER_CALL)).assign([&self.partition]).await?)
    }

    async fn committed(&self, stage: &Stage) -> Result<Option<i64>> {
        let offsets = stage.cluster.client.admin().group_offsets(&self.group).await?;
        Ok(offsets.get(&self.partition).map(CommittedOffset::offset))
    }

    /// Gives the position.
    async fn take(
        &mut self,
        stage: &Stage,
        consumer: &Consumer,
        step: &'static str,
    ) -> Result<i64> {
        let position = consumer.position(&self.partition).await?;
        self.rows.push((step, position, self.committed(stage).await?));
        Ok(position)
    }

    fn table(&self) -> Vec<Vec<String>> {
        let rows = self.rows.iter().map(|(step, position, committed)| {
            vec![step.to_string(), position.to_string(), ui::list(committed)]
        });
        rows.collect()
    }
}
