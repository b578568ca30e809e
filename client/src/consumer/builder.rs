//! Choosing a consumer's settings and its partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tracing::Instrument;

use super::consumer::Consumer;
use super::fetch;
use super::group::{self, RebalanceListener, SharedListener, Subscription};
use super::handle::ConsumerHandle;
use super::partition::Stage;
use super::poll::Poller;
use super::state::ConsumerState;
use crate::cluster::{Cluster, Lane, check_topic_name};
use crate::config::{
    AckMode, Assignor, ConsumerConfig, FOREVER, GroupProtocol, OffsetReset, require, setters,
};
use crate::error::{Error, Result};
use crate::record::{GroupIdentity, Isolation, Offset, TopicPartition};

/// A consumer's settings, from [`Client::consumer`](crate::Client::consumer). Dropping the future of
/// a method that starts the consumer leaves nothing running. Clones share one listener.
#[derive(Clone)]
#[must_use]
pub struct ConsumerBuilder {
    cluster: Arc<Cluster>,
    pub(crate) config: ConsumerConfig,
    listener: Option<SharedListener>,
}

impl ConsumerBuilder {
    pub(crate) fn new(cluster: Arc<Cluster>, config: ConsumerConfig) -> Self {
        Self { cluster, config, listener: None }
    }

    setters! { config:
        /// Which records of transactions are seen (`isolation.level`). Default: committed ones.
        isolation: Isolation;
        /// Where each partition starts, the first time that this consumer gets it. Default: the
        /// committed offset.
        start_at: Offset;
        /// How long a consumer with a [`stop_at`](Self::stop_at) waits for an open transaction that
        /// is in its way. Then it gives one `OpenTransaction` error, and ends. Default: 5 s.
        open_transaction_timeout: Duration;
        /// Whether to check each batch's checksum (`check.crcs`). Default: yes.
        check_crcs: bool;
        /// The memory for fetched batches that wait for the application. Default: 32 MiB. Batches stay
        /// compressed until their turn. Replies that are on their way count too, and get a quarter of
        /// it.
        ///
        /// These come on top:
        ///
        /// - Records that the application holds, each of which keeps its reply or decompressed batch alive. Where a
        ///   start, seek or stop leaves less than half of a batch, the consumer copies that part out.
        /// - A batch that is larger than a broker's share of that quarter, or much larger once decompressed.
        /// - The replies to the short fetches that [`fetch_max_wait`](Self::fetch_max_wait) describes.
        /// - Bookkeeping for each partition.
        /// - Up to 32 MiB of freed memory that is kept for later replies, and as much for decompressed records.
        ///
        /// If unread records keep other partitions out of the buffer, the consumer drops those of
        /// paused partitions, and of partition streams that have taken none for 1 s, and fetches them
        /// again later. Otherwise it fetches a whole batch twice only after a seek or a rewind. Slow
        /// streams that do keep reading can fill the buffer, and the others then get their turn as room
        /// comes free.
        buffer_bytes: usize;
        /// How many bytes a broker waits for before it answers (`fetch.min.bytes`). Default: 1.
        fetch_min_bytes: usize;
        /// The most bytes in a reply (`fetch.max.bytes`). Default: 4 MiB, and for a backlog on a
        /// distant broker 2 MiB for each millisecond of the round trip, if the buffer allows.
        fetch_max_bytes: Option<usize>;
        /// The most bytes of one partition in a reply (`max.partition.fetch.bytes`). Default: 1 MiB,
        /// or its share of a reply that has grown with the round trip.
        partition_fetch_bytes: Option<usize>;
        /// How long a broker waits for those bytes (`fetch.max.wait.ms`). Default: 500 ms.
        ///
        /// A seek, a rewind, a resume or a new partition does not wait for an idle fetch. Until that
        /// fetch returns, the consumer reads the partition on another connection, with fetches that
        /// wait 50 ms at most.
        fetch_max_wait: Duration;
        /// The most records from one call (`max.poll.records`). Default: 500.
        max_poll_records: usize;
        /// The size after which one call adds no more records. Default: 4 MiB.
        max_poll_bytes: usize;
        /// Whether a subscription waits for topics that do not exist. Default: no, so that a misspelt
        /// name is an error.
        allow_missing_topics: bool;
        /// How the group agrees on its partitions (`group.protocol`). Default: classic.
        group_protocol: GroupProtocol;
        /// How long the group waits for a heartbeat before it moves this member's partitions
        /// (`session.timeout.ms`). Default: 45 s. Under KIP-848 the broker sets that, and this only
        /// says when a member that is cut off gives its partitions up.
        session_timeout: Duration;
        /// How long the application may go without asking for records before the member leaves the
        /// group (`max.poll.interval.ms`). Default: 5 min. It joins again with the next call.
        ///
        /// Waiting inside `next` counts as asking. So the delay of a `nack` may be longer than this.
        max_poll_interval: Duration;
        /// How long a rebalance waits for records that are being worked on. Default: 30 s, and never
        /// more than a third of `max_poll_interval`.
        ///
        /// After that wait, the listener has another third of `max_poll_interval`, and the commit a
        /// quarter.
        revoke_timeout: Duration;
        /// When a record counts as processed. Default: when the application asks for more.
        ack_mode: AckMode;
        /// Whether what is acknowledged is committed at intervals (`enable.auto.commit`). Default:
        /// yes. If not, and the mode is `OnNext`, nothing is committed unless the application asks.
        auto_commit: bool;
        /// That interval (`auto.commit.interval.ms`). Default: 5 s. After a crash, the records of up
        /// to one interval come again.
        auto_commit_interval: Duration;
        /// Whether what is acknowledged is committed before a partition moves. Default: yes. If not,
        /// its next owner repeats what came after the last commit.
        ///
        /// Closing commits whatever this says. If a commit on revoke fails, the next awaited commit or
        /// `close` reports it.
        commit_on_revoke: bool;
        /// Whether a commit's metadata also tells which later records are acknowledged, so that the next
        /// owner passes over them. Default: no. It needs [`AckMode::OutOfOrder`]. As metadata is limited, a
        /// partition pauses while it has 1,000 separate ranges of unacknowledged records.
        ///
        /// The metadata starts with `klamm:1:`, where 1 is the format's version. Ranges that do not fit
        /// into Kafka's 4,096 characters are left out, and come again. Any other metadata is ignored,
        /// and so is this if a tool has moved the offset. The offsets are not checked against the log,
        /// so do not use it on topics that allow unclean leader elections.
        commit_completed: bool;
    }

    /// Where to read without a valid offset (`auto.offset.reset`). Default: the oldest record.
    ///
    /// A reset from outside the log is logged as a warning, and a lost connection never causes one.
    /// Truncation is detected by the leader epoch in each fetch, which needs Kafka 2.7.
    pub fn offset_reset(mut self, offset_reset: OffsetReset) -> Self {
        (self.config.offset_reset, self.config.reset_duration) = (offset_reset, None);
        self
    }

    /// Without a valid offset, reads from the first record that is at most this old at that moment, or
    /// from the end if there is none. It takes the place of [`offset_reset`](Self::offset_reset).
    #[doc(alias = "by_duration")]
    pub fn offset_reset_by_duration(mut self, duration: Duration) -> Self {
        self.config.offset_reset = OffsetReset::Latest;
        self.config.reset_duration = Some(duration);
        self
    }

    /// The group that stores the offsets and, with a subscription, shares out the partitions
    /// (`group.id`). Default: none.
    pub fn group(mut self, id: impl Into<String>) -> Self {
        self.config.group = Some(id.into());
        self
    }

    /// Makes the member static (`group.instance.id`): a successor with the same id takes over its
    /// partitions without a rebalance, and fences it. Default: none.
    ///
    /// In a classic group, the successor asks the coordinator to describe the group. It starts a
    /// rebalance after all if some partition has no owner, because that partition is new or the
    /// successor subscribes to a further topic.
    pub fn instance_id(mut self, id: impl Into<String>) -> Self {
        self.config.instance_id = Some(id.into());
        self
    }

    /// Whether closing leaves the group. Default: yes, unless the member is static. Otherwise its
    /// partitions wait for a successor until the session times out.
    pub fn leave_on_close(mut self, leave: bool) -> Self {
        self.config.leave_on_close = Some(leave);
        self
    }

    /// The time between heartbeats in a classic group (`heartbeat.interval.ms`), which is also how
    /// late a member may hear of a rebalance. Default: 3 s, or a third of a shorter session.
    pub fn heartbeat_interval(mut self, interval: Duration) -> Self {
        self.config.heartbeat_interval = Some(interval.min(FOREVER));
        self
    }

    /// The assignors offered to a classic group, best first (`partition.assignment.strategy`).
    /// Default: range, then cooperative-sticky.
    pub fn assignors(mut self, assignors: impl IntoIterator<Item = Assignor>) -> Self {
        self.config.assignors = assignors.into_iter().collect();
        self.config.unsupported_for_classic.remove("partition.assignment.strategy");
        self
    }

    /// The broker's assignor under KIP-848 (`group.remote.assignor`). Default: the broker chooses.
    pub fn remote_assignor(mut self, name: impl Into<String>) -> Self {
        self.config.remote_assignor = Some(name.into());
        self
    }

    /// The client's rack (`client.rack`), so that the cluster can send it to a replica nearby.
    ///
    /// If that replica fails, the leader serves the partition for the next 5 s.
    pub fn rack(mut self, rack: impl Into<String>) -> Self {
        self.config.rack = Some(rack.into());
        self
    }

    /// Ends reading before this place, as it stands when the consumer starts. [`Offset::End`] is the
    /// high watermark, so records that arrive later are not read. Default: reading never ends.
    ///
    /// An [`Offset::At`] beyond the end waits for the records. A member of a group ends only once it
    /// has its whole share of the partitions. With cooperative-sticky or KIP-848 a first assignment can
    /// be partial, so the member asks the coordinator to describe the group.
    pub fn stop_at(mut self, offset: Offset) -> Self {
        self.config.stop_at = Some(offset);
        self
    }

    /// Has the application told of every rebalance.
    pub fn listener(mut self, listener: impl RebalanceListener) -> Self {
        self.listener = Some(SharedListener::new(listener));
        self
    }

    /// Starts reading these topics: as a member of the group, or, without one, all their partitions
    /// as they are now.
    ///
    /// It returns before the group has assigned anything.
    /// [`wait_for_assignment`](crate::ConsumerHandle::wait_for_assignment) waits for that. A group
    /// notices new partitions within the client's `metadata_max_age`.
    pub async fn subscribe(
        self,
        topics: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Consumer> {
        let names: BTreeSet<Arc<str>> =
            topics.into_iter().map(|name| name.as_ref().into()).collect();
        require(!names.is_empty(), "a subscription needs at least one topic")?;
        names.iter().try_for_each(|name| check_topic_name(name))?;
        self.follow(Subscription::Topics(names.into_iter().collect())).await
    }

    /// As [`subscribe`](Self::subscribe), for the topics whose whole name matches a regular
    /// expression. A group finds new ones within the client's metadata age. Kafka's internal topics
    /// never match.
    pub async fn subscribe_pattern(self, pattern: &str) -> Result<Consumer> {
        self.config.unsupported_for_pattern.require_none()?;
        self.follow(Subscription::pattern(pattern)?).await
    }

    /// Starts reading exactly these partitions, without joining a group. With a group id it still
    /// starts from, and commits to, that group's offsets.
    ///
    /// Kafka allows those commits only while the group has no members.
    pub async fn assign(
        self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<Consumer> {
        self.config.validate()?;
        let partitions: BTreeSet<TopicPartition> = partitions.into_iter().map(Into::into).collect();
        let partitions = Vec::from_iter(partitions);
        require(!partitions.is_empty(), "there is no partition to read")?;
        require(
            self.listener.is_none(),
            "a rebalance listener needs a group.id and a subscription",
        )?;
        self.cluster.require_partitions(&partitions).await?;

        let consumer = self.start(&partitions, None).await?;
        let state = &consumer.state;
        state.advance(&state.assign(&partitions), Stage::Owned);
        state.status().is_stable = true;
        // "The end" must mean the end as it is now, not whenever the look-up happens to run.
        if !matches!(state.config.start_at, Offset::Committed)
            || state.config.offset_reset == OffsetReset::Latest
        {
            for partition in partitions {
                consumer.position(partition).await?;
            }
        }
        Ok(consumer)
    }

    async fn follow(mut self, subscription: Subscription) -> Result<Consumer> {
        self.config.validate()?;
        if self.config.group.is_some() && self.config.group_protocol == GroupProtocol::Classic {
            self.config.unsupported_for_classic.require_none()?;
        }
        let topics = match &subscription {
            Subscription::Topics(names) if !self.config.allow_missing_topics => {
                self.cluster.require_topics(names, false).await?
            }
            _ => {
                self.config.allow_missing_topics = true;
                let told = self
                    .cluster
                    .retry(|| self.cluster.refresh(subscription.names(), false))
                    .await?;
                told.into_values().flatten().filter(|topic| subscription.covers(topic)).collect()
            }
        };
        let partitions: Vec<_> = topics.iter().flat_map(|topic| topic.partition_names()).collect();
        if self.config.group.is_none() {
            return self.assign(partitions).await;
        }
        let known = topics.iter().map(|topic| topic.name.clone()).collect();
        self.start(&partitions, Some((subscription, known))).await
    }

    async fn start(
        self,
        partitions: &[TopicPartition],
        subscription: Option<(Subscription, BTreeSet<Arc<str>>)>,
    ) -> Result<Consumer> {
        let lane = self.cluster.lane();
        let stops = match self.config.stop_at {
            Some(stop) => Some(locate_stops(&lane, partitions, stop).await?),
            None => None,
        };
        let span = tracing::info_span!("consumer", group = self.config.group);
        let state = ConsumerState::new(lane, self.config, stops);
        if subscription.is_none() {
            state.status().member = state.config.group.as_ref().map(GroupIdentity::outside);
        }
        let (commands, receiver) = mpsc::unbounded_channel();
        let handle = ConsumerHandle { state: state.clone(), commands: Arc::new(commands.into()) };
        tokio::spawn(fetch::run(state.clone()).instrument(span.clone()));
        tokio::spawn(
            group::run(handle.clone(), receiver, subscription, self.listener).instrument(span),
        );
        Ok(Consumer { handle, poller: Poller::new(state, None) })
    }
}

async fn locate_stops(
    lane: &Lane,
    partitions: &[TopicPartition],
    stop: Offset,
) -> Result<BTreeMap<TopicPartition, i64>> {
    let wanted: Vec<_> = partitions.iter().map(|name| (name.clone(), stop)).collect();
    lane.locate_all(&wanted, Isolation::ReadUncommitted)
        .await
        .map_err(|error: Error| error.context("finding where to stop"))
}

impl fmt::Debug for ConsumerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.config.fmt(f)
    }
}
