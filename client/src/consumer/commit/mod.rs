//! Committing offsets.
//!
//! A `checkpoint` is the offsets that one attempt carries. `retry_queue` keeps commits in order and
//! retries them in their place, and the `committer` sends them.

mod checkpoint;
mod committer;
mod renewal;
mod retry_queue;

pub(crate) use checkpoint::Checkpoint;
pub(super) use committer::{CommitReply, CommitScope, Committer};
pub(crate) use renewal::RenewalTimer;
