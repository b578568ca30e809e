//! Fixed-width fields and varints. Each `take_*` advances its input, or gives `None` if the input
//! ends first.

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
#[inline]
pub(crate) fn take_unsigned_varint(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let [byte] = take_array(input)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// A signed varint is zigzag-coded, so that -1 (null) takes one byte.
#[inline]
pub(crate) fn take_varint(input: &mut &[u8]) -> Option<i64> {
    let zigzag = take_unsigned_varint(input)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// Bytes after their varint length, where -1 stands for null.
#[inline]
pub(crate) fn take_nullable_bytes<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match take_varint(input)? {
        -1 => Some(None),
        length => take(input, usize::try_from(length).ok()?).map(Some),
    }
}

#[inline]
pub(crate) fn put_unsigned_varint(output: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        output.push(value as u8 | 0x80);
        value >>= 7;
    }
    output.push(value as u8);
}

#[inline]
pub(crate) fn put_varint(output: &mut Vec<u8>, value: i64) {
    put_unsigned_varint(output, zigzag(value));
}

#[inline]
pub(crate) fn varint_size(value: i64) -> usize {
    ((zigzag(value) | 1).ilog2() / 7 + 1) as usize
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
        let known: [(i64, &[u8]); 6] = [
            (0, &[0]),
            (-1, &[1]),
            (63, &[0x7e]),
            (64, &[0x80, 1]),
            (300, &[0xd8, 4]),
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
