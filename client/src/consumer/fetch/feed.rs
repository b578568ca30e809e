//! The fetcher's own notes on one partition.

use std::sync::Arc;

use kafka_protocol::messages::fetch_response::PartitionData;
use tokio::time::Instant;

use crate::cluster::{Leader, Pacer, TopicId, Trouble};
use crate::config::{ClientConfig, Isolation};
use crate::consumer::budget::Charge;
use crate::consumer::filter::Filter;
use crate::consumer::lease::Lease;
use crate::consumer::progress::{Ends, Progress};
use crate::consumer::reader::{Chunk, Cursor};
use crate::consumer::shared::Shared;
use crate::error::{Error, ErrorCode, ErrorKind, Result};

pub(super) struct Feed {
    pub(super) lease: Arc<Lease>,
    pub(super) pacer: Pacer,
    pub(super) leader: Option<Leader>,
    /// The topic id that the position belongs to.
    topic_id: Option<TopicId>,
    /// The follower that the leader has sent us to, and until when.
    pub(super) replica: Option<(i32, Instant)>,
    pub(super) looking_up: bool,
    pub(super) last_served: Option<Instant>,
    /// Since when the cluster has denied the topic.
    pub(super) denied_since: Option<Instant>,
    trouble: Trouble,
}

impl Feed {
    pub(super) fn new(lease: Arc<Lease>) -> Self {
        Self {
            lease,
            pacer: Pacer::default(),
            leader: None,
            topic_id: None,
            replica: None,
            looking_up: false,
            last_served: None,
            denied_since: None,
            trouble: Trouble::default(),
        }
    }

    /// Takes in the current leader. Tells whether the topic turned out to be a new one.
    pub(super) fn follow(&mut self, leader: Option<Leader>) -> bool {
        if leader == self.leader {
            return false;
        }
        (self.leader, self.replica) = (leader, None);
        self.pacer.reset();
        let Some(id) = self.leader.as_ref().map(|leader| leader.topic_id) else { return false };
        let is_new = self.topic_id.replace(id).is_some_and(|old| old != id && old != 0);
        if is_new {
            let mut progress = self.lease.progress();
            progress.fault = Some(progress.handle_new_topic());
            self.lease.signals.changed.notify_waiters();
        }
        is_new
    }

    pub(super) fn succeed(&mut self) {
        self.pacer.reset();
        self.trouble.clear();
    }

    /// Backs off. The application hears of a transient failure only if it lasts.
    pub(super) fn fail(&mut self, now: Instant, config: &ClientConfig, error: Error) {
        self.replica = None;
        self.pacer.fail(now, config.backoff);
        let reported = if error.is_transient() {
            self.trouble.note(now, config.operation_timeout, error)
        } else {
            Some(error)
        };
        self.report(reported);
    }

    pub(super) fn report(&self, error: Option<Error>) {
        if let Some(error) = error {
            self.lease.progress().fault.get_or_insert(error.with_maybe_written(false));
            self.lease.signals.changed.notify_waiters();
        }
    }

    /// Takes in the partition's part of a reply.
    pub(super) fn absorb(
        &mut self,
        now: Instant,
        shared: &Shared,
        progress: &mut Progress,
        data: PartitionData,
        charge: &Arc<Charge>,
    ) -> Result<()> {
        let from_follower = self.replica.is_some();
        // A follower may merely lag, so only the leader is believed on where the log ends.
        let lagging = || Err(Error::refused(ErrorCode::REPLICA_NOT_AVAILABLE, None));
        match Error::check(data.error_code) {
            Err(error) if error.kind() == ErrorKind::OffsetOutOfRange && from_follower => {
                return lagging();
            }
            Err(error) if error.kind() == ErrorKind::OffsetOutOfRange => {
                self.pacer.fail(now, shared.cluster.config().backoff);
                return progress.handle_out_of_range();
            }
            checked => checked?,
        }
        let end = &data.diverging_epoch;
        if end.end_offset >= 0 {
            let end = Cursor {
                offset: end.end_offset,
                epoch: Some(end.epoch).filter(|epoch| *epoch >= 0),
            };
            self.pacer.fail(now, shared.cluster.config().backoff);
            return if from_follower { lagging() } else { progress.handle_divergence(end) };
        }

        let aborted = data
            .aborted_transactions
            .iter()
            .flatten()
            .filter(|_| shared.config.isolation == Isolation::ReadCommitted);
        let filter = Filter::new(
            aborted.map(|aborted| (aborted.first_offset, aborted.producer_id.0)).collect(),
        );
        let bytes = data.records.unwrap_or_default();
        let has_bytes = !bytes.is_empty();
        let chunk = Chunk::new(bytes, filter, charge.clone())?
            .filter(|chunk| chunk.end() > progress.reader.fetch.offset);
        if has_bytes && chunk.is_none() {
            return Err(Error::timeout("the broker's replies hold no complete new batch"));
        }
        if has_bytes {
            self.last_served = Some(now);
        }
        let last_stable =
            if data.last_stable_offset < 0 { data.high_watermark } else { data.last_stable_offset };
        progress.handle_fetched(
            now,
            chunk,
            Ends { last_stable, high_watermark: data.high_watermark },
        );
        self.succeed();
        if data.preferred_read_replica.0 >= 0 {
            self.replica = Some((
                data.preferred_read_replica.0,
                now + shared.cluster.config().metadata_max_age,
            ));
        }
        Ok(())
    }
}
