//! Reading Avro's binary encoding, with no trust in what it claims.

use super::{MOST_EMPTY_ITEMS, MOST_NESTING};
use crate::primitive::{take, take_array, take_varint};
use crate::schema::Outcome;

const CUT_SHORT: &str = "it ends before its Avro schema does";

pub(super) struct AvroInput<'a> {
    rest: &'a [u8],
    depth: usize,
    /// How many more items its arrays and maps may have, all together.
    items: usize,
}

impl<'a> AvroInput<'a> {
    pub(super) fn new(payload: &'a [u8]) -> Self {
        Self { rest: payload, depth: 0, items: payload.len() + MOST_EMPTY_ITEMS }
    }

    pub(super) fn long(&mut self) -> Outcome<i64> {
        Ok(take_varint(&mut self.rest).ok_or(CUT_SHORT)?)
    }

    pub(super) fn array<const N: usize>(&mut self) -> Outcome<[u8; N]> {
        Ok(take_array(&mut self.rest).ok_or(CUT_SHORT)?)
    }

    pub(super) fn fixed(&mut self, size: usize) -> Outcome<&'a [u8]> {
        Ok(take(&mut self.rest, size).ok_or(CUT_SHORT)?)
    }

    pub(super) fn bytes(&mut self) -> Outcome<&'a [u8]> {
        let (length, left) = (self.long()?, self.rest.len());
        let bytes = usize::try_from(length).ok().and_then(|length| take(&mut self.rest, length));
        Ok(bytes.ok_or_else(|| format!("it claims {length} bytes where {left} are left"))?)
    }

    /// A union's variant, or an enum's symbol.
    pub(super) fn choice<'b, T>(&mut self, all: &'b [T]) -> Outcome<&'b T> {
        let index = self.long()?;
        let chosen = usize::try_from(index).ok().and_then(|index| all.get(index));
        Ok(chosen.ok_or_else(|| format!("it has the index {index} among {} choices", all.len()))?)
    }

    /// The number of items in the next block of an array or a map, which is 0 at its end.
    pub(super) fn block(&mut self) -> Outcome<usize> {
        let count = self.long()?;
        if count < 0 {
            let _size = self.long()?;
        }
        let count = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX);
        let too_many = || format!("it claims {count} items, which its size cannot hold");
        self.items = self.items.checked_sub(count).ok_or_else(too_many)?;
        Ok(count)
    }

    pub(super) fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        if self.depth > MOST_NESTING {
            return Err(format!("it is nested over {MOST_NESTING} levels deep").into());
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }
}
