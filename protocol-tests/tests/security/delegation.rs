//! Delegation tokens: getting one, logging in with it, and its end.

use std::time::{Duration, SystemTime};

use klamm::admin::{Admin, DelegationToken};
use klamm::{ClientBuilder, ErrorCode, ErrorKind, Record, Sasl};
use klamm_fixtures::{Listener, Mechanism, User};
use protocol_tests::eventually;

use crate::support::{assert_says, from_text, kafka, on, refusal, security};

const HOUR: Duration = Duration::from_secs(3600);

async fn admin(user: User) -> Admin {
    let file = security().client_properties(Listener::SaslSsl, Mechanism::Plain, user);
    from_text(&file).connect().await.unwrap().admin()
}

fn holder(token: &DelegationToken) -> ClientBuilder {
    let sasl = Sasl::scram_sha_256(token.id(), token.hmac()).extension("tokenauth", "true");
    on(Listener::SaslPlaintext).sasl(sasl)
}

/// A token that the broker has learnt of.
async fn token_of(user: User, renewers: &[&str]) -> DelegationToken {
    let token = admin(user).await.create_delegation_token(renewers, Some(3 * HOUR)).await.unwrap();
    eventually("the token works", async || holder(&token).connect().await.is_ok()).await;
    token
}

#[tokio::test]
async fn a_token_logs_in_with_the_rights_of_its_owner() {
    let topic = kafka().topic(1).await;
    for (user, may_write) in [(User::ADMIN, true), (User::WITHOUT_RIGHTS, false)] {
        let token = token_of(user, &[]).await;
        assert!(!format!("{token:?}").contains(token.hmac()));
        let file = format!(
            "bootstrap.servers={}\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-512\n\
             sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
             username=\"{}\" password=\"{}\" tokenauth=\"true\";",
            security().bootstrap(Listener::SaslPlaintext),
            token.id(),
            token.hmac(),
        );
        let producer = from_text(&file).connect().await.unwrap().producer().build().unwrap();
        let refused = producer.send(Record::to(&topic).value("x")).await.err();
        let expected = (!may_write).then_some(ErrorKind::Authorization);
        assert_eq!(refused.map(|error| error.kind()), expected);

        let error = refusal(from_text(&file.replace("\"true\"", "false"))).await;
        assert_says(&error, ErrorKind::Authentication, "SCRAM-SHA-512 login failed");
    }
}

#[tokio::test]
async fn a_renewer_keeps_a_token_alive_and_ends_it() {
    let (renewer, started) = (admin(User::WITHOUT_RIGHTS).await, SystemTime::now());
    let token = token_of(User::ADMIN, &["User:bob"]).await;
    let hours =
        |time: SystemTime| (time.duration_since(started).unwrap() + HOUR / 2).as_secs() / 3600;
    assert_eq!(hours(token.expires_at()), 3);
    assert_eq!(hours(renewer.renew_delegation_token(token.hmac(), Some(HOUR)).await.unwrap()), 1);
    assert_eq!(hours(renewer.renew_delegation_token(token.hmac(), None).await.unwrap()), 3);

    let not_theirs = token_of(User::ADMIN, &[]).await;
    let error = renewer.renew_delegation_token(not_theirs.hmac(), None).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::DELEGATION_TOKEN_OWNER_MISMATCH));

    renewer.expire_delegation_token(token.hmac()).await.unwrap();
    eventually("the token is refused", async || {
        holder(&token).connect().await.is_err_and(|it| it.kind() == ErrorKind::Authentication)
    })
    .await;
}

#[tokio::test]
async fn a_request_that_cannot_give_a_token_says_why() {
    let by_token = holder(&token_of(User::ADMIN, &[]).await).connect().await.unwrap().admin();
    let error = by_token.create_delegation_token(&[], None).await.unwrap_err();
    assert!(error.to_string().contains("and not with a token"), "{error}");
    let error = by_token.create_delegation_token(&["bob"], None).await.unwrap_err();
    assert_says(&error, ErrorKind::InvalidInput, "User:NAME");
    let error = by_token.expire_delegation_token("no HMAC").await.unwrap_err();
    assert_says(&error, ErrorKind::InvalidInput, "Base64");
}
