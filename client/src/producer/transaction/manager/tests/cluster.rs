//! A model of the coordinator and the leaders, as one transactional id sees them.

use std::collections::BTreeSet;

use super::super::{TransactionProtocol, TransactionRequest};
use crate::error::{ErrorCode, Result};
use crate::producer::delivery::Ack;
use crate::producer::model::{Partition, Records, refuse};
use crate::wire::batch::{Identity, Stamp};

/// The group's offsets take part in a transaction like one more partition.
pub(super) const GROUP: usize = 2;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Empty,
    Ongoing,
    Ended {
        commit: bool,
    },
}

#[derive(Default)]
pub(super) struct Cluster {
    epoch: i16,
    /// The epoch before an InitProducerId, by which its resend is recognised.
    previous_epoch: Option<i16>,
    state: State,
    joined: BTreeSet<usize>,
    partitions: [Partition; GROUP],
    pending: [Vec<u32>; GROUP + 1],
    /// What each commit has made visible, by partition.
    pub(super) commits: Vec<[Vec<u32>; GROUP + 1]>,
    /// Whether the epoch has moved in a way that the producer could not follow.
    pub(super) has_fenced: bool,
}

impl Cluster {
    pub(super) fn is_ongoing(&self) -> bool {
        self.state == State::Ongoing
    }

    /// As after a timeout, or for a successor.
    pub(super) fn fence(&mut self) {
        self.end(false);
        (self.epoch, self.previous_epoch, self.has_fenced) = (self.epoch + 1, None, true);
    }

    pub(super) fn produce(
        &mut self,
        protocol: TransactionProtocol,
        index: usize,
        stamp: Stamp,
        records: Records,
    ) -> Result<Ack> {
        self.admit(protocol, index, stamp.identity.epoch)?;
        let partition = &mut self.partitions[index];
        let before = partition.log.len();
        let ack = partition.append(stamp, records);
        self.pending[index].extend(&partition.log[before..]);
        ack
    }

    /// Gives the identity in the reply, if any.
    pub(super) fn coordinate(
        &mut self,
        protocol: TransactionProtocol,
        epoch: Option<i16>,
        request: &TransactionRequest,
    ) -> Result<Option<Identity>> {
        let is_current = epoch == Some(self.epoch);
        match request {
            TransactionRequest::Init => self.init(epoch)?,
            TransactionRequest::End { commit } => {
                self.handle_end(protocol, epoch.unwrap(), *commit)?
            }
            TransactionRequest::CommitOffsets(_, offsets) => {
                self.admit(protocol, GROUP, epoch.unwrap())?;
                self.pending[GROUP] = offsets.values().map(|to| to.offset() as u32).collect();
            }
            _ if !is_current => return refuse(ErrorCode::PRODUCER_FENCED),
            TransactionRequest::AddGroup(_) => self.join(GROUP),
            TransactionRequest::AddPartitions(names) => {
                names.iter().for_each(|name| self.join(name.partition() as usize));
            }
        }
        let tells = matches!(
            (request, protocol),
            (TransactionRequest::Init, _)
                | (TransactionRequest::End { .. }, TransactionProtocol::V2)
        );
        Ok(tells.then_some(Identity { producer_id: 0, epoch: self.epoch }))
    }

    fn init(&mut self, epoch: Option<i16>) -> Result<()> {
        if self.is_ongoing() {
            self.fence();
            return refuse(ErrorCode::CONCURRENT_TRANSACTIONS);
        }
        if epoch.is_none_or(|epoch| epoch == self.epoch) {
            (self.epoch, self.previous_epoch, self.state) = (self.epoch + 1, epoch, State::Empty);
            self.has_fenced |= epoch.is_none();
        } else if epoch != self.previous_epoch {
            return refuse(ErrorCode::PRODUCER_FENCED);
        }
        Ok(())
    }

    fn handle_end(
        &mut self,
        protocol: TransactionProtocol,
        epoch: i16,
        commit: bool,
    ) -> Result<()> {
        let bumps = i16::from(protocol == TransactionProtocol::V2);
        match self.state {
            State::Ended { commit: decided } if epoch + bumps == self.epoch => {
                return if decided == commit {
                    Ok(())
                } else {
                    refuse(ErrorCode::INVALID_TXN_STATE)
                };
            }
            _ if epoch != self.epoch => return refuse(ErrorCode::PRODUCER_FENCED),
            State::Ongoing => {}
            _ if protocol == TransactionProtocol::V2 && !commit => {}
            _ => return refuse(ErrorCode::INVALID_TXN_STATE),
        }
        self.end(commit);
        if protocol == TransactionProtocol::V2 {
            (self.epoch, self.previous_epoch) = (self.epoch + 1, None);
        }
        Ok(())
    }

    fn admit(&mut self, protocol: TransactionProtocol, index: usize, epoch: i16) -> Result<()> {
        if epoch != self.epoch {
            return refuse(ErrorCode::INVALID_PRODUCER_EPOCH);
        }
        if protocol == TransactionProtocol::V2 {
            self.join(index);
        }
        if self.joined.contains(&index) { Ok(()) } else { refuse(ErrorCode::INVALID_TXN_STATE) }
    }

    fn join(&mut self, index: usize) {
        self.state = State::Ongoing;
        self.joined.insert(index);
    }

    fn end(&mut self, commit: bool) {
        let pending = std::mem::take(&mut self.pending);
        self.commits.extend(commit.then_some(pending));
        self.joined.clear();
        self.state = State::Ended { commit };
    }
}
