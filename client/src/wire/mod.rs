//! Kafka's wire format: bytes in, values out, with no I/O.

mod frame;
pub(crate) mod layout;
mod limits;
pub(crate) mod primitive;
mod value;

pub use frame::Frame;
pub use layout::{Api, Field, FieldType, Label, Layout};
pub use limits::Limits;
pub use value::Value;
