//! From the partitions that a member has to those that it should have, one handover at a time.

use std::collections::BTreeSet;

use crate::record::TopicPartition;

pub(super) type PartitionSet = BTreeSet<TopicPartition>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Handover {
    Assign(Vec<TopicPartition>),
    /// They are still ours until the handover is done.
    Revoke(Vec<TopicPartition>),
    /// They are gone already, and only the application has yet to hear.
    Lose(Vec<TopicPartition>),
}

#[derive(Debug, Default)]
pub(super) struct Ownership {
    owned: PartitionSet,
    target: PartitionSet,
    lost: PartitionSet,
    just_lost: bool,
    underway: Option<Handover>,
}

impl Ownership {
    pub(super) fn owned(&self) -> &PartitionSet {
        &self.owned
    }

    pub(super) fn aim_at(&mut self, target: PartitionSet) {
        self.target = target;
    }

    /// The group may already have given our partitions to others.
    pub(super) fn lose_all(&mut self) {
        self.just_lost |= !self.owned.is_empty();
        self.lost.append(&mut self.owned);
        self.target.clear();
    }

    /// Whether delivery must stop at once, whatever handover is under way.
    pub(super) fn take_loss(&mut self) -> bool {
        std::mem::take(&mut self.just_lost)
    }

    pub(super) fn is_settled(&self) -> bool {
        self.underway.is_none() && self.lost.is_empty() && self.owned == self.target
    }

    /// Whether it has partitions, or is about to.
    pub(super) fn has_stake(&self) -> bool {
        !self.owned.is_empty() || !self.target.is_empty()
    }

    pub(super) fn has_surplus(&self) -> bool {
        !self.owned.is_subset(&self.target)
    }

    /// Giving up comes before taking on.
    pub(super) fn poll_handover(&mut self) -> Option<Handover> {
        if self.underway.is_some() || self.is_settled() {
            return None;
        }
        let surplus: Vec<_> = self.owned.difference(&self.target).cloned().collect();
        let handover = if !self.lost.is_empty() {
            Handover::Lose(std::mem::take(&mut self.lost).into_iter().collect())
        } else if !surplus.is_empty() {
            Handover::Revoke(surplus)
        } else {
            let missing = self.target.difference(&self.owned).cloned().collect();
            self.owned = self.target.clone();
            Handover::Assign(missing)
        };
        self.underway = Some(handover.clone());
        Some(handover)
    }

    pub(super) fn handle_done(&mut self) {
        if let Some(Handover::Revoke(partitions)) = self.underway.take() {
            for partition in &partitions {
                self.owned.remove(partition);
            }
        }
    }
}
