//! `klamm redrive`

use anyhow::{Context, ensure};
use klamm::service::resend;
use klamm::{Client, ConsumedRecord, Offset};
use serde_json::json;

use super::transfer::{self, Tally, Transform};
use super::work::Work;
use super::{Identity, TIME_PER_TRANSACTION};
use crate::change::Consent;
use crate::failure::Result;
use crate::globals::Globals;
use crate::interrupt::Interrupt;
use crate::records::Search;
use crate::ui::{self, Stdout};

const EXAMPLES: &str = "\
Examples:
  klamm redrive payments-failed -g redrive --transactional-id redrive-1 --dry-run
  klamm redrive payments-failed -g redrive --transactional-id redrive-1
  klamm redrive payments-failed -g tuesday --transactional-id redrive-1 --since 2h --key 7

It stops at the end of the topic. The group also moves past the letters that the filters leave out.
To send those later, use another group.";

/// Send dead letters back to where they came from, exactly once
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct RedriveArgs {
    /// The dead-letter topic
    topic: String,
    #[command(flatten)]
    identity: Identity,
    /// As in `pipe`, though it always stops at the end
    #[arg(short = 'e', long = "exit", hide = true)]
    _exit: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    search: Search,
}

impl RedriveArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        self.search.check()?;
        let (group, id) = self.identity.resolve(globals, "redrive")?;
        let client = globals.connect_outside_groups().await?;
        // Before the start, so that a misspelt name fences no running instance.
        let topic = client.admin().describe_topic(&self.topic).await?;
        if !self.consent.ask(globals, None)? {
            return self.list(&client, &group, topic.topic_partitions(), globals.json).await;
        }
        // A letter that fails again comes back here, so without an end it would go round for ever.
        let processor = (client.processor(group, id).time_per_transaction(TIME_PER_TRANSACTION))
            .consumer(|consumer| consumer.stop_at(Offset::End))
            .subscribe([&self.topic]);
        let tally = Tally::new(format!("Sending back {}", self.topic));
        let reached_end = transfer::run(processor, &self, tally, &Interrupt::catch()?).await?;
        ensure!(reached_end, "interrupted before the end of {}", self.topic);
        Ok(())
    }

    fn chooses(&self, letter: &ConsumedRecord<'_>) -> bool {
        self.search.matches(letter.into(), b"")
    }

    /// Reads from the group's offsets, and neither joins it nor commits.
    async fn list(
        &self,
        client: &Client,
        group: &str,
        partitions: Vec<klamm::TopicPartition>,
        json: bool,
    ) -> Result {
        let committed = match client.admin().group_offsets(group).await {
            Err(error) if crate::groups::is_unknown(&error) => Default::default(),
            committed => committed?,
        };
        let mut consumer = client.consumer().stop_at(Offset::End).assign(&partitions).await?;
        for (name, offset) in committed.iter().filter(|(name, _)| name.topic() == self.topic) {
            consumer.seek(name, Offset::At(offset.offset()))?;
        }
        let (mut out, mut count) = (Stdout::new(), 0);
        while let Some(letters) = consumer.next().await? {
            for letter in letters.iter().filter(|letter| self.chooses(letter)) {
                let record = resend(letter)?;
                let (topic, partition) = (record.get_topic(), record.get_partition().unwrap_or(0));
                count += 1;
                match json {
                    true => out.json(&json!({
                        "topic": letter.topic(),
                        "partition": letter.partition(),
                        "offset": letter.offset(),
                        "to_topic": topic,
                        "to_partition": partition,
                    }))?,
                    false => {
                        out.line(ui::safe(&format!("{} to {topic}-{partition}", letter.id())))?
                    }
                }
            }
        }
        out.flush()?;
        ui::note(format_args!("{} would be sent back", ui::counted(count, "letter")));
        Ok(())
    }
}

impl Transform for RedriveArgs {
    async fn fill(&self, work: &impl Work) -> Result<u64> {
        let mut sent = 0;
        for letter in work.records().filter(|letter| self.chooses(letter)) {
            let enqueued = work.enqueue(resend(letter)?).await;
            enqueued.with_context(|| format!("record {}", letter.id()))?;
            sent += 1;
        }
        Ok(sent)
    }
}
