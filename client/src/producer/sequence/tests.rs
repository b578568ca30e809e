//! The sequencer against a model of a partition's leader, under seeded faults.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::error::{ErrorCode, ErrorKind};
use crate::producer::model::{Coverage, Network, Partition, Records, refuse};

const TICK: Duration = Duration::from_millis(10);
const RULES: SequenceRules = SequenceRules {
    mode: ProducerMode::Idempotent,
    window: 5,
    retries: u32::MAX,
    backoff: Backoff { first: Duration::ZERO, longest: Duration::ZERO },
};
const REFUSALS: [ErrorCode; 4] = [
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::NOT_ENOUGH_REPLICAS,
    ErrorCode::INVALID_RECORD,
    ErrorCode::UNKNOWN_PRODUCER_ID,
];

struct World<'a> {
    rng: Rng,
    now: Instant,
    identity: Identity,
    sequencer: Sequencer<Records>,
    network: Network<(Ticket, Stamp, Records), Ack>,
    partition: Partition,
    written: u32,
    outcomes: Vec<(Records, Result<Ack>)>,
    seen: &'a mut Coverage,
}

impl<'a> World<'a> {
    /// It starts just short of the last sequence and the last epoch.
    fn new(seed: u64, seen: &'a mut Coverage) -> Self {
        let mut rng = Rng::with_seed(seed);
        let identity = Identity { producer_id: 0, epoch: i16::MAX - rng.i16(0..20) };
        let mut sequencer = Sequencer::new(RULES);
        sequencer.next = Some(Stamp { identity, sequence: i32::MAX - rng.i32(0..20) });
        let (partition, outcomes) = Default::default();
        let (now, network) = (Instant::now(), Network::new());
        Self { rng, now, identity, sequencer, network, partition, written: 0, outcomes, seen }
    }

    fn take_next_epoch(&mut self) {
        let new_id = Identity { producer_id: self.identity.producer_id + 1, epoch: 0 };
        self.identity = next_epoch(self.identity).unwrap_or(new_id);
        self.seen.note("a new producer id", self.identity == new_id);
    }

    /// Sends new batches with this `patience`, if there is one.
    fn step(&mut self, faults: u8, patience: Option<Duration>) {
        self.now += TICK;
        self.sequencer.handle_time(self.now, || Error::timeout("expired"));
        // Another partition can force a new epoch at any time.
        if self.sequencer.has_spoiled(self.identity) || self.rng.u16(..3000) < faults.into() {
            self.take_next_epoch();
        }
        self.send(patience);
        self.network.step(&mut self.rng, faults, &REFUSALS, |(_, stamp, records), is_stray| {
            if records.len() > 4 {
                self.seen.note("a split", true);
                return refuse(ErrorCode::MESSAGE_TOO_LARGE);
            }
            let before = self.partition.log.len();
            let ack = self.partition.append(*stamp, records.clone())?;
            let is_new = self.partition.log.len() > before;
            self.seen.note("a stray is written", is_new && is_stray);
            self.seen.note("a resend is recognised", !is_new);
            let last = stamp.sequence.checked_add(records.len() as i32 - 1);
            self.seen.note("a wrap inside a batch", last.is_none());
            Ok(ack)
        });
        if let Some(((ticket, ..), reply)) = self.network.receive(&mut self.rng) {
            self.sequencer.handle_reply(self.now, ticket, reply.clone());
            if self.rng.u8(..100) < faults {
                self.sequencer.handle_reply(self.now, ticket, reply);
            }
        }
        self.outcomes.extend(std::iter::from_fn(|| self.sequencer.poll_resolved()));
    }

    fn send(&mut self, patience: Option<Duration>) {
        while let Some(opening) = self.sequencer.opening(self.now, Some(self.identity)) {
            if opening == Opening::New {
                let Some(patience) = patience else { return };
                let first = self.written;
                self.written += self.rng.u32(1..=5);
                self.sequencer.handle_batch(first..self.written, self.now + patience);
            }
            let attempt = self.sequencer.poll_attempt(self.now, Some(self.identity));
            let (ticket, stamp, records) = attempt.unwrap();
            assert!(stamp.unwrap().sequence >= 0);
            self.network.send((ticket, stamp.unwrap(), records.clone()));
            self.seen.note("a full window", self.sequencer.line.len() >= 5);
        }
    }

    fn drain(&mut self) {
        (0..100).for_each(|_| self.step(0, None));
        assert!(self.sequencer.is_idle(), "it is stuck");
    }

    fn check(mut self) {
        for (_, stamp, records) in self.network.take_strays() {
            if records.len() <= 4 {
                let _ = self.partition.append(stamp, records);
            }
        }
        let log = &self.partition.log;
        assert_eq!(BTreeSet::from_iter(log).len(), log.len(), "a record is doubled");
        self.outcomes.sort_by_key(|(records, _)| records.start);
        assert!(self.outcomes.iter().flat_map(|(records, _)| records.clone()).eq(0..self.written));

        let mut end = 0;
        for (records, outcome) in self.outcomes {
            let is_written = log.contains(&records.start);
            match outcome {
                Ok(ack) => {
                    let offset = ack.base_offset.unwrap() as usize;
                    assert!(offset >= end, "{records:?} is out of order");
                    end = offset + records.len();
                    assert_eq!(log[offset..end], Vec::from_iter(records));
                }
                Err(error) => {
                    assert!(error.maybe_written() || !is_written, "{records:?}: {error:?}");
                    self.seen.note("a failed batch is written", is_written);
                    self.seen.note("a definite failure", !error.maybe_written());
                    self.seen.note("an expiry", error.kind() == ErrorKind::Timeout);
                    self.seen.note("stranded", error.is(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
                }
            }
        }
    }
}

#[test]
fn under_any_faults_what_is_reported_is_true_and_all_heals() {
    let mut seen = Coverage::default();
    for seed in 0..500 {
        println!("seed {seed}");
        let mut world = World::new(seed, &mut seen);
        let (faults, patience) = (world.rng.u8(2..60), TICK * world.rng.u32(3..40));
        (0..150).for_each(|_| world.step(faults, Some(patience)));
        world.drain();

        let (failures_end, before) = (world.outcomes.len(), world.written);
        (0..20).for_each(|_| world.step(0, Some(TICK * 1000)));
        world.drain();
        assert!(world.written > before);
        assert!(world.outcomes[failures_end..].iter().all(|(_, outcome)| outcome.is_ok()));
        world.check();
    }
    seen.assert_has(&[
        "a definite failure",
        "a failed batch is written",
        "a full window",
        "a new producer id",
        "a resend is recognised",
        "a split",
        "a stray is written",
        "a wrap inside a batch",
        "an expiry",
        "stranded",
    ]);
}

#[test]
fn sequences_wrap_to_zero() {
    let after = |sequence, count| following(Stamp { identity: Identity::NONE, sequence }, count);
    assert_eq!(after(i32::MAX - 1, 1).sequence, i32::MAX);
    assert_eq!(after(i32::MAX, 1).sequence, 0);
    assert_eq!(after(i32::MAX - 1, 5).sequence, 3);
}
