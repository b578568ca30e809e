//! The records in retry topics, and the way back from a dead-letter topic.
//!
//! A retry has a dead letter's headers, and `klamm.retry`: the format's version, 1, then when it is due
//! and the input's own time, both in Unix milliseconds, with spaces between.

use std::fmt::Display;

use super::input::Input;
use crate::consumer::ConsumedRecord;
use crate::error::{Error, Result};
use crate::processor::{ERROR_HEADER, SOURCE_HEADER, dead_letter};
use crate::record::{Header, Headers, Record, TopicPartition};

const RETRY_HEADER: &str = "klamm.retry";

pub(super) fn retry<'a>(
    input: &'a Input,
    topic: String,
    due: i64,
    cause: &dyn Display,
) -> Record<'a> {
    let times = format!("1 {due} {}", input.timestamp());
    dead_letter(input.forward(topic), input.id(), cause).header(RETRY_HEADER, times)
}

/// The input that a record of a retry topic stands for, and when it is due.
pub(super) fn read_retry(record: &Input) -> Result<(Input, i64)> {
    let (headers, number) = (record.headers(), |text: &str| text.parse::<i64>().ok());
    let read = || match Vec::from_iter(text_of(headers, RETRY_HEADER)?.split(' '))[..] {
        ["1", due, timestamp] => Some((source(headers)?, number(due)?, number(timestamp)?)),
        _ => None,
    };
    let (source, due, timestamp) = read().ok_or_else(|| {
        let problem =
            format!("a record in a retry topic has no {RETRY_HEADER} header of version 1");
        record.topic_partition().blame(Error::invalid_input(problem)).with_offset(record.offset())
    })?;
    Ok((
        Input::new(
            source,
            timestamp,
            [record.key(), record.value()],
            without(headers, &[SOURCE_HEADER, ERROR_HEADER, RETRY_HEADER]),
        ),
        due,
    ))
}

/// A dead letter as a record for the partition that it came from, without the headers that it gained.
/// It fails if the record is no dead letter.
///
/// ```no_run
/// # async fn example(client: klamm::Client) -> klamm::Result<()> {
/// let letters = client.processor("resend", "resend-1").consumer(|it| it.stop_at(klamm::Offset::End));
/// let mut letters = letters.subscribe(["payments-failed"]).await?;
/// while let Some(step) = letters.next().await? {
///     for letter in step.records() {
///         step.enqueue(klamm::service::resend(letter)?).await?;
///     }
///     step.commit().await?;
/// }
/// letters.close().await
/// # }
/// ```
pub fn resend(letter: ConsumedRecord<'_>) -> Result<Record<'_>> {
    let (name, _) = source(letter.headers()).ok_or_else(|| {
        let error =
            Error::invalid_input(format!("a record without {SOURCE_HEADER} is no dead letter"));
        letter.topic_partition().blame(error).with_offset(letter.offset())
    })?;
    let record = Record::to(name.topic().to_owned()).partition(name.partition());
    let record = record.key(letter.key()).value(letter.value());
    Ok(without(letter.headers(), &[SOURCE_HEADER, ERROR_HEADER])
        .fold(record, |all, it| all.header(it.name_bytes(), it.value())))
}

fn text_of<'a>(headers: Headers<'a>, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?).ok()
}

fn source(headers: Headers<'_>) -> Option<(TopicPartition, i64)> {
    let (name, offset) = text_of(headers, SOURCE_HEADER)?.rsplit_once('-')?;
    let (topic, partition) = name.rsplit_once('-')?;
    Some((TopicPartition::new(topic, partition.parse().ok()?), offset.parse().ok()?))
}

/// The headers without the last of each of these names, as the input may have had such headers too.
fn without<'a>(headers: Headers<'a>, added: &[&str]) -> std::vec::IntoIter<Header<'a>> {
    let mut own = Vec::from_iter(headers);
    for name in added {
        if let Some(last) = own.iter().rposition(|header| header.name() == *name) {
            own.remove(last);
        }
    }
    own.into_iter()
}
