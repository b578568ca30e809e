//! A record in the scheduler, and what its worker has made of it.

use std::collections::VecDeque;
use std::hash::Hasher;
use std::sync::Arc;

use super::input::Input;
use super::settings::ServiceSettings;
use super::state::State;
use super::worker::Failure;
use crate::error::Error;
use crate::processor::dead_letter;
use crate::record::{RecordList, TopicPartition};
use crate::share::AckType;

/// All that a record leaves behind.
pub(super) struct Effects {
    pub(super) output: RecordList,
    pub(super) state: State,
    /// The output is the record itself, for a dead-letter topic.
    pub(super) is_dead_letter: bool,
    /// The record has failed for good, and there is no such topic.
    pub(super) fatal: Option<Error>,
    /// What a share group is told of the record.
    pub(super) ack: AckType,
    pub(super) size: usize,
}

impl Effects {
    pub(super) fn new(output: RecordList, state: State) -> Self {
        let size = size_of::<Self>() + output.memory() + state.size();
        Self { output, state, is_dead_letter: false, fatal: None, ack: AckType::Accept, size }
    }

    pub(super) fn given_up(
        settings: &ServiceSettings,
        input: &Input,
        state: State,
        Failure { cause, is_permanent }: Failure,
    ) -> Self {
        let Some(topic) = &settings.dead_letter_topic else {
            if settings.is_shared {
                let ack = if is_permanent { AckType::Reject } else { AckType::Release };
                return Self { ack, ..Self::new(RecordList::default(), state) };
            }
            let error =
                input.topic_partition().blame(Error::application("the record failed", cause));
            return Self {
                fatal: Some(error.with_offset(input.offset())),
                ..Self::new(RecordList::default(), state)
            };
        };
        let letter = dead_letter(input.forward(topic), input.id(), &cause);
        Self {
            is_dead_letter: true,
            ack: AckType::Reject,
            ..Self::new(RecordList::of(letter), state)
        }
    }
}

pub(super) struct Job {
    pub(super) number: u64,
    pub(super) input: Input,
    /// Where it was read, if that is a retry topic.
    pub(super) retry_source: Option<Box<(TopicPartition, i64)>>,
    /// The number of retry topics that it has been through.
    pub(super) retries: usize,
    pub(super) failures: u32,
    /// Its key's hash, for as long as later records of that key must wait for it.
    pub(super) key: Option<u64>,
    pub(super) next_of_key: Option<u64>,
    pub(super) effects: Option<Arc<Effects>>,
}

impl Job {
    pub(super) fn source(&self) -> (&TopicPartition, i64) {
        let own = (self.input.topic_partition(), self.input.offset());
        self.retry_source.as_deref().map_or(own, |(name, offset)| (name, *offset))
    }
}

/// A job's key is a hash already.
#[derive(Default)]
pub(super) struct KeyHash(u64);

impl Hasher for KeyHash {
    fn write(&mut self, bytes: &[u8]) {
        self.0 ^= bytes.first_chunk().map_or(0, |hash| u64::from_ne_bytes(*hash));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// In the order of their numbers, which have gaps only without transactions.
#[derive(Default)]
pub(super) struct Jobs(pub(super) VecDeque<Job>);

impl Jobs {
    /// Of the first job from this number on.
    pub(super) fn index(&self, number: u64) -> usize {
        let guess = self.0.front().map_or(0, |first| number.saturating_sub(first.number)) as usize;
        match self.0.get(guess) {
            Some(job) if job.number == number => guess,
            _ => self.0.partition_point(|job| job.number < number),
        }
    }

    pub(super) fn get(&self, number: u64) -> Option<&Job> {
        self.0.back().filter(|last| number <= last.number)?;
        self.0.get(self.index(number)).filter(|job| job.number == number)
    }

    pub(super) fn get_mut(&mut self, number: u64) -> Option<&mut Job> {
        let index = self.index(number);
        self.0.get_mut(index).filter(|job| job.number == number)
    }

    pub(super) fn remove(&mut self, number: u64) -> Option<Job> {
        self.get(number)?;
        self.0.remove(self.index(number))
    }
}
