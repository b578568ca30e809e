//! Places in a partition, and who commits them.

use std::collections::BTreeMap;
use std::fmt;

use super::TopicPartition;
use crate::error::{Error, Result};

/// A place in a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Offset {
    /// The oldest record still stored.
    Beginning,
    /// Just past the newest record.
    End,
    /// This many offsets before the end, or the beginning if there are fewer.
    BeforeEnd(u64),
    /// Exactly this offset.
    At(i64),
    /// The first record at or after this time, in milliseconds since the Unix epoch, or the end if
    /// there is none.
    Time(i64),
    /// The group's committed offset, or where the reset policy says if there is none.
    Committed,
}

impl Offset {
    pub(crate) fn validate(&self) -> Result<()> {
        match self {
            Self::At(offset @ ..0) => {
                Err(Error::invalid_input(format!("{offset} is not an offset")))
            }
            _ => Ok(()),
        }
    }
}

/// What a group stores for a partition: the offset of the next record to read.
#[derive(Clone, Eq)]
#[doc(alias = "OffsetAndMetadata")]
pub struct CommittedOffset {
    pub(crate) offset: i64,
    /// The leader epoch of the record before `offset`, which lets the next owner notice truncation.
    pub(crate) leader_epoch: Option<i32>,
    pub(crate) metadata: String,
    /// The topic that the offset was read from, or 0. A later topic of that name must not inherit it.
    pub(crate) topic_id: u128,
}

impl CommittedOffset {
    /// `offset` is the next one to read: that of the last processed record, plus one.
    pub fn new(offset: i64) -> Self {
        Self { offset, leader_epoch: None, metadata: String::new(), topic_id: 0 }
    }

    /// Adds a note that is stored with the offset.
    #[must_use]
    pub fn with_metadata(mut self, metadata: impl Into<String>) -> Self {
        self.metadata = metadata.into();
        self
    }

    /// The offset of the next record to read.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// The note stored with the offset, or the empty string.
    pub fn metadata(&self) -> &str {
        &self.metadata
    }
}

// The topic id is not stored with the offset, so an offset equals what is read back of it.
impl PartialEq for CommittedOffset {
    fn eq(&self, other: &Self) -> bool {
        (self.offset, self.leader_epoch, &self.metadata)
            == (other.offset, other.leader_epoch, &other.metadata)
    }
}

impl fmt::Debug for CommittedOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommittedOffset")
            .field("offset", &self.offset)
            .field("leader_epoch", &self.leader_epoch)
            .field("metadata", &self.metadata)
            .finish()
    }
}

impl From<i64> for CommittedOffset {
    fn from(offset: i64) -> Self {
        Self::new(offset)
    }
}

/// Committed offsets by partition.
pub type Offsets = BTreeMap<TopicPartition, CommittedOffset>;

pub(crate) fn validate_offsets(offsets: &Offsets) -> Result<()> {
    offsets.iter().try_for_each(|(name, committed)| {
        Offset::At(committed.offset).validate().map_err(|error| name.blame(error))
    })
}

/// Who commits offsets: a group, and the member and generation by which its coordinator refuses the
/// commits of a member that has been replaced.
#[derive(Debug, Clone, PartialEq, Eq)]
#[doc(alias = "ConsumerGroupMetadata")]
pub struct GroupIdentity {
    pub(crate) group: String,
    pub(crate) member_id: String,
    pub(crate) instance_id: Option<String>,
    /// The generation of a classic group, or the member's epoch under KIP-848.
    pub(crate) generation: i32,
}

impl GroupIdentity {
    /// The identity of a committer that is no member, such as one that assigns partitions itself.
    pub fn outside(group: impl Into<String>) -> Self {
        Self { group: group.into(), member_id: String::new(), instance_id: None, generation: -1 }
    }

    /// The group's id.
    pub fn group(&self) -> &str {
        &self.group
    }
}
