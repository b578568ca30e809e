//! A consumer in its group.
//!
//! `membership` decides which partitions the member should have, and the `driver` does its I/O.
//! `rebalance` carries out each change of the assignment, and tells the `listener`. One `task` runs
//! all that, and the commits.

mod driver;
mod listener;
mod membership;
mod rebalance;
mod task;

pub use listener::RebalanceListener;

pub(super) use listener::SharedListener;
pub(super) use membership::Subscription;
pub(super) use task::run;
