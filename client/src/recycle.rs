//! Using large allocations again.
//!
//! An allocator hands large blocks back to the system, and each page of the next one then costs a
//! fault. That can take more time than all else that a client does with those bytes.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut, RangeInclusive};
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;

use crate::task::lock;

/// The allocator is quick with anything smaller.
const SMALLEST: usize = 1 << 10;
const MOST_KEPT: usize = 32 << 20;

/// Keeps blocks that were in use. It frees some for each new one, so it does not raise the peak.
#[derive(Debug, Clone, Default)]
pub(crate) struct Recycler(Arc<Mutex<Spares>>);

#[derive(Debug, Default)]
struct Spares {
    by_capacity: BTreeMap<usize, Vec<Vec<u8>>>,
    bytes: usize,
}

impl Recycler {
    /// An empty block with a capacity in this range, or else with none yet.
    pub(crate) fn take(&self, capacity: RangeInclusive<usize>) -> Block {
        let mut block = self.take_uncleared(capacity);
        block.clear();
        block
    }

    /// As [`take`](Self::take), with the old bytes left in, so that writing over them needs no zeros first.
    pub(crate) fn take_uncleared(&self, capacity: RangeInclusive<usize>) -> Block {
        let mut block = Block { bytes: Vec::new(), home: Arc::downgrade(&self.0) };
        if *capacity.end() < SMALLEST {
            return block;
        }
        let mut spares = lock(&self.0);
        let kept = spares.bytes.saturating_sub(*capacity.start());
        match spares.remove(capacity) {
            Some(spare) => block.bytes = spare,
            None => spares.shrink_to(kept),
        }
        block
    }
}

impl Spares {
    fn remove(&mut self, capacity: RangeInclusive<usize>) -> Option<Vec<u8>> {
        let (&capacity, blocks) = self.by_capacity.range_mut(capacity).next()?;
        // The latest is the likeliest to be in a cache.
        let block = blocks.pop();
        if blocks.is_empty() {
            self.by_capacity.remove(&capacity);
        }
        self.bytes -= capacity;
        block
    }

    fn shrink_to(&mut self, limit: usize) {
        while self.bytes > limit && self.remove(0..=usize::MAX).is_some() {}
    }
}

/// A vector that goes back to its recycler, if it has one.
#[derive(Debug, Default)]
pub(crate) struct Block {
    bytes: Vec<u8>,
    home: Weak<Mutex<Spares>>,
}

impl Drop for Block {
    fn drop(&mut self) {
        if (SMALLEST..=MOST_KEPT).contains(&self.capacity())
            && let Some(home) = self.home.upgrade()
        {
            let mut spares = lock(&home);
            spares.bytes += self.capacity();
            spares
                .by_capacity
                .entry(self.capacity())
                .or_default()
                .push(std::mem::take(&mut self.bytes));
            spares.shrink_to(MOST_KEPT);
        }
    }
}

impl Deref for Block {
    type Target = Vec<u8>;

    #[inline]
    fn deref(&self) -> &Vec<u8> {
        &self.bytes
    }
}

impl DerefMut for Block {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}

impl AsRef<[u8]> for Block {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl From<Block> for Bytes {
    fn from(block: Block) -> Self {
        Self::from_owner(block)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(recycler: &Recycler, size: usize) -> Bytes {
        let mut block = recycler.take(size..=size);
        block.reserve_exact(size);
        block.resize(size, 7);
        block.into()
    }

    #[test]
    fn a_block_comes_back_empty_once_its_last_reader_is_gone() {
        let recycler = Recycler::default();
        let part = filled(&recycler, SMALLEST).slice(..1);
        assert_eq!(recycler.take(SMALLEST..=SMALLEST).capacity(), 0);
        drop(part);
        let again = recycler.take(1..=2 * SMALLEST);
        assert_eq!((again.len(), again.capacity()), (0, SMALLEST));
    }

    #[test]
    fn what_is_kept_is_bounded_and_makes_way_for_other_sizes() {
        let recycler = Recycler::default();
        drop([(); 6].map(|()| filled(&recycler, MOST_KEPT / 4)));
        assert_eq!(lock(&recycler.0).bytes, MOST_KEPT);
        let _larger = filled(&recycler, MOST_KEPT / 2);
        assert_eq!(lock(&recycler.0).bytes, MOST_KEPT / 2);
    }
}
