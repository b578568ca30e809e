//! Fetch sessions (KIP-227): the broker remembers what was asked for, so a request need only say
//! what has changed, and a reply leaves out the partitions with no news.

use std::collections::BTreeMap;

use crate::cluster::TopicId;
use crate::consumer::partition::FetchPosition;
use crate::record::TopicPartition;

/// What is asked of one partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct PartitionFetch {
    pub(super) topic_id: TopicId,
    pub(super) leader_epoch: i32,
    pub(super) from: FetchPosition,
}

/// The part of a request that the session does not know yet.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct SessionDelta {
    pub(super) session_id: i32,
    /// 0 asks for everything anew, and ends the session that the id names.
    pub(super) session_epoch: i32,
    pub(super) changed: Vec<(TopicPartition, PartitionFetch)>,
    pub(super) forgotten: Vec<(TopicPartition, PartitionFetch)>,
}

impl SessionDelta {
    pub(super) fn without_session(changed: Vec<(TopicPartition, PartitionFetch)>) -> Self {
        Self { session_id: 0, session_epoch: -1, changed, forgotten: Vec::new() }
    }
}

#[derive(Debug, Default)]
pub(super) struct FetchSession {
    id: i32,
    epoch: i32,
    known: BTreeMap<TopicPartition, PartitionFetch>,
    /// Set while a request is out whose reply can no longer keep the session going.
    restarting: bool,
}

impl FetchSession {
    pub(super) fn poll_delta(
        &mut self,
        wants: Vec<(TopicPartition, PartitionFetch)>,
    ) -> SessionDelta {
        if std::mem::take(&mut self.restarting) || self.epoch == 0 {
            (self.epoch, self.known) = (0, BTreeMap::new());
        }
        let mut before = std::mem::replace(&mut self.known, wants.iter().cloned().collect());
        let changed =
            wants.into_iter().filter(|(name, want)| before.remove(name) != Some(*want)).collect();
        SessionDelta {
            session_id: self.id,
            session_epoch: self.epoch,
            changed,
            forgotten: before.into_iter().collect(),
        }
    }

    /// An id of 0 means that the broker keeps no session, so every fetch is a full one.
    pub(super) fn handle_reply(&mut self, id: i32) {
        self.id = id;
        self.epoch = if id == 0 { 0 } else { self.epoch.checked_add(1).unwrap_or(1) };
    }

    /// Makes the next fetch a full one, which gets news of every partition.
    pub(super) fn restart(&mut self) {
        self.restarting = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wants(offsets: &[(i32, i64)]) -> Vec<(TopicPartition, PartitionFetch)> {
        let want = |offset| PartitionFetch {
            topic_id: 1,
            leader_epoch: 0,
            from: FetchPosition { offset, epoch: None },
        };
        offsets.iter().map(|&(partition, offset)| (("t", partition).into(), want(offset))).collect()
    }

    #[test]
    fn only_changes_are_sent_within_a_session() {
        let mut session = FetchSession::default();
        session.poll_delta(wants(&[(0, 0), (1, 0), (2, 0)]));
        session.handle_reply(7);
        let expected = SessionDelta {
            session_id: 7,
            session_epoch: 1,
            changed: wants(&[(0, 5)]),
            forgotten: wants(&[(2, 0)]),
        };
        assert_eq!(session.poll_delta(wants(&[(0, 5), (1, 0)])), expected);
    }

    #[test]
    fn everything_is_sent_without_a_session_and_after_a_restart() {
        for id in [0, 7] {
            let mut session = FetchSession::default();
            session.poll_delta(wants(&[(0, 0), (1, 0)]));
            if id != 0 {
                session.restart();
            }
            session.handle_reply(id);
            let expected = SessionDelta {
                session_id: id,
                session_epoch: 0,
                changed: wants(&[(0, 0)]),
                forgotten: vec![],
            };
            assert_eq!(session.poll_delta(wants(&[(0, 0)])), expected);
        }
    }
}
