//! A pure-Rust Kafka client where exactly-once is hard to get wrong.

mod error;
pub mod wire;

pub use error::{BoxError, Error, ErrorCode, ErrorKind, Recovery, Result};
