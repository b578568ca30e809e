use super::*;
use crate::cluster::Leadership;
use crate::record::{Compression, Record};

/// Blocks of another size would not fit the spare ones, which would be freed and allocated anew.
#[test]
fn a_batch_behind_a_full_one_takes_no_larger_blocks() {
    let config = Arc::new(ProducerConfig::default());
    let (block, mut buffer) =
        (config.batch_bytes() / 8, Accumulator::new(config, Meters::new("").into()));
    let partitions = vec![Leadership { broker: 1, epoch: 0 }];
    buffer.learn(
        Instant::now(),
        TopicMetadata { name: "t".into(), id: 1, internal: false, partitions }.into(),
    );
    let value = vec![0; 256];
    let record = Record::to("t").value(&value);
    for _ in 0..4_000 {
        assert!(buffer.append(&SizedRecord::new(&record), None, Turn::Newcomer).is_ok());
    }
    let batches = std::iter::from_fn(|| buffer.take((0, 0))).skip(1);
    let batches = Vec::from_iter(batches.map(|open| open.seal(Compression::None).batch));
    let largest = batches.iter().flat_map(|batch| batch.pieces()).map(|piece| piece.len()).max();
    assert!((block / 2..=block).contains(&largest.unwrap()), "{largest:?}");
}

#[tokio::test(start_paused = true)]
async fn the_whole_buffer_fills_only_once_the_broker_has_stalled() {
    let mut buffer = Accumulator::new(Arc::default(), Meters::new("").into());
    let partitions = vec![Leadership { broker: 1, epoch: 0 }];
    let topic = TopicMetadata { name: "t".into(), id: 1, internal: false, partitions };
    buffer.learn(Instant::now(), topic.into());
    let record = Record::to("t").value([0; 10_000]);
    let mut fill = || loop {
        if let Err(refusal) = buffer.append(&SizedRecord::new(&record), None, Turn::First) {
            return (refusal, buffer.memory >> 20);
        }
    };
    assert!(matches!(fill(), (AppendError::Ahead, 4)));
    tokio::time::advance(LONGEST_HOLD).await;
    assert!(matches!(fill(), (AppendError::Full, 31 | 32)));
}

#[test]
fn only_a_batch_that_is_alone_is_hurried() {
    for batches in [1, 2] {
        let mut buffer = Accumulator::new(Arc::default(), Meters::new("").into());
        let partitions = vec![Leadership { broker: 1, epoch: 0 }; 2];
        let topic = TopicMetadata { name: "t".into(), id: 1, internal: false, partitions };
        buffer.learn(Instant::now(), topic.into());
        for record in (0..batches).map(|partition| Record::to("t").partition(partition)) {
            assert!(buffer.append(&SizedRecord::new(&record), None, Turn::Newcomer).is_ok());
        }
        buffer.hurry_if_alone();
        assert_eq!(buffer.linger_ends(buffer.oldest((0, 0)).unwrap()).is_none(), batches == 1);
    }
}

/// The sender may look for idle topics before the caller has taken its place in the line.
#[test]
fn a_topic_whose_record_finds_no_room_is_not_idle() {
    let config = ProducerConfig { buffer_bytes: 4 << 10, ..ProducerConfig::default() };
    let mut buffer = Accumulator::new(config.into(), Meters::new("").into());
    let (now, max_idle) = (Instant::now(), Duration::from_secs(1));
    for name in ["busy", "quiet"] {
        let partitions = vec![Leadership { broker: 1, epoch: 0 }];
        let topic = TopicMetadata { name: name.into(), id: 1, internal: false, partitions };
        buffer.learn(now - max_idle, topic.into());
    }
    let append = |buffer: &mut Accumulator, topic: &str| {
        let record = Record::to(topic).value([0; 3 << 10]);
        buffer.append(&SizedRecord::new(&record), None, Turn::Newcomer)
    };
    assert!(append(&mut buffer, "busy").is_ok());
    assert_eq!(buffer.idle_topics(now, max_idle).len(), 1);
    assert!(matches!(append(&mut buffer, "quiet"), Err(AppendError::Full)));
    assert!(buffer.idle_topics(now, max_idle).is_empty());
}
