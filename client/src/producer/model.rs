//! For the machines' tests: a partition leader's rules, and a network that loses, delays and repeats.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Range;

use fastrand::Rng;

use super::delivery::Ack;
use super::sequence::Divisible;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::wire::batch::Stamp;

/// A batch of records, each known by its number.
pub(super) type Records = Range<u32>;

impl Divisible for Records {
    fn count(&self) -> u32 {
        self.end - self.start
    }

    fn split_off_back(&mut self) -> Option<Self> {
        let middle = self.start + Divisible::count(self) / 2;
        (middle > self.start).then(|| middle..std::mem::replace(&mut self.end, middle))
    }
}

pub(super) fn refuse<T>(code: ErrorCode) -> Result<T> {
    Err(Error::refused(code, None))
}

/// The rare things that a test has seen happen.
#[derive(Default)]
pub(super) struct Coverage(BTreeSet<&'static str>);

impl Coverage {
    pub(super) fn note(&mut self, name: &'static str, happened: bool) {
        self.0.extend(happened.then_some(name));
    }

    #[track_caller]
    pub(super) fn assert_has(&self, names: &[&str]) {
        let missing = Vec::from_iter(names.iter().filter(|name| !self.0.contains(**name)));
        assert!(missing.is_empty(), "never happened: {missing:?}");
    }
}

#[derive(Default)]
pub(super) struct Partition {
    pub(super) log: Vec<u32>,
    /// By producer id, the last five batches: stamp, record count and offset.
    producers: HashMap<i64, VecDeque<(Stamp, u32, i64)>>,
}

impl Partition {
    pub(super) fn append(&mut self, stamp: Stamp, records: Records) -> Result<Ack> {
        let ack = |offset| Ok(Ack { base_offset: Some(offset), log_append_time: None });
        let count = records.len() as u32;
        let recent = self.producers.entry(stamp.identity.producer_id).or_default();
        if let Some((.., offset)) = recent.iter().find(|old| (old.0, old.1) == (stamp, count)) {
            return ack(*offset);
        }
        // Of a producer that it does not know, a broker takes any sequence.
        if let Some(&(last, last_count, _)) = recent.back() {
            if stamp.identity.epoch < last.identity.epoch {
                return refuse(ErrorCode::INVALID_PRODUCER_EPOCH);
            }
            let is_new_epoch = stamp.identity.epoch > last.identity.epoch;
            let following = (i64::from(last.sequence) + i64::from(last_count)) % (1 << 31);
            if i64::from(stamp.sequence) != if is_new_epoch { 0 } else { following } {
                return refuse(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
            }
            recent.retain(|_| !is_new_epoch);
        }
        let offset = self.log.len() as i64;
        recent.push_back((stamp, count, offset));
        if recent.len() > 5 {
            recent.pop_front();
        }
        self.log.extend(records);
        ack(offset)
    }
}

/// Carries requests `Q` and their replies, in any order.
pub(super) struct Network<Q, A> {
    requests: Vec<Q>,
    replies: Vec<(Q, Result<A>)>,
    /// Requests that the client has given up on. Each can arrive at any time, and more than once.
    strays: Vec<Q>,
}

impl<Q: Clone, A> Network<Q, A> {
    pub(super) fn new() -> Self {
        Self { requests: Vec::new(), replies: Vec::new(), strays: Vec::new() }
    }

    pub(super) fn send(&mut self, request: Q) {
        self.requests.push(request);
    }

    /// Moves one request, with a fault in `faults` of 100 cases. `serve` is told if it is a stray.
    pub(super) fn step(
        &mut self,
        rng: &mut Rng,
        faults: u8,
        refusals: &[ErrorCode],
        mut serve: impl FnMut(&Q, bool) -> Result<A>,
    ) {
        if !self.strays.is_empty() && rng.u8(..100) < faults {
            let index = rng.usize(..self.strays.len());
            let _ = serve(&self.strays[index], true);
            if rng.bool() {
                self.strays.swap_remove(index);
            }
        }
        let Some(request) = take_any(rng, &mut self.requests) else { return };
        let lost = || Err(Error::new(ErrorKind::Connection, "lost").with_maybe_written(true));
        let reply = match (rng.u8(..100) < faults).then(|| rng.u8(..5)) {
            None => serve(&request, false),
            Some(0) => lost(),
            Some(1) => serve(&request, false).and_then(|_| lost()),
            Some(2) => serve(&request, false).and_then(|_| refuse(ErrorCode::REQUEST_TIMED_OUT)),
            Some(3) => refuse(refusals[rng.usize(..refusals.len())]),
            Some(_) => {
                self.strays.push(request.clone());
                lost()
            }
        };
        self.replies.push((request, reply));
    }

    pub(super) fn receive(&mut self, rng: &mut Rng) -> Option<(Q, Result<A>)> {
        take_any(rng, &mut self.replies)
    }

    /// The client is gone. What it has sent can still arrive.
    pub(super) fn hang_up(&mut self) {
        self.strays.append(&mut self.requests);
        self.replies.clear();
    }

    pub(super) fn take_strays(&mut self) -> Vec<Q> {
        std::mem::take(&mut self.strays)
    }
}

/// Mostly the oldest.
fn take_any<T>(rng: &mut Rng, all: &mut Vec<T>) -> Option<T> {
    let choices = if rng.u8(..8) == 0 { all.len() } else { 1 };
    (!all.is_empty()).then(|| all.remove(rng.usize(..choices)))
}
