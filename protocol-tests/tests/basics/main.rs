//! The behaviour of the client when nothing goes wrong on the way.

mod bad_input;
mod connections;
mod fencing;
mod gateways;
mod idempotence;
mod markers;
mod quotas;
mod releases;
