//! Sending the commits that the application, the intervals and a revoke ask for.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::checkpoint::Checkpoint;
use super::renewal::RenewalTimer;
use super::retry_queue::{Mergeable, RetryQueue};
use crate::cluster::Lane;
use crate::consumer::partition::Lease;
use crate::consumer::state::ConsumerState;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::task::{Underway, earliest};

/// The way to whoever waits for an outcome.
pub(crate) type CommitReply = oneshot::Sender<Result<()>>;

/// It is read at each attempt, so a retry carries the newest offsets, and none of a lost partition.
#[derive(Clone)]
pub(crate) enum CommitScope {
    Acknowledged,
    /// What is acknowledged of these. With none it only waits for the commits before it.
    Revoked(Vec<Arc<Lease>>),
    Chosen(Checkpoint),
    Renewal,
}

struct Commit {
    scope: CommitScope,
    since: Instant,
    waiters: Vec<CommitReply>,
    /// Whether the application asked for it, and then stopped waiting.
    abandoned: bool,
}

impl Mergeable for Commit {
    fn absorb(&mut self, mut later: Self) -> Option<Self> {
        let (CommitScope::Acknowledged, CommitScope::Acknowledged) = (&self.scope, &later.scope)
        else {
            return Some(later);
        };
        self.abandoned |= self.waiters.extract_if(.., |waiter| waiter.is_closed()).count() > 0;
        self.waiters.append(&mut later.waiters);
        None
    }
}

pub(in crate::consumer) struct Committer {
    consumer: Arc<ConsumerState>,
    lane: Lane,
    is_member: bool,
    queue: RetryQueue<Commit>,
    /// The attempt, with its commit's scope and start.
    underway: Underway<(CommitScope, Instant, Result<bool>)>,
    next_automatic: Option<Instant>,
    renewal: RenewalTimer,
    /// An application that has asked for no commit may only be looking, or may commit in transactions
    /// of its own, which a renewal could undo.
    renews: bool,
}

impl Committer {
    pub(in crate::consumer) fn new(
        now: Instant,
        consumer: Arc<ConsumerState>,
        is_member: bool,
    ) -> Self {
        let (config, client) = (&consumer.config, consumer.cluster.config());
        let has_group = config.group.is_some();
        Self {
            lane: consumer.cluster.lane(),
            is_member,
            queue: RetryQueue::new(client.operation_timeout, client.backoff),
            underway: Underway::default(),
            next_automatic: (has_group && config.auto_commit)
                .then(|| now + config.auto_commit_interval),
            renewal: RenewalTimer::new(now),
            renews: has_group && config.commits_unasked(),
            consumer,
        }
    }

    pub(in crate::consumer) fn push(&mut self, scope: CommitScope, waiter: Option<CommitReply>) {
        let scope = match scope {
            CommitScope::Renewal if !self.renews => CommitScope::Revoked(Vec::new()),
            scope => scope,
        };
        let is_asked = matches!(scope, CommitScope::Acknowledged | CommitScope::Chosen(_));
        let config = &self.consumer.config;
        self.renews |= is_asked && config.group.is_some() && !config.transactional;
        let (since, waiters) = (Instant::now(), Vec::from_iter(waiter));
        self.queue.handle_commit(since, Commit { scope, since, waiters, abandoned: false });
    }

    /// A member's last commits come with the revoke of its partitions instead.
    pub(in crate::consumer) fn close(&mut self) {
        let config = &self.consumer.config;
        self.next_automatic = None;
        if !self.is_member && config.group.is_some() {
            if config.commits_unasked() {
                // Nobody waits for it, so a failure is kept for the closer to find.
                self.push(CommitScope::Acknowledged, Some(oneshot::channel().0));
            }
            self.push(CommitScope::Renewal, None);
        }
    }

    pub(in crate::consumer) fn cancel(&mut self, reason: &Error) {
        self.queue.cancel(reason);
    }

    pub(in crate::consumer) fn is_idle(&self) -> bool {
        self.queue.is_idle()
    }

    /// Starts what is due, and says when to look again.
    pub(in crate::consumer) fn advance(&mut self, now: Instant) -> Option<Instant> {
        if self.next_automatic.is_some_and(|due| due <= now) {
            self.next_automatic = Some(now + self.consumer.config.auto_commit_interval);
            self.push(CommitScope::Acknowledged, None);
        }
        if self.renews && self.renewal.due() <= now {
            self.renewal.handle_started(now);
            self.push(CommitScope::Renewal, None);
        }
        let is_retry = self.queue.is_retrying();
        if let Some(commit) = self.queue.poll_send(now) {
            let (consumer, lane, is_member) =
                (self.consumer.clone(), self.lane.clone(), self.is_member);
            let (scope, since) = (commit.scope.clone(), commit.since);
            self.underway.start(async move {
                let result = attempt(&consumer, &lane, is_member, &scope, is_retry).await;
                (scope, since, result)
            });
        }
        while let Some((commit, result)) = self.queue.poll_finished() {
            self.finish(commit, result);
        }
        let next_renewal = self.renews.then_some(self.renewal.due());
        earliest([self.queue.wake_at(now), self.next_automatic, next_renewal])
    }

    /// Takes in the next reply. Tells whether it suggests that the generation has changed.
    pub(in crate::consumer) async fn next_reply(&mut self) -> bool {
        let (scope, since, result) = self.underway.next().await;
        let (now, cluster) = (Instant::now(), &self.consumer.cluster);
        let Err(mut error) = result else {
            if result.is_ok_and(|was_sent| was_sent) {
                self.consumer.signals.meters.commit_latency.record(now - since);
            }
            self.queue.handle_reply(now, Ok(()), false);
            return false;
        };
        // A heartbeat will bring either the new generation or the loss of the partitions.
        let is_stale =
            self.is_member && error.kind() == ErrorKind::Rebalanced && error.code().is_some();
        let may_retry = match (&scope, error.kind()) {
            // Other commits must not wait for this.
            (CommitScope::Renewal, _) => {
                self.renewal.handle_failed(now);
                false
            }
            // The other topics' offsets can go without this one's.
            (CommitScope::Acknowledged | CommitScope::Revoked(_), ErrorKind::TopicRecreated) => {
                self.consumer.follow_topic_ids(&self.consumer.leases());
                self.consumer.signals.wake_all();
                true
            }
            // The rebalance that a deleted topic causes must not wait long for that topic's commit.
            (_, ErrorKind::UnknownTopic)
                if now >= since + cluster.config().unknown_topic_timeout =>
            {
                false
            }
            _ => is_stale || error.is_transient(),
        };
        if may_retry {
            cluster.note_retry(&error);
        }
        if !self.is_member && error.is(ErrorCode::UNKNOWN_MEMBER_ID) {
            error = error.hint("the group has members, and only they can commit");
        }
        self.queue.handle_reply(now, Err(error), may_retry);
        is_stale
    }

    fn finish(&self, commit: Commit, result: Result<()>) {
        let mut result = result.map_err(|error| match error.maybe_written() {
            true => error.context("it is unknown whether the offsets were committed"),
            false => error.context("offsets were not committed"),
        });
        if let (CommitScope::Renewal, Err(error)) = (&commit.scope, &result) {
            tracing::warn!(%error, "unchanged offsets could not be renewed");
            result = Ok(());
        }
        let mut unseen = commit.abandoned;
        for waiter in commit.waiters {
            unseen |= waiter.send(result.clone()).is_err();
        }
        match result {
            Ok(()) => {}
            Err(error) if unseen => self.consumer.keep_unreported(error),
            // What an automatic commit misses is tried again by the next one, and by the last.
            Err(error) => tracing::warn!(%error, "a commit failed"),
        }
    }
}

/// Tells whether there was anything to send.
async fn attempt(
    consumer: &ConsumerState,
    lane: &Lane,
    is_member: bool,
    scope: &CommitScope,
    is_retry: bool,
) -> Result<bool> {
    consumer.group()?;
    // The identity is read before the leases, so that it is one under which they were held.
    let member = consumer.status().member.clone();
    let checkpoint = match scope {
        CommitScope::Acknowledged => Checkpoint::of_acknowledged(&consumer.leases()),
        CommitScope::Revoked(leases) => Checkpoint::of_acknowledged(leases),
        CommitScope::Chosen(chosen) if is_member => {
            chosen.require_ownership().map(|()| chosen.clone())?
        }
        CommitScope::Chosen(chosen) => chosen.clone(),
        CommitScope::Renewal => Checkpoint::of_renewal(consumer).await?,
    };
    let Some(member) = member.filter(|_| !checkpoint.offsets.is_empty()) else { return Ok(false) };
    lane.commit_offsets(&member, &checkpoint.offsets, is_retry).await?;
    checkpoint.confirm(consumer);
    Ok(true)
}
