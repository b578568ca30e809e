//! The producer and its transactions, when things break and when they do not.

mod bad_replies;
mod buffering;
mod dropped_futures;
mod failover;
mod handles;
mod late_requests;
mod outcomes;
mod protocols;
mod records;
mod resending;
mod rig;
