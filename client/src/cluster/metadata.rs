//! The one owner of metadata: what is known, who cares, when to ask again, and what to forget.
//!
//! A topic that someone has an interest in is asked about when it is doubted and when its metadata is
//! `metadata.max.age.ms` old. Any other is forgotten after `metadata.max.idle.ms`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::topic::{
    CachedTopic, Leader, Leadership, REPEATS, TopicId, TopicMetadata, Witness, unknown_topic,
};
use crate::config::{Address, Backoff, ClientConfig};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::record::TopicPartition;

/// After so many answers that did not end a doubt, the broker that gave them may be the cause.
const FRUITLESS_ANSWERS: u32 = 4;

/// Whoever asked about a topic must find it in the cache afterwards, whatever the settings say.
pub(super) const SHORTEST_IDLE: Duration = Duration::from_secs(1);

/// What is known of each topic, or the error that the latest answer gave for it.
pub(crate) type Topics = BTreeMap<Arc<str>, Result<Arc<TopicMetadata>>>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct MetadataQuery {
    /// `None` for all topics.
    pub(super) names: Option<Vec<Arc<str>>>,
    pub(super) create: bool,
}

pub(super) struct MetadataAnswer {
    pub(super) broker: Address,
    pub(super) sent: Instant,
    pub(super) cluster_id: Option<String>,
    pub(super) brokers: BTreeMap<i32, Address>,
    pub(super) topics: BTreeMap<Arc<str>, Result<TopicMetadata>>,
}

#[derive(Debug)]
pub(crate) struct Metadata {
    max_age: Duration,
    max_idle: Duration,
    lag: Duration,
    backoff: Backoff,
    cluster_id: Option<String>,
    /// Another cluster's id, and how many answers in a row gave it.
    other_cluster: Option<(String, u32)>,
    brokers: BTreeMap<i32, Address>,
    topics: HashMap<Arc<str>, TopicEntry>,
    /// For the list of all topics, which a pattern needs.
    all: Freshness,
    failure: Option<Error>,
    suspect: Option<Address>,
    awaits_confirmation: bool,
    has_news: bool,
    next_sweep: Instant,
}

#[derive(Debug)]
struct TopicEntry {
    /// It outlasts an error, as a broker that has just started denies topics that exist.
    cached: Option<CachedTopic>,
    error: Option<Error>,
    freshness: Freshness,
    /// When an answer last said that it exists. A failure puts the next question off too, but not this.
    confirmed: Option<Instant>,
    wants_creation: bool,
    last_used: Instant,
}

/// When to ask about one topic. Doubts that persist are paced by the back-off, so that an outage does
/// not become a storm of requests, and one topic's outage does not slow the news of another.
#[derive(Debug)]
struct Freshness {
    interests: usize,
    answered: Instant,
    doubted: Option<Instant>,
    doubts_in_a_row: u32,
    pause: Duration,
}

impl Freshness {
    fn new(now: Instant) -> Self {
        let pause = Duration::ZERO;
        Self { interests: 0, answered: now, doubted: Some(now), doubts_in_a_row: 0, pause }
    }

    fn due(&self, max_age: Duration) -> Option<Instant> {
        let wait = if self.doubted.is_some() { self.pause } else { max_age.max(self.pause) };
        (self.interests > 0).then(|| self.answered + wait)
    }

    /// An answer ends the doubts that came before its question was `sent`.
    fn handle_answer(&mut self, now: Instant, sent: Instant, backoff: Backoff) {
        let persists = self.doubted.is_some() && sent < self.answered + 2 * backoff.longest;
        self.doubts_in_a_row = if persists { self.doubts_in_a_row.saturating_add(1) } else { 0 };
        self.doubted.take_if(|doubted| *doubted <= sent);
        (self.answered, self.pause) = (now, backoff.after(self.doubts_in_a_row));
    }
}

impl Metadata {
    pub(super) fn new(now: Instant, config: &ClientConfig) -> Self {
        Self {
            max_age: config.metadata_max_age,
            max_idle: config.metadata_max_idle.max(SHORTEST_IDLE),
            lag: config.unknown_topic_timeout,
            backoff: config.backoff,
            cluster_id: None,
            other_cluster: None,
            brokers: BTreeMap::new(),
            topics: HashMap::new(),
            all: Freshness::new(now),
            failure: None,
            suspect: None,
            awaits_confirmation: false,
            has_news: false,
            next_sweep: now,
        }
    }

    pub(super) fn cluster_id(&self) -> Option<&str> {
        self.cluster_id.as_deref()
    }

    pub(crate) fn brokers(&self) -> impl Iterator<Item = (i32, &Address)> {
        self.brokers.iter().map(|(id, address)| (*id, address))
    }

    pub(crate) fn broker(&self, id: i32) -> Option<&Address> {
        self.brokers.get(&id)
    }

    /// The topic as it was last known, even if the latest answer denied it.
    pub(crate) fn topic(&self, name: &str) -> Option<&Arc<TopicMetadata>> {
        Some(&self.topics.get(name)?.cached.as_ref()?.metadata)
    }

    pub(crate) fn leader(&self, partition: &TopicPartition) -> Option<Leader> {
        let topic = self.topic(partition.topic())?;
        let Leadership { broker, epoch } =
            *topic.partitions.get(usize::try_from(partition.partition).ok()?)?;
        Some(Leader { broker, epoch, address: self.broker(broker)?.clone(), topic_id: topic.id })
    }

    /// The error that the latest answer about this topic gave for it.
    pub(crate) fn error(&self, name: &str) -> Option<&Error> {
        self.topics.get(name)?.error.as_ref()
    }

    /// Whether the latest answer denied the topic or gave it a new id, so that its name may mean another.
    pub(crate) fn may_be_replaced(&self, name: &str) -> bool {
        self.topics.get(name).is_some_and(|entry| {
            entry.error.as_ref().is_some_and(|it| it.is(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
                || entry.cached.as_ref().is_some_and(CachedTopic::has_unconfirmed_id)
        })
    }

    /// Why the latest refresh got no answer, if it got none.
    pub(crate) fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    /// The named topics, or all. One that no answer has spoken of is left out.
    pub(super) fn topics<'a>(&self, names: Option<impl Iterator<Item = &'a Arc<str>>>) -> Topics {
        let status = |name: &Arc<str>| {
            let error = self.error(name).cloned().map(Err);
            Some((name.clone(), error.or_else(|| self.topic(name).cloned().map(Ok))?))
        };
        match names {
            Some(names) => names.filter_map(status).collect(),
            None => self.topics.keys().filter_map(status).collect(),
        }
    }

    /// Whether to ask before the partition's leader is taken from the cache.
    pub(super) fn is_stale(&self, now: Instant, partition: &TopicPartition) -> bool {
        self.topics.get(partition.topic()).is_none_or(|TopicEntry { freshness, error, .. }| {
            let is_usable = error.is_none() && self.leader(partition).is_some();
            let lasts = if is_usable { self.max_age } else { self.backoff.first };
            freshness.doubted.is_some() || now >= freshness.answered + lasts
        })
    }

    /// Whether an answer has confirmed the topic within that time, and nobody has doubted it since.
    pub(super) fn is_confirmed(&self, now: Instant, name: &str, within: Duration) -> bool {
        self.topics.get(name).is_some_and(|TopicEntry { freshness, confirmed, .. }| {
            freshness.doubted.is_none() && confirmed.is_some_and(|time| now < time + within)
        })
    }

    /// The topic's id if someone keeps it fresh or it was just asked about, and otherwise 0.
    pub(crate) fn current_topic_id(&self, now: Instant, name: &str) -> TopicId {
        let is_kept = self.topics.get(name).is_some_and(|entry| entry.freshness.interests > 0);
        let is_current = is_kept || self.is_confirmed(now, name, self.lag);
        self.topic(name).filter(|_| is_current).map_or(0, |topic| topic.id)
    }

    /// The broker that the next question should not go to.
    pub(super) fn suspect(&self) -> Option<&Address> {
        self.suspect.as_ref()
    }

    /// Whether the latest answer gave a topic id or a cluster id that is not believed yet.
    pub(super) fn awaits_confirmation(&self) -> bool {
        self.awaits_confirmation
    }

    /// An interest in a topic, or in all, has begun.
    pub(super) fn handle_interest(&mut self, now: Instant, name: Option<&Arc<str>>) {
        match name {
            Some(name) => self.entry(now, name).freshness.interests += 1,
            None => self.all.interests += 1,
        }
    }

    pub(super) fn handle_interest_ended(&mut self, now: Instant, name: Option<&Arc<str>>) {
        let Some(name) = name else {
            self.all.interests -= 1;
            // Its topics may be forgotten before the next such interest begins.
            self.all.doubted = self.all.doubted.or((self.all.interests == 0).then_some(now));
            return;
        };
        let entry = self.entry(now, name);
        entry.freshness.interests -= 1;
        entry.last_used = now;
    }

    /// Tells whether that brings a request forward.
    pub(super) fn handle_doubt(&mut self, now: Instant, name: Option<&str>, create: bool) -> bool {
        let freshness = match name.map(|name| self.topics.get_mut(name)) {
            Some(Some(entry)) => {
                entry.wants_creation |= create;
                &mut entry.freshness
            }
            Some(None) => return false,
            None => &mut self.all,
        };
        freshness.doubted.replace(now).is_none()
    }

    /// Takes in a broker that a Produce or Fetch reply names (KIP-951).
    pub(crate) fn learn_broker(&mut self, id: i32, host: &str, port: i32) {
        if let Ok(address) = Address::advertised(host, port) {
            self.brokers.insert(id, address);
        }
    }

    /// Takes in a leader that a Produce or Fetch reply names (KIP-951). Tells whether it was news.
    pub(crate) fn learn_leader(
        &mut self,
        partition: &TopicPartition,
        broker: i32,
        epoch: i32,
    ) -> bool {
        let index = partition.partition as usize;
        let cached = self.topics.get_mut(partition.topic()).and_then(|entry| entry.cached.as_mut());
        let Some(CachedTopic { metadata: topic, .. }) = cached else { return false };
        let is_news =
            broker >= 0 && topic.partitions.get(index).is_some_and(|known| epoch > known.epoch);
        if is_news {
            Arc::make_mut(topic).partitions[index] = Leadership { broker, epoch };
        }
        is_news
    }

    pub(super) fn forget_brokers(&mut self) -> BTreeMap<i32, Address> {
        std::mem::take(&mut self.brokers)
    }

    /// What to ask now. Topics that are doubted, or half-way to their maximum age, come along.
    pub(super) fn poll_query(&mut self, now: Instant) -> Option<MetadataQuery> {
        let is_due =
            |freshness: &Freshness| freshness.due(self.max_age).is_some_and(|at| at <= now);
        let names = |wanted: &dyn Fn(&TopicEntry) -> bool| {
            let entries = self.topics.iter().filter(|(_, entry)| wanted(entry));
            entries.map(|(name, _)| name.clone()).collect::<Vec<_>>()
        };
        let missing = names(&|entry| entry.wants_creation && is_due(&entry.freshness));
        if !missing.is_empty() {
            return Some(MetadataQuery { names: Some(missing), create: true });
        }
        if is_due(&self.all) {
            return Some(MetadataQuery { names: None, create: false });
        }
        let comes_along = |TopicEntry { freshness, wants_creation, .. }: &TopicEntry| {
            let is_aging = now >= freshness.answered + self.max_age / 2;
            freshness.interests > 0 && !wants_creation && (freshness.doubted.is_some() || is_aging)
        };
        let any_is_due = self.topics.values().any(|entry| is_due(&entry.freshness));
        any_is_due.then(|| MetadataQuery { names: Some(names(&comes_along)), create: false })
    }

    /// `None` when nobody has an interest.
    pub(super) fn wake_at(&self) -> Option<Instant> {
        let all = self.topics.values().map(|entry| &entry.freshness).chain([&self.all]);
        all.filter_map(|freshness| freshness.due(self.max_age)).min()
    }

    /// Whether those who have an interest should look again.
    pub(super) fn poll_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// A query of [`poll_query`](Self::poll_query) got no answer.
    pub(super) fn handle_failure(&mut self, now: Instant, query: &MetadataQuery, error: Error) {
        let (backoff, is_transient) = (self.backoff, error.is_transient());
        let postpone = |freshness: &mut Freshness| {
            freshness.handle_answer(now, now, backoff);
            freshness.doubted = is_transient.then_some(now);
        };
        match &query.names {
            Some(names) => {
                names.iter().for_each(|name| postpone(&mut self.entry(now, name).freshness))
            }
            None => postpone(&mut self.all),
        }
        (self.failure, self.has_news) = (Some(error), true);
    }

    /// Gives what is now believed of the topics that the answer covers.
    pub(super) fn handle_answer(
        &mut self,
        now: Instant,
        query: &MetadataQuery,
        answer: MetadataAnswer,
    ) -> Result<Topics> {
        let MetadataAnswer { broker, sent, cluster_id, brokers, mut topics } = answer;
        (self.suspect, self.awaits_confirmation) = (None, false);
        if let Err(error) = self.check_cluster(now, cluster_id) {
            (self.suspect, self.awaits_confirmation) = (Some(broker), true);
            return Err(error);
        }
        self.forget_idle_topics(now);
        let witness = match brokers.iter().find(|(_, address)| **address == broker) {
            _ if brokers.len() == 1 => Witness::Cluster,
            listed => listed.map_or(Witness::Unknown, |(id, _)| Witness::Broker(*id)),
        };
        self.brokers = brokers;
        self.has_news |= self.failure.take().is_some();
        let told = Vec::from_iter(topics.keys().cloned());
        let mut is_suspect = false;
        for name in query.names.clone().unwrap_or_else(|| self.topics.keys().cloned().collect()) {
            // The list of all topics also leaves out those that we may not describe.
            let error = || self.error(&name).cloned().unwrap_or_else(|| unknown_topic(&name));
            topics.entry(name.clone()).or_insert_with(|| Err(error()));
        }
        if query.names.is_none() {
            self.all.handle_answer(now, sent, self.backoff);
            self.has_news |= self.all.interests > 0;
            is_suspect = self.all.doubts_in_a_row >= FRUITLESS_ANSWERS;
        }
        for (name, topic) in topics {
            is_suspect |= self.learn_topic(now, sent, witness, query, &name, topic);
        }
        self.suspect = is_suspect.then_some(broker);
        Ok(self.topics(Some(told.iter())))
    }

    /// Tells whether the next answer should come from another broker.
    fn learn_topic(
        &mut self,
        now: Instant,
        sent: Instant,
        witness: Witness,
        query: &MetadataQuery,
        name: &Arc<str>,
        told: Result<TopicMetadata>,
    ) -> bool {
        let (lag, backoff) = (self.lag, self.backoff);
        let entry = self.entry(sent, name);
        if told.is_ok() || query.names.is_some() {
            entry.last_used = now;
        }
        entry.wants_creation &= !query.create && told.is_err();
        entry.freshness.handle_answer(now, sent, backoff);
        entry.error = told.as_ref().err().cloned();
        entry.confirmed = told.is_ok().then_some(now);
        let (mut is_disputed, mut is_unconfirmed) = (false, false);
        match (told, &mut entry.cached) {
            (Ok(told), Some(cached)) => {
                cached.handle_answer(now, lag, witness, told);
                (is_disputed, is_unconfirmed) = (cached.is_disputed(), cached.has_unconfirmed_id());
            }
            (Ok(told), None) => entry.cached = Some(CachedTopic::new(told)),
            (Err(_), _) => {}
        }
        if is_disputed {
            entry.freshness.doubted = Some(now);
        }
        let Freshness { interests, doubts_in_a_row, .. } = entry.freshness;
        self.has_news |= interests > 0;
        self.awaits_confirmation |= is_unconfirmed;
        is_disputed || doubts_in_a_row >= FRUITLESS_ANSWERS
    }

    /// An address may have passed to a broker of another cluster, so one answer proves no failover.
    /// After a failover nothing that was known holds.
    fn check_cluster(&mut self, now: Instant, told: Option<String>) -> Result<()> {
        let earlier = self.other_cluster.take();
        let Some(told) = told else { return Ok(()) };
        let known = self.cluster_id.get_or_insert_with(|| told.clone());
        if *known == told {
            return Ok(());
        }
        let answers = earlier.filter(|(id, _)| *id == told).map_or(0, |(_, answers)| answers) + 1;
        if answers < REPEATS {
            let problem = format!("the broker belongs to cluster {told}, not to {known}");
            self.other_cluster = Some((told, answers));
            return Err(Error::new(ErrorKind::Connection, problem));
        }
        tracing::warn!(from = known, to = told, "the brokers now belong to another cluster");
        *known = told;
        self.all.doubted = Some(now);
        for entry in self.topics.values_mut() {
            (entry.cached, entry.error, entry.freshness.doubted) = (None, None, Some(now));
        }
        self.has_news = true;
        Ok(())
    }

    /// Only answers add topics, so looking when one comes keeps the cache bounded.
    fn forget_idle_topics(&mut self, now: Instant) {
        if now < self.next_sweep {
            return;
        }
        self.next_sweep = now + self.max_idle / 4;
        self.topics.retain(|_, entry| {
            let is_listed = self.all.interests > 0 && entry.error.is_none();
            entry.freshness.interests > 0 || is_listed || now < entry.last_used + self.max_idle
        });
    }

    fn entry(&mut self, now: Instant, name: &Arc<str>) -> &mut TopicEntry {
        self.topics.entry(name.clone()).or_insert_with(|| TopicEntry {
            cached: None,
            error: None,
            freshness: Freshness::new(now),
            confirmed: None,
            wants_creation: false,
            last_used: now,
        })
    }
}
