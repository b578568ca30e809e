//! Logging in again on a live connection, where the broker ends each session after two seconds.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use klamm::wire::Api;
use klamm::{ClientBuilder, Direction, ErrorKind, Record, Sasl, Token};
use klamm_fixtures::{Listener, Mechanism, User};
use protocol_tests::{value_text, within};

use crate::support::{assert_says, from_text, java_file, kafka, on};

/// The connection, direction and API of a frame.
type Seen = (u64, Direction, &'static str);

#[derive(Clone, Default)]
struct Traffic(Arc<Mutex<Vec<Seen>>>);

impl Traffic {
    fn watch(&self, client: ClientBuilder) -> ClientBuilder {
        let frames = self.0.clone();
        client.on_frame(move |event| {
            let api = Api::from_key(event.api_key).unwrap().name();
            frames.lock().unwrap().push((event.connection, event.direction, api));
        })
    }

    /// The connections of these requests, one entry for each.
    fn requests(&self, api: &str) -> Vec<u64> {
        let frames = self.0.lock().unwrap();
        let sent = frames.iter().filter(|frame| (frame.1, frame.2) == (Direction::Request, api));
        sent.map(|frame| frame.0).collect()
    }

    /// How often the connection that carries an API has logged in. There must be just one.
    fn logins_for(&self, api: &str) -> usize {
        let connections = BTreeSet::from_iter(self.requests(api));
        assert!(connections.len() <= 1, "a connection for {api} was lost");
        self.requests("SaslHandshake").iter().filter(|id| connections.contains(id)).count()
    }

    fn most_produces_in_flight(&self) -> i32 {
        let frames = self.0.lock().unwrap();
        let changes = frames.iter().filter(|frame| frame.2 == "Produce");
        let counts = changes.scan(0, |count, frame| {
            *count += if frame.1 == Direction::Request { 1 } else { -1 };
            Some(*count)
        });
        counts.max().unwrap()
    }
}

async fn no_request_fails(client: ClientBuilder) {
    let (topic, traffic) = (kafka().topic(1).await, Traffic::default());
    let client = traffic.watch(client).connect().await.unwrap();
    let producer = client.producer().linger(Duration::ZERO).batch_bytes(1).build().unwrap();
    let mut records = client.consumer().subscribe([&topic]).await.unwrap().into_stream();

    let (mut sent, mut deliveries) = (0, VecDeque::new());
    while traffic.logins_for("Produce") < 3 || traffic.logins_for("Fetch") < 3 {
        for number in sent..sent + 10 {
            let record = Record::to(&topic).value(number.to_string());
            deliveries.push_back(producer.enqueue(record).await.unwrap());
        }
        for number in sent..sent + 10 {
            assert_eq!(deliveries.pop_front().unwrap().await.unwrap().offset(), Some(number));
            let record = records.try_next().await.unwrap().unwrap();
            assert_eq!(value_text(record.value()), number.to_string());
        }
        sent += 10;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert!(traffic.most_produces_in_flight() > 1);
}

#[tokio::test]
async fn plain_sessions_are_renewed_with_requests_in_flight() {
    within(no_request_fails(from_text(&java_file(Listener::ShortSessions, Mechanism::Plain))))
        .await;
}

#[tokio::test]
async fn scram_sessions_are_renewed_with_requests_in_flight() {
    let file = java_file(Listener::ShortSessions, Mechanism::ScramSha512);
    within(no_request_fails(from_text(&file))).await;
}

#[tokio::test]
async fn a_token_is_replaced_before_it_expires() {
    let fetched = Arc::new(AtomicU32::new(0));
    let client = on(Listener::ShortSessions).sasl(Sasl::oauth_bearer().extension("tenant", "a"));
    let client = client.token_source({
        let fetched = fetched.clone();
        move || {
            fetched.fetch_add(1, Ordering::Relaxed);
            // To the broker it lasts longer, so that a slow machine cannot make it expire on the way.
            let token = User::ADMIN.token(Duration::from_secs(60));
            async { Ok(Token::new(token, Duration::from_secs(1))) }
        }
    });
    within(no_request_fails(client)).await;
    assert!(fetched.load(Ordering::Relaxed) >= 3);
}

#[tokio::test]
async fn a_connection_that_idled_past_its_session_is_renewed() {
    let (topic, traffic) = (kafka().topic(1).await, Traffic::default());
    let client = traffic.watch(from_text(&java_file(Listener::ShortSessions, Mechanism::Plain)));
    let producer = client.connect().await.unwrap().producer().build().unwrap();
    producer.send(Record::to(&topic).value("before")).await.unwrap();
    let before = traffic.logins_for("Produce");
    tokio::time::sleep(Duration::from_millis(2_500)).await;
    producer.send(Record::to(&topic).value("after")).await.unwrap();
    assert_eq!(traffic.logins_for("Produce"), before + 1);
}

#[tokio::test]
async fn a_refused_renewal_is_an_error_that_names_the_login() {
    let token = Arc::new(Mutex::new(User::ADMIN.token(Duration::from_secs(600))));
    let client = on(Listener::ShortSessions).sasl(Sasl::oauth_bearer()).token_source({
        let token = token.clone();
        move || std::future::ready(Ok(Token::new(&*token.lock().unwrap(), Duration::ZERO)))
    });
    let admin = client.operation_timeout(Duration::from_secs(8)).connect().await.unwrap().admin();
    *token.lock().unwrap() = "no.longer.good".into();
    let error = within(async {
        loop {
            match admin.describe_cluster().await {
                Ok(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                Err(error) => break error,
            }
        }
    });
    assert_says(&error.await, ErrorKind::Authentication, "OAUTHBEARER login failed");
}
