//! Sending the commits that the application, the interval and a revoke ask for.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::commits::{Commits, Mergeable};
use super::content::{Content, Draft};
use crate::cluster::Lane;
use crate::consumer::shared::Shared;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::task::{Underway, earliest};

/// Whoever waits for an outcome.
pub(in crate::consumer) type Waiter = oneshot::Sender<Result<()>>;

struct Commit {
    content: Content,
    since: Instant,
    waiters: Vec<Waiter>,
    /// Whether the application asked for it, and then stopped waiting.
    abandoned: bool,
}

impl Mergeable for Commit {
    fn absorb(&mut self, mut later: Self) -> Option<Self> {
        let (Content::Acknowledged, Content::Acknowledged) = (&self.content, &later.content) else {
            return Some(later);
        };
        self.abandoned |= self.waiters.extract_if(.., |waiter| waiter.is_closed()).count() > 0;
        self.waiters.append(&mut later.waiters);
        None
    }
}

struct Attempt {
    since: Instant,
    draft: Draft,
    reply: Result<()>,
}

pub(super) struct Committer {
    shared: Arc<Shared>,
    lane: Lane,
    is_member: bool,
    commits: Commits<Commit>,
    underway: Underway<Attempt>,
    next_automatic: Option<Instant>,
}

impl Committer {
    pub(super) fn new(now: Instant, shared: Arc<Shared>, is_member: bool) -> Self {
        let (config, client) = (&shared.config, shared.cluster.config());
        Self {
            lane: shared.cluster.lane(),
            is_member,
            commits: Commits::new(client.operation_timeout, client.backoff),
            underway: Underway::default(),
            next_automatic: (config.auto_commit && config.group.is_some())
                .then(|| now + config.auto_commit_interval),
            shared,
        }
    }

    pub(super) fn push(&mut self, now: Instant, content: Content, waiter: Option<Waiter>) {
        let waiters = Vec::from_iter(waiter);
        self.commits.push(now, Commit { content, since: now, waiters, abandoned: false });
    }

    /// A member's last commit comes with the revoke of its partitions instead.
    pub(super) fn close(&mut self, now: Instant) {
        let config = &self.shared.config;
        self.next_automatic = None;
        if !self.is_member && config.group.is_some() && config.commits_unasked() {
            // Nobody waits for it, so a failure is kept for the closer to find.
            self.push(now, Content::Acknowledged, Some(oneshot::channel().0));
        }
    }

    pub(super) fn cancel(&mut self, reason: &Error) {
        self.commits.cancel(reason);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.commits.is_idle()
    }

    pub(super) fn advance(&mut self, now: Instant) -> Option<Instant> {
        if self.next_automatic.is_some_and(|due| due <= now) {
            self.next_automatic = Some(now + self.shared.config.auto_commit_interval);
            self.push(now, Content::Acknowledged, None);
        }
        while let Some(commit) = self.commits.poll_send(now) {
            // The identity is read before the leases, so that it is one under which they were held.
            let member = self.shared.state().member.clone();
            match (commit.content.read(&self.shared, self.is_member), member) {
                (Ok(draft), Some(member)) if !draft.offsets.is_empty() => {
                    let (lane, since) = (self.lane.clone(), commit.since);
                    self.underway.start(async move {
                        let reply = lane.commit_offsets(&member, &draft.offsets).await;
                        Attempt { since, draft, reply }
                    });
                }
                (result, _) => self.commits.handle_reply(now, result.map(drop), false),
            }
        }
        while let Some((commit, result)) = self.commits.poll_finished() {
            self.finish(commit, result);
        }
        earliest([self.commits.wake_at(now), self.next_automatic])
    }

    /// Takes in the next reply. Tells whether it suggests that the membership has changed.
    pub(super) async fn next_reply(&mut self) -> bool {
        let Attempt { since, draft, reply } = self.underway.next().await;
        let (now, cluster) = (Instant::now(), &self.shared.cluster);
        let Err(mut error) = reply else {
            draft.confirm();
            self.shared.signals.meters.commit_latency.record(now - since);
            self.commits.handle_reply(now, Ok(()), false);
            return false;
        };
        // A heartbeat will bring either the new generation or the loss of the partitions.
        let is_outdated = self.is_member && error.kind() == ErrorKind::Rebalanced;
        // The rebalance that a deleted topic causes must not wait long for that topic's commit.
        let is_deleted = error.kind() == ErrorKind::UnknownTopic
            && now >= since + cluster.config().unknown_topic_timeout;
        let may_retry = is_outdated || (error.is_transient() && !is_deleted);
        if may_retry {
            cluster.note_retry(&error);
        }
        if !self.is_member && error.is(ErrorCode::UNKNOWN_MEMBER_ID) {
            error = error.hint("the group has members, and only they can commit");
        }
        self.commits.handle_reply(now, Err(error), may_retry);
        is_outdated
    }

    fn finish(&self, commit: Commit, result: Result<()>) {
        let result = result.map_err(|error| match error.maybe_written() {
            true => error.context("it is unknown whether the offsets were committed"),
            false => error.context("offsets were not committed"),
        });
        let mut unseen = commit.abandoned;
        for waiter in commit.waiters {
            unseen |= waiter.send(result.clone()).is_err();
        }
        match result {
            Ok(()) => {}
            Err(error) if unseen => self.shared.keep_unreported(error),
            // What an automatic commit misses is tried again by the next one, and by the last.
            Err(error) => tracing::warn!(%error, "a commit failed"),
        }
    }
}
