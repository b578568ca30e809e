//! A batch together with what the producer must know to finish it.

use std::ops::Range;
use std::sync::Arc;

use tokio::time::Instant;

use super::delivery::Receipt;
use super::sequence::Divisible;
use crate::record::Compression;
use crate::wire::batch::{BatchBuilder, SealedBatch};

/// A batch's claim on the buffer and on its callers. Handing it back to the buffer ends both.
pub(super) struct Claim {
    /// Batches are numbered in the order in which they were opened.
    pub(super) number: u64,
    pub(super) receipt: Arc<Receipt>,
    pub(super) records: Range<u32>,
    pub(super) memory: usize,
}

/// A batch in the buffer.
pub(super) struct Draft {
    pub(super) builder: BatchBuilder,
    pub(super) opened: Instant,
    /// Another record would not fit, so there is no point in lingering.
    pub(super) is_full: bool,
    pub(super) claim: Claim,
}

impl Draft {
    pub(super) fn seal(self, compression: Compression) -> Outgoing {
        Outgoing { batch: self.builder.seal(compression), claim: self.claim }
    }
}

/// A batch that has left the buffer.
pub(super) struct Outgoing {
    pub(super) batch: SealedBatch,
    pub(super) claim: Claim,
}

impl Divisible for Outgoing {
    fn count(&self) -> u32 {
        self.batch.count()
    }

    fn split_off_back(&mut self) -> Option<Self> {
        let [front, back] = self.batch.halves().ok().filter(|[front, _]| front.count() > 0)?;
        let middle = self.claim.records.start + front.count();
        let claim = Claim {
            number: self.claim.number,
            receipt: self.claim.receipt.clone(),
            records: middle..self.claim.records.end,
            memory: self.claim.memory / 2,
        };
        self.claim.records.end = middle;
        self.claim.memory -= claim.memory;
        self.batch = front;
        Some(Self { batch: back, claim })
    }
}
