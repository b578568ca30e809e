//! From the partitions that a member owns to its target assignment, one step at a time.

use super::messages::PartitionSet;
use crate::record::TopicPartition;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::consumer) enum RebalanceStep {
    Assign(Vec<TopicPartition>),
    /// They are still ours until the step is done.
    Revoke(Vec<TopicPartition>),
    /// They are gone already, and only the application has yet to hear.
    Lose(Vec<TopicPartition>),
}

#[derive(Debug, Default)]
pub(super) struct Reconciliation {
    owned: PartitionSet,
    target: PartitionSet,
    lost: PartitionSet,
    just_lost: bool,
    underway: Option<RebalanceStep>,
}

impl Reconciliation {
    pub(super) fn owned(&self) -> &PartitionSet {
        &self.owned
    }

    pub(super) fn set_target(&mut self, target: PartitionSet) {
        self.target = target;
    }

    /// The group may already have given our partitions to others.
    pub(super) fn lose_all(&mut self) {
        self.just_lost |= !self.owned.is_empty();
        self.lost.append(&mut self.owned);
        self.target.clear();
    }

    pub(super) fn poll_loss(&mut self) -> bool {
        std::mem::take(&mut self.just_lost)
    }

    pub(super) fn is_reconciled(&self) -> bool {
        self.underway.is_none() && self.lost.is_empty() && self.owned == self.target
    }

    pub(super) fn owns_or_will_own(&self) -> bool {
        !self.owned.is_empty() || !self.target.is_empty()
    }

    pub(super) fn must_revoke(&self) -> bool {
        !self.owned.is_subset(&self.target)
    }

    /// Revoking comes before assigning.
    pub(super) fn poll_step(&mut self) -> Option<RebalanceStep> {
        if self.underway.is_some() || self.is_reconciled() {
            return None;
        }
        let revoked: Vec<_> = self.owned.difference(&self.target).cloned().collect();
        let step = if !self.lost.is_empty() {
            RebalanceStep::Lose(std::mem::take(&mut self.lost).into_iter().collect())
        } else if !revoked.is_empty() {
            RebalanceStep::Revoke(revoked)
        } else {
            let added = self.target.difference(&self.owned).cloned().collect();
            self.owned = self.target.clone();
            RebalanceStep::Assign(added)
        };
        self.underway = Some(step.clone());
        Some(step)
    }

    pub(super) fn handle_step_done(&mut self) {
        if let Some(RebalanceStep::Revoke(partitions)) = self.underway.take() {
            for partition in &partitions {
                self.owned.remove(partition);
            }
        }
    }
}
