//! What a dead letter holds, and which failures of output make one.

use std::fmt::Display;

use tokio::time::Instant;

use crate::error::{Error, ErrorCode, ErrorKind};
use crate::record::Record;
use crate::task::SILENCE_LIMIT;

/// Where the record was first read, as in `orders-0-17`.
pub(crate) const SOURCE_HEADER: &str = "klamm.source";
/// The start of the last failure's message.
pub(crate) const ERROR_HEADER: &str = "klamm.error";

const ERROR_CHARACTERS: usize = 1_024;

/// `record` is the input, forwarded to the topic. It gets a new timestamp, or the topic's retention
/// could delete an old record on arrival.
pub(crate) fn dead_letter<'a>(record: Record<'a>, id: String, cause: &dyn Display) -> Record<'a> {
    let message: String = cause.to_string().chars().take(ERROR_CHARACTERS).collect();
    Record { timestamp: None, ..record }.header(SOURCE_HEADER, id).header(ERROR_HEADER, message)
}

/// Whether the fault is in this one record, so that others may well be written.
pub(crate) fn is_refusal(error: &Error) -> bool {
    match error.kind() {
        ErrorKind::RecordTooLarge | ErrorKind::InvalidInput => true,
        ErrorKind::TransactionAborted => false,
        _ => error.is(ErrorCode::INVALID_RECORD) || error.is(ErrorCode::INVALID_TIMESTAMP),
    }
}

/// Stale metadata can hide a partition, so for a while a missing one is not taken as a record's fault.
#[derive(Default)]
pub(crate) struct PartitionDoubt {
    /// When output was first and last refused for that, in a row.
    streak: Option<(Instant, Instant)>,
}

impl PartitionDoubt {
    /// Whether the output should be sent again in spite of this refusal.
    pub(crate) fn excuses(&mut self, now: Instant, refusal: &Error) -> bool {
        if refusal.kind() != ErrorKind::InvalidInput || refusal.topic_partition().is_none() {
            return false;
        }
        let streak = self.streak.filter(|(_, last)| now < *last + SILENCE_LIMIT);
        let since = streak.map_or(now, |(first, _)| first);
        self.streak = Some((since, now));
        now < since + SILENCE_LIMIT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_partition_is_excused_once_for_each_streak() {
        let (mut doubt, start) = (PartitionDoubt::default(), Instant::now());
        assert!(!doubt.excuses(start, &Error::invalid_input("a timestamp")));
        let missing = Error::invalid_input("no partition").with_partition("orders", 7);
        let at = |halves| doubt.excuses(start + SILENCE_LIMIT / 2 * halves, &missing);
        assert_eq!([0, 1, 2, 3, 5].map(at), [true, true, false, false, true]);
    }
}
