//! Zstandard in pure Rust.

use std::io;

use zrip::DecompressError;

use super::Codec;

pub(super) const CODEC: Codec = Codec { compress, decompress };

/// On batches of JSON, the higher levels take twice the time to save a hundredth.
const LEVEL: i32 = 1;

fn compress(records: &[u8]) -> io::Result<Vec<u8>> {
    zrip::compress(records, LEVEL).map_err(io::Error::other)
}

fn decompress(mut input: &[u8], limit: usize, output: &mut Vec<u8>) -> io::Result<()> {
    output.clear();
    while !input.is_empty() {
        match zrip::decompress_frame_into(input, output, limit - output.len()) {
            Ok(frame) => input = &input[frame.consumed..],
            Err(DecompressError::OutputTooSmall) => return Err(io::ErrorKind::FileTooLarge.into()),
            Err(error) => return Err(io::Error::other(error)),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use fastrand::Rng;

    use super::*;

    /// Noise, runs, text of a few letters and repeats from near and far, up to several blocks long.
    fn sample(random: &mut Rng, most_bits: u32) -> Vec<u8> {
        let bits = random.u32(1..=most_bits);
        let (size, mut bytes) = (random.usize(..1 << bits), Vec::new());
        while bytes.len() < size {
            let (longest, letters) = (1 << random.u32(1..=bits), random.u8(1..));
            let length = random.usize(1..longest);
            match random.u8(..4) {
                0 => bytes.extend((0..length).map(|_| random.u8(..))),
                1 => bytes.extend((0..length).map(|_| random.u8(..letters))),
                2 => bytes.resize(bytes.len() + length, letters),
                _ => {
                    let start = random.usize(..=bytes.len());
                    bytes.extend_from_within(start..bytes.len().min(start + length));
                }
            }
        }
        bytes
    }

    /// In one call as librdkafka writes it, or as a stream of unknown size as the Java client does.
    fn frame_from_c(random: &mut Rng, sample: &[u8]) -> Vec<u8> {
        let level = random.i32(-5..=if sample.len() < 4_096 { 19 } else { 9 });
        if random.bool() {
            return libzstd::bulk::compress(sample, level).unwrap();
        }
        let mut encoder = libzstd::Encoder::new(Vec::new(), level.min(9)).unwrap();
        encoder.include_checksum(random.bool()).unwrap();
        for chunk in sample.chunks(random.usize(100..200_000)) {
            encoder.write_all(chunk).and_then(|()| encoder.flush()).unwrap();
        }
        encoder.finish().unwrap()
    }

    fn read(frames: &[u8], limit: usize) -> io::Result<Vec<u8>> {
        let mut output = vec![0xee; 100];
        decompress(frames, limit, &mut output).map(|()| output)
    }

    #[test]
    fn the_c_library_reads_our_frames_and_we_read_its() {
        for seed in 0..300 {
            let random = &mut Rng::with_seed(seed);
            let sample = sample(random, 19);
            let ours = compress(&sample).unwrap();
            assert!(libzstd::decode_all(&ours[..]).unwrap() == sample, "seed {seed}");
            let both = [ours, frame_from_c(random, &sample)].concat();
            assert!(read(&both, 2 * sample.len()).unwrap() == sample.repeat(2), "seed {seed}");
            if let Some(too_little) = (2 * sample.len()).checked_sub(1) {
                let refusal = read(&both, too_little).unwrap_err();
                assert_eq!(refusal.kind(), io::ErrorKind::FileTooLarge, "seed {seed}");
            }
        }
    }

    #[test]
    fn a_damaged_frame_is_refused_or_read_as_the_c_library_reads_it() {
        let (mut refused, mut compared) = (0, 0);
        for seed in 0..100 {
            let random = &mut Rng::with_seed(seed);
            let sample = sample(random, 12);
            let sound = frame_from_c(random, &sample);
            assert!(read(&sound[..random.usize(1..sound.len())], 1 << 20).is_err(), "seed {seed}");
            for _ in 0..100 {
                let mut frame = sound.clone();
                frame[random.usize(..sound.len())] ^= random.u8(1..);
                match (read(&frame, 1 << 20), libzstd::bulk::decompress(&frame, 1 << 20)) {
                    (Ok(ours), Ok(theirs)) => {
                        assert!(ours == theirs, "seed {seed}");
                        compared += 1;
                    }
                    (ours, _) => refused += usize::from(ours.is_err()),
                }
            }
        }
        assert!(refused > 100 && compared > 100, "{refused} refused, {compared} compared");
    }
}
