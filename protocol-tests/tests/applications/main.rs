//! What applications need around the client: schemas, blocking calls, metrics and traces.

mod blocking;
mod formats;
mod gateway;
mod metrics;
mod registry;
mod support;
mod traces;
mod walkthrough;
