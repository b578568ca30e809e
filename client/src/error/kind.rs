//! What went wrong, and what to do about it.

use super::code::ErrorCode;

/// What went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is invalid, or contradicts another.
    Config,
    /// An argument is invalid, such as a partition that the topic does not have.
    InvalidInput,
    /// A record is larger than the producer, the topic or the broker allows.
    RecordTooLarge,
    /// A connection could not be made, or was lost.
    Connection,
    /// A deadline passed.
    Timeout,
    /// The TLS handshake or the SASL login failed.
    Authentication,
    /// The broker's access rules forbid the operation.
    Authorization,
    /// The cluster has no such topic or partition.
    UnknownTopic,
    /// The broker, or this build of the library, lacks a needed feature.
    Unsupported,
    /// Bytes break the protocol, or exceed a limit.
    Protocol,
    /// A stored batch fails its checksum or cannot be decoded.
    CorruptBatch,
    /// The broker refused the request; [`Error::code`](super::Error::code) says why.
    Refused,
    /// A newer instance took over the transactional id or the group instance id.
    Fenced,
    /// The transaction was aborted.
    TransactionAborted,
    /// The partition now belongs to another member of the group.
    Rebalanced,
    /// The consumer has no valid offset to read from, and may not choose one.
    OffsetOutOfRange,
    /// The log no longer holds records that were already read from it.
    LogTruncated,
    /// The topic was deleted and created again.
    TopicRecreated,
    /// An open transaction keeps a `read_committed` reader from where it should stop.
    OpenTransaction,
    /// A handler, listener or other callback of the application failed.
    Application,
    /// The producer or consumer is closed, or its background task ended.
    Closed,
    /// A service's store cannot be read or written.
    Storage,
    /// One record's key or value is not what its decoder reads. Other records are not affected.
    #[doc(alias = "RecordDeserializationException")]
    Undecodable,
    /// The Schema Registry is down, or refuses the request. That is no fault of a record.
    SchemaRegistry,
}

/// What the caller should do after an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Recovery {
    /// The handle still works, and the operation may succeed if repeated.
    Retry,
    /// The open transaction cannot commit. Abort it, then do its work again.
    Abort,
    /// The producer, consumer or processor has stopped for good. Build a new one.
    Rebuild,
    /// Repeating will not help until a setting, the input or the cluster changes.
    Fix,
}

impl ErrorKind {
    pub(crate) fn of(code: ErrorCode) -> Self {
        use ErrorCode as C;
        match code {
            C::UNKNOWN_TOPIC_OR_PARTITION | C::UNKNOWN_TOPIC_ID => Self::UnknownTopic,
            C::MESSAGE_TOO_LARGE | C::RECORD_LIST_TOO_LARGE => Self::RecordTooLarge,
            C::OFFSET_OUT_OF_RANGE => Self::OffsetOutOfRange,
            C::REQUEST_TIMED_OUT => Self::Timeout,
            C::UNSUPPORTED_VERSION | C::UNSUPPORTED_COMPRESSION_TYPE => Self::Unsupported,
            C::PRODUCER_FENCED | C::INVALID_PRODUCER_EPOCH | C::FENCED_INSTANCE_ID => Self::Fenced,
            C::SASL_AUTHENTICATION_FAILED
            | C::UNSUPPORTED_SASL_MECHANISM
            | C::ILLEGAL_SASL_STATE => Self::Authentication,
            C::TOPIC_AUTHORIZATION_FAILED
            | C::GROUP_AUTHORIZATION_FAILED
            | C::CLUSTER_AUTHORIZATION_FAILED
            | C::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => Self::Authorization,
            C::ILLEGAL_GENERATION
            | C::UNKNOWN_MEMBER_ID
            | C::REBALANCE_IN_PROGRESS
            | C::STALE_MEMBER_EPOCH
            | C::FENCED_MEMBER_EPOCH => Self::Rebalanced,
            _ => Self::Refused,
        }
    }

    pub(super) fn usual_recovery(self) -> Recovery {
        match self {
            Self::Connection
            | Self::Timeout
            | Self::TransactionAborted
            | Self::Rebalanced
            | Self::LogTruncated
            | Self::TopicRecreated
            | Self::OpenTransaction => Recovery::Retry,
            Self::Fenced | Self::Closed => Recovery::Rebuild,
            _ => Recovery::Fix,
        }
    }
}
