//! The cost of a commit.

use std::time::Instant;

use anyhow::Context;
use klamm::TransactionalProducer;
use serde_json::json;

use super::common::{Conclusion, Result, Stage, write};
use crate::ui::{counted, thousands};

pub(super) const QUESTION: &str = "What does a commit cost?";
pub(super) const SOURCE: &str = "client/src/processor/machine.rs";

const SIZES: [usize; 4] = [1, 10, 100, 1000];
const ROUNDS: usize = 15;

pub(super) async fn run(stage: &mut Stage) -> Result<Conclusion> {
    let topic = stage.cluster.topic("orders", 1).await?;
    let mut producer =
        stage.producer("shop").await?.transactional(stage.cluster.id("shop")).await?;
    stage.watch(&["AddPartitionsToTxn", "Produce", "EndTxn"])?;

    stage.say(
        "Even the smallest transaction waits for its records to be stored, and then for the \
         coordinator. It also leaves a marker, which must be written before the next transaction can \
         start.",
    )?;
    transact(&mut producer, &topic, 1).await?;
    let marker = stage.show_log(&topic).await?.pop().context("the log is empty")?.bytes().len();

    stage.watch(&[])?;
    stage.say(format_args!(
        "Now {ROUNDS} transactions of each size take turns, and these are their median times. They \
         run through the proxy, so look at the trend, and use `klamm bench commits` for exact \
         figures."
    ))?;
    let mut timings = SIZES.map(|size| (size, Vec::new()));
    for _ in 0..ROUNDS {
        for (size, seconds) in &mut timings {
            seconds.push(transact(&mut producer, &topic, *size).await?);
        }
    }
    let medians = timings.map(|(size, mut seconds)| {
        seconds.sort_by(f64::total_cmp);
        let median = seconds[seconds.len() / 2];
        (size as u64, 1e3 * median, (size as f64 / median) as u64)
    });
    let rows = medians.map(|(size, ms, rate)| {
        vec![thousands(size).to_string(), format!("{ms:.1}"), thousands(rate).to_string()]
    });
    stage
        .show_table(&["RECORDS PER TRANSACTION", "MS PER TRANSACTION", "RECORDS/S"], rows.into())?;

    let [(few, few_ms, slow), .., (many, many_ms, fast)] = medians;
    let text = format!(
        "A commit costs its round trips and a marker of {marker} bytes, whatever the transaction \
         holds. One with {} took {few_ms:.1} ms. One with {} took {many_ms:.1} ms, which is {} times \
         the throughput. So the number of records in a transaction is the setting that matters. The \
         price of raising it is delay, as `read_committed` consumers see nothing before the commit.",
        counted(few, "record"),
        counted(many, "record"),
        thousands(fast / slow.max(1)),
    );
    let rates = medians.map(|(size, _, rate)| [size, rate]);
    Ok(Conclusion::new(text, json!({ "marker_bytes": marker, "records_per_second": rates })))
}

/// Gives the seconds that it took.
async fn transact(producer: &mut TransactionalProducer, topic: &str, size: usize) -> Result<f64> {
    let start = Instant::now();
    let transaction = producer.begin().await?;
    write(&transaction, topic, &vec!["tea"; size]).await?;
    transaction.commit().await?;
    Ok(start.elapsed().as_secs_f64())
}
