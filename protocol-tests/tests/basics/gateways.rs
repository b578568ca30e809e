//! What gateways such as Azure Event Hubs are reported to do, staged by the proxy in front of Kafka.

use klamm::wire::{Api, Value};
use klamm::{Acks, Client, ErrorKind, Offset, Properties, Record};
use klamm_fixtures::proxy::Rule;
use klamm_fixtures::{Listener, Proxy};
use protocol_tests::{Kafka, eventually, on_kafka, unique, value_text, within};

on_kafka! {
    a_peer_that_hangs_up_at_a_new_api_versions_is_asked_in_the_oldest,
    one_lost_api_versions_does_not_change_later_connections,
    requests_stay_below_the_size_at_which_a_gateway_hangs_up,
    replies_to_records_without_acks_are_passed_over,
    a_null_assignment_in_a_refusal_is_read_as_empty,
    a_group_works_with_the_old_versions_of_a_gateway,
    what_those_versions_lack_names_the_release_that_has_it,
}

/// The newest versions that Event Hubs offers, by the logs in its users' reports. It has no other API.
const EVENT_HUBS: [(&str, i16); 19] = [
    ("Produce", 7),
    ("Fetch", 6),
    ("ListOffsets", 2),
    ("Metadata", 5),
    ("OffsetCommit", 3),
    ("OffsetFetch", 3),
    ("FindCoordinator", 1),
    ("JoinGroup", 4),
    ("Heartbeat", 1),
    ("LeaveGroup", 1),
    ("SyncGroup", 1),
    ("DescribeGroups", 1),
    ("ListGroups", 1),
    ("SaslHandshake", 1),
    ("ApiVersions", 1),
    ("CreateTopics", 2),
    ("DeleteTopics", 2),
    ("InitProducerId", 1),
    ("SaslAuthenticate", 0),
];

fn offer_old_versions(proxy: &Proxy) -> Rule {
    let lower = |offer: &Value| {
        let api = Api::from_key(offer["ApiKey"].as_int()? as i16)?;
        let (_, newest) = EVENT_HUBS.iter().find(|(name, _)| *name == api.name())?;
        Some(offer.clone().with("MaxVersion", *newest))
    };
    proxy.on("ApiVersions").always().rewrite_reply(move |body| {
        let offers = body["ApiKeys"].as_array().unwrap().iter().filter_map(lower);
        body.set("ApiKeys", Value::from_iter(offers));
    })
}

fn versions_asked(proxy: &Proxy) -> Vec<i16> {
    proxy.exchanges_of("ApiVersions").iter().map(|it| it.request().frame().version()).collect()
}

/// Puts another body behind the size and the correlation id of a reply.
fn replace_body(frame: &mut Vec<u8>, body: &[u8]) {
    *frame = [&(4 + body.len() as u32).to_be_bytes(), &frame[4..8], body].concat();
}

async fn a_peer_that_hangs_up_at_a_new_api_versions_is_asked_in_the_oldest(kafka: &Kafka) {
    let (topic, proxy) = (kafka.topic(1).await, kafka.proxy().await);
    let too_new = proxy.on("ApiVersions").when(|request| request.frame().version() > 1);
    let hang_up = too_new.always().cut_request();
    offer_old_versions(&proxy);

    let producer = Client::connect(proxy.bootstrap()).await.unwrap().producer().build().unwrap();
    producer.send(Record::to(&topic).value("tea")).await.unwrap();
    assert_eq!(kafka.all_values(&topic).await, ["tea"]);
    assert!(proxy.connections() > 2);
    assert_eq!(hang_up.fired(), 1, "the later connections know better");
}

async fn one_lost_api_versions_does_not_change_later_connections(kafka: &Kafka) {
    let (topic, proxy) = (kafka.topic(1).await, kafka.proxy().await);
    let lost = proxy.on("ApiVersions").cut_request();
    let producer = Client::connect(proxy.bootstrap()).await.unwrap().producer().build().unwrap();
    producer.send(Record::to(&topic).value("tea")).await.unwrap();
    assert_eq!(lost.fired(), 1);
    let asked = versions_asked(&proxy);
    assert_eq!(asked[1..3], [0, asked[0]]);
}

async fn requests_stay_below_the_size_at_which_a_gateway_hangs_up(kafka: &Kafka) {
    const LARGEST: usize = 1_046_528;
    // Many batches in a request, and then one batch that could fill it.
    for (partitions, batch_bytes) in [(16, 65_536), (1, 1 << 20)] {
        let (topic, proxy) = (kafka.topic(partitions).await, kafka.proxy().await);
        let too_large = proxy.on("Produce").when(|it| it.frame().encode().len() > LARGEST);
        let hang_up = too_large.always().cut_request();
        // The records pile up while the producer has no id.
        let start = proxy.on("InitProducerId").hold_reply();
        let client = Client::connect(proxy.bootstrap()).await.unwrap();
        let producer = client.producer().batch_bytes(batch_bytes).build().unwrap();
        for number in 0..32_000 {
            let record = Record::to(&topic).partition(number % partitions).value([7; 50]);
            producer.enqueue(record).await.unwrap();
        }
        start.release();
        tokio::select! {
            closed = producer.close() => closed.unwrap(),
            _ = hang_up.wait() => panic!("a request was too large"),
        }
        let requests = proxy.exchanges_of("Produce");
        let largest = requests.iter().map(|it| it.request().frame().encode().len()).max().unwrap();
        assert!((900_000..=LARGEST).contains(&largest), "{largest}");
    }
}

async fn replies_to_records_without_acks_are_passed_over(kafka: &Kafka) {
    let (topic, proxy) = (kafka.topic(1).await, kafka.proxy().await);
    let answers = proxy.on("Produce").always().rewrite_request(|body| body.set("Acks", 1));
    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    let producer = client.producer().acks(Acks::None).idempotence(false).batch_bytes(4_096);
    let producer = producer.build().unwrap();
    for number in 0..20 {
        producer.send(Record::to(&topic).value(number.to_string())).await.unwrap();
        eventually("the gateway has replied", async || {
            answers.exchanges().get(number).is_some_and(|it| it.reply().is_some())
        })
        .await;
    }
    let mut connections =
        Vec::from_iter(answers.exchanges().iter().map(|it| it.request().connection()));
    connections.dedup();
    assert_eq!(connections.len(), 1);

    // A socket that closes with replies unread drops what it has not sent yet.
    for _ in 0..500 {
        producer.enqueue(Record::to(&topic).value([7; 4_000])).await.unwrap();
    }
    producer.close().await.unwrap();
    eventually("all records have arrived", async || kafka.end_offset(&topic, 0).await == 520).await;
}

async fn a_null_assignment_in_a_refusal_is_read_as_empty(kafka: &Kafka) {
    let (topic, proxy) = (kafka.topic(1).await, kafka.proxy().await);
    kafka.write(&topic, 0, ["tea"]).await;
    offer_old_versions(&proxy);
    // No throttle time, REBALANCE_IN_PROGRESS, and null.
    const BODY: [u8; 10] = [0, 0, 0, 0, 0, 27, 0xff, 0xff, 0xff, 0xff];
    let refusal = proxy.on("SyncGroup").corrupt_reply(|frame| replace_body(frame, &BODY));

    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    let consumer = client.consumer().group(unique("group")).start_at(Offset::Beginning);
    let mut records = consumer.subscribe([&topic]).await.unwrap().into_stream();
    assert_eq!(value_text(records.try_next().await.unwrap().unwrap().value()), "tea");
    assert_eq!(refusal.fired(), 1);
}

#[tokio::test]
#[cfg_attr(before_kafka_3_5, ignore = "needs the sandbox's security")]
async fn a_login_that_ends_with_null_bytes_succeeds() {
    let kafka = Kafka::with_authorizer();
    let port = kafka.sandbox.security().unwrap().bootstrap(Listener::SaslPlaintext);
    let proxy = Proxy::start(port).await.unwrap();
    // Version 2: no tags, no error, no message, null bytes, no end to the session, no tags.
    let null =
        proxy.on("SaslAuthenticate").always().corrupt_reply(|frame| replace_body(frame, &[0; 14]));
    let properties = Properties::parse(kafka.restricted_properties()).unwrap();
    let client = Client::builder().properties(&properties).unwrap().bootstrap(proxy.bootstrap());
    within(client.connect()).await.unwrap();
    assert_eq!(null.wait().await.unwrap().request().frame().version(), 2);
}

async fn a_group_works_with_the_old_versions_of_a_gateway(kafka: &Kafka) {
    let (topic, group, proxy) = (kafka.topic(2).await, unique("group"), kafka.proxy().await);
    offer_old_versions(&proxy);
    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    let consumer = client.consumer().group(&group).start_at(Offset::Beginning);
    let mut consumer = consumer.subscribe([&topic]).await.unwrap();
    let producer = client.producer().build().unwrap();
    for value in ["tea", "milk"] {
        producer.send(Record::to(&topic).partition(1).value(value)).await.unwrap();
        let records = consumer.next().await.unwrap().unwrap();
        assert_eq!(Vec::from_iter(records.iter().map(|it| value_text(it.value()))), [value]);
        records.ack();
    }
    assert_eq!(client.admin().describe_group(&group).await.unwrap().members.len(), 1);
    consumer.close().await.unwrap();

    assert_eq!(kafka.committed_offset(&group, &topic, 1).await, Some(2));
    for (api, version) in [("Fetch", 6), ("LeaveGroup", 1)] {
        let exchange = proxy.exchanges_of(api).remove(0);
        assert_eq!(exchange.request().frame().version(), version);
        assert_eq!(exchange.answered().await.unwrap().errors(), []);
    }
}

async fn what_those_versions_lack_names_the_release_that_has_it(kafka: &Kafka) {
    let (topic, proxy) = (kafka.topic(1).await, kafka.proxy().await);
    offer_old_versions(&proxy);
    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    let static_member = async {
        let consumer = client.consumer().group(unique("group")).instance_id("pod-0");
        consumer.subscribe([&topic]).await?.next().await.map(drop)
    };
    let transaction = async {
        let mut producer = client.producer().transactional(unique("billing")).await?;
        let transaction = producer.begin().await?;
        transaction.enqueue(Record::to(&topic).value("tea")).await?;
        transaction.commit().await
    };
    for (outcome, release) in [(static_member.await, "2.3"), (transaction.await, "0.11")] {
        let error = outcome.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
        assert!(error.to_string().contains(&format!("Kafka {release} or later")), "{error}");
    }
}
