use bytes::Bytes;

use super::*;
use crate::error::ErrorKind;
use crate::record::{Compression, Record};
use crate::recycle::Recycler;
use crate::wire::Limits;

fn sealed(count: usize, compression: Compression) -> SealedBatch {
    let mut builder = BatchBuilder::default();
    for index in 0..count {
        let record = Record::to("").key(index.to_string()).value("value ".repeat(20));
        let record = record.header("same", "first").header("same", None::<&str>);
        builder.push(&SizedRecord::new(&record), 1_000 - index as i64);
    }
    builder.seal(compression)
}

fn stored(batch: &SealedBatch) -> Vec<u8> {
    let mut bytes = Vec::new();
    let stamp = Stamp { identity: Identity { producer_id: 7, epoch: 3 }, sequence: 40 };
    batch.put_header(&mut bytes, Some(stamp), true);
    bytes.extend_from_slice(&batch.pieces().concat());
    bytes
}

fn first(bytes: Vec<u8>) -> Batch {
    Batches::new(bytes.into()).next().unwrap().unwrap()
}

fn keys(records: &BatchRecords) -> Vec<String> {
    records.iter().map(|record| String::from_utf8_lossy(record.key().unwrap()).into()).collect()
}

fn built_in_codecs() -> impl Iterator<Item = Compression> {
    Compression::ALL.into_iter().filter(|codec| require_codec(*codec).is_ok())
}

#[test]
fn a_batch_reads_back_under_every_codec() {
    for codec in built_in_codecs() {
        let batch = first(stored(&sealed(700, codec)));
        batch.verify_crc().unwrap();
        assert_eq!(batch.compression().unwrap(), codec);
        assert_eq!(
            (batch.producer_id(), batch.producer_epoch(), batch.base_sequence()),
            (7, 3, 40)
        );
        assert_eq!((batch.last_offset(), batch.max_timestamp()), (699, 1_000));
        let records = batch.records(&Limits::default()).unwrap();
        let last = records.iter().last().unwrap();
        assert_eq!((last.offset(), last.timestamp(), last.key()), (699, 301, Some(&b"699"[..])));
        let headers: Vec<_> = last.headers().iter().map(|h| (h.name(), h.value())).collect();
        assert_eq!(headers, [("same".into(), Some(&b"first"[..])), ("same".into(), None)]);
    }
}

#[test]
fn a_recycled_block_shows_nothing_of_the_batch_before() {
    let (recycler, limits) = (Recycler::default(), Limits::default());
    for codec in built_in_codecs().skip(1) {
        let places = [700, 600, 690].map(|count| {
            let batch = first(stored(&sealed(count, codec)));
            let records = batch.records_in(&recycler, &limits).unwrap();
            assert_eq!(keys(&records), Vec::from_iter((0..count).map(|key| key.to_string())));
            records.iter().next().unwrap().bytes().as_ptr()
        });
        let kept = recycler.take_uncleared(0..=usize::MAX);
        assert_eq!(kept.as_ptr(), places[2], "{codec}");
    }
}

#[test]
fn an_incomplete_last_batch_ends_the_iteration_quietly() {
    let one = stored(&sealed(2, Compression::None));
    for cut in 0..one.len() {
        let mut batches = Batches::new([&one[..], &one[..cut]].concat().into());
        assert!(batches.next().unwrap().is_ok());
        assert!(batches.next().is_none());
        assert_eq!(batches.remainder().len(), cut);
    }
}

#[test]
fn a_flipped_bit_fails_the_checksum() {
    let mut bytes = stored(&sealed(2, Compression::None));
    bytes[80] ^= 1;
    let error = first(bytes).verify_crc().unwrap_err();
    assert_eq!((error.kind(), error.offset()), (ErrorKind::CorruptBatch, Some(0)));
}

#[test]
fn log_append_time_replaces_every_timestamp() {
    let mut bytes = stored(&sealed(3, Compression::None));
    bytes[22] |= LOG_APPEND_TIME as u8;
    let records = first(bytes).records(&Limits::default()).unwrap();
    assert!(records.iter().all(|record| record.timestamp() == 1_000));
}

#[test]
fn decompression_stops_at_the_limit() {
    for codec in built_in_codecs().skip(1) {
        let limits = Limits::default().max_decompressed_bytes(10_000);
        let error = first(stored(&sealed(700, codec))).records(&limits).unwrap_err();
        assert!(error.to_string().contains("max_decompressed_bytes"), "{codec}: {error}");
    }
}

#[test]
fn halves_hold_the_same_records() {
    for codec in built_in_codecs() {
        let [front, back] = sealed(5, codec).halves().unwrap().map(|half| first(stored(&half)));
        assert_eq!(keys(&front.records(&Limits::default()).unwrap()), ["0", "1"]);
        assert_eq!(keys(&back.records(&Limits::default()).unwrap()), ["2", "3", "4"]);
        assert_eq!(back.base_timestamp(), 998);
    }
}

#[test]
fn records_split_by_count_and_by_size() {
    let batch = first(stored(&sealed(6, Compression::None)));
    let mut records = batch.records(&Limits::default()).unwrap();
    records.skip_to(1);
    let by_count = records.split_front(2, usize::MAX);
    assert_eq!((keys(&by_count), by_count.last_offset()), (vec!["1".into(), "2".into()], 2));
    assert_eq!(keys(&records.split_front(9, 1)), ["3"]);
    assert_eq!(keys(&records.split_front(9, usize::MAX)), ["4", "5"]);
    assert!(records.is_empty());
}

#[test]
fn damaged_bytes_give_errors_and_no_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut errors = 0;
    for codec in built_in_codecs() {
        let sound = stored(&sealed(8, codec));
        for _ in 0..1_000 {
            let mut bytes = sound.clone();
            bytes[random.usize(..sound.len())] = random.u8(..);
            for batch in Batches::new(Bytes::from(bytes)) {
                match batch.and_then(|batch| batch.records(&Limits::default())) {
                    Ok(records) => assert_eq!(records.iter().count(), records.len()),
                    Err(_) => errors += 1,
                }
            }
        }
    }
    assert!(errors > 0);
}

#[test]
fn labels_cover_a_batch_and_its_records_without_gaps() {
    let batch = first(stored(&sealed(2, Compression::None)));
    let records = batch.records(&Limits::default()).unwrap();
    let record = records.iter().last().unwrap();
    let (mut outer, mut inner) = (Vec::new(), Vec::new());
    batch.label(|label| outer.push(label));
    record.label(|label| inner.push(label));
    for (labels, size) in [(&outer, batch.bytes().len()), (&inner, record.bytes().len())] {
        let follow = |at, label: &crate::wire::Label| {
            (label.range().start == at).then_some(label.range().end)
        };
        assert_eq!(labels.iter().try_fold(0, follow), Some(size));
    }
    assert_eq!((outer[5].range(), outer[5].meaning()), (21..23, "codec none, transactional"));
    assert_eq!((outer[11].range(), outer[11].meaning()), (53..57, "40"));
    assert_eq!((inner[2].path(), inner[2].meaning()), ("TimestampDelta", "zigzag 1 = -1 ms"));
    assert_eq!((inner[6].range().len(), inner[6].meaning()), (2, "zigzag 240 = 120 bytes"));
    assert_eq!(inner.last().unwrap().meaning(), "zigzag 1 = -1, null");
}
