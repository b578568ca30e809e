//! Everything that can be done with a consumer except read from it.

use std::collections::BTreeMap;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use crate::cluster::Cluster;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use super::commit::{Checkpoint, CommitReply, CommitScope};
use super::partition::{Lease, Stage};
use super::records::Records;
use super::state::ConsumerState;
use crate::error::{Error, Result};
use crate::record::{
    CommittedOffset, GroupIdentity, Offset, Offsets, TopicPartition, validate_offsets,
};
use crate::task::{lock, until};

/// What a handle asks of the group's task.
pub(super) enum GroupCommand {
    Commit(CommitScope, CommitReply),
    Close(Duration, Option<CommitReply>),
}

/// Commits, seeks, pauses and reports for a [`Consumer`](crate::Consumer), which derefs to it. A
/// clone can go to another task, and does not keep the consumer running.
#[derive(Clone)]
pub struct ConsumerHandle {
    pub(super) state: Arc<ConsumerState>,
    /// Unbounded, as commits merge or expire as soon as the task takes them. The lock lets a caller
    /// acknowledge records and ask for their commit with no revoke in between.
    pub(super) commands: Arc<Mutex<mpsc::UnboundedSender<GroupCommand>>>,
}

impl ConsumerHandle {
    /// The partitions that it owns now.
    pub fn assignment(&self) -> Vec<TopicPartition> {
        self.state.leases().iter().map(|lease| lease.name.clone()).collect()
    }

    /// Waits until it has its whole assignment and knows of no rebalance, and gives those partitions.
    /// There may be none, in a group with more members than partitions.
    ///
    /// It fails after the client's operation timeout, and can then be called again. A
    /// [listener](crate::RebalanceListener) must not call it, as the rebalance waits for the listener.
    /// Dropping the future has no effect.
    pub async fn wait_for_assignment(&self) -> Result<Vec<TopicPartition>> {
        self.wait_until(|| {
            let status = self.state.status();
            let names = status.leases.iter().map(|lease| lease.name.clone());
            status.ended.clone().map(Err).or_else(|| status.is_stable.then(|| Ok(names.collect())))
        })
        .await
    }

    async fn wait_until<T>(&self, check: impl FnMut() -> Option<Result<T>>) -> Result<T> {
        let limit = self.state.cluster.config().operation_timeout;
        let found = timeout(limit, until(&self.state.signals.changed, check)).await;
        found.unwrap_or_else(|_| Err(Error::gave_up(limit, None)))
    }

    /// Who it is in its group now, for [`Transaction::add_offsets`](crate::Transaction::add_offsets).
    /// Take it when the records are read, not when they are committed: then the coordinator refuses
    /// the commit if their partition may have moved in between.
    #[doc(alias = "groupMetadata", alias = "group_metadata")]
    pub fn group_identity(&self) -> Option<GroupIdentity> {
        self.state.status().member.clone()
    }

    /// Acknowledges these records, commits all that is acknowledged, and waits for the group to have
    /// it. It fails with [`Rebalanced`](crate::ErrorKind::Rebalanced) if one of their partitions has moved on.
    ///
    /// Once polled, the commit carries on if the future is dropped.
    #[doc(alias = "commitSync")]
    pub async fn commit(&self, records: &Records) -> Result<()> {
        self.request_after(|| _ = records.ack(), CommitScope::Acknowledged).await?;
        let missed = records.runs().iter().find(|run| {
            let state = run.loan.lease.lock();
            state.stage() == Stage::Released
                && !state.offsets().is_committed(run.records.last_offset())
        });
        missed.map_or(Ok(()), |run| Err(Lease::missing(&run.loan.lease.name)))
    }

    /// Commits what is acknowledged, and waits for the group to have it. If that succeeds but an
    /// earlier commit that nobody awaited has failed, it reports that one.
    ///
    /// Once polled, the commit carries on if the future is dropped.
    ///
    /// A failed commit is retried for up to the client's `operation_timeout`, before any later one is
    /// sent. Only a request that outlives `request_timeout` in the network can still arrive late.
    ///
    /// A commit never reaches a new topic of the same name. A broker with OffsetCommit version 10, such
    /// as Kafka 4.4, checks that itself. With an older one the client checks first, and trusts metadata
    /// that is up to 1 s old.
    pub async fn commit_acknowledged(&self) -> Result<()> {
        self.commit_in_background().await
    }

    /// Starts a commit of what is acknowledged, and returns at once. Commits land in the order in
    /// which they were asked for. Awaiting the result is optional: a failure that nobody sees is
    /// reported by the next commit that is awaited, or by `close`.
    #[doc(alias = "commitAsync")]
    pub fn commit_in_background(&self) -> PendingCommit {
        self.request(CommitScope::Acknowledged)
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
        self.request(CommitScope::Chosen(Checkpoint::of_choice(&self.state, offsets))).await
    }

    pub(super) fn request(&self, scope: CommitScope) -> PendingCommit {
        self.request_after(|| {}, scope)
    }

    /// A revoke that `prepare` lets go on gets in line behind this commit.
    fn request_after(&self, prepare: impl FnOnce(), scope: CommitScope) -> PendingCommit {
        let ((reply, replied), commands) = (oneshot::channel(), lock(&self.commands));
        prepare();
        let _ = commands.send(GroupCommand::Commit(scope, reply));
        PendingCommit { replied, state: self.state.clone() }
    }

    /// Asks the group for its committed offset. Dropping the future has no effect.
    pub async fn committed(
        &self,
        partition: impl Into<TopicPartition>,
    ) -> Result<Option<CommittedOffset>> {
        let (group, names) = (self.state.group()?, [partition.into()]);
        let fetch = || self.state.quick_lane.fetch_committed(group, Some(&names), true);
        Ok(self.state.cluster.retry(fetch).await?.remove(&names[0]))
    }

    /// The offset of the next record to be handed out, once that has been looked up. Dropping the
    /// future has no effect.
    pub async fn position(&self, partition: impl Into<TopicPartition>) -> Result<i64> {
        let lease = self.owned(&partition.into())?;
        let known = self.wait_until(|| {
            let state = lease.lock();
            let released = (state.stage() == Stage::Released).then(|| Lease::missing(&lease.name));
            state
                .offsets()
                .position()
                .map(Ok)
                .or(released.or_else(|| state.error().cloned()).map(Err))
        });
        known.await.map_err(|error| lease.name.blame(error))
    }

    /// How many offsets lie between the position and the end, as the latest fetch saw it. Partitions
    /// that have not been fetched yet are left out.
    #[doc(alias = "currentLag")]
    pub fn lag(&self) -> BTreeMap<TopicPartition, u64> {
        self.state
            .leases()
            .iter()
            .filter_map(|lease| Some((lease.name.clone(), lease.lock().lag()?)))
            .collect()
    }

    /// Moves the position. No record from before the seek is handed out after it, and those already
    /// handed out can no longer be acknowledged.
    pub fn seek(&self, partition: impl Into<TopicPartition>, offset: Offset) -> Result<()> {
        let lease = self.owned(&partition.into())?;
        offset.validate().map_err(|error| lease.name.blame(error))?;
        lease.lock().handle_seek(offset);
        self.state.signals.wake_all();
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
        let mut status = self.state.status();
        if let Ok(index) = status.leases.binary_search_by(|lease| lease.name.cmp(&name)) {
            status.leases[index].lock().paused = paused;
        }
        if paused {
            status.paused.insert(name);
        } else {
            status.paused.remove(&name);
        }
        drop(status);
        self.state.signals.wake_all();
    }

    fn owned(&self, name: &TopicPartition) -> Result<Arc<Lease>> {
        self.state.lease(name).ok_or_else(|| Lease::missing(name))
    }
}

/// For a processor or a service.
impl ConsumerHandle {
    pub(crate) fn cluster(&self) -> &Cluster {
        &self.state.cluster
    }

    pub(crate) fn leases(&self) -> Arc<[Arc<Lease>]> {
        self.state.leases()
    }

    pub(crate) fn is_stable(&self) -> bool {
        self.state.status().is_stable
    }

    /// Whether the coordinator has answered within that time, or within three heartbeats.
    pub(crate) fn has_heard_within(&self, now: Instant, time: Duration) -> bool {
        let time = time.max(3 * self.state.config.heartbeat_interval());
        self.state.status().last_heard.is_some_and(|heard| now < heard + time)
    }

    /// Ready after the next change to the assignment or to any partition.
    pub(crate) fn changed(&self) -> impl Future<Output = ()> + use<> {
        self.state.signals.changed.clone().notified_owned()
    }

    pub(crate) fn needs_renewal(&self, now: Instant) -> bool {
        self.state.leases().iter().any(|lease| lease.lock().offsets().needs_renewal(now))
    }

    /// See [`Checkpoint::of_renewal`]. A failure is only logged, as the offsets then still need it.
    pub(crate) async fn renewal(&self) -> Checkpoint {
        let renewal = Checkpoint::of_renewal(&self.state).await;
        renewal
            .inspect_err(|error| tracing::warn!(%error, "unchanged offsets could not be renewed"))
            .unwrap_or_default()
    }

    /// Everything handed out so far and the `renewal`, or `None` if a partition of `records` has
    /// changed hands.
    ///
    /// The coordinator checks only the generation, and a member that has lost a partition and joined
    /// again has a current one. So the identity is read first: if the leases hold after that, it is
    /// one under which they were ours.
    pub(crate) fn checkpoint(
        &self,
        records: &Records,
        renewal: Checkpoint,
    ) -> Option<(GroupIdentity, Checkpoint)> {
        let member = self.group_identity()?;
        let mut checkpoint = Checkpoint::default();
        self.state.leases().iter().for_each(|lease| checkpoint.add_handed_out(lease, None));
        checkpoint.fill_from(renewal);
        records.are_current().then_some((member, checkpoint))
    }

    /// Takes note that the checkpoint's transaction committed.
    pub(crate) fn confirm(&self, checkpoint: Checkpoint) {
        checkpoint.confirm(&self.state);
    }
}

impl fmt::Debug for ConsumerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("group", &self.state.config.group)
            .field("assignment", &self.assignment())
            .finish()
    }
}

/// A commit that is under way. Dropping it does not stop the commit.
pub struct PendingCommit {
    replied: oneshot::Receiver<Result<()>>,
    state: Arc<ConsumerState>,
}

impl Future for PendingCommit {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let this = self.get_mut();
        Pin::new(&mut this.replied).poll(context).map(|reply| {
            let ended = || {
                this.state
                    .status()
                    .ended
                    .clone()
                    .unwrap_or_else(|| Error::closed("the consumer is closed"))
            };
            reply.map_err(|_| ended())??;
            this.state.take_unreported()
        })
    }
}

/// A failure that had arrived but was never looked at must not get lost.
impl Drop for PendingCommit {
    fn drop(&mut self) {
        self.replied.close();
        if let Ok(Err(error)) = self.replied.try_recv() {
            self.state.keep_unreported(error);
        }
    }
}

impl fmt::Debug for PendingCommit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingCommit").finish_non_exhaustive()
    }
}
