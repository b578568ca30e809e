//! The vocabulary of records: what is written, where, and how far it has been read.

mod compression;
mod header;
mod isolation;
mod list;
mod offset;
mod outgoing;
mod partition;
mod payload;

pub use compression::Compression;
pub use header::{Header, HeaderIter, Headers};
pub use isolation::Isolation;
pub use offset::{CommittedOffset, GroupIdentity, Offset, Offsets};
pub use outgoing::{Destination, Record, Topic};
pub use partition::TopicPartition;
pub use payload::Payload;

pub(crate) use list::RecordList;
pub(crate) use offset::validate_offsets;
pub(crate) use partition::{by_topic, numbers_by_topic, partitions_of};
