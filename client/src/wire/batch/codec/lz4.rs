//! LZ4's frame format, around the blocks of `lz4_flex`, whose own framing copies every byte once more.
//!
//! A frame is a header, then blocks that each follow their length, then a length of zero. Its optional
//! checksums are passed over, as the batch's CRC covers the same bytes.

use std::io;

use lz4_flex::block::{self, DecompressError};

use crate::primitive::{take, take_array};

const MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];
/// Blocks of 64 KiB that do not refer to each other, which is all that Kafka's own decoder follows,
/// and the checksum of those two bytes.
const OUR_DESCRIPTOR: [u8; 3] = [VERSION_1 | INDEPENDENT, 0x40, 0x82];
const OUR_BLOCK_BYTES: usize = 64 << 10;

const VERSION_1: u8 = 0x40;
const INDEPENDENT: u8 = 0x20;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;
/// Set in the length of a block that is not compressed.
const STORED: u32 = 1 << 31;

pub(super) fn compress(records: &[u8]) -> io::Result<Vec<u8>> {
    let mut output = Vec::with_capacity(records.len() / 2);
    output.extend(MAGIC.iter().chain(&OUR_DESCRIPTOR));
    let mut scratch = vec![0; block::get_maximum_output_size(records.len().min(OUR_BLOCK_BYTES))];
    for chunk in records.chunks(OUR_BLOCK_BYTES) {
        let size = block::compress_into(chunk, &mut scratch).map_err(io::Error::other)?;
        let (block, flag) =
            if size < chunk.len() { (&scratch[..size], 0) } else { (chunk, STORED) };
        output.extend((block.len() as u32 | flag).to_le_bytes());
        output.extend(block);
    }
    output.extend([0; 4]);
    Ok(output)
}

pub(super) fn decompress(mut input: &[u8], limit: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
    let mut output = Decompressed { bytes, size: 0 };
    while !input.is_empty() {
        append_frame(&mut input, limit, &mut output)?;
    }
    output.bytes.truncate(output.size);
    Ok(())
}

fn append_frame(input: &mut &[u8], limit: usize, output: &mut Decompressed<'_>) -> io::Result<()> {
    let cut_short = || io::Error::from(io::ErrorKind::UnexpectedEof);
    let [magic @ .., flags, size_code] = take_array::<6>(input).ok_or_else(cut_short)?;
    let known = INDEPENDENT | BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM;
    if magic != MAGIC || flags & !known != VERSION_1 || size_code & 0xcf != 0x40 {
        return Err(io::Error::other("a frame has an unknown header"));
    }
    let (block_limit, frame_start) = (1 << (8 + 2 * (size_code >> 4)), output.size);
    let bytes_if = |flag: u8, bytes: usize| if flags & flag == 0 { 0 } else { bytes };
    take(input, bytes_if(CONTENT_SIZE, 8) + 1).ok_or_else(cut_short)?;

    while let length @ 1.. = u32::from_le_bytes(take_array(input).ok_or_else(cut_short)?) {
        let block = take(input, (length & !STORED) as usize).ok_or_else(cut_short)?;
        take(input, bytes_if(BLOCK_CHECKSUMS, 4)).ok_or_else(cut_short)?;
        if length & STORED == 0 {
            let window_start = if flags & INDEPENDENT == 0 { frame_start } else { output.size };
            output.append_compressed(block, block_limit, window_start)?;
        } else {
            output.append_stored(block);
        }
        if output.size > limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
    }
    take(input, bytes_if(CONTENT_CHECKSUM, 4)).map(drop).ok_or_else(cut_short)
}

/// Decoding needs initialised room. What the vector held before serves as well as zeros, and is free.
struct Decompressed<'a> {
    bytes: &'a mut Vec<u8>,
    size: usize,
}

impl Decompressed<'_> {
    /// What is decoded so far, and room behind it.
    fn split(&mut self, room: usize) -> (&mut [u8], &mut [u8]) {
        let end = self.size + room;
        self.bytes.resize(end.max(self.bytes.len()), 0);
        self.bytes[..end].split_at_mut(self.size)
    }

    fn append_stored(&mut self, block: &[u8]) {
        self.split(block.len()).1.copy_from_slice(block);
        self.size += block.len();
    }

    /// A block does not state its size, so it gets room by a guess.
    fn append_compressed(
        &mut self,
        block: &[u8],
        block_limit: usize,
        window_start: usize,
    ) -> io::Result<()> {
        let mut room = block.len();
        loop {
            room = room.saturating_mul(8).min(block_limit);
            let (earlier, free) = self.split(room);
            let size = match &earlier[window_start..] {
                [] => block::decompress_into(block, free),
                window => block::decompress_into_with_dict(block, free, window),
            };
            match size {
                Err(DecompressError::OutputTooSmall { .. }) if room < block_limit => {}
                size => {
                    self.size += size.map_err(io::Error::other)?;
                    return Ok(());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

    use super::*;

    /// Noise that is stored, text that refers far back, and zeros that outgrow the guess.
    fn sample() -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(1);
        let noise = Vec::from_iter((0..70_000).map(|_| random.u8(..)));
        [&noise, &noise[60_000..].repeat(9)[..], &[0; 200_000]].concat()
    }

    fn read(frames: &[u8], limit: usize) -> io::Result<Vec<u8>> {
        let mut output = vec![0xee; 100_000];
        decompress(frames, limit, &mut output).map(|()| output)
    }

    #[test]
    fn frames_with_every_option_are_read() {
        let sample = sample();
        for bits in 0..32 {
            let has = |bit: u8| bits >> bit & 1 == 1;
            let info = FrameInfo::new()
                .block_mode(if has(0) { BlockMode::Linked } else { BlockMode::Independent })
                .block_size(if has(1) { BlockSize::Max4MB } else { BlockSize::Max64KB })
                .block_checksums(has(2))
                .content_checksum(has(3))
                .content_size(has(4).then_some(sample.len() as u64));
            let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
            encoder.write_all(&sample).unwrap();
            let twice = encoder.finish().unwrap().repeat(2);
            assert!(read(&twice, usize::MAX).unwrap() == sample.repeat(2), "options {bits}");
        }
    }

    #[test]
    fn another_decoder_reads_our_frames() {
        for sample in [sample(), vec![7], vec![]] {
            let mut output = Vec::new();
            FrameDecoder::new(&compress(&sample).unwrap()[..]).read_to_end(&mut output).unwrap();
            assert!(output == sample);
        }
    }

    #[test]
    fn a_frame_that_is_cut_short_or_too_large_is_refused() {
        let frame = compress(&[7; 1_000]).unwrap();
        assert!((1..frame.len()).all(|length| read(&frame[..length], 1_000).is_err()));
        assert_eq!(read(&frame, 999).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
        assert_eq!(read(&frame, 1_000).unwrap().len(), 1_000);
    }
}
