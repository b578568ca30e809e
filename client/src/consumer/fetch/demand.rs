//! Choosing what to ask each broker, and when.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::broker::{Broker, SHORT_WAIT};
use super::session::Want;
use super::{Event, Fetcher, room};
use crate::config::Address;
use crate::consumer::lease::Lease;
use crate::consumer::progress::{Need, Version};
use crate::task::earliest;

/// One partition's part in a fetch.
pub(super) struct Question {
    pub(super) lease: Arc<Lease>,
    pub(super) version: Version,
    pub(super) want: Want,
    pub(super) to_follower: bool,
    pub(super) last_served: Option<Instant>,
}

/// What the partitions want of one broker.
#[derive(Default)]
pub(super) struct Demand {
    pub(super) questions: Vec<Question>,
    /// Some partition is left out for having enough, and will soon want more.
    has_full_partition: bool,
    /// When the first partition that is left out for a delay or a back-off will want more.
    grows_at: Option<Instant>,
    /// Some partition is known to have records at the broker, so the reply will come at once.
    pub(super) has_backlog: bool,
    /// Some partition has nothing to hand out.
    has_empty_partition: bool,
    /// Some partition is missing from the fetch under way.
    pub(super) is_urgent: bool,
    pub(super) shuns_followers: bool,
}

impl Demand {
    /// Whether it only looks for news of idle partitions while a busy one is being read. A long
    /// poll for them would keep the busy one waiting.
    pub(super) fn is_only_a_check(&self) -> bool {
        self.has_full_partition && !self.has_backlog
    }

    /// How long the broker may wait for records without holding up a partition that is left out.
    pub(super) fn patience(&self, now: Instant) -> Duration {
        if self.has_full_partition {
            return if self.has_backlog { SHORT_WAIT } else { Duration::ZERO };
        }
        // The wire has whole milliseconds, and a reply that came early would only be asked for again.
        self.grows_at.map_or(Duration::MAX, |time| time - now + Duration::from_millis(1))
    }
}

impl Fetcher {
    /// Starts the fetches that are due, and says when the next will be.
    pub(super) fn start_fetches(&mut self, now: Instant) -> Option<Instant> {
        let (shared, mut demands) = (self.shared.clone(), self.collect_demands(now));
        let mut wake_at = earliest(demands.values().map(|demand| demand.grows_at));
        let budget = &shared.signals.budget;
        if budget.is_spent() {
            if !demands.values().any(|demand| demand.has_empty_partition) {
                return wake_at;
            }
            // What is wanted changes with what was dropped, so it is worked out anew.
            let retry = if room::make(now, &self.leases, budget) { now } else { now + room::RETRY };
            return earliest([wake_at, Some(retry)]);
        }
        let max_bytes = budget.share(demands.len()).min(shared.config.fetch_max_bytes);
        demands.retain(|_, demand| !demand.questions.is_empty());
        for (address, demand) in demands {
            let broker =
                self.brokers.entry(address.clone()).or_insert_with(|| Broker::new(&shared));
            match broker.due(now, &demand) {
                Some(due) if due <= now => {
                    let reply = broker.ask(now, &shared, address.clone(), demand, max_bytes);
                    self.underway.start(async move { Event::Fetched(address, reply.await) });
                }
                due => wake_at = earliest([wake_at, due]),
            }
        }
        wake_at
    }

    /// A demand, even if empty, for each broker in use.
    fn collect_demands(&mut self, now: Instant) -> HashMap<Address, Demand> {
        let mut demands = HashMap::<Address, Demand>::new();
        let fair_share = self.shared.signals.budget.share(self.feeds.len());
        let enough = self.shared.config.partition_fetch_bytes.saturating_mul(2).min(fair_share);
        for feed in self.feeds.values_mut() {
            feed.route.expire(now);
            let Some(leader) = &feed.leader else { continue };
            let address = feed.route.follower().unwrap_or(&leader.address);
            let demand = demands.entry(address.clone()).or_default();
            let mut progress = feed.lease.progress();
            let held_until = progress.delayed_until(now).max(feed.pacer.wake_at(now));
            demand.grows_at = earliest([demand.grows_at, held_until]);
            let need = progress.need(now, enough);
            demand.has_full_partition |= need == Need::Reading;
            if need != Need::Records || held_until.is_some() {
                continue;
            }
            let version = progress.version;
            demand.has_backlog |= progress.has_backlog();
            demand.shuns_followers |= feed.route.shuns_followers();
            demand.has_empty_partition |= progress.reader.is_empty();
            let broker = self.brokers.get(address);
            demand.is_urgent |= !broker.is_some_and(|it| it.is_asking_for(&feed.lease, version));
            demand.questions.push(Question {
                lease: feed.lease.clone(),
                version,
                want: Want {
                    topic_id: leader.topic_id,
                    leader_epoch: leader.epoch,
                    from: progress.reader.fetch,
                },
                to_follower: feed.route.follower().is_some(),
                last_served: feed.last_served,
            });
        }
        demands
    }
}
