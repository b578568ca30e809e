//! From a key to a partition, in agreement with other clients.

use std::fmt;
use std::sync::Arc;

/// How a record's key chooses its partition. Records with no key fill one batch after another,
/// except under [`RoundRobin`](Self::RoundRobin).
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Partitioner {
    /// murmur2, as the Java client does.
    #[default]
    Murmur2,
    /// CRC-32, as librdkafka does by default. An empty key counts as none.
    Crc32,
    /// The application's own; see [`Partitioner::custom`].
    #[non_exhaustive]
    Custom(Chooser),
    /// Each record goes to the next partition that has a leader, whatever its key.
    #[doc(alias = "RoundRobinPartitioner")]
    RoundRobin,
}

/// Has no public name, so that what it holds can change.
#[derive(Clone)]
pub struct Chooser {
    name: &'static str,
    choose: Arc<Choose>,
}

type Choose = dyn Fn(&str, Option<&[u8]>, i32) -> Option<i32> + Send + Sync;

impl Partitioner {
    /// Chooses by a function of the topic, the key and the number of partitions. It runs while the
    /// producer's buffer is locked, so it should be quick and must not use the producer.
    pub fn custom(choose: impl Fn(&str, &[u8], i32) -> i32 + Send + Sync + 'static) -> Self {
        let choose: Arc<Choose> =
            Arc::new(move |topic, key, count| Some(choose(topic, key?, count)));
        Self::Custom(Chooser { name: "Custom", choose })
    }

    /// The partition among `count` that `key` belongs to, or `None` if it counts as no key.
    #[inline]
    pub fn partition(&self, topic: &str, key: &[u8], count: i32) -> Option<i32> {
        self.choose(topic, Some(key), count)
    }

    /// `None` leaves the choice to the accumulator.
    #[inline]
    pub(crate) fn choose(&self, topic: &str, key: Option<&[u8]>, count: i32) -> Option<i32> {
        match self {
            Self::Murmur2 => key.map(|key| place(murmur2(key), count)),
            Self::Crc32 => key.filter(|key| !key.is_empty()).map(|key| place(crc32(key), count)),
            Self::Custom(chooser) => (chooser.choose)(topic, key, count),
            Self::RoundRobin => None,
        }
    }

    /// One of librdkafka's that have no variant. Unless the name ends in `random`, they hash a null
    /// key like an empty one, so that all such records go to one partition.
    pub(super) fn of_librdkafka(name: &'static str) -> Self {
        let hash: fn(Option<&[u8]>) -> Option<u32> = match name {
            "consistent" => |key| Some(crc32(key.unwrap_or_default())),
            "murmur2" => |key| Some(murmur2(key.unwrap_or_default())),
            "fnv1a" => |key| Some(fnv1a(key.unwrap_or_default())),
            "fnv1a_random" => |key| key.map(fnv1a),
            _ => |_| None,
        };
        let choose: Arc<Choose> = Arc::new(move |_, key, count| Some(place(hash(key)?, count)));
        Self::Custom(Chooser { name, choose })
    }
}

impl fmt::Debug for Partitioner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Murmur2 => "Murmur2",
            Self::Crc32 => "Crc32",
            Self::Custom(chooser) => chooser.name,
            Self::RoundRobin => "RoundRobin",
        })
    }
}

#[inline]
fn place(hash: u32, count: i32) -> i32 {
    (hash % count.max(1).unsigned_abs()) as i32
}

#[inline]
fn crc32(key: &[u8]) -> u32 {
    static CRC_32: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
    CRC_32.checksum(key)
}

/// 32-bit FNV-1a, read as a signed number and made positive, as Sarama does it.
fn fnv1a(key: &[u8]) -> u32 {
    let step = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
    key.iter().fold(0x811c_9dc5, step).cast_signed().unsigned_abs()
}

/// 32-bit MurmurHash2 with the seed of Kafka's Java client, which drops the top bit.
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
    (hash ^ (hash >> 15)) & 0x7fff_ffff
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
