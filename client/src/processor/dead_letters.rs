//! What a dead letter holds, and which failures of output make one.

use std::fmt::Display;

use crate::error::{Error, ErrorCode, ErrorKind};
use crate::record::Record;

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
