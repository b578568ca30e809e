//! Being a member of a group: which partitions the consumer should own, and what to tell the
//! coordinator.
//!
//! [`Membership`] is a state machine with no I/O. Its task sends each request through a
//! [`CoordinatorClient`], carries out each [`RebalanceStep`], and hands the outcomes back in.
//!
//! | File | Holds |
//! |---|---|
//! | `classic`, `kip848` | the rules of the two protocols, each of which sets a target assignment |
//! | `member` | what both keep: the identity, the session and the time of the next heartbeat |
//! | `reconciliation` | the steps from the partitions that are owned to the target assignment |
//! | `subscription` | the topics that the member wants |
//! | `messages` | the requests and replies, as the rules see them |
//! | `coordinator` | the same on the wire |
//! | `assignor` | how the leader of a classic group assigns |

mod assignor;
mod classic;
mod coordinator;
mod kip848;
mod member;
mod messages;
mod reconciliation;
#[cfg(test)]
mod simulation;
mod subscription;

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::Instant;

pub(in crate::consumer) use coordinator::CoordinatorClient;
pub(in crate::consumer) use member::Intent;
pub(in crate::consumer) use messages::{GroupReply, GroupRequest};
pub(in crate::consumer) use reconciliation::RebalanceStep;
pub(in crate::consumer) use subscription::{MetadataSnapshot, Subscription};

use crate::config::{Backoff, ConsumerConfig, GroupProtocol};
use crate::error::Result;
use crate::record::GroupIdentity;
use crate::task::earliest;
use classic::Classic;
use kip848::Kip848;
use member::Member;

pub(in crate::consumer) struct Membership {
    subscription: Subscription,
    member: Member,
    rules: GroupRules,
}

enum GroupRules {
    Classic(Classic),
    Kip848(Kip848),
}

impl Membership {
    /// `matching` are the subscription's topics that exist. Under KIP-848 a member names itself, and
    /// `random` becomes its id.
    pub(in crate::consumer) fn new(
        now: Instant,
        random: u128,
        config: &ConsumerConfig,
        backoff: Backoff,
        subscription: Subscription,
        matching: BTreeSet<Arc<str>>,
    ) -> Self {
        let mut member = Member::new(now, config, backoff, subscription.resolve(matching));
        let rules = match config.group_protocol {
            GroupProtocol::Classic => GroupRules::Classic(Classic::new(config)),
            GroupProtocol::Consumer => {
                member.identity.member_id = uuid::Uuid::from_u128(random).to_string();
                GroupRules::Kip848(Kip848::new(config))
            }
        };
        Self { subscription, member, rules }
    }

    /// Gives the intent that it had before.
    pub(in crate::consumer) fn handle_intent(&mut self, intent: Intent) -> Intent {
        std::mem::replace(&mut self.member.intent, intent)
    }

    /// The consumer can no longer answer for its partitions, so they are lost and not revoked.
    pub(in crate::consumer) fn handle_loss(&mut self) {
        self.member.partitions.lose_all();
    }

    /// The step from [`poll_step`](Self::poll_step) is over, whether or not it went well.
    pub(in crate::consumer) fn handle_step_done(&mut self) {
        self.member.partitions.handle_step_done();
    }

    /// A commit was refused for its generation. The next heartbeat will tell why, so it goes at once.
    pub(in crate::consumer) fn handle_stale_commit(&mut self, now: Instant) {
        self.member.hasten_heartbeat(now);
    }

    pub(in crate::consumer) fn handle_metadata(&mut self, metadata: &MetadataSnapshot) {
        self.subscription.update(&mut self.member.topics, metadata);
        match &mut self.rules {
            GroupRules::Classic(classic) => classic.handle_metadata(metadata),
            GroupRules::Kip848(kip848) => kip848.handle_metadata(metadata),
        }
    }

    /// A transient error has been dealt with, and is only for the record. Any other ends the consumer.
    pub(in crate::consumer) fn handle_reply(
        &mut self,
        now: Instant,
        sent: Instant,
        reply: GroupReply,
    ) -> Result<()> {
        match &mut self.rules {
            GroupRules::Classic(classic) => {
                classic.handle_reply(&mut self.member, now, sent, reply)
            }
            GroupRules::Kip848(kip848) => kip848.handle_reply(&mut self.member, now, sent, reply),
        }
    }

    /// Acts on the time and on all that was handed in, so it is polled first, until it gives nothing.
    pub(in crate::consumer) fn poll_request(&mut self, now: Instant) -> Option<GroupRequest> {
        match &mut self.rules {
            GroupRules::Classic(classic) => classic.poll_request(&mut self.member, now),
            GroupRules::Kip848(kip848) => kip848.poll_request(&mut self.member, now),
        }
    }

    /// Whether the partitions have just been lost. Delivery must stop at once, whatever step is under
    /// way. A later step tells the application.
    pub(in crate::consumer) fn poll_loss(&mut self) -> bool {
        self.member.partitions.poll_loss()
    }

    /// The next step of a rebalance, once the last is done.
    pub(in crate::consumer) fn poll_step(&mut self) -> Option<RebalanceStep> {
        self.member.partitions.poll_step()
    }

    pub(in crate::consumer) fn wake_at(&self, now: Instant) -> Option<Instant> {
        let next_request = match &self.rules {
            GroupRules::Classic(classic) => classic.wake_at(&self.member, now),
            GroupRules::Kip848(kip848) => kip848.wake_at(&self.member, now),
        };
        earliest([next_request, self.member.session_ends()])
    }

    /// What commits go out under, while the member has a generation.
    pub(in crate::consumer) fn identity(&self) -> Option<&GroupIdentity> {
        Some(&self.member.identity).filter(|identity| identity.generation >= 0)
    }

    /// The topics whose metadata it needs, or `None` for all. A leader watches those of the others too.
    pub(in crate::consumer) fn watched_topics(&self) -> Option<Vec<Arc<str>>> {
        let mut names: BTreeSet<_> = self.subscription.names()?.iter().collect();
        if let GroupRules::Classic(classic) = &self.rules {
            names.extend(classic.partition_counts().keys());
        }
        Some(names.into_iter().cloned().collect())
    }

    /// Whether it needs metadata sooner than usual.
    pub(in crate::consumer) fn lacks_metadata(&self) -> bool {
        match &self.rules {
            GroupRules::Classic(classic) => classic.partition_counts().values().any(|n| *n == 0),
            GroupRules::Kip848(kip848) => kip848.lacks_metadata(),
        }
    }

    /// Whether it owns its whole assignment, means to stay, and knows of no rebalance.
    pub(in crate::consumer) fn is_stable(&self) -> bool {
        let has_assignment = match &self.rules {
            GroupRules::Classic(classic) => classic.is_stable(),
            GroupRules::Kip848(kip848) => kip848.is_stable(&self.member),
        };
        has_assignment
            && self.member.partitions.is_reconciled()
            && self.member.intent == Intent::Stay
    }

    /// Whether it owns nothing, and has nothing more to tell the coordinator.
    pub(in crate::consumer) fn has_left(&self) -> bool {
        let is_out = match &self.rules {
            GroupRules::Classic(classic) => classic.has_left(&self.member),
            GroupRules::Kip848(kip848) => kip848.has_left(),
        };
        is_out && self.member.partitions.is_reconciled()
    }
}
