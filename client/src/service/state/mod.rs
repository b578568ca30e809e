//! The state of a service, one part for each partition number.
//!
//! A `table` holds what is committed, in memory or on `disk`, and the `store` says which. `view` lays
//! the changes that are not committed yet over it. The `changelog` is the copy in Kafka, from which a
//! table is restored.

mod blob;
mod changelog;
#[cfg(feature = "disk-store")]
mod disk;
mod key_map;
mod store;
mod table;
mod typed;
mod view;
#[cfg(test)]
mod view_tests;

pub use store::Store;
pub use view::State;

pub(super) use changelog::Changelog;
pub(super) use table::{Change, MemoryTable, Table};
pub(super) use view::TaskState;
