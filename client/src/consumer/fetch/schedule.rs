//! Choosing what to ask each broker, and when.

use std::collections::HashMap;

use tokio::time::Instant;

use super::broker::Broker;
use super::demand::{Demand, Question};
use super::session::Want;
use super::{Event, Fetcher, room};
use crate::config::Address;
use crate::consumer::progress::Need;
use crate::task::earliest;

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
