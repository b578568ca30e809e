//! From a key to a partition, in agreement with other clients.

use crate::config::Partitioner;

impl Partitioner {
    /// The partition among `count` that `key` belongs to, or `None` if it counts as no key.
    #[inline]
    pub fn partition(&self, topic: &str, key: &[u8], count: i32) -> Option<i32> {
        let modulus = count.max(1).unsigned_abs();
        match self {
            Self::Murmur2 => Some(((murmur2(key) & 0x7fff_ffff) % modulus) as i32),
            Self::Crc32 => (!key.is_empty()).then(|| (CRC_32.checksum(key) % modulus) as i32),
            Self::Custom(choose) => Some(choose.0(topic, key, count)),
        }
    }
}

static CRC_32: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);

/// 32-bit MurmurHash2 with the seed of Kafka's Java client.
#[inline]
fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const MULTIPLIER: u32 = 0x5bd1_e995;

    let (words, tail) = key.as_chunks();
    let mut hash = SEED ^ key.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(MULTIPLIER);
        hash = hash.wrapping_mul(MULTIPLIER) ^ (word ^ (word >> 24)).wrapping_mul(MULTIPLIER);
    }
    if !tail.is_empty() {
        let word = tail.iter().rfold(0, |word, byte| word << 8 | u32::from(*byte));
        hash = (hash ^ word).wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MULTIPLIER);
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(partitioner: &Partitioner) -> [Option<i32>; 4] {
        ["21", "foobar", "abc", ""].map(|key| partitioner.partition("t", key.as_bytes(), 12))
    }

    #[test]
    fn keys_go_where_the_java_client_puts_them() {
        assert_eq!(places(&Partitioner::Murmur2), [Some(0), Some(6), Some(3), Some(9)]);
    }

    #[test]
    fn keys_go_where_librdkafka_puts_them() {
        assert_eq!(places(&Partitioner::Crc32), [Some(4), Some(5), Some(6), None]);
    }
}
