//! Looking at a cluster and changing it, and what the client tells of itself.

mod raw;
mod topics;
