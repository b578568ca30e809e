//! What several lessons do and say.

use anyhow::Context;
use klamm::wire::Value;
use klamm::{Consumer, Record, Records, Transaction};

pub(super) use crate::commands::learn::beat::Conclusion;
pub(super) use crate::commands::learn::cluster::{until, values};
pub(super) use crate::commands::learn::stage::Stage;
pub(super) use crate::failure::Result;

/// Sends the values as one batch, and waits until the broker has it.
pub(super) async fn write(transaction: &Transaction<'_>, topic: &str, values: &[&str]) -> Result {
    for value in values {
        transaction.enqueue(Record::to(topic).value(*value)).await?;
    }
    Ok(transaction.flush().await?)
}

pub(super) async fn next(consumer: &mut Consumer) -> Result<Records> {
    consumer.next().await?.context("the consumer has ended")
}

/// The first number of this name in a message, at any depth.
pub(super) fn number(message: &Value, field: &str) -> Result<i64> {
    let found = message.find_all(field).into_iter().find_map(Value::as_int);
    found.with_context(|| format!("the message has no {field}"))
}

/// `tea, jam and rye`
pub(super) fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        None => "nothing".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

/// `once`, `twice`, `3 times`
pub(super) fn times(count: usize) -> String {
    match count {
        1 => "once".to_owned(),
        2 => "twice".to_owned(),
        _ => format!("{count} times"),
    }
}

pub(super) fn copies(values: &[String], wanted: &str) -> usize {
    values.iter().filter(|value| *value == wanted).count()
}
