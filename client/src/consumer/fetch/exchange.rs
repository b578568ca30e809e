//! Choosing each broker's next fetch, and taking in its reply.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::FetchResponse;
use tokio::time::Instant;

use super::request::{self, FIRST_VERSION_WITH_IDS};
use super::session::Want;
use super::{Asked, Event, Fetcher};
use crate::cluster::Target;
use crate::config::{Address, millis};
use crate::consumer::lease::Lease;
use crate::consumer::progress::{Stage, Version};
use crate::error::{Error, Result};
use crate::record::TopicPartition;

/// A partition left out for being full cannot be fetched until the fetch without it returns.
const WAIT_WITH_FULL_PARTITION: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Demand {
    partitions: Vec<(Option<Instant>, Arc<Lease>, Version, Want)>,
    has_full_partition: bool,
}

impl Fetcher {
    pub(super) fn start_fetches(&mut self, now: Instant) {
        let (demands, broker_count) = self.collect_demands(now);
        // Of the buffer, a quarter is for replies on their way, and a quarter stays free for copying.
        let buffer = self.shared.config.buffer_bytes;
        let share = (buffer / 4 / broker_count.max(1)).clamp(1, self.shared.config.fetch_max_bytes);
        let mut demands: Vec<_> =
            demands.into_iter().filter(|(_, demand)| !demand.partitions.is_empty()).collect();
        demands.sort_by_key(|(address, _)| {
            self.brokers.get(address).and_then(|broker| broker.last_asked)
        });
        for (address, demand) in demands {
            if !self.has_room(share) && !self.make_room(share) {
                return;
            }
            self.start_fetch(now, address, demand, share);
        }
    }

    /// What is wanted of the brokers that are free, and how many brokers are in use.
    fn collect_demands(&mut self, now: Instant) -> (HashMap<Address, Demand>, usize) {
        let mut demands = HashMap::<Address, Demand>::new();
        let full = self.shared.config.partition_fetch_bytes.saturating_mul(2);
        for feed in self.feeds.values_mut() {
            let Some(leader) = feed.leader.as_ref().filter(|_| feed.pacer.allows(now)) else {
                continue;
            };
            let replica = feed.replica.filter(|(_, until)| now < *until);
            let replica_address =
                replica.and_then(|(id, _)| self.shared.cluster.metadata().broker(id).cloned());
            feed.replica = replica.filter(|_| replica_address.is_some());
            let address = replica_address.as_ref().unwrap_or(&leader.address);
            if self.brokers.get(address).is_some_and(|broker| broker.reserved.is_some()) {
                continue;
            }
            let mut progress = feed.lease.progress();
            let wants_more = progress.stage < Stage::Draining
                && progress.wanted.is_none()
                && progress.reader.needs_more();
            if !wants_more || progress.paused {
                continue;
            }
            let demand = demands.entry(address.clone()).or_default();
            progress.is_full = progress.reader.buffered() >= full;
            demand.has_full_partition |= progress.is_full;
            if !progress.is_full {
                let want = Want {
                    topic_id: leader.topic_id,
                    leader_epoch: leader.epoch,
                    from: progress.reader.fetch,
                };
                demand.partitions.push((
                    feed.last_served,
                    feed.lease.clone(),
                    progress.version,
                    want,
                ));
            }
        }
        let busy = self.brokers.values().filter(|broker| broker.reserved.is_some()).count();
        let broker_count = demands.len() + busy;
        (demands, broker_count)
    }

    fn in_use(&self) -> usize {
        self.shared.signals.budget.held()
            + self.brokers.values().filter_map(|broker| broker.reserved).sum::<usize>()
    }

    fn has_room(&self, share: usize) -> bool {
        let in_use = self.in_use();
        in_use == 0 || in_use + share <= self.shared.config.buffer_bytes / 4 * 3
    }

    /// A partition that is read slowly or not at all keeps whole replies alive, and must not starve
    /// the others by that.
    fn make_room(&mut self, share: usize) -> bool {
        let budget = &self.shared.signals.budget;
        let unread: usize = self.leases.iter().map(|lease| lease.progress().reader.unread()).sum();
        if 2 * unread < budget.held() && self.in_use() + unread <= self.shared.config.buffer_bytes {
            self.leases.iter().for_each(|lease| lease.progress().reader.detach(budget));
        }
        for lease in self.leases.iter() {
            if self.has_room(share) {
                break;
            }
            let mut progress = lease.progress();
            if (progress.paused || progress.resumes.is_some()) && !progress.reader.is_empty() {
                // Fetching for a delayed partition again at once would only fill the buffer again.
                let (position, resumes) = (progress.reader.position, progress.resumes);
                progress.restart_at(position);
                if let (Some(feed), Some(resumes)) = (self.feeds.get_mut(&lease.name), resumes) {
                    feed.pacer.wait_until(resumes);
                }
            }
        }
        self.has_room(share)
    }

    fn start_fetch(
        &mut self,
        now: Instant,
        address: Address,
        mut demand: Demand,
        max_bytes: usize,
    ) {
        // Those that have waited longest go first, as a full reply has nothing for the last ones.
        demand.partitions.sort_by_key(|(last_served, ..)| *last_served);
        let broker = self.brokers.entry(address.clone()).or_default();
        (broker.reserved, broker.last_asked) = (Some(max_bytes), Some(now));
        let plan = broker.session.plan(
            demand
                .partitions
                .iter()
                .map(|(_, lease, _, want)| (lease.name.clone(), *want))
                .collect(),
        );
        let asked = demand
            .partitions
            .into_iter()
            .map(|(_, lease, version, want)| (lease.name.clone(), (lease, version, want)));
        let asked: Asked = asked.collect();

        let (lane, shared) = (self.lane.clone(), self.shared.clone());
        let wait = shared.config.fetch_max_wait;
        let wait = millis(if demand.has_full_partition {
            wait.min(WAIT_WITH_FULL_PARTITION)
        } else {
            wait
        });
        let lacks_ids = asked.values().any(|(.., want)| want.topic_id == 0);
        let versions = 7..=if lacks_ids { FIRST_VERSION_WITH_IDS - 1 } else { i16::MAX };
        self.underway.start(async move {
            let build = |version| request::build(&shared.config, &plan, max_bytes, wait, version);
            let read = |reply: FetchResponse| Error::check(reply.error_code).map(|()| reply);
            let reply = lane.call(&Target::Broker(address.clone()), versions, build, read).await;
            Event::Fetched(address, asked, reply)
        });
    }

    pub(super) fn handle_fetched(
        &mut self,
        now: Instant,
        address: &Address,
        mut asked: Asked,
        reply: Result<FetchResponse>,
    ) {
        let broker = self.brokers.entry(address.clone()).or_default();
        broker.reserved = None;
        let failure = match reply {
            Ok(reply) => {
                broker.session.handle_reply(reply.session_id);
                self.absorb(now, address, &mut asked, reply);
                None
            }
            Err(error) => {
                broker.session.restart();
                self.shared.cluster.note_retry(&error);
                self.metadata.doubt();
                Some(error)
            }
        };
        for name in asked.keys() {
            match (self.feeds.get_mut(name), &failure) {
                (Some(feed), Some(error)) => {
                    feed.fail(now, self.shared.cluster.config(), error.clone())
                }
                (Some(feed), None) => feed.succeed(),
                (None, _) => {}
            }
        }
        self.shared.signals.changed.notify_waiters();
    }

    /// Leaves in `asked` the partitions that the reply does not mention.
    fn absorb(&mut self, now: Instant, address: &Address, asked: &mut Asked, reply: FetchResponse) {
        let (shared, cluster) = (&self.shared, &self.shared.cluster);
        for broker in &reply.node_endpoints {
            cluster.metadata().learn_broker(broker.node_id.0, &broker.host, broker.port);
        }
        let partitions = reply.responses.iter().flat_map(|topic| &topic.partitions);
        let charge = shared.signals.budget.charge(
            partitions.filter_map(|data| data.records.as_ref()).map(|bytes| bytes.len()).sum(),
        );
        let names: HashMap<_, _> =
            asked.iter().map(|(name, (.., want))| (want.topic_id, name.topic.clone())).collect();

        for topic in reply.responses {
            let by_id =
                names.get(&topic.topic_id.as_u128()).filter(|_| topic.topic.is_empty()).cloned();
            let topic_name = by_id.unwrap_or_else(|| topic.topic.as_str().into());
            for data in topic.partitions {
                let name = TopicPartition::of(&topic_name, data.partition_index);
                let (Some((lease, version, want)), Some(feed)) =
                    (asked.remove(&name), self.feeds.get_mut(&name))
                else {
                    continue;
                };
                cluster.metadata().learn_leader(
                    &name,
                    data.current_leader.leader_id.0,
                    data.current_leader.leader_epoch,
                );
                let mut progress = lease.progress();
                // After a seek, or if another broker was quicker, this answers a question no longer asked.
                if progress.version != version || progress.reader.fetch != want.from {
                    // The broker will not repeat the partition's ends within this session.
                    self.brokers.entry(address.clone()).or_default().session.restart();
                    continue;
                }
                let result = feed.absorb(now, shared, &mut progress, data, &charge);
                drop(progress);
                if let Err(error) = result {
                    let error = name.blame(error).with_api("Fetch").with_broker(address);
                    if error.is_transient() {
                        cluster.note_retry(&error);
                        self.metadata.doubt();
                    }
                    feed.fail(now, cluster.config(), error);
                }
            }
        }
    }
}
