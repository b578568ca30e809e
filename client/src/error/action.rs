//! What each error code means for each API.
//!
//! The table agrees with Apache's Java client, except in the rows whose comment starts with "Java".
//! One difference runs through several of them. An exception from Java's `poll` leaves the consumer
//! usable, and the next `poll` tries again. Here a background task does the trying, so what Java
//! throws and then retries is retried, and the application hears of it if it lasts.

use super::code::ErrorCode as C;

/// What the client does about an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    /// Sends the request again, after a back-off.
    Retry,
    /// Asks who leads the partition, and retries.
    RefreshMetadata,
    /// Asks who the coordinator is, and retries.
    FindCoordinator,
    /// Does whichever of those two led to this broker, which may be gone.
    FindBroker,
    /// The sequencer numbers the batch anew, under the next epoch.
    ResetSequence,
    /// The sequencer sends the batch in halves.
    SplitBatch,
    /// The transaction cannot commit. Its abort shows whether the producer can go on.
    AbortTransaction,
    /// The consumer follows `auto.offset.reset`.
    ResetOffset,
    /// The group's state machine joins again, or waits for its new generation.
    Rejoin,
    /// The operation fails, as repeating it cannot help.
    Fail,
}

use Action::*;

impl Action {
    pub(crate) fn of(api: Option<&str>, code: C) -> Self {
        let applies = |apis: &[&str]| apis.is_empty() || api.is_some_and(|api| apis.contains(&api));
        let row = TABLE.iter().find(|(apis, codes, _)| codes.contains(&code) && applies(apis));
        // What no row names is retried if Kafka marks it as retriable. Java does so in the producer,
        // and elsewhere fails on a code that it does not expect, which a newer broker may well send.
        row.map_or(if code.is_retriable() { Retry } else { Fail }, |row| row.2)
    }

    pub(super) fn is_retry(self) -> bool {
        matches!(self, Retry | RefreshMetadata | FindCoordinator | FindBroker)
    }
}

const ANY: &[&str] = &[];
const MEMBERSHIP: &[&str] =
    &["JoinGroup", "SyncGroup", "Heartbeat", "ConsumerGroupHeartbeat", "ShareGroupHeartbeat"];

/// The first row that names both the API and the code counts.
#[rustfmt::skip]
const TABLE: &[(&[&str], &[C], Action)] = &[
    // Writing.

    // Older brokers give the second once retention has removed the producer's state (KIP-360).
    (ANY, &[C::OUT_OF_ORDER_SEQUENCE_NUMBER, C::UNKNOWN_PRODUCER_ID], ResetSequence),
    // Java splits only on the first. The second is the same limit, set by `segment.bytes`.
    (ANY, &[C::MESSAGE_TOO_LARGE, C::RECORD_LIST_TOO_LARGE], SplitBatch),
    // These come from the leader's own question to the coordinator (KIP-890), not from ours.
    (&["Produce"], &[C::NOT_COORDINATOR, C::COORDINATOR_NOT_AVAILABLE], Retry),

    // Transactions.

    // Java stops for good on these from a coordinator. But a transaction that timed out, or an id that
    // expired while idle, gets the same codes, and an abort tells those from a successor.
    (ANY, &[C::PRODUCER_FENCED, C::INVALID_PRODUCER_EPOCH, C::INVALID_TXN_STATE], AbortTransaction),
    (ANY, &[C::TRANSACTION_ABORTABLE, C::INVALID_PRODUCER_ID_MAPPING], AbortTransaction),

    // Reading.

    (&["Fetch"], &[C::OFFSET_OUT_OF_RANGE], ResetOffset),
    (&["Fetch"], &[C::UNKNOWN_SERVER_ERROR], Retry),
    // Retriable for a Produce, which the network may have damaged. A stored batch stays damaged.
    (&["Fetch"], &[C::CORRUPT_MESSAGE], Fail),
    (&["Fetch"], &[C::OFFSET_NOT_AVAILABLE], RefreshMetadata),
    // Java's consumer retries every code but a lack of rights, until its timeout hides the cause.
    (&["ListOffsets"], &[C::UNKNOWN_SERVER_ERROR, C::OFFSET_NOT_AVAILABLE], RefreshMetadata),

    // A leader gives both while it loads a share partition anew.
    (&["ShareFetch"], &[C::FENCED_STATE_EPOCH, C::UNKNOWN_SERVER_ERROR], RefreshMetadata),

    // Groups.

    // Java's admin client retries the first on a commit. Ours says at once that the group has members.
    (ANY, &[C::REBALANCE_IN_PROGRESS, C::ILLEGAL_GENERATION, C::UNKNOWN_MEMBER_ID], Rejoin),
    (ANY, &[C::MEMBER_ID_REQUIRED, C::FENCED_MEMBER_EPOCH, C::STALE_MEMBER_EPOCH], Rejoin),
    // Java stops on both. The first means that the group was deleted under its member. The second ends
    // when the session of a predecessor that crashed does.
    (&["ConsumerGroupHeartbeat"], &[C::GROUP_ID_NOT_FOUND, C::UNRELEASED_INSTANCE_ID], Rejoin),
    // Java throws from `poll`.
    (MEMBERSHIP, &[C::UNKNOWN_SERVER_ERROR], Retry),
    (&["FindCoordinator", "OffsetFetch", "Metadata"], &[C::UNKNOWN_SERVER_ERROR], Retry),
    // Java fails an OffsetFetch. The coordinator may hear of a new topic later than we did.
    (&["OffsetFetch", "OffsetCommit", "TxnOffsetCommit"], &[C::UNKNOWN_TOPIC_OR_PARTITION], Retry),

    // Administration.

    // The controller answers these, and its word on what exists is final.
    (&["DeleteTopics"], &[C::UNKNOWN_TOPIC_OR_PARTITION, C::UNKNOWN_TOPIC_ID], Fail),
    (&["ElectLeaders"], &[C::ELECTION_NOT_NEEDED], Fail),
    (&["Metadata", "WriteTxnMarkers"], &[C::BROKER_NOT_AVAILABLE], RefreshMetadata),

    // The wrong broker.

    (ANY, &[C::NOT_COORDINATOR, C::COORDINATOR_NOT_AVAILABLE], FindCoordinator),
    (ANY, &[C::NOT_LEADER_OR_FOLLOWER, C::LEADER_NOT_AVAILABLE, C::FENCED_LEADER_EPOCH], RefreshMetadata),
    (ANY, &[C::REPLICA_NOT_AVAILABLE, C::KAFKA_STORAGE_ERROR, C::LISTENER_NOT_FOUND], RefreshMetadata),
    (ANY, &[C::UNKNOWN_TOPIC_OR_PARTITION, C::UNKNOWN_TOPIC_ID, C::INCONSISTENT_TOPIC_ID], RefreshMetadata),
    (ANY, &[C::NOT_CONTROLLER], RefreshMetadata),
    // Java only retries a Fetch, as the broker is behind. Here the cache is open to doubt as well.
    (ANY, &[C::UNKNOWN_LEADER_EPOCH], RefreshMetadata),
    // Java looks for another broker after a timeout only for commits. A broker that is cut off from
    // its cluster times out on every write, and does not know that it was replaced.
    (ANY, &[C::REQUEST_TIMED_OUT, C::NETWORK_EXCEPTION], FindBroker),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_row_is_hidden_by_an_earlier_one() {
        for (apis, codes, action) in TABLE {
            let apis = apis.iter().copied().map(Some).chain(apis.is_empty().then_some(None));
            for (api, code) in apis.flat_map(|api| codes.iter().map(move |code| (api, *code))) {
                assert_eq!(Action::of(api, code), *action, "{api:?} {code}");
            }
        }
    }
}
