//! Compression of a batch's records, in the framings that Kafka's clients use.

use std::io;

use bytes::Bytes;

use super::read::corrupt;
use crate::error::{Error, ErrorKind, Result};
use crate::record::Compression;
use crate::wire::Limits;

/// A guess saves moving the output as it grows.
const LIKELY_EXPANSION: usize = 4;

struct Codec {
    compress: fn(&[u8]) -> io::Result<Vec<u8>>,
    /// Stops with [`io::ErrorKind::FileTooLarge`] rather than outgrow the limit.
    decompress: fn(&[u8], usize, &mut Vec<u8>) -> io::Result<()>,
}

fn codec(compression: Compression) -> Result<Option<Codec>> {
    match compression {
        Compression::None => Ok(None),
        #[cfg(feature = "gzip")]
        Compression::Gzip => Ok(Some(gzip::CODEC)),
        #[cfg(feature = "snappy")]
        Compression::Snappy => Ok(Some(snappy::CODEC)),
        #[cfg(feature = "lz4")]
        Compression::Lz4 => Ok(Some(lz4::CODEC)),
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

pub(super) fn decompress(compression: Compression, input: Bytes, limits: &Limits) -> Result<Bytes> {
    let Some(codec) = codec(compression)? else { return Ok(input) };
    let limit = limits.decompressed_bytes;
    let mut records = Vec::with_capacity(limit.min(input.len().saturating_mul(LIKELY_EXPANSION)));
    match (codec.decompress)(&input, limit, &mut records) {
        Ok(()) => Ok(records.into()),
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Err(Error::protocol(format!(
            "a record batch decompresses to more than max_decompressed_bytes, {limit}"
        ))),
        Err(error) => Err(corrupt(format!("it is not valid {compression}: {error}"))),
    }
}

#[cfg(any(feature = "gzip", feature = "lz4", feature = "zstd", feature = "zstd-c"))]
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
            super::read_up_to(limit, MultiGzDecoder::new(input), output)
        },
    };
}

/// Java wraps Snappy blocks in the framing of the xerial library; librdkafka writes one bare block.
#[cfg(feature = "snappy")]
mod snappy {
    use std::io;

    use crate::primitive::{take, take_array};

    const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
    const XERIAL_VERSIONS: &[u8] = &[0, 0, 0, 1, 0, 0, 0, 1];
    /// The format's densest element yields 64 bytes from 3.
    const MAX_EXPANSION: usize = 22;

    pub(super) const CODEC: super::Codec = super::Codec {
        compress: |records| {
            let mut output = [XERIAL_MAGIC, XERIAL_VERSIONS].concat();
            let mut encoder = snap::raw::Encoder::new();
            for chunk in records.chunks(64 << 10) {
                let block = encoder.compress_vec(chunk)?;
                output.extend((block.len() as u32).to_be_bytes());
                output.extend(block);
            }
            Ok(output)
        },
        decompress: |input, limit, output| {
            let Some(mut framed) = input.strip_prefix(XERIAL_MAGIC) else {
                return append_block(input, limit, output);
            };
            let cut_short = || io::Error::from(io::ErrorKind::UnexpectedEof);
            take(&mut framed, XERIAL_VERSIONS.len()).ok_or_else(cut_short)?;
            while !framed.is_empty() {
                let length = u32::from_be_bytes(take_array(&mut framed).ok_or_else(cut_short)?);
                let block = take(&mut framed, length as usize).ok_or_else(cut_short)?;
                append_block(block, limit, output)?;
            }
            Ok(())
        },
    };

    fn append_block(block: &[u8], limit: usize, output: &mut Vec<u8>) -> io::Result<()> {
        let (start, size) = (output.len(), snap::raw::decompress_len(block)?);
        if size > block.len().saturating_mul(MAX_EXPANSION) {
            return Err(io::Error::other("a block states a size that it cannot hold"));
        }
        if size > limit - start {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        output.resize(start + size, 0);
        snap::raw::Decoder::new().decompress(block, &mut output[start..])?;
        Ok(())
    }
}

#[cfg(feature = "lz4")]
mod lz4 {
    use std::io::Write;

    use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

    pub(super) const CODEC: super::Codec = super::Codec {
        compress: |records| {
            // Kafka's own decoder cannot follow blocks that refer to each other.
            let info =
                FrameInfo::new().block_mode(BlockMode::Independent).block_size(BlockSize::Max64KB);
            let mut encoder =
                FrameEncoder::with_frame_info(info, Vec::with_capacity(records.len() / 2));
            encoder.write_all(records)?;
            Ok(encoder.finish()?)
        },
        decompress: |input, limit, output| {
            super::read_up_to(limit, FrameDecoder::new(input), output)
        },
    };
}

#[cfg(all(feature = "zstd", not(feature = "zstd-c")))]
mod zstd {
    use std::io;

    use ruzstd::decoding::StreamingDecoder;
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    pub(super) const CODEC: super::Codec = super::Codec {
        // The only level that the crate implements.
        compress: |records| Ok(compress_to_vec(records, CompressionLevel::Fastest)),
        decompress: |mut input, limit, output| {
            // A decoder reads one frame, and a batch may hold several.
            while !input.is_empty() {
                let decoder = StreamingDecoder::new(&mut input).map_err(io::Error::other)?;
                super::read_up_to(limit, decoder, output)?;
            }
            Ok(())
        },
    };
}

#[cfg(feature = "zstd-c")]
mod zstd {
    use libzstd::stream::read::Decoder;

    pub(super) const CODEC: super::Codec = super::Codec {
        compress: |records| libzstd::bulk::compress(records, libzstd::DEFAULT_COMPRESSION_LEVEL),
        decompress: |input, limit, output| {
            super::read_up_to(limit, Decoder::with_buffer(input)?, output)
        },
    };
}
