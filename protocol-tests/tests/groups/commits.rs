//! The ways to commit, and their order.

use klamm::{AckMode, CommittedOffset, ErrorCode, ErrorKind, Recovery};
use klamm_fixtures::proxy::Outage;
use protocol_tests::{Kafka, eventually, on_kafka, unique};

use crate::scene::{Kind, NEVER, SHORT, SOON, Scene, next_offset, process};

under_both_protocols!(
    a_new_member_starts_at_the_committed_offset_and_not_the_position,
    after_a_crash_only_records_since_the_last_automatic_commit_come_again,
    an_awaited_commit_is_retried_until_it_lands,
    an_awaited_commit_is_retried_until_its_deadline,
    an_unanswered_commit_keeps_its_deadline,
    a_retried_background_commit_never_steps_back,
    a_background_failure_reaches_the_caller_once,
    a_commit_waits_for_the_one_before_even_if_that_was_dropped,
    an_error_halfway_through_a_batch_commits_the_half,
    chosen_offsets_keep_their_metadata_and_stand,
    a_choice_made_before_the_position_is_known_stands,
    a_choice_stands_against_a_commit_that_waits_behind_it,
    progress_after_a_lower_choice_is_committed,
    a_member_chooses_offsets_only_for_its_own_partitions,
    a_commit_that_names_an_old_generation_is_sent_again,
    an_outsider_cannot_commit_to_a_group_with_members,
);
on_kafka!(assigned_partitions_use_the_offsets_of_a_group_without_joining, a_commit_needs_a_group);

async fn a_new_member_starts_at_the_committed_offset_and_not_the_position(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(10).await;
    let mut first = scene.join(scene.direct("first").auto_commit(false).max_poll_records(5)).await;
    let records = first.next().await.unwrap().unwrap();
    assert_eq!(first.committed(scene.partition(0)).await.unwrap(), None);
    first.commit(&records).await.unwrap();
    process(&mut first, 5).await;

    assert_eq!(first.position(scene.partition(0)).await.unwrap(), 10);
    assert_eq!(first.committed(scene.partition(0)).await.unwrap().unwrap().offset(), 5);
    first.close().await.unwrap();
    assert_eq!(next_offset(&mut scene.join(scene.direct("second")).await).await, 5);
}

async fn after_a_crash_only_records_since_the_last_automatic_commit_come_again(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(30).await;
    let member = scene.proxied("crashing").auto_commit_interval(SOON).session_timeout(SHORT);
    let mut crashing = scene.join(member.max_poll_records(10)).await;
    assert_eq!(next_offset(&mut crashing).await, 0);
    assert_eq!(next_offset(&mut crashing).await, 10);
    eventually("the first ten are committed", async || scene.committed(0).await == Some(10)).await;
    scene.heartbeats(3).await;

    scene.proxy.outage(Outage::Refuse);
    assert_eq!(next_offset(&mut scene.join(scene.direct("heir")).await).await, 10);
}

async fn an_awaited_commit_is_retried_until_it_lands(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(3).await;
    let mut member = scene.join(scene.proxied("a")).await;
    process(&mut member, 3).await;
    let faults = [
        scene.proxy.on("OffsetCommit").refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
        scene.proxy.on("OffsetCommit").refuse(ErrorCode::NOT_COORDINATOR),
        scene.proxy.on("OffsetCommit").cut_request(),
    ];
    member.commit_acknowledged().await.unwrap();
    assert!(faults.iter().all(|fault| fault.fired() == 1));
    assert_eq!(scene.committed(0).await, Some(3));
}

async fn an_awaited_commit_is_retried_until_its_deadline(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let member = scene.member("a", scene.proxied_client().operation_timeout(SHORT));
    let member = scene.join_alone(member).await;
    let refusal =
        scene.proxy.on("OffsetCommit").always().refuse(ErrorCode::COORDINATOR_NOT_AVAILABLE);
    let error = member.commit_offsets([(scene.partition(0), 1)]).await.unwrap_err();
    assert_eq!((error.kind(), error.recovery()), (ErrorKind::Timeout, Recovery::Retry));
    assert_eq!(error.code(), Some(ErrorCode::COORDINATOR_NOT_AVAILABLE));
    assert!(refusal.fired() > 1);

    refusal.remove();
    member.commit_offsets([(scene.partition(0), 2)]).await.unwrap();
    assert_eq!(scene.committed(0).await, Some(2));
}

async fn an_unanswered_commit_keeps_its_deadline(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let client = scene.proxied_client().operation_timeout(SHORT).request_timeout(NEVER);
    let member = scene.join_alone(scene.member("a", client)).await;
    let silence = scene.proxy.on("OffsetCommit").drop_reply();
    let error = member.commit_offsets([(scene.partition(0), 1)]).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.maybe_written(), silence.fired()),
        (ErrorKind::Timeout, true, 1)
    );
}

async fn a_retried_background_commit_never_steps_back(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(125).await;
    let mut member = scene.join(scene.proxied("a").max_poll_records(25)).await;
    let refusal = scene.proxy.on("OffsetCommit").times(3).refuse(ErrorCode::REQUEST_TIMED_OUT);
    process(&mut member, 100).await;
    let first = member.commit_in_background();
    refusal.wait().await.unwrap();
    process(&mut member, 25).await;
    member.commit_in_background().await.unwrap();
    first.await.unwrap();

    let sent = scene.commits().concat();
    assert!(sent.is_sorted() && sent[0] == 100 && refusal.fired() == 3, "{sent:?}");
    assert_eq!(scene.committed(0).await, Some(125));
}

async fn a_background_failure_reaches_the_caller_once(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(1).await;
    let mut member = scene.join(scene.proxied("a")).await;
    process(&mut member, 1).await;
    let refusal =
        scene.proxy.on("OffsetCommit").times(2).refuse(ErrorCode::GROUP_AUTHORIZATION_FAILED);
    assert_eq!(member.commit_in_background().await.unwrap_err().kind(), ErrorKind::Authorization);

    drop(member.commit_in_background());
    refusal.wait_times(2).await.unwrap();
    assert_eq!(member.commit_acknowledged().await.unwrap_err().kind(), ErrorKind::Authorization);
    assert_eq!(scene.committed(0).await, Some(1));
    member.close().await.unwrap();
}

async fn a_commit_waits_for_the_one_before_even_if_that_was_dropped(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let member = scene.join_alone(scene.proxied("a")).await;
    let hold = scene.proxy.on("OffsetCommit").hold_request();
    tokio::select! {
        _ = member.commit_offsets([(scene.partition(0), 100)]) => panic!("it was not held"),
        held = hold.wait() => held.unwrap(),
    };
    let (committed, ()) = tokio::join!(member.commit_offsets([(scene.partition(0), 200)]), async {
        scene.heartbeats(3).await;
        assert_eq!(scene.commits(), [[100]]);
        hold.release();
    });
    committed.unwrap();
    assert_eq!(scene.commits(), [[100], [200]]);
    assert_eq!(scene.committed(0).await, Some(200));
}

async fn an_error_halfway_through_a_batch_commits_the_half(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(100).await;
    let mut failing = scene.join(scene.direct("failing").ack_mode(AckMode::InOrder)).await;
    let records = failing.next().await.unwrap().unwrap();
    assert_eq!(records.len(), 100);
    assert!(records.iter().nth(49).unwrap().ack());
    drop(failing);

    assert_eq!(next_offset(&mut scene.join(scene.direct("heir")).await).await, 50);
}

async fn chosen_offsets_keep_their_metadata_and_stand(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(10).await;
    let mut member = scene.join(scene.direct("a")).await;
    process(&mut member, 10).await;
    let chosen = CommittedOffset::new(4).with_metadata("größe 4");
    member.commit_offsets([(scene.partition(0), chosen.clone())]).await.unwrap();
    member.close().await.unwrap();

    let mut heir = scene.join(scene.direct("heir")).await;
    assert_eq!(heir.committed(scene.partition(0)).await.unwrap(), Some(chosen));
    assert_eq!(next_offset(&mut heir).await, 4);
}

async fn a_choice_made_before_the_position_is_known_stands(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(10).await;
    let look_up = scene.proxy.on("OffsetFetch").hold_reply();
    let member = scene.join(scene.proxied("a")).await;
    look_up.wait().await.unwrap();
    member.commit_offsets([(scene.partition(0), 6)]).await.unwrap();
    look_up.release();
    member.position(scene.partition(0)).await.unwrap();
    member.close().await.unwrap();
    assert_eq!(scene.committed(0).await, Some(6));
}

async fn a_choice_stands_against_a_commit_that_waits_behind_it(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(10).await;
    let mut member = scene.join(scene.proxied("a")).await;
    process(&mut member, 10).await;
    let choice = member.commit_offsets([(scene.partition(0), 4)]);
    tokio::try_join!(biased; choice, member.commit_acknowledged()).unwrap();
    assert_eq!(scene.commits(), [[4]]);
}

async fn progress_after_a_lower_choice_is_committed(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(10).await;
    let mut member = scene.join(scene.direct("a").max_poll_records(5)).await;
    process(&mut member, 5).await;
    for chosen in [100, 2] {
        member.commit_offsets([(scene.partition(0), chosen)]).await.unwrap();
    }
    process(&mut member, 5).await;
    member.close().await.unwrap();
    assert_eq!(scene.committed(0).await, Some(10));
}

async fn a_member_chooses_offsets_only_for_its_own_partitions(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let member = scene.join_alone(scene.direct("a")).await;
    let commit = async |partition, offset: CommittedOffset| {
        member.commit_offsets([(scene.partition(partition), offset)]).await.unwrap_err()
    };
    assert_eq!(commit(1, 5.into()).await.kind(), ErrorKind::Rebalanced);
    assert_eq!(commit(0, (-5).into()).await.kind(), ErrorKind::InvalidInput);
    let wordy = CommittedOffset::new(5).with_metadata("x".repeat(5000));
    assert_eq!(commit(0, wordy).await.code(), Some(ErrorCode::OFFSET_METADATA_TOO_LARGE));
    assert_eq!(scene.committed(0).await, None);
}

async fn a_commit_that_names_an_old_generation_is_sent_again(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let member = scene.join_alone(scene.proxied("a")).await;
    let code = if kind == Kind::Kip848 {
        ErrorCode::STALE_MEMBER_EPOCH
    } else {
        ErrorCode::ILLEGAL_GENERATION
    };
    scene.proxy.on("OffsetCommit").times(2).refuse(code);
    member.commit_offsets([(scene.partition(0), 7)]).await.unwrap();
    assert_eq!(scene.commits(), [[7]; 3]);
}

async fn an_outsider_cannot_commit_to_a_group_with_members(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let _member = scene.join_alone(scene.direct("a")).await;
    let outsider = scene.kafka.client().await.consumer().group(&scene.group);
    let outsider = outsider.assign([scene.partition(0)]).await.unwrap();
    let error = outsider.commit_offsets([(scene.partition(0), 1)]).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::UNKNOWN_MEMBER_ID));
    assert!(error.to_string().contains("has members"), "{error}");
}

async fn assigned_partitions_use_the_offsets_of_a_group_without_joining(kafka: &Kafka) {
    let (topic, group, proxy) = (kafka.topic(1).await, unique("group"), kafka.proxy().await);
    kafka.write(&topic, 0, 0..10).await;
    let client = klamm::Client::connect(proxy.bootstrap()).await.unwrap();
    let start = || client.consumer().group(&group).max_poll_records(4).assign([(&topic, 0)]);
    let mut first = start().await.unwrap();
    process(&mut first, 4).await;
    first.close().await.unwrap();

    assert_eq!(next_offset(&mut start().await.unwrap()).await, 4);
    assert!(proxy.exchanges_of("JoinGroup").is_empty());
}

async fn a_commit_needs_a_group(kafka: &Kafka) {
    let consumer = kafka.client().await.consumer().subscribe([kafka.topic(1).await]).await.unwrap();
    let error = consumer.commit_acknowledged().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains("group.id"), "{error}");
}
