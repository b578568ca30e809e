//! The lessons. Each stages something, and answers its question from what it then observes.

mod batch;
mod commits;
mod common;
mod cost;
mod database;
mod idempotence;
mod isolation;
mod markers;
mod once;
mod protocols;
mod queue;
mod rebalance;
mod request;
mod zombies;

use std::pin::Pin;

use super::beat::Conclusion;
use super::stage::Stage;
use crate::failure::Result;

type Running<'a> = Pin<Box<dyn Future<Output = Result<Conclusion>> + 'a>>;

pub(super) struct Lesson {
    pub(super) name: &'static str,
    pub(super) question: &'static str,
    /// The file that implements the rule, from the root of the repository.
    pub(super) source: &'static str,
    pub(super) recording: &'static str,
    pub(super) run: fn(&mut Stage) -> Running<'_>,
}

macro_rules! lessons {
    ($($name:ident),+) => {
        &[$(Lesson {
            name: stringify!($name),
            question: $name::QUESTION,
            source: $name::SOURCE,
            recording: include_str!(concat!("../recordings/", stringify!($name), ".klamm")),
            run: |stage| Box::pin($name::run(stage)),
        }),+]
    };
}

/// Each builds on those before it.
pub(super) static LESSONS: &[Lesson] = lessons![
    request,
    batch,
    idempotence,
    markers,
    isolation,
    protocols,
    zombies,
    commits,
    rebalance,
    once,
    database,
    cost,
    queue
];
