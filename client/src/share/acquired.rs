//! Finding the acquired records in a reply, which holds whole batches.

use bytes::Bytes;

use super::messages::{AckType, Acquired};
use crate::consumer::BatchReader;
use crate::error::{Error, Result};
use crate::wire::{BatchRecords, Batches};

/// The first offset, the last, and their delivery count.
pub(super) type AcquiredRange = (i64, i64, u16);

/// A broker may name each offset by itself.
pub(super) fn merge(mut ranges: Vec<AcquiredRange>) -> Result<Vec<AcquiredRange>> {
    ranges.sort_unstable();
    let is_sound =
        |(first, last, _): &AcquiredRange| (0..=*last).contains(first) && *last < i64::MAX;
    if !ranges.iter().all(is_sound) || ranges.windows(2).any(|pair| pair[0].1 >= pair[1].0) {
        return Err(Error::protocol("the acquired offsets overlap or are out of range"));
    }
    ranges.dedup_by(|next, range| {
        let continues = (range.1 + 1, range.2) == (next.0, next.2);
        range.1 = if continues { next.1 } else { range.1 };
        continues
    });
    Ok(ranges)
}

/// Accounts for every offset of the ranges. What cannot be read is released, and its error is given.
pub(super) fn split(
    reader: &BatchReader,
    bytes: Bytes,
    mut ranges: Vec<AcquiredRange>,
) -> (Vec<Acquired>, Option<Error>) {
    let (mut pieces, mut failure) = (Vec::new(), None);
    ranges.reverse();
    for batch in Batches::new(bytes) {
        let Ok(batch) = batch.map_err(|error| failure = Some(error)) else { break };
        let mut decoded = None;
        while let Some((first, last, count)) = ranges.pop_if(|it| it.0 <= batch.last_offset()) {
            if last > batch.last_offset() {
                ranges.push((batch.last_offset() + 1, last, count));
            }
            let range = (first, last.min(batch.last_offset()), count);
            match decoded.get_or_insert_with(|| reader.decode(&batch)) {
                Ok(_) if batch.is_control() => pieces.push(unseen(range, AckType::Gap)),
                Ok(records) => split_batch(records, range, &mut pieces),
                Err(error) => {
                    failure = Some(error.clone());
                    pieces.push(unseen(range, AckType::Release));
                }
            }
        }
    }
    pieces.extend(ranges.into_iter().rev().map(|range| unseen(range, AckType::Release)));
    (pieces, failure)
}

fn unseen((first, last, delivery_count): AcquiredRange, kind: AckType) -> Acquired {
    Acquired { offsets: first..=last, delivery_count, records: Err(kind) }
}

/// Compaction leaves holes, also within a batch.
fn split_batch(records: &mut BatchRecords, range: AcquiredRange, pieces: &mut Vec<Acquired>) {
    let (mut next, last, delivery_count) = range;
    records.skip_to(next);
    while next <= last {
        let start = records.first_offset().unwrap_or(i64::MAX).min(last + 1);
        if start > next {
            pieces.push(unseen((next, start - 1, delivery_count), AckType::Gap));
        }
        let run =
            records.iter().zip(start..=last).take_while(|(it, offset)| it.offset() == *offset);
        let count = run.count();
        next = start + count as i64;
        if count > 0 {
            let records = Ok(records.split_front(count, usize::MAX));
            pieces.push(Acquired { offsets: start..=next - 1, delivery_count, records });
        }
    }
}
