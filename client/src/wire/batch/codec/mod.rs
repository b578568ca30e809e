//! Compression of a batch's records, in the framings that Kafka's clients use.

#[cfg(feature = "lz4")]
mod lz4;
#[cfg(feature = "snappy")]
mod snappy;
#[cfg(all(feature = "zstd", not(feature = "zstd-c")))]
mod zstd;

use std::io;

use bytes::Bytes;

use super::corrupt;
use crate::error::{Error, ErrorKind, Result};
use crate::record::Compression;
use crate::recycle::Recycler;
use crate::wire::Limits;

/// A guess saves moving the output as it grows.
const LIKELY_EXPANSION: usize = 5;

struct Codec {
    compress: fn(&[u8]) -> io::Result<Vec<u8>>,
    /// Replaces what the output held. Stops with [`io::ErrorKind::FileTooLarge`] rather than outgrow
    /// the limit.
    decompress: fn(&[u8], usize, &mut Vec<u8>) -> io::Result<()>,
}

fn codec(compression: Compression) -> Result<Option<Codec>> {
    match compression {
        Compression::None => Ok(None),
        #[cfg(feature = "gzip")]
        Compression::Gzip => Ok(Some(gzip::CODEC)),
        #[cfg(feature = "snappy")]
        Compression::Snappy => {
            Ok(Some(Codec { compress: snappy::compress, decompress: snappy::decompress }))
        }
        #[cfg(feature = "lz4")]
        Compression::Lz4 => {
            Ok(Some(Codec { compress: lz4::compress, decompress: lz4::decompress }))
        }
        #[cfg(any(feature = "zstd", feature = "zstd-c"))]
        Compression::Zstd => Ok(Some(zstd::CODEC)),
        #[allow(unreachable_patterns, reason = "reached when a codec's feature is off")]
        _ => Err(Error::new(
            ErrorKind::Unsupported,
            format!("{compression} compression needs klamm's cargo feature `{compression}`"),
        )),
    }
}

/// Fails if this build lacks the codec.
pub(crate) fn require_codec(compression: Compression) -> Result<()> {
    codec(compression).map(drop)
}

pub(super) fn compress(compression: Compression, pieces: &[Bytes]) -> Option<Vec<u8>> {
    let codec = codec(compression).ok()??;
    (codec.compress)(&pieces.concat()).ok()
}

/// Also gives the size of the block that the records are in, which is 0 if they stay in `input`.
pub(super) fn decompress(
    compression: Compression,
    input: Bytes,
    limits: &Limits,
    recycler: &Recycler,
) -> Result<(Bytes, usize)> {
    let Some(codec) = codec(compression)? else { return Ok((input, 0)) };
    let limit = limits.decompressed_bytes;
    let guess = limit.min(input.len().saturating_mul(LIKELY_EXPANSION));
    let mut records = recycler.take_uncleared(guess / 2..=guess.saturating_mul(4));
    if records.capacity() == 0 {
        records.reserve_exact(guess);
    }
    match (codec.decompress)(&input, limit, &mut records) {
        Ok(()) => {
            // One unread record keeps the block alive, so a poor guess is not left to waste memory.
            if records.capacity() > 2 * records.len() {
                let mut fitting = recycler.take(records.len()..=2 * records.len());
                fitting.reserve_exact(records.len());
                fitting.extend_from_slice(&records);
                records = fitting;
            }
            let capacity = records.capacity();
            Ok((records.into(), capacity))
        }
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Err(Error::protocol(format!(
            "a record batch decompresses to more than max_decompressed_bytes, {limit}"
        ))),
        Err(error) => Err(corrupt(format!("it is not valid {compression}: {error}"))),
    }
}

#[cfg(any(feature = "gzip", feature = "zstd-c"))]
fn read_up_to(limit: usize, decoder: impl io::Read, output: &mut Vec<u8>) -> io::Result<()> {
    let room = limit.saturating_sub(output.len()) as u64;
    io::Read::read_to_end(&mut decoder.take(room.saturating_add(1)), output)?;
    if output.len() > limit { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}

#[cfg(feature = "gzip")]
mod gzip {
    use std::io::Write;

    use flate2::{bufread::MultiGzDecoder, write::GzEncoder};

    pub(super) const CODEC: super::Codec = super::Codec {
        compress: |records| {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(records)?;
            encoder.finish()
        },
        decompress: |input, limit, output| {
            output.clear();
            super::read_up_to(limit, MultiGzDecoder::new(input), output)
        },
    };
}

#[cfg(feature = "zstd-c")]
mod zstd {
    use libzstd::stream::read::Decoder;

    pub(super) const CODEC: super::Codec = super::Codec {
        compress: |records| libzstd::bulk::compress(records, libzstd::DEFAULT_COMPRESSION_LEVEL),
        decompress: |input, limit, output| {
            output.clear();
            super::read_up_to(limit, Decoder::with_buffer(input)?, output)
        },
    };
}
