//! What a coordinator's errors prove, and the errors that a transaction's end gives.

use crate::error::{Error, ErrorCode, ErrorKind, Recovery};

/// The reason of an abort that the application asked for.
pub(super) fn abort_requested() -> Error {
    Error::new(ErrorKind::TransactionAborted, "transaction aborted")
}

pub(super) fn aborted(reason: &Error) -> Error {
    use ErrorCode as C;
    if reason.kind() == ErrorKind::TransactionAborted {
        return reason.clone();
    }
    const GONE_WITH_THE_EPOCH: [ErrorCode; 6] = [
        C::INVALID_PRODUCER_EPOCH,
        C::INVALID_TXN_STATE,
        C::OUT_OF_ORDER_SEQUENCE_NUMBER,
        C::PRODUCER_FENCED,
        C::TRANSACTION_ABORTABLE,
        C::UNKNOWN_PRODUCER_ID,
    ];
    let passes = reason.recovery() == Recovery::Retry
        || GONE_WITH_THE_EPOCH.iter().any(|code| reason.is(*code));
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

/// Whether the coordinator has said that this transaction can no longer be committed by us.
pub(super) fn rules_out_commit(error: &Error) -> bool {
    use ErrorCode as C;
    const VERDICTS: [ErrorCode; 5] = [
        C::INVALID_PRODUCER_EPOCH,
        C::INVALID_PRODUCER_ID_MAPPING,
        C::INVALID_TXN_STATE,
        C::PRODUCER_FENCED,
        C::TRANSACTION_ABORTABLE,
    ];
    VERDICTS.iter().any(|code| error.is(*code))
}
