//! The requests and replies of a share session, as its rules see them.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::cluster::TopicId;
use crate::error::{Error, Result};
use crate::wire::BatchRecords;

pub(super) type PartitionId = (TopicId, i32);

/// The epochs that open and close a session.
pub(super) const OPEN: i32 = 0;
pub(super) const CLOSE: i32 = -1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AckType {
    /// The offset holds no record for an application.
    Gap = 0,
    Accept = 1,
    Release = 2,
    Reject = 3,
    Renew = 4,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct AckBatch {
    pub(super) first: i64,
    pub(super) last: i64,
    pub(super) kind: AckType,
}

#[derive(Debug, PartialEq)]
pub(super) struct SessionRequest {
    pub(super) epoch: i32,
    pub(super) acks: Vec<(PartitionId, Vec<AckBatch>)>,
    pub(super) purpose: Purpose,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Purpose {
    Fetch { added: Vec<PartitionId>, forgotten: Vec<PartitionId>, records: usize, wait: Duration },
    Acknowledge,
    Renew,
}

#[derive(Default)]
pub(super) struct SessionReply {
    pub(super) lock_duration: Option<Duration>,
    pub(super) can_renew: bool,
    pub(super) partitions: Vec<PartitionReply>,
}

pub(super) struct PartitionReply {
    pub(super) id: PartitionId,
    pub(super) acknowledged: Result<()>,
    pub(super) acquired: Vec<Acquired>,
    pub(super) fetch_error: Option<Error>,
}

/// Offsets that the broker has locked for this member.
#[derive(Debug)]
pub(super) struct Acquired {
    pub(super) offsets: RangeInclusive<i64>,
    pub(super) delivery_count: u16,
    /// A record for each offset, or else how to acknowledge them unseen.
    pub(super) records: Result<BatchRecords, AckType>,
}
