//! Calls about many items, where one that fails does not hide the others.

use klamm::admin::{Acl, AclOperation, Admin, Election, QuotaEntity, ResourceType, ScramMechanism};
use klamm::{Client, ErrorCode, ErrorKind, TopicPartition};
use protocol_tests::{Kafka, on_kafka, unique};

on_kafka!(
    groups_are_found_again_when_their_coordinator_moves,
    a_broker_that_takes_one_group_at_a_time_is_asked_so,
    partitions_have_results_of_their_own,
    a_change_that_missed_the_controller_is_sent_again,
);

/// Two groups in a topic with two records, at its start and at its end.
async fn two_groups(kafka: &Kafka) -> [String; 2] {
    let (topic, admin) = (kafka.topic(1).await, kafka.client().await.admin());
    kafka.write(&topic, 0, ["a", "b"]).await;
    let groups = ["behind", "through"].map(unique);
    for (group, offset) in groups.iter().zip([0, 2]) {
        admin.set_group_offsets(group, [((&topic, 0), offset)]).await.unwrap();
    }
    groups
}

/// The offset of each group's oldest unread record. In a task, as the futures must be `Send`.
async fn unread(admin: Admin, groups: [String; 2]) -> Vec<Option<i64>> {
    let task = tokio::spawn(async move {
        let mut ids = groups.to_vec();
        ids.push("unknown".to_owned());
        let mut described = admin.describe_groups(ids).await;
        let unknown = described.remove("unknown").unwrap().unwrap_err();
        assert_eq!(unknown.code(), Some(ErrorCode::GROUP_ID_NOT_FOUND));
        let described = Vec::from_iter(described.into_values().map(Result::unwrap));
        let mut offsets = Vec::new();
        for progress in admin.group_progress(&described).await.into_values() {
            let oldest = admin.oldest_unread(&progress.unwrap()).await.remove(0);
            offsets.push(oldest.unwrap().map(|record| record.offset));
        }
        offsets
    });
    task.await.unwrap()
}

async fn groups_are_found_again_when_their_coordinator_moves(kafka: &Kafka) {
    let (groups, proxy) = (two_groups(kafka).await, kafka.proxy().await);
    let faults = [
        proxy.on("DescribeGroups").replace_error(ErrorCode::NOT_COORDINATOR),
        proxy.on("OffsetFetch").replace_error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
        proxy.on("Fetch").replace_error(ErrorCode::NOT_LEADER_OR_FOLLOWER),
    ];
    let admin = Client::connect(proxy.bootstrap()).await.unwrap().admin();
    assert_eq!(unread(admin, groups).await, [Some(0), None]);
    assert_eq!(faults.map(|fault| fault.fired()), [1; 3]);
}

async fn a_broker_that_takes_one_group_at_a_time_is_asked_so(kafka: &Kafka) {
    let (groups, proxy) = (two_groups(kafka).await, kafka.proxy().await);
    proxy.on("ApiVersions").always().rewrite_reply(|body| {
        for index in 0..body["ApiKeys"].as_array().unwrap().len() {
            let api = &mut body[&format!("ApiKeys[{index}]")];
            if api["ApiKey"] == 9 {
                api["MaxVersion"] = 7.into();
            }
        }
    });
    let admin = Client::connect(proxy.bootstrap()).await.unwrap().admin();
    assert_eq!(unread(admin, groups).await, [Some(0), None]);
    assert_eq!(proxy.exchanges_of("OffsetFetch").len(), 2);
}

async fn partitions_have_results_of_their_own(kafka: &Kafka) {
    let (topic, admin) = (kafka.topic(3).await, kafka.client().await.admin());
    kafka.write(&topic, 0, ["a"]).await;
    let [first, second, third, absent] = [0, 1, 2, 7].map(|it| TopicPartition::new(&topic, it));
    let task = tokio::spawn(async move {
        let offsets = [(first.clone(), 1), (second.clone(), 5), (third.clone(), -1)];
        let starts = admin.delete_records_by_partition(offsets).await;
        assert_eq!(*starts[&first].as_ref().unwrap(), 1);
        assert_eq!(
            starts[&second].as_ref().unwrap_err().code(),
            Some(ErrorCode::OFFSET_OUT_OF_RANGE)
        );
        assert_eq!(starts[&third].as_ref().unwrap_err().kind(), ErrorKind::InvalidInput);

        let elected =
            admin.elect_leaders([first.clone(), absent.clone()], Election::Preferred).await;
        assert!(!elected[&first].as_ref().unwrap() && elected[&absent].is_err(), "{elected:?}");
        let moves = admin
            .reassign([(first.clone(), Some(vec![1])), (second.clone(), Some(vec![99]))])
            .await;
        let refusal = moves[&second].as_ref().unwrap_err().code();
        assert!(
            moves[&first].is_ok() && refusal == Some(ErrorCode::INVALID_REPLICA_ASSIGNMENT),
            "{moves:?}"
        );
        assert!(admin.replica_sizes(1, [first.clone()]).await.unwrap().contains_key(&first));
    });
    task.await.unwrap();
}

async fn a_change_that_missed_the_controller_is_sent_again(kafka: &Kafka) {
    let (topic, proxy) = (kafka.topic(1).await, kafka.proxy().await);
    let lost = proxy.on("ElectLeaders").rewrite_reply(|body| {
        body["ReplicaElectionResults[0].PartitionResult[0].ErrorCode"] =
            ErrorCode::REQUEST_TIMED_OUT.number().into();
    });
    let admin = Client::connect(proxy.bootstrap()).await.unwrap().admin();
    let elected = admin.elect_leaders([(&topic, 0)], Election::Preferred).await;
    assert!(elected.values().all(Result::is_ok) && lost.fired() == 1, "{elected:?}");
}

#[tokio::test]
#[cfg_attr(before_kafka_3_5, ignore = "needs a sandbox with security")]
async fn acls_have_results_of_their_own_and_bad_input_is_refused() {
    let admin = Kafka::with_authorizer().client().await.admin();
    let task = tokio::spawn(async move {
        let acl =
            |principal| Acl::allow(principal, AclOperation::Read, ResourceType::Topic, "per-item");
        let (good, bad) = (acl("User:per-item"), acl("no principal"));
        let created = admin.create_acls([good.clone(), bad.clone()]).await;
        assert!(created[&good].is_ok(), "{created:?}");
        assert!(created[&bad].as_ref().unwrap_err().to_string().contains("no principal"));
        assert!(admin.delete_acls([good.clone()]).await[&good].is_ok());

        let weak = admin.set_scram_password("per-item", ScramMechanism::Sha256, "secret", 1).await;
        assert_eq!(weak.unwrap_err().kind(), ErrorKind::InvalidInput);
        let nobody =
            admin.alter_quotas(&QuotaEntity::new(), [("producer_byte_rate", Some(1.0))]).await;
        assert_eq!(nobody.unwrap_err().code(), Some(ErrorCode::INVALID_REQUEST));
        let topic = admin.set_share_group_offsets("per-item", [(("a", 0), -1)]).await;
        assert_eq!(topic.unwrap_err().kind(), ErrorKind::InvalidInput);
    });
    protocol_tests::within(task).await.unwrap();
}
