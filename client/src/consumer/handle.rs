//! Everything that can be done with a consumer except read from it.

use std::collections::BTreeMap;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::oneshot;
use tokio::time::timeout;

use super::Records;
use super::group::{Command, Commands, Content};
use super::lease::Lease;
use super::progress::Stage;
use super::shared::Shared;
use crate::error::{Error, ErrorKind, Result};
use crate::record::{
    CommittedOffset, GroupIdentity, Offset, Offsets, TopicPartition, validate_offsets,
};
use crate::task::{lock, until};

/// Commits, seeks, pauses and reports for a [`Consumer`](super::Consumer), which derefs to it. A
/// clone can go to another task, and does not keep the consumer running.
#[derive(Clone)]
pub struct ConsumerHandle {
    pub(super) shared: Arc<Shared>,
    pub(super) commands: Commands,
}

impl ConsumerHandle {
    /// The partitions that it owns now.
    pub fn assignment(&self) -> Vec<TopicPartition> {
        self.shared.leases().iter().map(|lease| lease.name.clone()).collect()
    }

    /// Who it is in its group now, for [`Transaction::add_offsets`](crate::Transaction::add_offsets).
    /// Take it when the records are read, not when they are committed: then the coordinator refuses
    /// the commit if their partition may have moved in between.
    pub fn group_identity(&self) -> Option<GroupIdentity> {
        self.shared.state().member.clone()
    }

    /// Acknowledges these records, commits all that is acknowledged, and waits for the group to have
    /// it. It fails with [`ErrorKind::Rebalanced`] if one of their partitions has moved on.
    ///
    /// Once polled, the commit carries on if the future is dropped.
    pub async fn commit(&self, records: &Records) -> Result<()> {
        self.request_after(|| _ = records.ack(), Content::Acknowledged).await?;
        let mut runs = records.runs().iter();
        let missed = runs.find(|run| {
            run.loan.lease.is_gone()
                && !run.loan.lease.progress().is_committed(run.records.last_offset())
        });
        missed.map_or(Ok(()), |run| Err(not_owned(&run.loan.lease.name)))
    }

    /// Commits what is acknowledged, and waits for the group to have it. If that succeeds but an
    /// earlier commit that nobody awaited has failed, it reports that one.
    ///
    /// Once polled, the commit carries on if the future is dropped.
    pub async fn commit_acknowledged(&self) -> Result<()> {
        self.commit_in_background().await
    }

    /// Starts a commit of what is acknowledged, and returns at once. Commits land in the order in
    /// which they were asked for. Awaiting the result is optional: a failure that nobody sees is
    /// reported by the next commit that is awaited, or by `close`.
    pub fn commit_in_background(&self) -> PendingCommit {
        self.request(Content::Acknowledged)
    }

    /// Commits exactly these offsets, each that of the next record to read. A member of a group can
    /// commit only for partitions that it owns. No other commit replaces the choice until the
    /// application acknowledges or seeks again.
    ///
    /// Once polled, the commit carries on if the future is dropped.
    pub async fn commit_offsets<P, O>(
        &self,
        offsets: impl IntoIterator<Item = (P, O)>,
    ) -> Result<()>
    where
        P: Into<TopicPartition>,
        O: Into<CommittedOffset>,
    {
        let offsets: Offsets =
            offsets.into_iter().map(|(name, offset)| (name.into(), offset.into())).collect();
        validate_offsets(&offsets)?;
        let leases = offsets.keys().filter_map(|name| self.shared.lease(name));
        let leases = leases.map(|lease| (lease.clone(), lease.progress().moves)).collect();
        self.request(Content::Chosen(offsets, leases)).await
    }

    pub(super) fn request(&self, content: Content) -> PendingCommit {
        self.request_after(|| {}, content)
    }

    /// A revoke that `prepare` lets go on gets in line behind this commit.
    fn request_after(&self, prepare: impl FnOnce(), content: Content) -> PendingCommit {
        let ((reply, replied), commands) = (oneshot::channel(), lock(&self.commands));
        prepare();
        let _ = commands.send(Command::Commit(content, reply));
        PendingCommit { replied, shared: self.shared.clone() }
    }

    /// Asks the group for its committed offset. Dropping the future has no effect.
    pub async fn committed(
        &self,
        partition: impl Into<TopicPartition>,
    ) -> Result<Option<CommittedOffset>> {
        let (group, names) = (self.shared.group()?, [partition.into()]);
        let fetch = || self.shared.lookups.fetch_committed(group, Some(&names), true);
        Ok(self.shared.cluster.retry(fetch).await?.remove(&names[0]))
    }

    /// The offset of the next record to be handed out, once that has been looked up. Dropping the
    /// future has no effect.
    pub async fn position(&self, partition: impl Into<TopicPartition>) -> Result<i64> {
        let (lease, limit) =
            (self.owned(&partition.into())?, self.shared.cluster.config().operation_timeout);
        let known = until(&self.shared.signals.changed, || {
            let progress = lease.progress();
            let gone = (progress.stage == Stage::Gone).then(|| not_owned(&lease.name));
            progress.position().map(Ok).or(gone.or_else(|| progress.fault.clone()).map(Err))
        });
        let known =
            timeout(limit, known).await.unwrap_or_else(|_| Err(Error::gave_up(limit, None)));
        known.map_err(|error| lease.name.blame(error))
    }

    /// How many offsets lie between the position and the end, as the latest fetch saw it. Partitions
    /// that have not been fetched yet are left out.
    pub fn lag(&self) -> BTreeMap<TopicPartition, u64> {
        self.shared
            .leases()
            .iter()
            .filter_map(|lease| Some((lease.name.clone(), lease.progress().lag()?)))
            .collect()
    }

    /// Moves the position. No record from before the seek is handed out after it, and those already
    /// handed out can no longer be acknowledged.
    pub fn seek(&self, partition: impl Into<TopicPartition>, offset: Offset) -> Result<()> {
        let lease = self.owned(&partition.into())?;
        offset.validate().map_err(|error| lease.name.blame(error))?;
        lease.progress().seek(offset);
        self.shared.signals.wake_all();
        Ok(())
    }

    /// Stops handing out a partition's records until it is resumed, also across rebalances.
    pub fn pause(&self, partition: impl Into<TopicPartition>) {
        self.set_paused(partition.into(), true);
    }

    /// Ends a pause.
    pub fn resume(&self, partition: impl Into<TopicPartition>) {
        self.set_paused(partition.into(), false);
    }

    fn set_paused(&self, name: TopicPartition, paused: bool) {
        let mut state = self.shared.state();
        state
            .leases
            .iter()
            .filter(|lease| lease.name == name)
            .for_each(|lease| lease.progress().paused = paused);
        if paused {
            state.paused.insert(name);
        } else {
            state.paused.remove(&name);
        }
        drop(state);
        self.shared.signals.wake_all();
    }

    fn owned(&self, name: &TopicPartition) -> Result<Arc<Lease>> {
        self.shared.lease(name).ok_or_else(|| not_owned(name))
    }
}

pub(super) fn not_owned(name: &TopicPartition) -> Error {
    name.blame(Error::new(ErrorKind::Rebalanced, "the consumer does not own the partition"))
}

impl fmt::Debug for ConsumerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("group", &self.shared.config.group)
            .field("assignment", &self.assignment())
            .finish()
    }
}

/// A commit that is under way. Dropping it does not stop the commit.
pub struct PendingCommit {
    replied: oneshot::Receiver<Result<()>>,
    shared: Arc<Shared>,
}

impl Future for PendingCommit {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let this = self.get_mut();
        Pin::new(&mut this.replied).poll(context).map(|reply| {
            let ended = || {
                this.shared
                    .state()
                    .ended
                    .clone()
                    .unwrap_or_else(|| Error::closed("the consumer is closed"))
            };
            reply.map_err(|_| ended())??;
            this.shared.take_unreported()
        })
    }
}

/// A failure that had arrived but was never looked at must not get lost.
impl Drop for PendingCommit {
    fn drop(&mut self) {
        self.replied.close();
        if let Ok(Err(error)) = self.replied.try_recv() {
            self.shared.keep_unreported(error);
        }
    }
}

impl fmt::Debug for PendingCommit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingCommit").finish_non_exhaustive()
    }
}
