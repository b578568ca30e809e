//! SASL mechanisms that an application writes.

use std::error::Error as _;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use klamm::{BoxError, ErrorCode, ErrorKind, Record, Sasl, SaslExchange, SaslMechanism};
use klamm_fixtures::{Listener, User};
use protocol_tests::{eventually, within};

use crate::support::{assert_says, kafka, on, refusal, security};

/// Sends its messages whatever the answers are, notes all that it is told, and ends as it is told to.
#[derive(Clone, Default)]
struct Scripted {
    name: &'static str,
    messages: Vec<&'static str>,
    fails: bool,
    brokers: Arc<Mutex<Vec<String>>>,
    answers: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl Scripted {
    fn new(name: &'static str, messages: &[&'static str]) -> Self {
        Self { name, messages: messages.into(), ..Self::default() }
    }
}

impl SaslMechanism for Scripted {
    fn name(&self) -> &str {
        self.name
    }

    async fn authenticate(&self, broker: &mut SaslExchange<'_>) -> Result<(), BoxError> {
        self.brokers.lock().unwrap().push(format!("{}:{}", broker.host(), broker.port()));
        for message in &self.messages {
            tokio::task::yield_now().await;
            let answer = broker.send(*message).await;
            self.answers.lock().unwrap().extend(answer);
        }
        if self.fails { Err(std::io::Error::other("no ticket").into()) } else { Ok(()) }
    }
}

#[tokio::test]
async fn it_is_told_the_broker_and_logs_in_again_when_the_session_ends() {
    assert_eq!((User::ADMIN.name(), User::ADMIN.password()), ("alice", "alice-secret"));
    let (topic, own) = (kafka().topic(1).await, Scripted::new("PLAIN", &["\0alice\0alice-secret"]));
    let client = on(Listener::ShortSessions).sasl(Sasl::custom(own.clone()));
    let client = client.connect().await.unwrap();
    let producer = client.producer().linger(Duration::ZERO).build().unwrap();
    eventually("there are more logins than connections", async || {
        producer.send(Record::to(&topic).value("x")).await.unwrap();
        own.brokers.lock().unwrap().len() as u64 > client.metrics().connections + 1
    })
    .await;
    let address = security().bootstrap(Listener::ShortSessions);
    assert!(own.brokers.lock().unwrap().iter().all(|told| told == address));
    within(producer.close()).await.unwrap();
}

#[tokio::test]
async fn it_gets_each_answer_and_cannot_overlook_a_refusal() {
    let own = Scripted::new("OAUTHBEARER", &["n,,\x01auth=Bearer a.b.\x01\x01", "\x01", "more"]);
    let error = refusal(on(Listener::SaslPlaintext).sasl(Sasl::custom(own.clone()))).await;
    assert_says(&error, ErrorKind::Authentication, "the OAUTHBEARER login failed");
    assert_eq!(error.code(), Some(ErrorCode::SASL_AUTHENTICATION_FAILED));
    let answers = own.answers.lock().unwrap();
    let [complaint] = &answers[..] else { panic!("{answers:?}") };
    assert!(String::from_utf8_lossy(complaint).contains("invalid_token"));
}

#[tokio::test]
async fn each_way_to_fail_is_named() {
    let client = |own| on(Listener::SaslPlaintext).sasl(Sasl::custom(own));
    let error = refusal(client(Scripted { fails: true, ..Scripted::new("PLAIN", &[]) })).await;
    assert_says(&error, ErrorKind::Authentication, "no ticket");
    assert!(error.source().unwrap().is::<std::io::Error>());

    let error = refusal(client(Scripted::new("PLAIN", &[]))).await;
    assert_says(&error, ErrorKind::Authentication, "sent nothing");
    let error = refusal(client(Scripted::new("AWS_MSK_IAM", &["{}"]))).await;
    assert_says(&error, ErrorKind::Authentication, "the broker offers");
    assert_says(&client(Scripted::new("", &[])).build().unwrap_err(), ErrorKind::Config, "name");
}
