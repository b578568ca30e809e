//! Sending the commits that the application, the interval and a revoke ask for.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::commits::{Commits, Mergeable};
use crate::cluster::Lane;
use crate::consumer::handle::not_owned;
use crate::consumer::lease::Lease;
use crate::consumer::shared::Shared;
use crate::consumer::unacked::Round;
use crate::error::{Error, ErrorKind, Result};
use crate::record::Offsets;
use crate::task::{Underway, earliest};

pub(in crate::consumer) enum Content {
    /// Read at each attempt, so a retry carries the newest offsets.
    Acknowledged,
    /// With the leases that were held for them when they were asked for.
    Chosen(Offsets, Vec<Arc<Lease>>),
    /// Commits nothing, but is answered only after all commits before it.
    Barrier,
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

pub(super) struct Committer {
    shared: Arc<Shared>,
    lane: Lane,
    is_member: bool,
    commits: Commits<Commit>,
    underway: Underway<(Settles, Result<()>)>,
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
                    let lane = self.lane.clone();
                    self.underway.start(async move {
                        (settles, lane.commit_offsets(&member, &offsets).await)
                    });
                }
                (result, _) => self.commits.handle_reply(now, result.map(drop), false),
            }
        }
        while let Some((commit, result)) = self.commits.poll_finished() {
            self.finish(now, commit, result);
        }
        earliest([self.commits.wake_at(now), self.next_automatic])
    }

    /// Takes in the next reply. Tells whether it suggests that the membership has changed.
    pub(super) async fn next_reply(&mut self) -> bool {
        let (settles, reply) = self.underway.next().await;
        for (lease, round, offset) in settles.into_iter().filter(|_| reply.is_ok()) {
            let mut progress = lease.progress();
            // After a seek the stored offset says nothing about the new position.
            if progress.continues(round) {
                progress.handle_commit(offset);
            }
        }
        // A heartbeat will bring either the new generation or the loss of the partitions.
        let is_outdated = self.is_member
            && reply.as_ref().is_err_and(|error| error.kind() == ErrorKind::Rebalanced);
        let may_retry = is_outdated || reply.as_ref().is_err_and(Error::is_transient);
        if let (true, Err(error)) = (may_retry, &reply) {
            self.shared.cluster.note_retry(error);
        }
        self.commits.handle_reply(Instant::now(), reply, may_retry);
        is_outdated
    }

    fn finish(&self, now: Instant, commit: Commit, result: Result<()>) {
        let result = result.map_err(|error| error.context("offsets were not committed"));
        let mut unseen = commit.abandoned;
        for waiter in commit.waiters {
            unseen |= waiter.send(result.clone()).is_err();
        }
        match (result, commit.content) {
            (_, Content::Barrier) => {}
            (Ok(()), _) => self.shared.signals.meters.commit_latency.record(now - commit.since),
            (Err(error), _) if unseen => self.shared.keep_unreported(error),
            // What an automatic commit misses is tried again by the next one, and by the last.
            (Err(error), _) => tracing::warn!(%error, "a commit failed"),
        }
    }
}

fn read(shared: &Shared, content: &Content, is_member: bool) -> Result<(Offsets, Settles)> {
    let (mut offsets, mut settles) = (Offsets::new(), Settles::new());
    match content {
        Content::Barrier => return Ok((offsets, settles)),
        Content::Acknowledged => {
            for lease in shared.leases().iter() {
                let progress = lease.progress();
                if let Some(offset) = progress.acknowledged() {
                    settles.push((lease.clone(), progress.round, offset.offset));
                    offsets.insert(lease.name.clone(), offset);
                }
            }
        }
        Content::Chosen(chosen, leases) => {
            for (name, offset) in chosen {
                let Some(lease) =
                    leases.iter().find(|lease| lease.name == *name && !lease.is_gone())
                else {
                    if is_member {
                        return Err(not_owned(name));
                    }
                    continue;
                };
                // The choice stands until more is acknowledged, even if it is the lower offset.
                let progress = lease.progress();
                let acknowledged =
                    progress.acknowledged().map_or(0, |acknowledged| acknowledged.offset);
                settles.push((lease.clone(), progress.round, offset.offset.max(acknowledged)));
            }
            offsets = chosen.clone();
        }
    }
    shared.group().map(|_| (offsets, settles))
}
