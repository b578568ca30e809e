//! Sharing a Fetch reply out among its partitions.

use std::collections::HashMap;
use std::sync::Arc;

use kafka_protocol::messages::FetchResponse;
use kafka_protocol::messages::fetch_response::PartitionData;
use tokio::time::Instant;

use super::Fetcher;
use super::broker::Questions;
use super::demand::Question;
use super::feed::Feed;
use super::route::Route;
use crate::config::{Address, Isolation};
use crate::consumer::budget::Charge;
use crate::consumer::filter::Filter;
use crate::consumer::progress::{Ends, Progress};
use crate::consumer::reader::{Chunk, Cursor};
use crate::consumer::shared::Shared;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::record::TopicPartition;

/// What came of asking for one partition.
enum Answer {
    Data(Box<PartitionData>, Arc<Charge>),
    /// Within a session, a reply leaves out a partition that has no news.
    NoNews,
    Failure(Error),
}

impl Fetcher {
    pub(super) fn handle_fetched(
        &mut self,
        now: Instant,
        address: &Address,
        reply: Result<FetchResponse>,
    ) {
        let Some(broker) = self.brokers.get_mut(address) else { return };
        let mut questions = broker.handle_reply(&reply);
        let failure = reply.map(|reply| self.share_out(now, address, &mut questions, reply)).err();
        failure.iter().for_each(|error| self.shared.cluster.note_retry(error));
        for question in questions.into_values() {
            let answer = failure.clone().map_or(Answer::NoNews, Answer::Failure);
            self.handle_answer(now, address, question, answer);
        }
        self.shared.signals.changed.notify_waiters();
    }

    /// Leaves in `questions` the partitions that the reply does not mention.
    fn share_out(
        &mut self,
        now: Instant,
        address: &Address,
        questions: &mut Questions,
        reply: FetchResponse,
    ) {
        let cluster = self.shared.cluster.clone();
        for broker in &reply.node_endpoints {
            cluster.metadata().learn_broker(broker.node_id.0, &broker.host, broker.port);
        }
        let partitions = reply.responses.iter().flat_map(|topic| &topic.partitions);
        let charge = self.shared.signals.budget.charge(partitions.map(footprint).sum());
        let names: HashMap<_, _> = questions
            .iter()
            .map(|(name, asked)| (asked.want.topic_id, name.topic.clone()))
            .collect();

        for topic in reply.responses {
            let by_id = names.get(&topic.topic_id.as_u128()).filter(|_| topic.topic.is_empty());
            let topic_name = by_id.cloned().unwrap_or_else(|| topic.topic.as_str().into());
            for data in topic.partitions {
                let name = TopicPartition::of(&topic_name, data.partition_index);
                let Some(question) = questions.remove(&name) else { continue };
                let hint = &data.current_leader;
                cluster.metadata().learn_leader(&name, hint.leader_id.0, hint.leader_epoch);
                self.handle_answer(
                    now,
                    address,
                    question,
                    Answer::Data(data.into(), charge.clone()),
                );
            }
        }
    }

    fn handle_answer(&mut self, now: Instant, address: &Address, asked: Question, answer: Answer) {
        let (shared, name) = (&self.shared, &asked.lease.name);
        let mut progress = asked.lease.progress();
        // After a seek, or if another broker was quicker, this answers a question no longer asked.
        let is_current =
            progress.version == asked.version && progress.reader.fetch == asked.want.from;
        let Some(feed) = self.feeds.get_mut(name).filter(|_| is_current) else {
            // The broker will not repeat the partition's ends within this session.
            if let (Answer::Data(..), Some(broker)) = (answer, self.brokers.get_mut(address)) {
                broker.session.restart();
            }
            return;
        };
        let result = match answer {
            Answer::Data(data, charge) => feed
                .absorb(now, shared, &mut progress, asked.to_follower, *data, charge)
                .map_err(|error| name.blame(error).with_api("Fetch").with_broker(address))
                .inspect_err(|error| {
                    if error.is_transient() {
                        shared.cluster.note_retry(error);
                    }
                }),
            Answer::NoNews => {
                progress.handle_fetched(now, None, None);
                feed.succeed();
                Ok(())
            }
            Answer::Failure(error) => Err(error),
        };
        let Err(error) = result else { return };
        if asked.to_follower {
            feed.route = Route::detour(now);
        }
        if error.is_transient() {
            self.metadata.doubt();
        }
        feed.fail(now, shared.cluster.config(), &mut progress, error);
    }
}

/// The memory that a partition's part of a reply holds while any part is unread.
fn footprint(data: &PartitionData) -> usize {
    // Each is kept both as it came and in the filter.
    let aborted = data.aborted_transactions.as_ref().map_or(0, |aborted| 40 * aborted.len());
    data.records.as_ref().map_or(0, |bytes| bytes.len()) + aborted + Chunk::OVERHEAD
}

impl Feed {
    fn absorb(
        &mut self,
        now: Instant,
        shared: &Shared,
        progress: &mut Progress,
        from_follower: bool,
        data: PartitionData,
        charge: Arc<Charge>,
    ) -> Result<()> {
        let parting = &data.diverging_epoch;
        let parting =
            (parting.end_offset >= 0).then(|| Cursor::new(parting.end_offset, parting.epoch));
        let checked = Error::check(data.error_code);
        if checked.as_ref().map_or_else(is_out_of_range, |()| parting.is_some()) {
            // A follower may merely lag, so only the leader is believed on where the log ends.
            if from_follower {
                return Err(Error::refused(ErrorCode::REPLICA_NOT_AVAILABLE, None));
            }
            self.pacer.fail(now, shared.cluster.config().backoff);
            return match parting {
                Some(parting) => progress.handle_divergence(parting),
                None => progress.handle_out_of_range(),
            };
        }
        checked?;

        let high_watermark = data.high_watermark;
        let last_stable =
            if data.last_stable_offset < 0 { high_watermark } else { data.last_stable_offset };
        let follower = data.preferred_read_replica.0;
        let chunk = chunk(data, shared.config.isolation, progress.reader.fetch.offset, charge)?;
        if chunk.is_some() {
            self.last_served = Some(now);
        }
        progress.handle_fetched(now, chunk, Some(Ends { last_stable, high_watermark }));
        self.succeed();
        if follower >= 0 {
            let until = now + shared.cluster.config().metadata_max_age;
            let address = shared.cluster.metadata().broker(follower).cloned();
            self.route =
                address.map_or(Route::detour(now), |address| Route::Follower { address, until });
        }
        Ok(())
    }
}

fn is_out_of_range(error: &Error) -> bool {
    error.kind() == ErrorKind::OffsetOutOfRange
}

/// The batches of a reply to a fetch from `offset`, if it has any.
fn chunk(
    data: PartitionData,
    isolation: Isolation,
    offset: i64,
    charge: Arc<Charge>,
) -> Result<Option<Chunk>> {
    let Some(bytes) = data.records.filter(|bytes| !bytes.is_empty()) else { return Ok(None) };
    let aborted = data.aborted_transactions.filter(|_| isolation == Isolation::ReadCommitted);
    let aborted = aborted.iter().flatten().map(|each| (each.first_offset, each.producer_id.0));
    match Chunk::new(bytes, Filter::new(aborted.collect()), charge)? {
        Some(chunk) if chunk.end() > offset => Ok(Some(chunk)),
        _ => {
            Err(Error::timeout("the broker's replies hold no complete new batch")
                .with_offset(offset))
        }
    }
}
