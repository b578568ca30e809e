//! Reading records, alone or in a group.
//!
//! The consumer's `state` holds a lease for each assigned `partition`. The `fetch` task fills their
//! buffers, and the application empties them with each `poll`. The `group` task decides which leases
//! there are, and sends each `commit`.

mod builder;
mod commit;
#[allow(clippy::module_inception, reason = "it is where one looks for `Consumer`")]
mod consumer;
mod fetch;
mod group;
mod handle;
mod partition;
mod poll;

mod records;
mod state;
mod stream;

pub use builder::ConsumerBuilder;
pub use consumer::Consumer;
pub use group::RebalanceListener;
pub use handle::{ConsumerHandle, PendingCommit};
pub use records::{Acknowledgment, ConsumedRecord, OwnedRecord, RecordIter, Records};
pub use stream::{PartitionStream, Partitions, RecordStream};

pub(crate) use commit::{Checkpoint, RenewalTimer};
pub(crate) use partition::{BatchReader, Lease, Loan, PollLimit, Stage};
pub(crate) use records::record_accessors;
