//! The offsets that are completed beyond a commit, as that commit's metadata.
//!
//! The text is `klamm:1:` and then numbers: the committed offset, and from there in turn the lengths of
//! a range that is unfinished and of one that is completed. A number is written in groups of five bits,
//! lowest first, each as a character of base64url, with 32 added to all but the last.

use std::collections::VecDeque;
use std::ops::Range;

const PREFIX: &str = "klamm:1:";
const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// Kafka's default `offset.metadata.max.bytes`.
const MOST_CHARACTERS: usize = 4_096;

/// So many ranges fit, as long as they and their gaps are under 1,024 offsets long.
pub(super) const MOST_RANGES: usize = 1_000;

pub(super) fn is_ours(metadata: &str) -> bool {
    metadata.starts_with(PREFIX)
}

/// The ranges must be in order. Those that do not fit are left out, and so come again.
pub(super) fn encode(committed: i64, completed: impl Iterator<Item = Range<i64>>) -> String {
    let (mut text, mut end) = (String::from(PREFIX), committed);
    push_number(&mut text, committed);
    for range in completed.filter(|range| !range.is_empty()) {
        let length = text.len();
        push_number(&mut text, range.start - end);
        push_number(&mut text, range.end - range.start);
        if text.len() > MOST_CHARACTERS {
            text.truncate(length);
            break;
        }
        end = range.end;
    }
    if end == committed { String::new() } else { text }
}

/// Gives `None` for anyone else's metadata, and for ours if a tool has moved the offset from under it.
pub(super) fn decode(committed: i64, metadata: &str) -> Option<VecDeque<Range<i64>>> {
    let mut text = metadata.strip_prefix(PREFIX)?.as_bytes();
    let (mut end, mut completed) =
        (take_number(&mut text).filter(|it| *it == committed)?, VecDeque::new());
    while !text.is_empty() {
        let start = end.checked_add(take_number(&mut text)?)?;
        end = start.checked_add(take_number(&mut text)?)?;
        completed.push_back(start..end);
    }
    Some(completed)
}

fn push_number(text: &mut String, number: i64) {
    let mut rest = number.unsigned_abs();
    while rest >= 32 {
        text.push(DIGITS[32 + rest as usize % 32].into());
        rest /= 32;
    }
    text.push(DIGITS[rest as usize].into());
}

fn take_number(text: &mut &[u8]) -> Option<i64> {
    let mut number = 0_i128;
    for shift in (0..65).step_by(5) {
        let character = text.split_off_first()?;
        let digit = DIGITS.iter().position(|digit| digit == character)?;
        number |= (digit as i128 % 32) << shift;
        if digit < 32 {
            return number.try_into().ok();
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_stays_readable() {
        assert_eq!(encode(100, [101..103, 105..1_105].into_iter()), "klamm:1:kDBCCof");
        assert_eq!(decode(100, "klamm:1:kDBCCof").unwrap(), [101..103, 105..1_105]);
        assert_eq!([decode(99, "klamm:1:kDBCCof"), decode(100, "a note")], [None, None]);
    }

    #[test]
    fn what_fits_comes_back_and_damage_gives_ranges_in_order_or_nothing() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (committed, longest) = (random.i64(0..1 << 50), 1 << random.u32(1..20));
            let mut end = committed;
            let ranges = Vec::from_iter((0..random.usize(1..1_500)).map(|_| {
                let start = end + random.i64(1..longest);
                end = start + random.i64(1..longest);
                start..end
            }));
            let text = encode(committed, ranges.iter().cloned());
            let decoded = Vec::from(decode(committed, &text).unwrap());
            assert!(text.len() <= MOST_CHARACTERS && ranges.starts_with(&decoded), "seed {seed}");
            assert!(
                longest > 1_024 || decoded.len() >= ranges.len().min(MOST_RANGES),
                "seed {seed}"
            );

            let mut damaged = text.into_bytes();
            for _ in 0..random.usize(1..30) {
                let at = random.usize(PREFIX.len()..damaged.len());
                damaged[at] = [b'_', random.u8(..128)][random.usize(..2)];
            }
            let decoded = decode(committed, str::from_utf8(&damaged).unwrap()).unwrap_or_default();
            assert!(decoded.iter().flat_map(|it| [it.start, it.end]).is_sorted(), "seed {seed}");
        }
    }
}
