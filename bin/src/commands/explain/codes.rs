//! The error codes that a client meets: what each means, and what klamm does about it.

use klamm::ErrorCode as C;

const RETRIES: &str = "Retries after a back-off, until the operation's deadline.";
const NEW_LEADER: &str = "Looks up the partition's leader again, and retries there.";
const NEW_COORDINATOR: &str = "Looks up the coordinator again, and retries there.";
const REPORTS: &str = "Fails the operation, as repeating it would not help.";
const FAILS_BATCH: &str = "Fails the batch's records. In a transaction, that aborts it.";
const REJOINS: &str =
    "Treats its partitions as lost and joins anew. A processor's open step is aborted and redone.";
const NEW_SESSION: &str = "Starts a new fetch session with a full request. No record is missed.";
const NEW_SHARE_SESSION: &str =
    "Starts a new share session. The records of the old one are delivered anew.";
const NEW_EPOCH: &str = "Resends in order if an earlier batch of its own is still under way. \
    Otherwise it takes a new epoch, which aborts an open transaction.";
const ABORTS: &str = "Aborts the transaction, so that none of it counts, and reports that.";

/// The code, its meaning, and klamm's reaction.
#[rustfmt::skip]
const CODES: &[(C, &str, &str)] = &[
    (C::UNKNOWN_SERVER_ERROR, "The broker met something unexpected; its log has the cause.",
        "Fails the operation, and says that it may have taken effect."),
    (C::NONE, "All is well.", "Carries on."),
    (C::OFFSET_OUT_OF_RANGE, "The offset is outside the log: retention has removed it, or it lies past the end.",
        "Moves where auto.offset.reset says, or fails if that is none."),
    (C::CORRUPT_MESSAGE, "A batch failed its checksum or is malformed.", RETRIES),
    (C::UNKNOWN_TOPIC_OR_PARTITION, "This broker knows no such topic or partition. A new one takes a moment to reach all brokers.",
        "Refreshes its metadata and retries, then fails naming the topic."),
    (C::LEADER_NOT_AVAILABLE, "The partition has no leader: it is new, or an election is under way.", NEW_LEADER),
    (C::NOT_LEADER_OR_FOLLOWER, "This broker does not lead the partition, or has just stopped. A write may still have reached its followers.", NEW_LEADER),
    (C::REQUEST_TIMED_OUT, "The broker gave up waiting, usually for its followers. The write may still complete.",
        "Retries. A batch keeps its sequence numbers, so it is not stored twice."),
    (C::REPLICA_NOT_AVAILABLE, "This broker's copy of the partition cannot serve the request now.", NEW_LEADER),
    (C::MESSAGE_TOO_LARGE, "The batch exceeds the topic's max.message.bytes.",
        "Splits the batch and sends the parts. A record that is too large alone fails."),
    (C::OFFSET_METADATA_TOO_LARGE, "The text stored with an offset exceeds offset.metadata.max.bytes.", REPORTS),
    (C::NETWORK_EXCEPTION, "The broker lost a connection of its own while it served the request.", RETRIES),
    (C::COORDINATOR_LOAD_IN_PROGRESS, "The coordinator has just taken over, and is still reading its state.", RETRIES),
    (C::COORDINATOR_NOT_AVAILABLE, "The coordinator's internal topic is being created, or lacks a leader or replicas.", NEW_COORDINATOR),
    (C::NOT_COORDINATOR, "Another broker now coordinates this group or transactional id.", NEW_COORDINATOR),
    (C::INVALID_TOPIC_EXCEPTION, "The topic's name is not allowed, or the topic is internal.", REPORTS),
    (C::RECORD_LIST_TOO_LARGE, "The batch exceeds the topic's segment.bytes.",
        "Splits the batch and sends the parts. A record that is too large alone fails."),
    (C::NOT_ENOUGH_REPLICAS, "Fewer replicas are in sync than min.insync.replicas. Nothing was written.", RETRIES),
    (C::NOT_ENOUGH_REPLICAS_AFTER_APPEND, "The leader wrote the batch, but too few replicas stayed in sync to confirm it.",
        "Retries. A batch keeps its sequence numbers, so it is not stored twice."),
    (C::INVALID_REQUIRED_ACKS, "Acks is not 0, 1 or -1.", FAILS_BATCH),
    (C::ILLEGAL_GENERATION, "The group has rebalanced since this member last joined.", REJOINS),
    (C::INCONSISTENT_GROUP_PROTOCOL, "The member has no assignor, or no protocol type, in common with the group.", REPORTS),
    (C::INVALID_GROUP_ID, "The group id is empty or not allowed.", REPORTS),
    (C::UNKNOWN_MEMBER_ID, "The group has dropped this member, usually for missed heartbeats.", REJOINS),
    (C::INVALID_SESSION_TIMEOUT, "session.timeout.ms is outside the range that the broker allows.", REPORTS),
    (C::REBALANCE_IN_PROGRESS, "The group is sharing out its partitions anew.", "Joins the rebalance."),
    (C::INVALID_COMMIT_OFFSET_SIZE, "The offsets of one commit do not fit one batch of the offsets topic.", REPORTS),
    (C::TOPIC_AUTHORIZATION_FAILED, "No access rule lets this user do that to the topic.", REPORTS),
    (C::GROUP_AUTHORIZATION_FAILED, "No access rule lets this user use the group.", REPORTS),
    (C::CLUSTER_AUTHORIZATION_FAILED, "The request needs a right on the cluster that this user lacks.", REPORTS),
    (C::INVALID_TIMESTAMP, "A record's time is further from the broker's than the topic allows.", FAILS_BATCH),
    (C::UNSUPPORTED_SASL_MECHANISM, "The listener does not offer this sasl.mechanism.", REPORTS),
    (C::ILLEGAL_SASL_STATE, "A SASL request came out of turn, or to a listener without SASL.", REPORTS),
    (C::UNSUPPORTED_VERSION, "The broker lacks this version of the API, or a feature that it needs.",
        "Asks again in an older version if the request was ApiVersions. Otherwise it fails."),
    (C::TOPIC_ALREADY_EXISTS, "A topic has that name already.", REPORTS),
    (C::INVALID_PARTITIONS, "The number of partitions is below 1, or no more than the topic has.", REPORTS),
    (C::INVALID_REPLICATION_FACTOR, "The number of replicas is below 1, or above that of live brokers.", REPORTS),
    (C::INVALID_CONFIG, "A setting has an unknown name or a wrong value.", REPORTS),
    (C::NOT_CONTROLLER, "The request did not reach the active controller.", RETRIES),
    (C::INVALID_REQUEST, "The request is well formed but makes no sense. Its reply or the broker's log says why.", REPORTS),
    (C::POLICY_VIOLATION, "A policy that the cluster's operator has set forbids this.", REPORTS),
    (C::OUT_OF_ORDER_SEQUENCE_NUMBER, "The batch does not follow the last one that the broker has from this producer.", NEW_EPOCH),
    (C::DUPLICATE_SEQUENCE_NUMBER, "The broker has this batch already.", "Counts it as written, with no known offset."),
    (C::INVALID_PRODUCER_EPOCH, "The epoch is old: the transaction timed out, or a newer instance has the transactional id.",
        "Aborts the transaction and asks the coordinator, whose answer tells a timeout from fencing."),
    (C::INVALID_TXN_STATE, "The request does not fit the transaction's state, such as a write after its end.", ABORTS),
    (C::INVALID_PRODUCER_ID_MAPPING, "The coordinator no longer ties this producer id to the transactional id, usually after long idleness.",
        "Aborts the transaction. If the abort is refused too, the producer has to be built anew."),
    (C::INVALID_TRANSACTION_TIMEOUT, "transaction.timeout.ms exceeds the broker's transaction.max.timeout.ms.", REPORTS),
    (C::CONCURRENT_TRANSACTIONS, "The markers of this id's previous transaction are still being written. It is routine.",
        "Retries with a much shorter back-off than usual."),
    (C::TRANSACTION_COORDINATOR_FENCED, "A marker came from a coordinator that has been replaced.", REPORTS),
    (C::TRANSACTIONAL_ID_AUTHORIZATION_FAILED, "No access rule lets this user use the transactional id.", REPORTS),
    (C::OPERATION_NOT_ATTEMPTED, "This part was skipped, as another part of the request failed.", "Acts on the other part's error."),
    (C::KAFKA_STORAGE_ERROR, "The disk that holds this replica has failed.", NEW_LEADER),
    (C::SASL_AUTHENTICATION_FAILED, "The broker refused the user name, password or token.", REPORTS),
    (C::UNKNOWN_PRODUCER_ID, "The partition has forgotten this producer, as its records are gone.", NEW_EPOCH),
    (C::NON_EMPTY_GROUP, "The group still has members.", REPORTS),
    (C::GROUP_ID_NOT_FOUND, "No group has this id, or it is of another type than the request is for.", REPORTS),
    (C::FETCH_SESSION_ID_NOT_FOUND, "The broker has dropped the fetch session, or has restarted.", NEW_SESSION),
    (C::INVALID_FETCH_SESSION_EPOCH, "A fetch of this session was lost or repeated.", NEW_SESSION),
    (C::LISTENER_NOT_FOUND, "The partition's leader lacks the listener that the client came in by.", RETRIES),
    (C::TOPIC_DELETION_DISABLED, "The cluster has delete.topic.enable off.", REPORTS),
    (C::FENCED_LEADER_EPOCH, "The client knows an older leader epoch than the broker.", NEW_LEADER),
    (C::UNKNOWN_LEADER_EPOCH, "The client knows a newer leader epoch than the broker does yet.", RETRIES),
    (C::UNSUPPORTED_COMPRESSION_TYPE, "The request's version is too old for the batch's codec.", REPORTS),
    (C::OFFSET_NOT_AVAILABLE, "A new leader cannot yet say where the partition ends.", RETRIES),
    (C::MEMBER_ID_REQUIRED, "The first step of joining a classic group: the reply has the member id. It is routine.",
        "Joins again with that id."),
    (C::GROUP_MAX_SIZE_REACHED, "The group has as many members as the broker allows.", REPORTS),
    (C::FENCED_INSTANCE_ID, "Another consumer has taken this group.instance.id.", "Stops the consumer for good."),
    (C::GROUP_SUBSCRIBED_TO_TOPIC, "The group is reading the topic whose offsets were to be deleted.", REPORTS),
    (C::INVALID_RECORD, "The broker refuses a record, such as one with no key in a compacted topic.", FAILS_BATCH),
    (C::UNSTABLE_OFFSET_COMMIT, "An open transaction has committed offsets for this partition.",
        "Waits for that transaction to end, so that no record is processed twice."),
    (C::THROTTLING_QUOTA_EXCEEDED, "This user has created or deleted partitions faster than its quota.", RETRIES),
    (C::PRODUCER_FENCED, "A newer instance has taken the transactional id, or the transaction timed out.",
        "Stops the producer for good. Under transaction protocol 2, one whose transaction has outlived its timeout aborts it and goes on."),
    (C::UNKNOWN_TOPIC_ID, "This broker knows no topic with that id: it is new, or was deleted.",
        "Refreshes its metadata and retries."),
    (C::INCONSISTENT_TOPIC_ID, "The topic was deleted and created again.", "Refreshes its metadata and retries."),
    (C::TRANSACTIONAL_ID_NOT_FOUND, "The coordinator knows no such transactional id.", REPORTS),
    (C::FETCH_SESSION_TOPIC_ID_ERROR, "A fetch session has mixed topic names and topic ids.", NEW_SESSION),
    (C::FENCED_MEMBER_EPOCH, "The KIP-848 group has gone on without this member.", REJOINS),
    (C::UNRELEASED_INSTANCE_ID, "Another member still holds this group.instance.id.", "Waits for that member's session to end."),
    (C::UNSUPPORTED_ASSIGNOR, "The broker has no assignor of the name in group.remote.assignor.", REPORTS),
    (C::STALE_MEMBER_EPOCH, "The member's epoch moved on while this request was under way.",
        "Commits again with the new epoch, if it still has the partitions."),
    (C::TRANSACTION_ABORTABLE, "The transaction cannot commit, but the producer can go on after an abort.", ABORTS),
    (C::INVALID_RECORD_STATE, "A share group's member has acknowledged a record that it does not hold, as after its lock ran out.",
        "Does not try again. The record is delivered anew, unless another member has dealt with it."),
    (C::SHARE_SESSION_NOT_FOUND, "The leader has no share session for this member, as after a lost connection.", NEW_SHARE_SESSION),
    (C::INVALID_SHARE_SESSION_EPOCH, "A request of a share session was lost or repeated.", NEW_SHARE_SESSION),
    (C::SHARE_SESSION_LIMIT_REACHED, "The leader has as many share sessions as group.share.max.share.sessions allows.", RETRIES),
    (C::INVALID_REGULAR_EXPRESSION, "The subscription's pattern is not valid RE2/J.", REPORTS),
    (C::REBOOTSTRAP_REQUIRED, "The brokers that the client knows are out of date.", "Forgets them, and starts again from bootstrap.servers."),
];

/// The meaning and klamm's reaction, for a code that a client meets.
pub(super) fn about(code: C) -> Option<(&'static str, &'static str)> {
    CODES.iter().find(|known| known.0 == code).map(|known| (known.1, known.2))
}
