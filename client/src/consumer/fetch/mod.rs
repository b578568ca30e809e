//! Keeping the partitions supplied, from all brokers at once and within the memory budget.
//!
//! Each partition's `source` says which replica serves it. One without a position gets a `lookup`.
//! For the others, `plan` chooses the next Fetch to each broker, within that broker's `session`.
//! `request` is the Fetch on the wire, and `task` does the I/O of them all.

mod lookup;
mod plan;
mod request;
mod session;
mod sizing;
mod source;
mod task;

pub(super) use task::run;
