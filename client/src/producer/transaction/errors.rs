//! What a coordinator's errors prove, and the errors that a transaction's end gives.

use crate::error::{Action, Error, ErrorCode, ErrorKind, Recovery};

/// The reason of an abort that the application asked for.
pub(super) fn abort_requested() -> Error {
    Error::new(ErrorKind::TransactionAborted, "transaction aborted")
}

pub(crate) fn aborted(reason: &Error) -> Error {
    if reason.kind() == ErrorKind::TransactionAborted {
        return reason.clone();
    }
    let passes = reason.recovery() == Recovery::Retry
        || matches!(reason.action(), Action::AbortTransaction | Action::ResetSequence);
    (reason.clone().context("transaction aborted"))
        .with_kind(ErrorKind::TransactionAborted)
        .with_recovery(if passes { Recovery::Retry } else { Recovery::Fix })
        .with_maybe_written(false)
}

pub(super) fn unknown(cause: Error) -> Error {
    cause.context("it is unknown whether the transaction committed").with_maybe_written(true)
}

/// A coordinator that fails while it stores the decision answers like one that never got to it.
pub(super) fn leaves_commit_in_doubt(error: &Error) -> bool {
    match error.code() {
        Some(ErrorCode::CONCURRENT_TRANSACTIONS | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) => false,
        Some(code) => code.is_retriable() || code == ErrorCode::UNKNOWN_SERVER_ERROR,
        None => error.maybe_written(),
    }
}
