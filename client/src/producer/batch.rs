//! A batch together with what the producer must know to finish it.

use std::ops::Range;
use std::sync::Arc;

use tokio::time::Instant;

use super::delivery::Receipt;
use super::sequence::Divisible;
use super::unreported::Caller;
use crate::record::Compression;
use crate::wire::batch::{BatchBuilder, SealedBatch};

/// A partition's place in the accumulator: the index of its topic, and its number.
pub(super) type Slot = (usize, usize);

/// A batch's claim on memory and on its callers. Handing it back to the accumulator ends both.
#[derive(Clone)]
pub(super) struct Claim {
    /// Batches are numbered in the order in which they were opened.
    pub(super) number: u64,
    pub(super) slot: Slot,
    pub(super) opened: Instant,
    pub(super) receipt: Arc<Receipt>,
    pub(super) records: Range<u32>,
    pub(super) memory: usize,
    /// Who enqueued the records, from which index on. Under transactions it stays empty.
    pub(super) callers: Vec<(Caller, u32)>,
}

/// A batch in the accumulator.
pub(super) struct OpenBatch {
    pub(super) builder: BatchBuilder,
    /// Another record would not fit, so there is no point in lingering.
    pub(super) is_full: bool,
    pub(super) claim: Claim,
}

impl OpenBatch {
    pub(super) fn seal(self, compression: Compression) -> ReadyBatch {
        ReadyBatch {
            batch: self.builder.seal(compression),
            is_compressing: false,
            claim: self.claim,
        }
    }
}

/// A batch that has left the accumulator.
pub(super) struct ReadyBatch {
    pub(super) batch: SealedBatch,
    /// Another thread is compressing a copy, which is what will be sent.
    pub(super) is_compressing: bool,
    pub(super) claim: Claim,
}

impl Divisible for ReadyBatch {
    fn count(&self) -> u32 {
        self.batch.count()
    }

    fn split_off_back(&mut self) -> Option<Self> {
        let [front, back] = self.batch.halves().ok().filter(|[front, _]| front.count() > 0)?;
        let middle = self.claim.records.start + front.count();
        let claim = Claim {
            records: middle..self.claim.records.end,
            memory: self.claim.memory / 2,
            ..self.claim.clone()
        };
        self.claim.records.end = middle;
        self.claim.memory -= claim.memory;
        self.batch = front;
        Some(Self { batch: back, is_compressing: false, claim })
    }
}
