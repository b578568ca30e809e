//! Looking at a cluster and changing it, and what the client tells of itself.

mod cluster;
mod events;
mod groups;
mod metrics;
mod per_item;
mod raw;
mod rights;
mod topics;
mod transactions;
