//! Reading records: fetching, positions, acknowledgments and streams.

mod acknowledgments;
mod brokers;
mod faults;
mod flow;
mod isolation;
mod log_changes;
mod positions;
mod streams;
mod support;
