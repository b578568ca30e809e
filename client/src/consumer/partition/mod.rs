//! One assigned partition.
//!
//! Its `state` joins two machines: `offsets` for what has been handed out, acknowledged and committed,
//! and `buffer` for what has been fetched ahead. A `lease` is the lock around that state.

mod batches;
mod budget;
mod buffer;
mod completed;
mod lease;
mod offsets;
mod state;
mod unacked;

pub(crate) use batches::BatchReader;
pub(super) use batches::Span;
pub(super) use budget::{Budget, Charge};
pub(crate) use buffer::PollLimit;
pub(super) use buffer::{BufferVersion, EndOffsets, Polled, SPAN_OVERHEAD, Undecoded};
pub(super) use lease::Signals;
pub(crate) use lease::{Lease, Loan};
pub(super) use offsets::RENEWAL_INTERVAL;
pub(super) use offsets::{CommitBasis, FetchPosition, PartitionOffsets};
pub(crate) use state::Stage;
pub(super) use state::{Need, PartitionState};
pub(super) use unacked::Round;
