//! Services: state, failures, concurrency and stopping.

mod concurrency;
mod driver;
mod failures;
mod ledger;
mod operations;
mod rig;
mod state;
