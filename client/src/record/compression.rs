//! The codecs that a batch can be compressed with.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;

/// How a batch's records are compressed. Each codec is a default cargo feature of the same name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// Not compressed.
    #[default]
    None,
    /// gzip.
    Gzip,
    /// Snappy.
    Snappy,
    /// LZ4.
    Lz4,
    /// Zstandard.
    Zstd,
}

impl Compression {
    /// Whether compressing so many bytes takes long enough to leave the executor for.
    pub(crate) fn is_slow_for(self, bytes: usize) -> bool {
        match self {
            Self::None => false,
            Self::Gzip | Self::Zstd => bytes >= 64 << 10,
            Self::Snappy | Self::Lz4 => bytes >= 512 << 10,
        }
    }

    /// In the order of their numbers in a batch's attributes.
    pub(crate) const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    fn name(self) -> &'static str {
        ["none", "gzip", "snappy", "lz4", "zstd"][self as usize]
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|codec| codec.name().eq_ignore_ascii_case(name)).ok_or_else(
            || {
                Error::config(format!(
                    "{name:?} is not a codec; use none, gzip, snappy, lz4 or zstd"
                ))
            },
        )
    }
}
