//! Logins that fail after earlier ones succeeded, as while credentials are being replaced.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use klamm::{ClientBuilder, ErrorCode, ErrorKind, Record, Sasl, Token};
use klamm_fixtures::proxy::Rule;
use klamm_fixtures::{Listener, Proxy, User};
use protocol_tests::{value_text, within};

use crate::support::{assert_says, kafka, patient, security};

async fn behind_a_proxy() -> (Proxy, ClientBuilder) {
    let proxy = Proxy::start(security().bootstrap(Listener::SaslPlaintext)).await.unwrap();
    let login = Sasl::plain(User::ADMIN.name(), User::ADMIN.password());
    let client = patient().bootstrap(proxy.bootstrap()).sasl(login);
    (proxy, client)
}

/// Makes the broker see a wrong password in the next logins.
fn refuse_logins(proxy: &Proxy, times: usize) -> Rule {
    let logins = proxy.on("SaslAuthenticate").times(times);
    logins.rewrite_request(|request| request.set("AuthBytes", b"\0alice\0old".to_vec()))
}

#[tokio::test]
async fn buffered_records_outlast_refused_logins() {
    let (topic, (proxy, client)) = (kafka().topic(1).await, behind_a_proxy().await);
    let producer = client.connect().await.unwrap().producer().build().unwrap();
    producer.send(Record::to(&topic).value("a")).await.unwrap();

    let refusals = refuse_logins(&proxy, 6);
    proxy.cut_connections();
    for value in ["b", "c"] {
        producer.enqueue(Record::to(&topic).value(value)).await.unwrap();
    }
    within(producer.flush()).await.unwrap();
    assert!(refusals.fired() > 1);
    assert_eq!(kafka().all_values(&topic).await, ["a", "b", "c"]);
}

#[tokio::test]
async fn a_transaction_outlasts_refused_logins() {
    let (topic, (proxy, client)) = (kafka().topic(1).await, behind_a_proxy().await);
    let client = client.connect().await.unwrap();
    let mut producer = client.producer().transactional(&topic).await.unwrap();

    let refusals = refuse_logins(&proxy, 6);
    proxy.cut_connections();
    let transaction = producer.begin().await.unwrap();
    transaction.enqueue(Record::to(&topic).value("a")).await.unwrap();
    within(transaction.commit()).await.unwrap();
    assert!(refusals.fired() > 1);
    assert_eq!(kafka().committed_values(&topic).await, ["a"]);
}

#[tokio::test]
async fn a_group_member_outlasts_a_token_source_that_fails_after_its_token_expired() {
    let (topic, (proxy, client)) = (kafka().topic(1).await, behind_a_proxy().await);
    let failures = Arc::new(AtomicU32::new(0));
    let client = client.sasl(Sasl::oauth_bearer()).token_source({
        let failures = failures.clone();
        move || {
            let token = Token::new(User::ADMIN.token(Duration::from_secs(600)), Duration::ZERO);
            let fails = failures.load(Relaxed) > 0 && failures.fetch_sub(1, Relaxed) > 0;
            std::future::ready(if fails { Err("the vault is sealed".into()) } else { Ok(token) })
        }
    });
    let consumer = client.connect().await.unwrap().consumer().group(&topic);
    let mut consumer = consumer.subscribe([&topic]).await.unwrap();
    for value in ["before", "after"] {
        kafka().write(&topic, 0, [value]).await;
        let records = within(consumer.next()).await.unwrap().unwrap();
        assert_eq!(Vec::from_iter(records.iter().map(|it| value_text(it.value()))), [value]);
        assert_eq!(failures.swap(2, Relaxed), 0);
        proxy.cut_connections();
    }
    within(consumer.close()).await.unwrap();
    assert_eq!(failures.load(Relaxed), 0);
    assert_eq!(kafka().committed_offset(&topic, &topic, 0).await, Some(1));
}

#[tokio::test]
async fn a_refusal_that_lasts_is_retried_and_then_named() {
    const LIMIT: Duration = Duration::from_secs(8);
    let (topic, (proxy, client)) = (kafka().topic(1).await, behind_a_proxy().await);
    let client = client.operation_timeout(LIMIT).connect().await.unwrap();
    let (admin, producer) = (client.admin(), client.producer().delivery_timeout(LIMIT));
    let producer = producer.build().unwrap();
    producer.send(Record::to(&topic).value("a")).await.unwrap();

    refuse_logins(&proxy, usize::MAX);
    proxy.cut_connections();
    let (listed, sent) =
        tokio::join!(admin.list_topics(), producer.send(Record::to(&topic).value("b")));
    for error in [listed.unwrap_err(), sent.unwrap_err()] {
        assert_says(&error, ErrorKind::Authentication, "gave up after 8s");
        assert_says(&error, ErrorKind::Authentication, "the PLAIN login failed");
        assert_eq!(error.code(), Some(ErrorCode::SASL_AUTHENTICATION_FAILED));
    }
}
