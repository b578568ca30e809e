//! The metadata machine against brokers that lag, and a cluster that goes back in time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use super::metadata::{Metadata, MetadataAnswer, MetadataQuery};
use super::topic::{Leadership, TopicId, TopicMetadata};
use crate::config::{Address, ClientConfig};
use crate::error::Error;

const SECOND: Duration = Duration::from_secs(1);

fn topic(id: TopicId, leaders: &[(i32, i32)]) -> TopicMetadata {
    let partitions = leaders.iter().map(|&(broker, epoch)| Leadership { broker, epoch });
    TopicMetadata { name: "t".into(), id, internal: false, partitions: partitions.collect() }
}

fn any_topic(rng: &mut Rng) -> TopicMetadata {
    let leaders = Vec::from_iter((0..rng.usize(1..4)).map(|_| (rng.i32(0..3), rng.i32(0..5))));
    topic(rng.u128(1..4), &leaders)
}

fn address(broker: i32) -> Address {
    Address::advertised("broker", 9000 + broker).unwrap()
}

struct Bench {
    now: Instant,
    metadata: Metadata,
    queries: usize,
    teller: i32,
}

impl Bench {
    fn new() -> Self {
        let now = Instant::now();
        Self { now, metadata: Metadata::new(now, &ClientConfig::default()), queries: 0, teller: 0 }
    }

    fn interested() -> Self {
        let mut bench = Self::new();
        bench.metadata.handle_interest(bench.now, Some(&"t".into()));
        bench
    }

    fn answer(&mut self, query: &MetadataQuery, broker: i32, cluster: &str, told: &TopicMetadata) {
        let names = query.names.clone().unwrap_or(vec!["t".into()]);
        let named = |name: Arc<str>| (name.clone(), Ok(TopicMetadata { name, ..told.clone() }));
        let answer = MetadataAnswer {
            broker: address(broker),
            sent: self.now,
            cluster_id: Some(cluster.into()),
            brokers: (0..3).map(|id| (id, address(id))).collect(),
            topics: names.into_iter().map(named).collect::<BTreeMap<_, _>>(),
        };
        self.now += Duration::from_millis(1);
        if let Err(error) = self.metadata.handle_answer(self.now, query, answer) {
            self.metadata.handle_failure(self.now, query, error);
        }
    }

    /// The brokers take turns.
    fn tell(&mut self, name: &str, cluster: &str, told: &TopicMetadata) {
        let query = MetadataQuery { names: Some(vec![name.into()]), create: false };
        self.teller = (self.teller + 1) % 3;
        self.answer(&query, self.teller, cluster, told);
    }

    /// Answers what the machine asks for a while, as the broker that `view` makes of each id.
    fn run(&mut self, time: Duration, rng: &mut Rng, view: impl Fn(i32) -> TopicMetadata) {
        let end = self.now + time;
        while let Some(due) = self.metadata.wake_at().filter(|due| *due <= end) {
            self.now = self.now.max(due);
            let query = self.metadata.poll_query(self.now).expect("it wakes for a query");
            let others = (0..3).filter(|id| self.metadata.suspect() != Some(&address(*id)));
            let broker = rng.choice(others.collect::<Vec<_>>()).unwrap();
            self.queries += 1;
            self.answer(&query, broker, "a", &view(broker));
        }
        self.now = self.now.max(end);
    }

    fn doubt(&mut self) {
        self.metadata.handle_doubt(self.now, Some("t"), false);
    }

    fn known(&self) -> &TopicMetadata {
        self.metadata.topic("t").unwrap()
    }
}

#[test]
fn whatever_was_told_before_one_doubt_leads_to_what_the_cluster_keeps_saying() {
    for seed in 0..500 {
        let (rng, mut bench) = (&mut Rng::with_seed(seed), Bench::interested());
        for _ in 0..rng.usize(..20) {
            bench.tell("t", rng.choice(["a", "a", "b"]).unwrap(), &any_topic(rng));
            bench.metadata.learn_leader(&("t", 0).into(), rng.i32(0..3), rng.i32(0..9));
            bench.now += Duration::from_millis(rng.u64(..2000));
        }
        let truth = any_topic(rng);
        bench.doubt();
        bench.run(10 * SECOND, rng, |_| truth.clone());
        assert_eq!(*bench.known(), truth, "seed {seed}");
        assert!(bench.queries < 15, "seed {seed}");
    }
}

#[test]
fn one_broker_that_lags_for_ever_takes_nothing_back() {
    for seed in 0..200 {
        let (rng, mut bench) = (&mut Rng::with_seed(seed), Bench::interested());
        let (truth, mut stale) = (topic(1, &[(0, 5), (1, 5), (2, 5)]), any_topic(rng));
        stale.id = rng.u128(1..3);
        bench.tell("t", "a", &truth);
        for _ in 0..100 {
            bench.doubt();
            let time = Duration::from_millis(rng.u64(..1500));
            bench.run(time, rng, |broker| if broker == 0 { stale.clone() } else { truth.clone() });
            assert_eq!(*bench.known(), truth, "seed {seed}");
        }
    }
}

#[test]
fn constant_doubt_is_paced_and_does_not_delay_another_topic() {
    let (rng, mut bench) = (&mut Rng::with_seed(0), Bench::interested());
    bench.metadata.handle_interest(bench.now, Some(&"other".into()));
    for _ in 0..2000 {
        bench.doubt();
        bench.run(SECOND / 100, rng, |_| topic(1, &[(0, 0)]));
    }
    assert!((15..35).contains(&bench.queries), "{}", bench.queries);
    bench.metadata.handle_doubt(bench.now, Some("other"), false);
    assert!(bench.metadata.poll_query(bench.now).unwrap().names.unwrap().contains(&"other".into()));
}

#[test]
fn a_topic_is_asked_about_and_kept_exactly_as_long_as_someone_has_an_interest() {
    for seed in 0..100 {
        let (rng, mut bench) = (&mut Rng::with_seed(seed), Bench::interested());
        let (names, mut held) = (["x", "y", "z"].map(Arc::<str>::from), [0; 3]);
        for _ in 0..rng.usize(..30) {
            let index = rng.usize(..3);
            if held[index] > 0 && rng.bool() {
                held[index] -= 1;
                bench.metadata.handle_interest_ended(bench.now, Some(&names[index]));
            } else {
                held[index] += 1;
                bench.metadata.handle_interest(bench.now, Some(&names[index]));
            }
            bench.run(rng.u32(..100) * SECOND, rng, |_| topic(1, &[(0, 0)]));
        }
        bench.queries = 0;
        bench.run(600 * SECOND, rng, |_| topic(1, &[(1, 1)]));
        assert!(bench.queries <= 21, "seed {seed}");
        for (name, held) in names.iter().zip(held) {
            let epoch = bench.metadata.topic(name).map(|topic| topic.partitions[0].epoch);
            assert_eq!(epoch, (held > 0).then_some(1), "seed {seed}");
        }
    }
}

#[test]
fn a_lagging_answer_still_brings_its_newer_leaders() {
    let mut bench = Bench::new();
    bench.tell("t", "a", &topic(1, &[(1, 5), (1, 5), (1, 0)]));
    bench.tell("t", "a", &topic(1, &[(2, 4), (2, 6)]));
    assert_eq!(*bench.known(), topic(1, &[(1, 5), (2, 6), (1, 0)]));
}

#[test]
fn a_new_id_needs_repeating_and_the_former_one_needs_time_too() {
    let (mut bench, old, new) = (Bench::new(), topic(1, &[(1, 5), (1, 5)]), topic(2, &[(2, 0)]));
    for told in [&old, &new, &new] {
        bench.tell("t", "a", told);
        assert_eq!(*bench.known(), old);
    }
    for told in [&new, &old, &old, &old, &old] {
        bench.tell("t", "a", told);
        assert_eq!(*bench.known(), new);
    }
}

#[test]
fn a_leader_hint_counts_only_with_a_later_epoch() {
    let mut bench = Bench::new();
    bench.tell("t", "a", &topic(1, &[(1, 5)]));
    bench.metadata.learn_leader(&("t", 0).into(), 0, 5);
    assert_eq!(*bench.known(), topic(1, &[(1, 5)]));
    bench.metadata.learn_leader(&("t", 0).into(), 2, 6);
    assert_eq!(*bench.known(), topic(1, &[(2, 6)]));
}

#[test]
fn only_a_failure_that_may_pass_is_asked_again_soon() {
    for (error, is_soon) in [(Error::timeout("late"), true), (Error::config("wrong"), false)] {
        let mut bench = Bench::interested();
        let query = bench.metadata.poll_query(bench.now).unwrap();
        bench.metadata.handle_failure(bench.now, &query, error);
        assert_eq!(bench.metadata.poll_query(bench.now + SECOND).is_some(), is_soon);
    }
}

#[test]
fn a_query_that_fails_confirms_no_topic() {
    let mut bench = Bench::interested();
    bench.tell("t", "a", &topic(1, &[(1, 5)]));
    bench.now += ClientConfig::default().metadata_max_age;
    let query = bench.metadata.poll_query(bench.now).unwrap();
    bench.metadata.handle_failure(bench.now, &query, Error::protocol("garbled"));
    assert!(!bench.metadata.is_confirmed(bench.now, "t", SECOND));
    bench.tell("t", "a", &topic(1, &[(1, 5)]));
    assert!(bench.metadata.is_confirmed(bench.now, "t", SECOND));
}

#[test]
fn a_broker_that_alone_can_be_reached_is_believed_only_after_a_long_time() {
    // 7 is a bootstrap address, which may be a second name of broker 0.
    for addresses in [[0, 0], [0, 7]] {
        let (mut bench, old, new) = (Bench::new(), topic(1, &[(1, 5)]), topic(2, &[(2, 0)]));
        let query = MetadataQuery { names: Some(vec!["t".into()]), create: false };
        bench.tell("t", "a", &old);
        for second in 0..=30 {
            assert_eq!(*bench.known(), old);
            bench.answer(&query, addresses[second % 2], "a", &new);
            bench.now += SECOND;
        }
        assert_eq!(*bench.known(), new);
    }
}
