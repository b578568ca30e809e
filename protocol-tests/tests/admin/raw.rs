use klamm::admin::{RawRequest, Recipient};
use klamm::wire::{Api, Value};
use klamm::{Client, ErrorCode, ErrorKind, TopicPartition};
use protocol_tests::{Kafka, on_kafka, unique};

on_kafka!(
    the_version_is_the_newest_that_the_body_fits,
    an_error_code_is_part_of_the_reply,
    a_coordinator_is_found_by_its_key,
    an_election_and_a_reassignment_reach_the_controller,
    a_request_whose_reply_is_lost_is_not_repeated,
    a_produce_with_no_acks_gives_null,
    a_bad_request_is_refused_with_its_cause,
);

fn request(api: &str, body: Value) -> RawRequest {
    RawRequest::new(Api::from_name(api).unwrap(), body)
}

async fn the_version_is_the_newest_that_the_body_fits(kafka: &Kafka) {
    let (admin, topic) = (kafka.client().await.admin(), kafka.topic(1).await);
    kafka.write(&topic, 0, ["a", "b"]).await;
    let partition = Value::empty().with("PartitionMaxBytes", 1000);
    let by_name = Value::empty().with("Topic", &*topic).with("Partitions", vec![partition]);
    let fetch = request("Fetch", Value::empty().with("Topics", vec![by_name]))
        .to(Recipient::Leader(TopicPartition::new(&topic, 0)));

    // Version 13 replaced the topic's name with its id.
    let reply = admin.request(fetch.clone()).await.unwrap();
    assert_eq!((reply.version, &*reply.broker), (12, kafka.bootstrap()));
    assert_eq!(reply.body["Responses[0].Partitions[0].HighWatermark"], 2);
    assert_eq!(admin.request(fetch.version(5)).await.unwrap().version, 5);
}

async fn an_error_code_is_part_of_the_reply(kafka: &Kafka) {
    let topics = vec![Value::empty().with("Name", unique("absent"))];
    let body = Value::empty().with("Topics", topics).with("AllowAutoTopicCreation", false);
    let reply = kafka.client().await.admin().request(request("Metadata", body)).await.unwrap();
    assert_eq!(reply.body["Topics[0].ErrorCode"], ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.number());
}

async fn a_coordinator_is_found_by_its_key(kafka: &Kafka) {
    let (client, id) = (kafka.client().await, unique("tx"));
    let _producer = client.producer().transactional(&id).await.unwrap();
    let body = Value::empty().with("TransactionalIds", vec![Value::from(&*id)]);
    let describe = request("DescribeTransactions", body).to(Recipient::TransactionCoordinator(id));
    let reply = client.admin().request(describe).await.unwrap();
    assert_eq!(reply.body["TransactionStates[0].TransactionState"], "Empty");
}

async fn a_produce_with_no_acks_gives_null(kafka: &Kafka) {
    let produce = request("Produce", Value::empty().with("Acks", 0));
    assert!(kafka.client().await.admin().request(produce).await.unwrap().body.is_null());
}

async fn a_bad_request_is_refused_with_its_cause(kafka: &Kafka) {
    let (admin, topic) = (kafka.client().await.admin(), kafka.topic(1).await);
    let metadata = || request("Metadata", Value::empty());
    let cases = [
        (request("Metadata", Value::empty().with("Topix", 1)), "has no field \"Topix\""),
        (metadata().version(99), "no known version 99"),
        (metadata().to(Recipient::Broker(77)), "no live broker has the id 77"),
        (metadata().to(Recipient::Leader((&topic, 4).into())), "has only 1 partitions"),
    ];
    for (request, cause) in cases {
        let error = admin.request(request).await.unwrap_err();
        assert_eq!((error.kind(), error.maybe_written()), (ErrorKind::InvalidInput, false));
        assert!(error.to_string().contains(cause), "{error}");
    }
    let for_controllers = admin.request(request("Vote", Value::empty())).await.unwrap_err();
    assert_eq!(for_controllers.kind(), ErrorKind::Unsupported);
}

async fn an_election_and_a_reassignment_reach_the_controller(kafka: &Kafka) {
    let (admin, topic) = (kafka.client().await.admin(), kafka.topic(1).await);
    let wanted = Value::empty().with("Topic", &*topic).with("Partitions", Value::from_iter([0]));
    let elect = request("ElectLeaders", Value::empty().with("TopicPartitions", vec![wanted]));
    let reply = admin.request(elect).await.unwrap().body;
    assert!(reply.contains("ErrorCode", ErrorCode::ELECTION_NOT_NEEDED.number()), "{reply:?}");

    let moved = Value::empty().with("PartitionIndex", 0).with("Replicas", Value::from_iter([9]));
    let topics = vec![Value::empty().with("Name", &*topic).with("Partitions", vec![moved])];
    let reassign = request("AlterPartitionReassignments", Value::empty().with("Topics", topics));
    let reply = admin.request(reassign).await.unwrap().body;
    let no_such_broker = ErrorCode::INVALID_REPLICA_ASSIGNMENT.number();
    assert!(reply.contains("ErrorCode", no_such_broker), "{reply:?}");
}

async fn a_request_whose_reply_is_lost_is_not_repeated(kafka: &Kafka) {
    let proxy = kafka.proxy().await;
    proxy.on("ListGroups").cut_reply();
    let admin = Client::connect(proxy.bootstrap()).await.unwrap().admin();
    let error = admin.request(request("ListGroups", Value::empty())).await.unwrap_err();
    assert_eq!((error.kind(), error.maybe_written()), (ErrorKind::Connection, true));
    assert_eq!(proxy.exchanges_of("ListGroups").len(), 1);
}
