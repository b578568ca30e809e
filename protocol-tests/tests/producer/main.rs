//! The producer and its transactions, when things break and when they do not.

mod bad_replies;
mod buffering;
mod distance;
mod dropped_futures;
mod error_codes;
mod failover;
mod handles;
mod late_requests;
mod log_changes;
mod metadata;
mod outcomes;
mod protocols;
mod records;
mod resending;
mod rig;
mod sharing;
