//! The rules of a transaction, and the I/O that the sender does for them.

mod driver;
mod errors;
mod manager;
mod markers;
mod requests;

pub use driver::TransactionOutcome;

pub(super) use driver::{Order, OrderReply, TransactionDriver};
pub(super) use errors::aborted;
