//! Kafka's wire format: bytes in, values out, with no I/O.
//!
//! This is for tools that look at the protocol: [`Frame`]s, the [`Layout`] of every message, and a
//! read-only view of record [`Batches`]. Producing and consuming need none of it.

pub(crate) mod batch;
pub(crate) mod call;
pub(crate) mod commit;
pub(crate) mod consumer_protocol;
mod frame;
#[cfg(fuzzing)]
pub mod fuzz;
pub(crate) mod layout;
mod limits;
mod mask;
pub(crate) mod produce;
mod releases;
mod value;

pub use batch::{Batch, BatchRecords, Batches, Marker, RecordView, RecordViews};
pub use frame::Frame;
pub use layout::{Api, Field, FieldType, Label, Layout};
pub use limits::Limits;
pub use value::Value;
