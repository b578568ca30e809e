//! One partition's fetched bytes, and the position that moves through them.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{Buf, Bytes};

use super::budget::{Budget, Charge};
use super::filter::{Content, Filter};
use crate::error::Result;
use crate::record::Compression;
use crate::recycle::Recycler;
use crate::wire::{Batch, BatchRecords, Batches, Limits};

/// An offset, and the leader epoch under which the log before it was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Cursor {
    pub(super) offset: i64,
    pub(super) epoch: Option<i32>,
}

impl Cursor {
    /// From the wire, where an unknown epoch is -1.
    pub(super) fn new(offset: i64, epoch: i32) -> Self {
        Self { offset, epoch: (epoch >= 0).then_some(epoch) }
    }

    /// Compaction can remove a batch's last records, so only the header says where it ends.
    fn after(batch: &Batch) -> Self {
        Self::new(batch.last_offset() + 1, batch.leader_epoch())
    }
}

/// The complete batches that one reply brought for a partition.
pub(super) struct Chunk {
    batches: Bytes,
    end: Cursor,
    filter: Filter,
    charge: Arc<Charge>,
}

impl Chunk {
    /// What one costs beside its batches: its header in the reply, its place in a queue that grows
    /// by doubling, and its charge. Tiny replies would otherwise escape the budget.
    pub(super) const OVERHEAD: usize = 2 * size_of::<Self>() + 128;

    /// `None` if there is no complete batch. Damage after sound batches waits for the next fetch.
    pub(super) fn new(
        mut batches: Bytes,
        filter: Filter,
        charge: Arc<Charge>,
    ) -> Result<Option<Self>> {
        let (mut size, mut end) = (0, None);
        for batch in Batches::new(batches.clone()) {
            match batch {
                Ok(batch) => {
                    (size, end) = (size + batch.bytes().len(), Some(Cursor::after(&batch)))
                }
                Err(error) if end.is_none() => return Err(error),
                Err(_) => {}
            }
        }
        batches.truncate(size);
        Ok(end.map(|end| Self { batches, end, filter, charge }))
    }

    pub(super) fn end(&self) -> i64 {
        self.end.offset
    }
}

#[derive(Debug, Clone)]
pub(super) struct Decoding {
    pub(super) check_crcs: bool,
    pub(super) limits: Limits,
    /// For decompressed records. All partitions of a consumer share it.
    pub(super) recycler: Recycler,
}

/// How much more a caller will take.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Appetite {
    pub(crate) records: usize,
    pub(crate) bytes: usize,
}

impl Appetite {
    pub(crate) fn is_sated(&self) -> bool {
        self.records == 0 || self.bytes == 0
    }
}

/// A batch that is partly handed out.
struct Open {
    records: BatchRecords,
    end: Cursor,
    charge: Arc<Charge>,
}

/// Batches are checked and decompressed only when their turn comes, so that what waits stays small.
pub(super) struct Reader {
    /// Of the next record for the application.
    pub(super) position: Cursor,
    /// Of the next fetch.
    pub(super) fetch: Cursor,
    /// The offset that reading ends before.
    stop: i64,
    decoding: Decoding,
    open: Option<Open>,
    chunks: VecDeque<Chunk>,
    buffered: usize,
}

impl Reader {
    pub(super) fn new(position: Cursor, stop: Option<i64>, decoding: Decoding) -> Self {
        let stop = stop.unwrap_or(i64::MAX);
        Self {
            position,
            fetch: position,
            stop,
            decoding,
            open: None,
            chunks: VecDeque::new(),
            buffered: 0,
        }
    }

    pub(super) fn buffered(&self) -> usize {
        self.buffered
    }

    /// The memory that it would hold after [`detach`](Self::detach).
    pub(super) fn unread(&self) -> usize {
        let open = self.open.as_ref().map_or(0, |open| open.records.size());
        open + self.buffered + self.chunks.len() * Chunk::OVERHEAD
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_none() && self.chunks.is_empty()
    }

    pub(super) fn is_inside_batch(&self) -> bool {
        self.open.is_some()
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.position.offset >= self.stop
    }

    pub(super) fn needs_more(&self) -> bool {
        self.fetch.offset < self.stop
    }

    pub(super) fn push(&mut self, chunk: Chunk) {
        self.fetch = chunk.end;
        self.buffered += chunk.batches.len();
        self.chunks.push_back(chunk);
    }

    /// Forgets what was fetched ahead.
    pub(super) fn restart_at(&mut self, position: Cursor) {
        *self = Self::new(position, Some(self.stop), self.decoding.clone());
    }

    /// Copies what is left to read, so that the replies that it came in can be freed.
    pub(super) fn detach(&mut self, budget: &Arc<Budget>) {
        for chunk in &mut self.chunks {
            chunk.charge = budget.charge(chunk.batches.len() + Chunk::OVERHEAD);
            chunk.batches = Bytes::copy_from_slice(&chunk.batches);
        }
        if let Some(open) = &mut self.open {
            open.charge = budget.charge(open.records.size());
            open.records.detach();
        }
    }

    /// The next records, all of one batch.
    pub(super) fn take(&mut self, appetite: &mut Appetite) -> Result<Option<BatchRecords>> {
        while self.open.is_none() {
            let Some(batch) = self.pass_over_hidden()? else { return Ok(None) };
            self.open(&batch)?;
        }
        let Some(open) = &mut self.open else { return Ok(None) };
        let taken = open.records.split_front(appetite.records, appetite.bytes);
        appetite.records -= taken.len();
        appetite.bytes = appetite.bytes.saturating_sub(taken.size());
        self.position = Cursor { offset: taken.last_offset() + 1, ..open.end };
        if open.records.is_empty() {
            let end = open.end;
            self.open = None;
            self.move_to(end);
            // A commit should cover the markers behind these records. An error comes up again next time.
            let _ = self.pass_over_hidden();
        }
        Ok(Some(taken))
    }

    /// Moves over markers and aborted batches to the next batch to deliver, which it leaves in place.
    fn pass_over_hidden(&mut self) -> Result<Option<Batch>> {
        while let Some(chunk) = self.chunks.front_mut() {
            let Some(batch) = Batches::new(chunk.batches.clone()).next().transpose()? else {
                break;
            };
            let producer_id = batch.producer_id();
            let content = match (batch.is_control(), batch.is_transactional()) {
                (true, _) => {
                    Content::Control { producer_id, marker: batch.marker(&self.decoding.limits)? }
                }
                (false, true) => Content::Transactional { producer_id },
                (false, false) => Content::Plain,
            };
            if chunk.filter.admits(batch.last_offset(), content) {
                return Ok(Some(batch));
            }
            self.consume(&batch)?;
            self.move_to(Cursor::after(&batch));
        }
        Ok(None)
    }

    fn open(&mut self, batch: &Batch) -> Result<()> {
        let charge = self.consume(batch)?;
        let mut records = batch.records_in(&self.decoding.recycler, &self.decoding.limits)?;
        records.skip_to(self.position.offset);
        if records.last_offset() >= self.stop {
            let before_stop =
                records.iter().take_while(|record| record.offset() < self.stop).count();
            records = records.split_front(before_stop, usize::MAX);
        }
        let Some(mut charge) = charge.filter(|_| !records.is_empty()) else {
            self.move_to(Cursor::after(batch));
            return Ok(());
        };
        // Decompressed records have an allocation of their own.
        if batch.compression()? != Compression::None {
            charge = charge.budget.charge(records.size());
        }
        self.open = Some(Open { records, end: Cursor::after(batch), charge });
        Ok(())
    }

    /// Removes the first batch. A hidden one is checked too, as damage could be what hides it.
    fn consume(&mut self, batch: &Batch) -> Result<Option<Arc<Charge>>> {
        if self.decoding.check_crcs {
            batch.verify_crc()?;
        }
        let Some(chunk) = self.chunks.front_mut() else { return Ok(None) };
        let charge = chunk.charge.clone();
        chunk.batches.advance(batch.bytes().len());
        self.buffered -= batch.bytes().len();
        if chunk.batches.is_empty() {
            self.chunks.pop_front();
        }
        Ok(Some(charge))
    }

    fn move_to(&mut self, cursor: Cursor) {
        if cursor.offset >= self.stop {
            self.restart_at(Cursor { offset: self.stop, ..cursor });
        } else if cursor.offset >= self.position.offset {
            self.position = cursor;
        }
    }
}
