//! What the release under test lacks is refused with the name of one that has it.

use klamm::admin::RawRequest;
use klamm::wire::{Api, Value};
use klamm::{Error, ErrorKind, GroupProtocol};
use protocol_tests::{Kafka, on_kafka, unique};

on_kafka! {
    a_request_names_the_first_release_that_has_it,
    #[cfg_attr(not(kafka_3), ignore = "needs a release before 4.0")]
    a_kip_848_group_needs_kafka_4,
    #[cfg_attr(not(before_kafka_3_0), ignore = "needs a release before 3.0")]
    looking_into_transactions_needs_kafka_3,
}

fn numbers(version: &str) -> Vec<u32> {
    version.split('.').take(2).map(|number| number.parse().unwrap()).collect()
}

fn release_named_by(error: &Error) -> Option<Vec<u32>> {
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    let text = error.to_string();
    Some(numbers(text.split_once("needs Kafka ")?.1.split_once(" or later")?.0))
}

/// The proxy hides every version, so the client names the release that brought it. That is the
/// broker's own or an earlier one exactly if the broker has the version.
async fn a_request_names_the_first_release_that_has_it(kafka: &Kafka) {
    let ask = |api| RawRequest::new(api, Value::empty());
    let api_versions = Api::from_name("ApiVersions").unwrap();
    let offered = kafka.client().await.admin().request(ask(api_versions).version(0)).await.unwrap();
    let proxy = kafka.proxy().await;
    proxy.on("ApiVersions").always().rewrite_reply(|body| {
        let metadata = body["ApiKeys"].as_array().unwrap().iter().filter(|it| it["ApiKey"] == 3);
        body.set("ApiKeys", Value::from_iter(metadata.cloned()));
    });
    let admin = klamm::Client::connect(proxy.bootstrap()).await.unwrap().admin();

    let (release, mut wrong) = (numbers(kafka.sandbox.kafka().version()), Vec::new());
    for offer in offered.body["ApiKeys"].as_array().unwrap() {
        let number = |field: &str| offer[field].as_int().unwrap() as i16;
        let Some(api) = Api::from_key(number("ApiKey")) else { continue };
        // Kafka 3 offers KIP-848's requests as a preview, and by default refuses them.
        if api.name() == "Metadata" || cfg!(kafka_3) && api.name().starts_with("ConsumerGroup") {
            continue;
        }
        let newest = number("MaxVersion");
        for version in [newest, newest + 1].into_iter().filter(|it| api.versions().contains(it)) {
            let error = admin.request(ask(api).version(version)).await.unwrap_err();
            if release_named_by(&error).is_some_and(|named| named <= release) != (version == newest)
            {
                wrong.push(format!("version {version}: {error}"));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}

async fn a_kip_848_group_needs_kafka_4(kafka: &Kafka) {
    let (topic, client) = (kafka.topic(1).await, kafka.client().await);
    let consumer = client.consumer().group(unique("group")).group_protocol(GroupProtocol::Consumer);
    let read = async { consumer.subscribe([&topic]).await?.next().await.map(drop) };
    assert_eq!(release_named_by(&read.await.unwrap_err()).unwrap(), [4, 0]);
}

async fn looking_into_transactions_needs_kafka_3(kafka: &Kafka) {
    let admin = kafka.client().await.admin();
    assert_eq!(release_named_by(&admin.list_transactions().await.unwrap_err()).unwrap(), [3, 0]);
    assert_eq!(
        release_named_by(&admin.describe_transaction("a").await.unwrap_err()).unwrap(),
        [3, 0]
    );
}
