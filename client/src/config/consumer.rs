//! A consumer's settings.

use std::time::Duration;

use super::bounds::{require, require_name};
use super::unsupported::Unsupported;
use crate::error::Result;
use crate::record::{Isolation, Offset};

/// Where to read when there is no committed offset, or the position has left the log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OffsetReset {
    /// At the oldest record, which skips nothing.
    #[default]
    Earliest,
    /// After the newest record.
    Latest,
    /// Nowhere: reading fails until the application seeks.
    Fail,
}

/// When a record counts as processed, so that its offset may be committed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AckMode {
    /// When the application asks for more records, or acknowledges it sooner.
    #[default]
    OnNext,
    /// When it or a later record of its partition is acknowledged.
    InOrder,
    /// When it is acknowledged itself. A commit goes up to the first record that is not.
    OutOfOrder,
}

/// How the members of a group agree on their partitions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GroupProtocol {
    /// One member assigns, after all have joined. Every broker has it.
    #[default]
    Classic,
    /// The broker assigns, and members change one at a time (KIP-848, Kafka 4.0 and later).
    Consumer,
}

/// How a classic group shares out its partitions.
///
/// The group uses one that all its members offer. When klamm is the leader, a member of another client
/// whose topics cannot be read gets no partitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Assignor {
    /// A run of each topic's partitions per member, so that topics of one size line up.
    Range,
    /// All partitions dealt out in turn.
    RoundRobin,
    /// Evenly, moving as few as possible. If it is the only one offered, the others keep flowing
    /// during a rebalance.
    CooperativeSticky,
    /// Evenly, moving as few as possible, though every member gives up all of its partitions for the
    /// time of a rebalance. It is for groups whose Java members offer no other.
    #[doc(alias = "StickyAssignor")]
    Sticky,
}

impl Assignor {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Range => "range",
            Self::RoundRobin => "roundrobin",
            Self::CooperativeSticky => "cooperative-sticky",
            Self::Sticky => "sticky",
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct ConsumerConfig {
    pub(crate) isolation: Isolation,
    pub(crate) offset_reset: OffsetReset,
    /// Makes `Latest` the place where the end was so long before the reset (KIP-1106).
    pub(crate) reset_duration: Option<Duration>,
    pub(crate) start_at: Offset,
    pub(crate) stop_at: Option<Offset>,
    pub(crate) open_transaction_timeout: Duration,
    pub(crate) check_crcs: bool,
    pub(crate) rack: Option<String>,
    pub(crate) buffer_bytes: usize,
    pub(crate) fetch_min_bytes: usize,
    /// These two grow with the round trip, unless they are given.
    pub(crate) fetch_max_bytes: Option<usize>,
    pub(crate) partition_fetch_bytes: Option<usize>,
    pub(crate) fetch_max_wait: Duration,
    pub(crate) max_poll_records: usize,
    pub(crate) max_poll_bytes: usize,
    pub(crate) allow_missing_topics: bool,

    pub(crate) group: Option<String>,
    pub(crate) instance_id: Option<String>,
    pub(crate) group_protocol: GroupProtocol,
    pub(crate) assignors: Vec<Assignor>,
    pub(crate) remote_assignor: Option<String>,
    pub(crate) session_timeout: Duration,
    /// By default a share of the session timeout.
    pub(crate) heartbeat_interval: Option<Duration>,
    pub(crate) max_poll_interval: Duration,
    pub(crate) revoke_timeout: Duration,
    /// By default only a member without an instance id leaves.
    pub(crate) leave_on_close: Option<bool>,

    pub(crate) ack_mode: AckMode,
    pub(crate) auto_commit: bool,
    pub(crate) auto_commit_interval: Duration,
    pub(crate) commit_on_revoke: bool,
    pub(crate) commit_completed: bool,
    /// Set for a processor: only a transaction that has committed finishes a record.
    pub(crate) transactional: bool,

    /// What only a member of a classic group would use.
    pub(crate) unsupported_for_classic: Unsupported,
    /// What only a subscription by pattern would use.
    pub(crate) unsupported_for_pattern: Unsupported,
}

impl Default for ConsumerConfig {
    fn default() -> Self {
        Self {
            isolation: Isolation::ReadCommitted,
            offset_reset: OffsetReset::Earliest,
            reset_duration: None,
            start_at: Offset::Committed,
            stop_at: None,
            open_transaction_timeout: Duration::from_secs(5),
            check_crcs: true,
            rack: None,
            buffer_bytes: 32 << 20,
            fetch_min_bytes: 1,
            fetch_max_bytes: None,
            partition_fetch_bytes: None,
            fetch_max_wait: Duration::from_millis(500),
            max_poll_records: 500,
            max_poll_bytes: 4 << 20,
            allow_missing_topics: false,
            group: None,
            instance_id: None,
            group_protocol: GroupProtocol::Classic,
            assignors: vec![Assignor::Range, Assignor::CooperativeSticky],
            remote_assignor: None,
            session_timeout: Duration::from_secs(45),
            heartbeat_interval: None,
            max_poll_interval: Duration::from_secs(300),
            revoke_timeout: Duration::from_secs(30),
            leave_on_close: None,
            ack_mode: AckMode::OnNext,
            auto_commit: true,
            auto_commit_interval: Duration::from_secs(5),
            commit_on_revoke: true,
            commit_completed: false,
            transactional: false,
            unsupported_for_classic: Unsupported::default(),
            unsupported_for_pattern: Unsupported::default(),
        }
    }
}

impl ConsumerConfig {
    pub(crate) fn fetch_max_bytes(&self) -> usize {
        self.fetch_max_bytes.unwrap_or(4 << 20)
    }

    pub(crate) fn partition_fetch_bytes(&self) -> usize {
        self.partition_fetch_bytes.unwrap_or(1 << 20)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.group.iter().try_for_each(|group| require_name("group.id", group))?;
        self.instance_id.iter().try_for_each(|id| require_name("group.instance.id", id))?;
        [self.start_at].iter().chain(&self.stop_at).try_for_each(Offset::validate)?;
        require(!self.auto_commit_interval.is_zero(), "auto.commit.interval.ms must be above 0")?;
        require(
            !self.commit_completed || self.ack_mode == AckMode::OutOfOrder,
            "commit_completed needs AckMode::OutOfOrder, and so no transactions",
        )?;
        require(self.max_poll_records > 0, "max.poll.records must be above 0")?;
        require(self.max_poll_bytes > 0, "max_poll_bytes must be above 0")?;
        require(self.buffer_bytes > 0, "the consumer's buffer_bytes must be above 0")?;
        require(self.fetch_max_bytes() > 0, "fetch.max.bytes must be above 0")?;
        require(self.partition_fetch_bytes() > 0, "max.partition.fetch.bytes must be above 0")?;
        require(!self.max_poll_interval.is_zero(), "max.poll.interval.ms must be above 0")?;
        require(!self.assignors.is_empty(), "partition.assignment.strategy must name an assignor")?;
        require(self.stop_at != Some(Offset::Committed), "stop_at cannot be the committed offset")?;
        require(
            !self.heartbeat_interval().is_zero()
                && self.heartbeat_interval() < self.session_timeout,
            "heartbeat.interval.ms must be above 0 and below session.timeout.ms",
        )
    }

    pub(crate) fn heartbeat_interval(&self) -> Duration {
        self.heartbeat_interval.unwrap_or((self.session_timeout / 3).min(Duration::from_secs(3)))
    }

    /// The group waits `max_poll_interval` for a member, and the listener and the commit need their share.
    pub(crate) fn revoke_timeout(&self) -> Duration {
        self.revoke_timeout.min(self.max_poll_interval / 3)
    }

    /// Whether a revoke or a close commits what is acknowledged. Not if the application has turned
    /// automatic commits off and has never said which records are done.
    pub(crate) fn commits_unasked(&self) -> bool {
        self.auto_commit || self.ack_mode != AckMode::OnNext
    }
}
