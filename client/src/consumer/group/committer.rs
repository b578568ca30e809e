//! Sending the commits that the application, the interval and a revoke ask for.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::commits::{Commits, Mergeable};
use crate::cluster::Lane;
use crate::consumer::handle::not_owned;
use crate::consumer::lease::Lease;
use crate::consumer::progress::Moves;
use crate::consumer::shared::Shared;
use crate::consumer::unacked::Round;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::record::Offsets;
use crate::task::{Underway, earliest};

pub(in crate::consumer) enum Content {
    /// Read at each attempt, so a retry carries the newest offsets.
    Acknowledged,
    /// With the leases that were held for them, and how far each had got, when they were asked for.
    Chosen(Offsets, Vec<(Arc<Lease>, Moves)>),
    /// What is acknowledged of these. With none it only waits for the commits before it.
    Released(Vec<Arc<Lease>>),
}

struct Commit {
    content: Content,
    since: Instant,
    waiters: Vec<oneshot::Sender<Result<()>>>,
    /// Whether the application asked for it, and then stopped waiting.
    abandoned: bool,
}

impl Mergeable for Commit {
    fn absorb(&mut self, mut later: Self) -> Option<Self> {
        if !matches!(
            (&self.content, &later.content),
            (Content::Acknowledged, Content::Acknowledged)
        ) {
            return Some(later);
        }
        self.abandoned |= self.waiters.extract_if(.., |waiter| waiter.is_closed()).count() > 0;
        self.waiters.append(&mut later.waiters);
        None
    }
}

/// A lease, its round when the offset was read, and up to where a success settles it.
type Settles = Vec<(Arc<Lease>, Round, i64)>;

struct Attempt {
    since: Instant,
    settles: Settles,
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

    pub(super) fn push(
        &mut self,
        now: Instant,
        content: Content,
        waiter: Option<oneshot::Sender<Result<()>>>,
    ) {
        self.commits.push(
            now,
            Commit { content, since: now, waiters: Vec::from_iter(waiter), abandoned: false },
        );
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
            match (read(&self.shared, &commit.content, self.is_member), member) {
                (Ok((offsets, settles)), Some(member)) if !offsets.is_empty() => {
                    let (lane, since) = (self.lane.clone(), commit.since);
                    self.underway.start(async move {
                        Attempt {
                            since,
                            settles,
                            reply: lane.commit_offsets(&member, &offsets).await,
                        }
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
        let Attempt { since, settles, reply } = self.underway.next().await;
        let (now, cluster) = (Instant::now(), &self.shared.cluster);
        let Err(error) = reply else {
            settle(settles);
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
        let is_shut_out = !self.is_member && error.is(ErrorCode::UNKNOWN_MEMBER_ID);
        let error = if is_shut_out {
            error.hint("the group has members, and only they can commit")
        } else {
            error
        };
        self.commits.handle_reply(now, Err(error), may_retry);
        is_outdated
    }

    fn finish(&self, commit: Commit, result: Result<()>) {
        let result = result.map_err(|error| error.context("offsets were not committed"));
        if let (Ok(()), Content::Chosen(offsets, leases)) = (&result, &commit.content) {
            for (lease, moves) in leases {
                lease.progress().handle_choice(offsets[&lease.name].offset, *moves);
            }
        }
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

fn read(shared: &Shared, content: &Content, is_member: bool) -> Result<(Offsets, Settles)> {
    shared.group()?;
    match content {
        Content::Acknowledged => Ok(read_acknowledged(&shared.leases())),
        Content::Released(leases) => Ok(read_acknowledged(leases)),
        Content::Chosen(offsets, leases) => {
            let held: BTreeSet<_> = leases
                .iter()
                .filter(|(lease, _)| !lease.is_gone())
                .map(|(lease, _)| &lease.name)
                .collect();
            match offsets.keys().find(|name| is_member && !held.contains(name)) {
                Some(name) => Err(not_owned(name)),
                None => Ok((offsets.clone(), Settles::new())),
            }
        }
    }
}

fn read_acknowledged(leases: &[Arc<Lease>]) -> (Offsets, Settles) {
    let (mut offsets, mut settles) = (Offsets::new(), Settles::new());
    for lease in leases {
        let progress = lease.progress();
        if let Some(offset) = progress.acknowledged() {
            settles.push((lease.clone(), progress.round, offset.offset));
            offsets.insert(lease.name.clone(), offset);
        }
    }
    (offsets, settles)
}

fn settle(settles: Settles) {
    for (lease, round, offset) in settles {
        let mut progress = lease.progress();
        // After a seek the stored offset says nothing about the new position.
        if progress.continues(round) {
            progress.handle_commit(offset);
        }
    }
}
