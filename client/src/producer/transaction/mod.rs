//! Transactions: the handles, the machine behind them, and its driver.

mod driver;
mod errors;
mod guard;
mod link;
mod machine;
mod markers;
mod owned;
mod pool;
mod producer;
mod requests;

pub use driver::TransactionOutcome;
pub use guard::Transaction;
pub use owned::{BeginError, OwnedTransaction};
pub use pool::{PooledProducer, ProducerPool};
pub use producer::TransactionalProducer;

pub(super) use driver::{Answer, Driver, Order};
