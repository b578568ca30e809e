//! Consume, transform, produce.

mod database;
mod handler;
mod hardship;
mod pipeline;
mod processes;
mod rebalance;
mod state;
mod steps;
