//! The bytes of a key, a value or a header.

use bytes::Bytes;

/// Borrowed bytes, owned bytes, or null. Strings, byte slices, vectors and [`Bytes`] convert into it
/// without a copy, and `None` converts into null.
#[derive(Debug, Clone, Default)]
pub struct Payload<'a>(Storage<'a>);

#[derive(Debug, Clone, Default)]
enum Storage<'a> {
    #[default]
    Null,
    Borrowed(&'a [u8]),
    Owned(Vec<u8>),
    Shared(Bytes),
}

impl Payload<'_> {
    /// No bytes at all, which Kafka keeps apart from zero bytes. A null value deletes its key from a
    /// compacted topic.
    pub const NULL: Self = Self(Storage::Null);

    #[inline]
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        match &self.0 {
            Storage::Null => None,
            Storage::Borrowed(bytes) => Some(bytes),
            Storage::Owned(bytes) => Some(bytes),
            Storage::Shared(bytes) => Some(bytes),
        }
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Payload<'a> {
    #[inline]
    fn from(bytes: &'a T) -> Self {
        Self(Storage::Borrowed(bytes.as_ref()))
    }
}

impl From<Vec<u8>> for Payload<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Storage::Owned(bytes))
    }
}

impl<const N: usize> From<[u8; N]> for Payload<'_> {
    fn from(bytes: [u8; N]) -> Self {
        Self(Storage::Owned(bytes.into()))
    }
}

impl From<String> for Payload<'_> {
    fn from(text: String) -> Self {
        Self(Storage::Owned(text.into_bytes()))
    }
}

impl From<Bytes> for Payload<'_> {
    fn from(bytes: Bytes) -> Self {
        Self(Storage::Shared(bytes))
    }
}

impl<'a, T: Into<Payload<'a>>> From<Option<T>> for Payload<'a> {
    #[inline]
    fn from(bytes: Option<T>) -> Self {
        bytes.map_or(Self::NULL, Into::into)
    }
}
