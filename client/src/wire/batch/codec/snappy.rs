//! Java wraps Snappy blocks in the framing of the xerial library; librdkafka writes one bare block.

use std::io;

use crate::primitive::{take, take_array};

const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_VERSIONS: &[u8] = &[0, 0, 0, 1, 0, 0, 0, 1];
/// The format's densest element yields 64 bytes from 3.
const MAX_EXPANSION: usize = 22;

pub(super) fn compress(records: &[u8]) -> io::Result<Vec<u8>> {
    let mut output = [XERIAL_MAGIC, XERIAL_VERSIONS].concat();
    let mut encoder = snap::raw::Encoder::new();
    for chunk in records.chunks(64 << 10) {
        let block = encoder.compress_vec(chunk)?;
        output.extend((block.len() as u32).to_be_bytes());
        output.extend(block);
    }
    Ok(output)
}

pub(super) fn decompress(input: &[u8], limit: usize, output: &mut Vec<u8>) -> io::Result<()> {
    output.clear();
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
}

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
