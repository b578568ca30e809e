//! The records of a partition that the application has been given and has not finished.

use std::collections::BTreeMap;
use std::ops::Range;

/// Counts a partition's rewinds. A record that comes again does so in a later round, so that an
/// acknowledgment of its first coming cannot pass for one of its second.
pub(crate) type Round = u64;

/// Ranges of offsets, by their starts.
#[derive(Debug, Default)]
pub(super) struct Unacked(BTreeMap<i64, (i64, Round)>);

impl Unacked {
    pub(super) fn first(&self) -> Option<i64> {
        self.0.first_key_value().map(|(start, _)| *start)
    }

    pub(super) fn range_count(&self) -> usize {
        self.0.len()
    }

    /// The offsets between the ranges, and from the last up to `end`.
    pub(super) fn gaps(&self, end: i64) -> impl Iterator<Item = Range<i64>> {
        let next_starts = self.0.keys().skip(1).copied().chain([end]);
        self.0.values().zip(next_starts).map(|((end, _), next)| *end..next)
    }

    /// Adds offsets above all others. With `bridge`, the gap since the last range is added too.
    pub(super) fn push(&mut self, offsets: Range<i64>, round: Round, bridge: bool) {
        match self.0.last_entry().map(|last| last.into_mut()) {
            Some((end, last_round))
                if *last_round == round && (bridge || *end == offsets.start) =>
            {
                *end = offsets.end
            }
            _ => drop(self.0.insert(offsets.start, (offsets.end, round))),
        }
    }

    /// Whether the offset has been waiting since `round` or earlier.
    pub(super) fn holds(&self, offset: i64, round: Round) -> bool {
        self.0
            .range(..=offset)
            .next_back()
            .is_some_and(|(_, (end, since))| offset < *end && *since <= round)
    }

    /// Removes those of the offsets that have been waiting since `round` or earlier.
    pub(super) fn remove(&mut self, offsets: Range<i64>, round: Round) {
        let mut below = offsets.end;
        while let Some((&start, &(end, since))) = self.0.range(..below).next_back() {
            if end <= offsets.start {
                break;
            }
            below = start;
            if since > round {
                continue;
            }
            if end > offsets.end {
                self.0.insert(offsets.end, (end, since));
            }
            if start < offsets.start {
                self.0.insert(start, (offsets.start, since));
            } else {
                self.0.remove(&start);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_of_offsets() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut unacked, mut model) = (Unacked::default(), BTreeMap::new());
            let (mut next, mut round) = (0, 0);
            for _ in 0..60 {
                let (offset, asker) = (random.i64(0..=next), random.u64(0..=round));
                match random.u8(..7) {
                    0..3 => {
                        let start = next + random.i64(0..2);
                        next = start + random.i64(1..5);
                        unacked.push(start..next, round, false);
                        model.extend((start..next).map(|offset| (offset, round)));
                    }
                    3..6 => {
                        let offsets =
                            if random.bool() { offset..offset + 1 } else { 0..offset + 1 };
                        unacked.remove(offsets.clone(), asker);
                        model.retain(|offset, since| !offsets.contains(offset) || *since > asker);
                    }
                    _ => {
                        unacked.remove(offset..i64::MAX, round);
                        model.split_off(&offset);
                        (next, round) = (offset, round + 1);
                    }
                }
                assert_eq!(unacked.first(), model.keys().next().copied(), "seed {seed}");
                let held = model.get(&offset).is_some_and(|since| *since <= asker);
                assert_eq!(unacked.holds(offset, asker), held, "seed {seed}");
            }
        }
    }
}
