//! A key or a value of the state.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;

const INLINE: usize = 30;

/// Bytes that are cheap to clone. Short ones take no allocation, and so searching a map of them follows
/// no pointers, which would be most of a small record's cost.
#[derive(Clone)]
pub(crate) enum Blob {
    /// Its length, and its bytes with zeros after them.
    Inline(u8, [u8; INLINE]),
    Shared(Arc<[u8]>),
}

impl From<&[u8]> for Blob {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        let mut inline = [0; INLINE];
        let Some(start) = inline.get_mut(..bytes.len()) else { return Self::Shared(bytes.into()) };
        start.copy_from_slice(bytes);
        Self::Inline(bytes.len() as u8, inline)
    }
}

impl From<Blob> for Bytes {
    fn from(blob: Blob) -> Self {
        match blob {
            Blob::Shared(bytes) => Self::from_owner(bytes),
            inline => Self::copy_from_slice(&inline),
        }
    }
}

impl Deref for Blob {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline(length, bytes) => &bytes[..usize::from(*length)],
            Self::Shared(bytes) => bytes,
        }
    }
}

impl Borrow<[u8]> for Blob {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Ord for Blob {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let (Self::Inline(own_length, own), Self::Inline(length, bytes)) = (self, other) else {
            return self[..].cmp(other);
        };
        let head = |bytes: &[u8; INLINE]| bytes.first_chunk().map(|it| u128::from_be_bytes(*it));
        let tail = |bytes: &[u8; INLINE]| bytes.last_chunk().map(|it| u128::from_be_bytes(*it));
        let rest = || (tail(own), own_length).cmp(&(tail(bytes), length));
        head(own).cmp(&head(bytes)).then_with(rest)
    }
}

impl PartialOrd for Blob {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Blob {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self[..] == other[..]
    }
}

impl Eq for Blob {}

impl Hash for Blob {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self[..].hash(hasher);
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b\"{}\"", self.escape_ascii())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blobs_are_sorted_as_their_bytes_are() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let [a, b] = [(); 2].map(|()| {
                let mut bytes = vec![0; random.usize(..INLINE + 4)];
                bytes
                    .get_mut(random.usize(..2 * INLINE))
                    .into_iter()
                    .for_each(|it| *it = random.u8(..));
                bytes
            });
            assert_eq!(Blob::from(&a[..]).cmp(&Blob::from(&b[..])), a.cmp(&b), "{a:?} {b:?}");
        }
    }
}
