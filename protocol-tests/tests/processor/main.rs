//! Consume, transform, produce.

mod database;
mod handler;
mod pipeline;
mod processes;
mod rebalance;
mod state;
mod steps;
