//! The task that keeps the partitions supplied, from all brokers at once and within the memory bound.
//!
//! Each partition's `feed` knows its leader and its `route`. One without a position gets a `lookup`.
//! The others add up to a `demand` on each `broker`, which sends a `request` within its `session`
//! once there is `room`. The `reply` is shared out among the partitions.

mod broker;
mod demand;
mod feed;
mod lookup;
mod reply;
mod request;
mod room;
mod route;
mod schedule;
mod session;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kafka_protocol::messages::FetchResponse;
use tokio::time::Instant;

use super::shared::{EndsConsumer, Leases, Shared};
use crate::cluster::{MetadataWatch, Topics};
use crate::config::Address;
use crate::error::{Error, ErrorCode, ErrorKind, Recovery, Result};
use crate::record::TopicPartition;
use crate::task::{Underway, alarm, earliest};
use broker::Broker;
use feed::Feed;
use lookup::Lookup;

enum Event {
    /// With no reply if the fetch was abandoned.
    Fetched(Address, Option<Result<FetchResponse>>),
    LookedUp(Vec<Lookup>),
    Metadata(Result<Topics>),
}

struct Fetcher {
    shared: Arc<Shared>,
    leases: Leases,
    feeds: BTreeMap<TopicPartition, Feed>,
    brokers: HashMap<Address, Broker>,
    metadata: MetadataWatch,
    underway: Underway<Event>,
}

pub(super) async fn run(shared: Arc<Shared>) {
    let _guard = EndsConsumer(shared.clone());
    let cluster = &shared.cluster;
    let mut fetcher = Fetcher {
        leases: Leases::default(),
        feeds: BTreeMap::new(),
        brokers: HashMap::new(),
        metadata: MetadataWatch::new(Instant::now(), cluster.config()),
        underway: Underway::default(),
        shared: shared.clone(),
    };
    while shared.state().ended.is_none() {
        let wake_at = fetcher.advance(Instant::now());
        tokio::select! {
            biased;
            event = fetcher.underway.next() => fetcher.handle_event(Instant::now(), event),
            () = shared.signals.budget.fetcher.notified() => {}
            () = alarm(wake_at) => {}
        }
    }
}

impl Fetcher {
    /// Starts what is due, and says when to look again.
    fn advance(&mut self, now: Instant) -> Option<Instant> {
        self.follow_assignment();
        self.follow_leaders();
        self.start_lookups(now);
        let fetch_due = self.start_fetches(now);
        if self.metadata.poll_refresh(now) {
            let mut names: Vec<_> = self.feeds.keys().map(|name| name.topic.clone()).collect();
            names.dedup();
            let cluster = self.shared.cluster.clone();
            self.underway
                .start(async move { Event::Metadata(cluster.refresh(Some(&names), false).await) });
        }
        earliest(
            self.feeds
                .values()
                .map(|feed| feed.pacer.wake_at(now))
                .chain([fetch_due, self.metadata.wake_at()]),
        )
    }

    fn follow_assignment(&mut self) {
        let leases = self.shared.leases();
        if Arc::ptr_eq(&leases, &self.leases) {
            return;
        }
        let mut old = std::mem::take(&mut self.feeds);
        for lease in leases.iter() {
            let kept = old.remove(&lease.name).filter(|feed| Arc::ptr_eq(&feed.lease, lease));
            self.feeds.insert(lease.name.clone(), kept.unwrap_or_else(|| Feed::new(lease.clone())));
        }
        self.leases = leases;
        self.restart_sessions();
    }

    fn follow_leaders(&mut self) {
        let mut new_topic = false;
        for (name, feed) in &mut self.feeds {
            let leader = self.shared.cluster.metadata().leader(name);
            if leader.is_none() {
                self.metadata.doubt();
            }
            new_topic |= feed.follow(leader);
        }
        if new_topic {
            self.restart_sessions();
        }
    }

    fn restart_sessions(&mut self) {
        self.brokers.values_mut().for_each(|broker| broker.session.restart());
    }

    fn handle_event(&mut self, now: Instant, event: Event) {
        match event {
            Event::Fetched(address, Some(reply)) => self.handle_fetched(now, &address, reply),
            Event::Fetched(_, None) => {}
            Event::LookedUp(lookups) => self.handle_lookups(now, lookups),
            Event::Metadata(reply) => self.handle_metadata(now, &reply),
        }
    }

    fn handle_metadata(&mut self, now: Instant, reply: &Result<Topics>) {
        self.metadata.handle_reply(now);
        let config = self.shared.cluster.config();
        for (name, feed) in &mut self.feeds {
            let error = match reply {
                Ok(topics) => topics.get(name.topic()).and_then(|topic| topic.as_ref().err()),
                Err(error) => Some(error),
            };
            match error {
                Some(error) if error.kind() == ErrorKind::UnknownTopic => {
                    let since = *feed.denied_since.get_or_insert(now);
                    if now >= since + config.unknown_topic_timeout
                        && !self.shared.config.allow_missing_topics
                    {
                        feed.denied_since = None;
                        feed.lease.progress().report(error.clone().with_recovery(Recovery::Fix));
                    }
                }
                _ if feed.leader.is_none() => {
                    let no_leader = || Error::refused(ErrorCode::LEADER_NOT_AVAILABLE, None);
                    let (lease, error) =
                        (feed.lease.clone(), error.cloned().unwrap_or_else(no_leader));
                    feed.fail(now, config, &mut lease.progress(), error);
                }
                _ => feed.denied_since = None,
            }
        }
        self.shared.signals.changed.notify_waiters();
    }
}
