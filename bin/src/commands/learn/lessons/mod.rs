//! The lessons. Each stages something, and answers its question from what it then observes.

mod batch;
mod commits;
mod cost;
mod database;
mod idempotence;
mod isolation;
mod markers;
mod once;
mod protocols;
mod rebalance;
mod request;
mod zombies;

use std::pin::Pin;

use anyhow::Context;
use klamm::wire::Value;
use klamm::{Consumer, Record, Records, Transaction};

use super::beat::Answer;
use super::cluster::{until, values};
use super::stage::Stage;
use crate::failure::Result;

type Running<'a> = Pin<Box<dyn Future<Output = Result<Answer>> + 'a>>;

pub(super) struct Lesson {
    pub(super) name: &'static str,
    pub(super) question: &'static str,
    /// The file that implements the rule, from the root of the repository.
    pub(super) source: &'static str,
    pub(super) recording: &'static str,
    pub(super) run: fn(&mut Stage) -> Running<'_>,
}

macro_rules! lessons {
    ($($name:ident),+) => {
        &[$(Lesson {
            name: stringify!($name),
            question: $name::QUESTION,
            source: $name::SOURCE,
            recording: include_str!(concat!("../recordings/", stringify!($name), ".klamm")),
            run: |stage| Box::pin($name::run(stage)),
        }),+]
    };
}

/// Each builds on those before it.
pub(super) static LESSONS: &[Lesson] = lessons![
    request,
    batch,
    idempotence,
    markers,
    isolation,
    protocols,
    zombies,
    commits,
    rebalance,
    once,
    database,
    cost
];

/// Sends the values as one batch, and waits until the broker has it.
async fn write(transaction: &Transaction<'_>, topic: &str, values: &[&str]) -> Result {
    for value in values {
        transaction.enqueue(Record::to(topic).value(*value)).await?;
    }
    Ok(transaction.flush().await?)
}

async fn next(consumer: &mut Consumer) -> Result<Records> {
    consumer.next().await?.context("the consumer has ended")
}

/// The first number of this name in a message, at any depth.
fn number(message: &Value, field: &str) -> Result<i64> {
    let found = message.find_all(field).into_iter().find_map(Value::as_int);
    found.with_context(|| format!("the message has no {field}"))
}

/// `tea, jam and rye`
fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        None => "nothing".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

/// `once`, `twice`, `3 times`
fn times(count: usize) -> String {
    match count {
        1 => "once".to_owned(),
        2 => "twice".to_owned(),
        _ => format!("{count} times"),
    }
}

fn copies(values: &[String], wanted: &str) -> usize {
    values.iter().filter(|value| *value == wanted).count()
}
