//! A record's headers: named values in order, where a name may repeat.

use std::borrow::Cow;
use std::fmt;

use super::Payload;
use crate::primitive::{put_nullable_bytes, take_nullable_bytes};

/// One header, borrowed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Header<'a> {
    name: &'a [u8],
    value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    /// A header with a value.
    pub fn new(name: &'a str, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { name: name.as_bytes(), value: Some(value.as_ref()) }
    }

    /// A header whose value is null.
    pub fn null(name: &'a str) -> Self {
        Self { name: name.as_bytes(), value: None }
    }

    /// The name. Bytes that are not UTF-8, which some clients write, are replaced.
    pub fn name(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.name)
    }

    /// The name exactly as it is stored.
    pub fn name_bytes(&self) -> &'a [u8] {
        self.name
    }

    /// The value, unless it is null.
    pub fn value(&self) -> Option<&'a [u8]> {
        self.value
    }

    #[inline]
    pub(crate) fn take(input: &mut &'a [u8]) -> Option<Self> {
        Some(Self { name: take_nullable_bytes(input)??, value: take_nullable_bytes(input)? })
    }

    pub(crate) fn put(&self, output: &mut Vec<u8>) {
        put_nullable_bytes(output, Some(self.name));
        put_nullable_bytes(output, self.value);
    }
}

impl fmt::Debug for Header<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {:?}", self.name(), self.value.map(String::from_utf8_lossy))
    }
}

/// A borrowed list of headers: those of a consumed record, or a slice of [`Header`]s.
#[derive(Clone, Copy, Default)]
pub struct Headers<'a> {
    /// Headers in wire form, already checked.
    encoded: &'a [u8],
    listed: &'a [Header<'a>],
}

impl<'a> Headers<'a> {
    pub(crate) fn encoded(encoded: &'a [u8]) -> Self {
        Self { encoded, listed: &[] }
    }

    /// The headers in order.
    #[inline]
    pub fn iter(&self) -> HeaderIter<'a> {
        HeaderIter(*self)
    }

    /// The value of the last header with this name, unless there is none or it is null.
    pub fn get(&self, name: &str) -> Option<&'a [u8]> {
        self.iter().filter(|header| header.name == name.as_bytes()).last()?.value
    }

    /// Whether there are no headers.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.encoded.is_empty() && self.listed.is_empty()
    }
}

impl<'a, T: AsRef<[Header<'a>]> + ?Sized> From<&'a T> for Headers<'a> {
    fn from(listed: &'a T) -> Self {
        Self { encoded: &[], listed: listed.as_ref() }
    }
}

impl<'a> IntoIterator for Headers<'a> {
    type Item = Header<'a>;
    type IntoIter = HeaderIter<'a>;

    fn into_iter(self) -> HeaderIter<'a> {
        self.iter()
    }
}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// The iterator over [`Headers`].
#[derive(Debug, Clone)]
pub struct HeaderIter<'a>(Headers<'a>);

impl<'a> Iterator for HeaderIter<'a> {
    type Item = Header<'a>;

    #[inline]
    fn next(&mut self) -> Option<Header<'a>> {
        Header::take(&mut self.0.encoded).or_else(|| self.0.listed.split_off_first().copied())
    }
}

/// The headers of a record being built: a borrowed list, then those added one by one.
#[derive(Debug, Clone, Default)]
pub(crate) struct OutgoingHeaders<'a> {
    pub(super) borrowed: Headers<'a>,
    pub(super) added: Vec<(Payload<'a>, Payload<'a>)>,
    /// Whatever trace context it is to have is there.
    #[cfg(feature = "opentelemetry")]
    pub(crate) is_traced: bool,
}

impl<'a> OutgoingHeaders<'a> {
    pub(super) fn append(&mut self, headers: Headers<'a>) {
        if self.is_empty() {
            self.borrowed = headers;
        } else {
            self.added
                .extend(headers.iter().map(|header| (header.name.into(), header.value.into())));
        }
    }

    /// Replaces the headers of this name by one with this value, or by none.
    pub(crate) fn set(&mut self, name: &'static str, value: Option<Vec<u8>>) {
        if self.iter().any(|header| header.name == name.as_bytes()) {
            let borrowed = std::mem::take(&mut self.borrowed).iter();
            self.added.splice(..0, borrowed.map(|it| (it.name.into(), it.value.into())));
            self.added.retain(|(own, _)| own.bytes() != Some(name.as_bytes()));
        }
        self.added.extend(value.map(|value| (name.into(), value.into())));
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.borrowed.is_empty() && self.added.is_empty()
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = Header<'_>> {
        let added = self.added.iter();
        self.borrowed.iter().chain(added.map(|(name, value)| Header {
            name: name.bytes().unwrap_or_default(),
            value: value.bytes(),
        }))
    }
}
