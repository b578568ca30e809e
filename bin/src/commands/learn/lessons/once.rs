//! Processed twice, delivered once.

use klamm::{Isolation, Offset, Record};
use serde_json::json;

use super::common::{Conclusion, Result, Stage, copies, listed, times, values};

pub(super) const QUESTION: &str = "Does exactly-once mean that my code runs once?";
pub(super) const SOURCE: &str = "client/src/processor/step.rs";

const WORDS: [&str; 2] = ["alpha", "beta"];
const UNLUCKY: &str = "beta";

pub(super) async fn run(stage: &mut Stage) -> Result<Conclusion> {
    let input = stage.cluster.topic("words", 1).await?;
    let output = stage.cluster.topic("shouts", 1).await?;
    stage.cluster.write(&input, 0, &WORDS).await?;
    let (group, id) = (stage.cluster.group("shouting"), stage.cluster.id("shouting"));
    let builder = stage.client("shouter").await?.processor(group, id).records_per_transaction(1);
    let mut processor = builder.consumer(|it| it.stop_at(Offset::End)).subscribe([&input]).await?;
    stage.watch(&["Produce", "TxnOffsetCommit", "EndTxn"])?;

    stage.say(format_args!(
        "A processor turns {} into capitals, with one word in each transaction. Each transaction \
         holds the output, and also the offset of the input that comes next (TxnOffsetCommit).",
        listed(WORDS),
    ))?;
    let mut handled = Vec::new();
    while let Some(step) = processor.next().await? {
        let words = values(step.records());
        for word in &words {
            step.enqueue(Record::to(&output).value(word.to_uppercase())).await?;
        }
        handled.extend_from_slice(&words);
        if copies(&words, UNLUCKY) == 0 || copies(&handled, UNLUCKY) > 1 {
            stage.say(format_args!("The code runs for {}, and commits.", listed(&words)))?;
            step.commit().await?;
        } else {
            stage.say(format_args!(
                "The code runs for {UNLUCKY}, and fails when its output is already on the broker. \
                 The transaction aborts, and the input is rewound."
            ))?;
            step.flush().await?;
            step.abort().await?;
        }
        stage.cluster.wait_for_markers(&output).await?;
    }
    processor.close().await?;
    stage.show_log(&output).await?;

    let shout = UNLUCKY.to_uppercase();
    let stored = copies(&stage.cluster.read(&output, Isolation::ReadUncommitted).await?, &shout);
    let seen = copies(&stage.cluster.read(&output, Isolation::ReadCommitted).await?, &shout);
    let runs = copies(&handled, UNLUCKY);
    let text = format!(
        "No. The code ran {} for {UNLUCKY}, and {shout} is in the log {}. But a `read_committed` \
         consumer got it {}. Output and input offset commit together or not at all, so however \
         often the work is tried, a single attempt counts.",
        times(runs),
        times(stored),
        times(seen),
    );
    Ok(Conclusion::new(text, json!({ "runs": runs, "stored": stored, "delivered": seen })))
}
