//! Connections that idle, die unnoticed, or have several addresses to choose from.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use klamm::{Client, Properties, Record};
use klamm_fixtures::Proxy;
use klamm_fixtures::proxy::Rule;
use protocol_tests::{Kafka, PATIENCE, eventually, on_kafka, unique};

on_kafka! {
    an_idle_connection_is_closed_and_opened_again_when_needed,
    no_request_is_sent_into_a_connection_that_died_while_idle,
    a_dead_join_connection_does_not_stall_the_group,
}

/// Does to the connection that last carried an API what a NAT does when it forgets one.
fn drop_silently(proxy: &Proxy, api: &str) -> Rule {
    let connection = proxy.exchanges_of(api).last().unwrap().request().connection();
    proxy.on_any().when(move |request| request.connection() == connection).always().drop_request()
}

fn lost_requests(rule: &Rule) -> Vec<&'static str> {
    rule.exchanges().iter().map(|exchange| exchange.request().api()).collect()
}

async fn an_idle_connection_is_closed_and_opened_again_when_needed(kafka: &Kafka) {
    let (topic, closed) = (kafka.topic(1).await, Arc::new(AtomicU64::new(0)));
    let proxy = Proxy::builder(kafka.bootstrap()).on_close({
        let closed = closed.clone();
        move |_| _ = closed.fetch_add(1, Relaxed)
    });
    let proxy = proxy.start().await.unwrap();
    let properties = Properties::parse("connections.max.idle.ms=1000").unwrap();
    let client = Client::builder().bootstrap(proxy.bootstrap()).properties(&properties).unwrap();
    let client = client.connect().await.unwrap();
    let producer = client.producer().build().unwrap();
    producer.send(Record::to(&topic).value("before")).await.unwrap();

    eventually("all connections are closed", async || closed.load(Relaxed) == proxy.connections())
        .await;
    let retries = client.metrics().retries;
    producer.send(Record::to(&topic).value("after")).await.unwrap();
    assert_eq!(client.metrics().retries, retries);
    assert_eq!(kafka.all_values(&topic).await, ["before", "after"]);
}

async fn no_request_is_sent_into_a_connection_that_died_while_idle(kafka: &Kafka) {
    let (topic, proxy) = (kafka.topic(1).await, kafka.proxy().await);
    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    // Without retries, the record only arrives if the dead connection costs it no attempt.
    let producer = client.producer().idempotence(false).retries(0).build().unwrap();
    producer.send(Record::to(&topic).value("before")).await.unwrap();

    let nat = drop_silently(&proxy, "Produce");
    // The time for which a quiet connection is trusted.
    tokio::time::sleep(Duration::from_secs(10)).await;
    producer.send(Record::to(&topic).value("after")).await.unwrap();
    assert_eq!(lost_requests(&nat), ["ApiVersions"]);
    assert_eq!(kafka.all_values(&topic).await, ["before", "after"]);
}

async fn a_dead_join_connection_does_not_stall_the_group(kafka: &Kafka) {
    let (topic, group, proxy) = (kafka.topic(2).await, unique("group"), kafka.proxy().await);
    let join = async |client: Client| {
        let consumer = client.consumer().group(&group).max_poll_interval(2 * PATIENCE);
        let consumer = consumer.heartbeat_interval(Duration::from_millis(200));
        let mut consumer = consumer.subscribe([&topic]).await.unwrap();
        tokio::spawn(async move { while consumer.next().await.unwrap().is_some() {} })
            .abort_handle()
    };
    let admin = kafka.client().await.admin();
    let is_shared_by = async |count: usize| {
        admin.describe_group(&group).await.is_ok_and(|group| {
            group.members.iter().filter(|member| !member.assignment.is_empty()).count() == count
        })
    };
    let _first = join(Client::connect(proxy.bootstrap()).await.unwrap()).await;
    eventually("the first member has joined", async || is_shared_by(1).await).await;
    proxy.wait_for(|it| it.request().api() == "SyncGroup" && it.reply().is_some()).await.unwrap();

    let nat = drop_silently(&proxy, "JoinGroup");
    // Twice the time for which a quiet connection is trusted with a JoinGroup.
    tokio::time::sleep(Duration::from_secs(2)).await;
    let _second = join(kafka.client().await).await;
    eventually("both members have a partition", async || is_shared_by(2).await).await;
    assert_eq!(lost_requests(&nat), ["ApiVersions"]);
}

/// No name on a test machine has several addresses, so the client runs in a second process whose
/// resolver knows one.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[tokio::test]
async fn every_address_of_a_name_is_tried() {
    use tokio::net::{TcpListener, TcpSocket, TcpStream};
    use tokio::process::Command;

    const ADDRESS: &str = "KLAMM_TEST_ADDRESS";
    if let Ok(address) = std::env::var(ADDRESS) {
        Client::builder().bootstrap(address).connect_timeout(PATIENCE / 4).connect().await.unwrap();
        return;
    }
    let (_, port) = Kafka::shared().bootstrap().rsplit_once(':').unwrap();
    // With its backlog full, this one leaves further connections unanswered.
    let unreachable = TcpSocket::new_v4().unwrap();
    unreachable.bind(format!("127.0.0.2:{port}").parse().unwrap()).unwrap();
    let unreachable = unreachable.listen(0).unwrap();
    let _backlog = TcpStream::connect(unreachable.local_addr().unwrap()).await.unwrap();
    // This one accepts and says nothing. Nothing listens on the third, and Kafka is the fourth.
    let mute = TcpListener::bind(format!("127.0.0.3:{port}")).await.unwrap();

    let resolver = format!("{}/resolver-{}.so", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/basics/resolver.c");
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-o", &resolver, source, "-ldl"]);
    assert!(compile.status().await.unwrap().success());
    let mut client = Command::new(std::env::current_exe().unwrap());
    client.args(["--exact", "connections::every_address_of_a_name_is_tried"]);
    client.env("LD_PRELOAD", &resolver).env(ADDRESS, format!("several.invalid:{port}"));
    let output = client.output().await.unwrap();
    std::fs::remove_file(resolver).unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("1 passed"), "{printed}");
    protocol_tests::within(mute.accept()).await.unwrap();
}
