//! The ledger's input and changelog, and the check of its receipts.

use std::collections::HashMap;

use klamm::admin::NewTopic;
use klamm::{Client, Offset, Record};
use peers::Outcome;

use crate::rows::Row;

const CENTS: usize = 5;
const RESTORED_BALANCE: usize = 1_000;

fn account(number: usize) -> String {
    format!("account-{number:07}")
}

/// The account of each payment, or none for one that cannot be read. A restore is ended by one payment.
fn payments(row: &Row) -> impl Iterator<Item = Option<String>> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..if row.work == "restore" { 1 } else { row.total() }).map(move |_| {
        let account = account(random.usize(..row.accounts));
        (random.usize(..100) >= row.bad_percent).then_some(account)
    })
}

pub async fn write_payments(client: &Client, row: &Row, topic: &str) -> Outcome {
    let producer = client.producer().build()?;
    for account in payments(row) {
        let value = match &account {
            Some(account) => format!(r#"{{"account":"{account}","cents":{CENTS}}}"#),
            None => "nonsense".into(),
        };
        producer.enqueue(Record::to(topic).key(account.as_deref()).value(value)).await?;
    }
    Ok(producer.close().await?)
}

/// Every account once, in random order. Kafka Streams has the same format, without the header.
pub async fn write_changelog(client: &Client, row: &Row, topic: &str, is_ours: bool) -> Outcome {
    let new = NewTopic::new(topic).partitions(1).config("cleanup.policy", "compact");
    client.admin().create_topic(new).await?;
    let mut numbers = Vec::from_iter(0..row.accounts);
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    let mut producer = client.producer().transactional(topic).await?;
    for numbers in numbers.chunks(row.per_transaction) {
        let tx = producer.begin().await?;
        for number in numbers {
            let record =
                Record::to(topic).key(account(*number)).value(RESTORED_BALANCE.to_string());
            tx.enqueue(if is_ours { record.header("klamm.state", "1") } else { record }).await?;
        }
        tx.commit().await?;
    }
    Ok(producer.close().await?)
}

/// Each good payment must have one receipt, with the right balance.
pub async fn check_receipts(client: &Client, row: &Row, topic: &str) -> Outcome {
    let mut consumer = client.consumer().stop_at(Offset::End).subscribe([topic]).await?;
    let start = if row.work == "restore" { RESTORED_BALANCE } else { 0 };
    let (mut balances, mut count) = (HashMap::new(), 0);
    while let Some(records) = consumer.next().await? {
        for record in &records {
            let account = str::from_utf8(record.key().unwrap_or_default())?;
            let balance = balances.entry(account.to_owned()).or_insert(start);
            *balance += CENTS;
            let expected = format!(r#"{{"account":"{account}","balance":{balance}}}"#);
            if record.value() != Some(expected.as_bytes()) {
                return Err(format!("{record:?} is not {expected}").into());
            }
        }
        count += records.len();
    }
    match payments(row).flatten().count() {
        expected if expected == count => Ok(()),
        expected => Err(format!("{count} of {expected} receipts arrived").into()),
    }
}
