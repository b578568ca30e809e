//! Fixed-width fields and varints. Each `take_*` advances its input, or gives `None` if the input
//! ends first.

use bytes::BufMut;

#[inline]
pub(crate) fn take<'a>(input: &mut &'a [u8], length: usize) -> Option<&'a [u8]> {
    let (taken, rest) = input.split_at_checked(length)?;
    *input = rest;
    Some(taken)
}

#[inline]
pub(crate) fn take_array<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    let (taken, rest) = input.split_first_chunk()?;
    *input = rest;
    Some(*taken)
}

/// Seven bits a byte, lowest first; the top bit says that more follow.
#[inline(always)]
pub(crate) fn take_unsigned_varint(input: &mut &[u8]) -> Option<u64> {
    let (value, rest) = match **input {
        [low @ ..0x80, ref rest @ ..] => (low.into(), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, rest),
        _ => split_long_varint(input)?,
    };
    *input = rest;
    Some(value)
}

fn split_long_varint(input: &[u8]) -> Option<(u64, &[u8])> {
    let last = input.iter().take(10).position(|byte| *byte < 0x80)?;
    let (bytes, rest) = input.split_at(last + 1);
    Some((bytes.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)), rest))
}

/// A signed varint is zigzag-coded, so that -1 (null) takes one byte.
#[inline(always)]
pub(crate) fn take_varint(input: &mut &[u8]) -> Option<i64> {
    let zigzag = take_unsigned_varint(input)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// Bytes after their varint length, where -1 stands for null.
#[inline(always)]
pub(crate) fn take_nullable_bytes<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match take_varint(input)? {
        -1 => Some(None),
        length => take(input, usize::try_from(length).ok()?).map(Some),
    }
}

#[inline(always)]
pub(crate) fn put_unsigned_varint(output: &mut impl BufMut, mut value: u64) {
    while value >= 0x80 {
        output.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    output.put_u8(value as u8);
}

#[inline(always)]
pub(crate) fn put_varint(output: &mut impl BufMut, value: i64) {
    put_unsigned_varint(output, zigzag(value));
}

#[inline]
pub(crate) fn put_nullable_bytes(output: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_varint(output, bytes.map_or(-1, |bytes| bytes.len() as i64));
    output.extend_from_slice(bytes.unwrap_or_default());
}

#[inline]
pub(crate) fn varint_size(value: i64) -> usize {
    match zigzag(value) {
        ..0x80 => 1,
        0x80..0x4000 => 2,
        long => long.ilog2() as usize / 7 + 1,
    }
}

#[inline]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_have_their_known_bytes() {
        let known: [(i64, &[u8]); 8] = [
            (0, &[0]),
            (-1, &[1]),
            (63, &[0x7e]),
            (64, &[0x80, 1]),
            (300, &[0xd8, 4]),
            (8_191, &[0xfe, 0x7f]),
            (8_192, &[0x80, 0x80, 1]),
            (i64::MIN, &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1]),
        ];
        for (value, bytes) in known {
            let mut written = Vec::new();
            put_varint(&mut written, value);
            assert_eq!(written, bytes);
            assert_eq!(varint_size(value), bytes.len());
            assert_eq!(take_varint(&mut &*written), Some(value));
        }
    }

    #[test]
    fn a_varint_that_never_ends_is_refused() {
        assert_eq!(take_varint(&mut &[0x80; 3][..]), None);
        assert_eq!(take_varint(&mut &[0x80; 11][..]), None);
    }
}
