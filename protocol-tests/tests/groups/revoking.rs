//! What is finished and committed before a partition moves.

use klamm::{AckMode, Consumer, ConsumerBuilder, ErrorCode, ErrorKind};
use protocol_tests::eventually;

use crate::journal::Event::{Assigned, Revoked};
use crate::scene::{Kind, SOON, Scene, next_offset, owned, process};

in_groups!(
    what_is_acknowledged_is_committed_before_the_release,
    without_commit_on_revoke_the_next_owner_repeats,
    an_unanswered_background_commit_delays_the_release,
    delivery_stops_then_the_commit_lands_then_the_partition_moves,
    a_failed_commit_is_reported_and_the_rebalance_goes_on,
    the_release_waits_for_a_batch_in_hand,
    the_release_waits_no_longer_than_its_limit,
    a_half_processed_batch_commits_the_half,
    paused_partitions_skip_nothing_through_two_rebalances,
);
in_groups!([cooperative = Cooperative, kip_848 = Kip848]: only_the_partitions_that_move_are_committed_and_stopped);

/// The only member, which has processed the 10 records of each partition.
async fn veteran(scene: &Scene<'_>, member: ConsumerBuilder) -> Consumer {
    scene.write(10).await;
    let mut veteran = scene.join(member).await;
    process(&mut veteran, 10 * scene.partitions as usize).await;
    veteran
}

/// Where a newcomer starts, once it shares two partitions with the other member.
async fn start_of(scene: &Scene<'_>, newcomer: &Consumer, other: &Consumer) -> i64 {
    scene.shared_by(&[newcomer, other]).await;
    newcomer.position(&newcomer.assignment()[0]).await.unwrap()
}

async fn what_is_acknowledged_is_committed_before_the_release(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    let a = veteran(&scene, scene.direct("a")).await;
    let b = scene.join(scene.direct("b")).await;
    assert_eq!(start_of(&scene, &b, &a).await, 10);
    scene.journal.assert_one_owner_at_a_time();
}

async fn without_commit_on_revoke_the_next_owner_repeats(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    let _a = veteran(&scene, scene.direct("a").commit_on_revoke(false)).await;
    assert_eq!(next_offset(&mut scene.join(scene.direct("b")).await).await, 0);
}

async fn an_unanswered_background_commit_delays_the_release(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    let a = veteran(&scene, scene.proxied("a").auto_commit(false)).await;
    let hold = scene.proxy.on("OffsetCommit").hold_request();
    drop(a.commit_in_background());
    hold.wait().await.unwrap();

    let b = scene.join(scene.direct("b")).await;
    eventually("the revoke begins", async || scene.journal.events("a").len() == 2).await;
    scene.heartbeats(4).await;
    assert_eq!((owned(&a).len(), owned(&b).len()), (2, 0));
    hold.release();
    assert_eq!(start_of(&scene, &b, &a).await, 10);
}

async fn delivery_stops_then_the_commit_lands_then_the_partition_moves(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    let mut a = veteran(&scene, scene.proxied("a")).await;
    let hold = scene.proxy.on("OffsetCommit").hold_request();
    let b = scene.join(scene.direct("b")).await;
    let commit = hold.wait().await.unwrap();
    let moving = commit.request().body().find_all("PartitionIndex")[0].as_int().unwrap() as i32;

    scene.kafka.write(&scene.topic, moving, ["late"]).await;
    tokio::select! {
        records = a.next() => panic!("{records:?} came after the revoke"),
        () = scene.heartbeats(4) => assert!(owned(&b).is_empty()),
    }
    hold.release();
    assert_eq!(start_of(&scene, &b, &a).await, 10);
}

async fn only_the_partitions_that_move_are_committed_and_stopped(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    let mut a = veteran(&scene, scene.proxied("a")).await;
    let hold = scene.proxy.on("OffsetCommit").hold_request();
    let mut b = scene.join(scene.direct("b")).await;
    hold.wait().await.unwrap();

    scene.write(1).await;
    let kept = process(&mut a, 1).await[0].0;
    hold.release();
    assert_eq!(process(&mut b, 1).await, [(1 - kept, 10)]);
    assert_eq!(scene.commits(), [[10]]);
    assert_eq!(scene.committed(kept).await, None);
    assert_eq!(scene.journal.events("a"), [(Assigned, 2), (Revoked, 1)]);
}

async fn a_failed_commit_is_reported_and_the_rebalance_goes_on(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    let a = veteran(&scene, scene.proxied("a")).await;
    scene.proxy.on("OffsetCommit").refuse(ErrorCode::GROUP_AUTHORIZATION_FAILED);
    let b = scene.join(scene.direct("b")).await;
    assert_eq!(start_of(&scene, &b, &a).await, 0);
    assert_eq!(a.close().await.unwrap_err().kind(), ErrorKind::Authorization);
}

async fn the_release_waits_for_a_batch_in_hand(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    scene.write(10).await;
    let member = scene.proxied("a").ack_mode(AckMode::InOrder).commit_on_revoke(false);
    let mut a = scene.join(member).await;
    let mut in_hand = Vec::new();
    while in_hand.iter().map(klamm::Records::len).sum::<usize>() < 20 {
        in_hand.push(a.next().await.unwrap().unwrap());
    }

    let b = scene.join(scene.direct("b")).await;
    eventually("the other member is there", async || {
        kind != Kind::Kip848 || b.group_identity().is_some()
    })
    .await;
    scene.heartbeats(8).await;
    assert_eq!((scene.journal.events("a"), owned(&b)), (vec![(Assigned, 2)], vec![]));
    for records in &in_hand {
        a.commit(records).await.unwrap();
    }
    assert_eq!(start_of(&scene, &b, &a).await, 10);
}

async fn the_release_waits_no_longer_than_its_limit(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    scene.write(1).await;
    let mut a = scene
        .join(scene.direct("a").ack_mode(AckMode::InOrder).revoke_timeout(SOON).max_poll_records(1))
        .await;
    let in_hand = [a.next().await.unwrap().unwrap(), a.next().await.unwrap().unwrap()];

    let b = scene.join(scene.direct("b")).await;
    assert_eq!(start_of(&scene, &b, &a).await, 0);
    let moved = in_hand
        .iter()
        .find(|records| records.iter().all(|record| owned(&b) == [record.partition()]));
    assert_eq!(a.commit(moved.unwrap()).await.unwrap_err().kind(), ErrorKind::Rebalanced);
    assert_ne!(scene.committed(owned(&b)[0]).await, Some(1));
}

async fn a_half_processed_batch_commits_the_half(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    scene.write(100).await;
    let mut a = scene.join(scene.direct("a").ack_mode(AckMode::InOrder)).await;
    let mut fetched = 0;
    while fetched < 200 {
        let records = a.next().await.unwrap().unwrap();
        fetched += records.len();
        records
            .iter()
            .filter(|record| record.offset() < 50)
            .for_each(|record| assert!(record.ack()));
    }
    let b = scene.join(scene.direct("b")).await;
    assert_eq!(start_of(&scene, &b, &a).await, 50);
}

async fn paused_partitions_skip_nothing_through_two_rebalances(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    scene.write(10).await;
    let mut a = scene.join(scene.direct("a").max_poll_records(1)).await;
    let mut seen = process(&mut a, 3).await;
    (0..2).for_each(|index| a.pause(scene.partition(index)));

    let b = scene.join(scene.direct("b")).await;
    scene.shared_by(&[&a, &b]).await;
    b.close().await.unwrap();
    scene.shared_by(&[&a]).await;

    (0..2).for_each(|index| a.resume(scene.partition(index)));
    seen.extend(process(&mut a, 17).await);
    seen.sort();
    assert_eq!(seen, Vec::from_iter((0..20).map(|n| (n / 10, i64::from(n % 10)))));
}
