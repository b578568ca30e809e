//! Kafka's wire format: bytes in, values out, with no I/O.

mod limits;
pub(crate) mod primitive;

pub use limits::Limits;
