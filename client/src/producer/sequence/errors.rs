//! What the error in a Produce reply proves, and how long to wait after it.

use std::time::Duration;

use crate::config::Backoff;
use crate::error::{Error, ErrorCode, Recovery};

/// Only the codes that a broker gives before it appends prove that nothing was written.
/// NOT_LEADER_OR_FOLLOWER is not among them: a leader can be deposed while it waits for its
/// followers, and one of them may have the batch.
pub(super) fn may_be_written(error: &Error) -> bool {
    use ErrorCode as C;
    const BEFORE_APPEND: &[ErrorCode] = &[
        C::CLUSTER_AUTHORIZATION_FAILED,
        C::CONCURRENT_TRANSACTIONS,
        C::COORDINATOR_LOAD_IN_PROGRESS,
        C::COORDINATOR_NOT_AVAILABLE,
        C::CORRUPT_MESSAGE,
        C::INVALID_PRODUCER_EPOCH,
        C::INVALID_PRODUCER_ID_MAPPING,
        C::INVALID_RECORD,
        C::INVALID_REQUIRED_ACKS,
        C::INVALID_TIMESTAMP,
        C::INVALID_TOPIC_EXCEPTION,
        C::INVALID_TXN_STATE,
        C::LEADER_NOT_AVAILABLE,
        C::MESSAGE_TOO_LARGE,
        C::NOT_COORDINATOR,
        C::NOT_ENOUGH_REPLICAS,
        C::OUT_OF_ORDER_SEQUENCE_NUMBER,
        C::POLICY_VIOLATION,
        C::PRODUCER_FENCED,
        C::RECORD_LIST_TOO_LARGE,
        C::TOPIC_AUTHORIZATION_FAILED,
        C::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        C::TRANSACTION_ABORTABLE,
        C::UNKNOWN_PRODUCER_ID,
        C::UNKNOWN_TOPIC_OR_PARTITION,
        C::UNSUPPORTED_COMPRESSION_TYPE,
        C::UNSUPPORTED_FOR_MESSAGE_FORMAT,
    ];
    error.code().map_or(error.maybe_written(), |code| !BEFORE_APPEND.contains(&code))
}

pub(super) fn stranded() -> Error {
    let problem = "the broker lacks an earlier batch, so this one cannot be resent without the risk of doubling it";
    Error::refused(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, Some(problem))
        .with_recovery(Recovery::Retry)
}

/// The markers of the previous transaction take about a millisecond to write, so the first few
/// attempts follow each other at once.
pub(in crate::producer) fn backoff_for(error: &Error, usual: Backoff) -> Backoff {
    if error.is(ErrorCode::CONCURRENT_TRANSACTIONS) {
        Backoff { first: Duration::from_micros(10), longest: Duration::from_millis(20) }
    } else {
        usual
    }
}
