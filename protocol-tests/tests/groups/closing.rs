//! Closing and dropping a member, whatever is under way.

use klamm::{ErrorCode, ErrorKind, Recovery};
use klamm_fixtures::proxy::Outage;
use protocol_tests::eventually;

use crate::journal::Event::{Assigned, Revoked};
use crate::scene::{Kind, NEVER, SOON, Scene, process};

under_both_protocols!(
    close_waits_for_background_commits,
    close_commits_and_hands_the_partitions_on_at_once,
    close_reports_a_last_commit_that_failed,
    close_keeps_its_deadline_while_the_broker_is_silent,
    drop_does_not_wait_and_closes_in_the_background,
    closing_during_the_first_join_leaves_no_member_behind,
    closing_during_a_heartbeat_still_leaves,
    a_consumer_whose_runtime_is_gone_says_so,
);
in_groups!([cooperative = Cooperative]: a_leader_that_closes_during_a_round_still_commits);

/// Waits for the coordinator to accept a farewell.
async fn farewell(scene: &Scene<'_>) {
    let sent = scene.proxy.wait_for(|exchange| {
        exchange.request().api() == "LeaveGroup"
            || exchange.request().body().contains("MemberEpoch", -1)
                && exchange.request().api() == scene.heartbeat_api()
    });
    assert_eq!(sent.await.unwrap().answered().await.unwrap().errors(), []);
}

async fn close_waits_for_background_commits(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(2).await;
    let mut member = scene.join(scene.proxied("a").auto_commit(false).max_poll_records(1)).await;
    let delay = scene.proxy.on("OffsetCommit").always().delay_request(SOON * 3);
    for sent in 1..=2 {
        process(&mut member, 1).await;
        drop(member.commit_in_background());
        delay.wait_times(sent).await.unwrap();
    }
    member.close().await.unwrap();
    assert_eq!(scene.committed(0).await, Some(2));
}

async fn close_commits_and_hands_the_partitions_on_at_once(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(5).await;
    let mut member = scene.join(scene.proxied("a").commit_on_revoke(false)).await;
    process(&mut member, 5).await;
    let handle = member.handle();
    member.close().await.unwrap();

    farewell(&scene).await;
    assert_eq!(scene.committed(0).await, Some(5));
    assert_eq!(scene.journal.events("a"), [(Assigned, 1), (Revoked, 1)]);
    assert_eq!(handle.commit_acknowledged().await.unwrap_err().kind(), ErrorKind::Closed);
}

async fn close_reports_a_last_commit_that_failed(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(1).await;
    let mut member = scene.join(scene.proxied("a")).await;
    process(&mut member, 1).await;
    scene.proxy.on("OffsetCommit").refuse(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    assert_eq!(member.close().await.unwrap_err().kind(), ErrorKind::Authorization);
    farewell(&scene).await;
}

async fn close_keeps_its_deadline_while_the_broker_is_silent(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(1).await;
    let client = scene.proxied_client().request_timeout(NEVER).operation_timeout(NEVER);
    let member = scene.member("a", client).session_timeout(NEVER / 4).max_poll_interval(NEVER);
    let mut member = scene.join(member).await;
    process(&mut member, 1).await;
    scene.proxy.outage(Outage::Silent);
    let pending = member.commit_in_background();
    assert_eq!(member.close_within(SOON).await.unwrap_err().kind(), ErrorKind::Timeout);
    assert_eq!(pending.await.unwrap_err().kind(), ErrorKind::Closed);
}

async fn drop_does_not_wait_and_closes_in_the_background(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(1).await;
    let mut member = scene.join(scene.proxied("a")).await;
    process(&mut member, 1).await;
    scene.proxy.outage(Outage::Silent);
    drop(member);
    scene.proxy.heal();
    farewell(&scene).await;
    assert_eq!(scene.committed(0).await, Some(1));
}

async fn closing_during_the_first_join_leaves_no_member_behind(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    // The coordinator is ready after this.
    scene.join_alone(scene.direct("earlier")).await.close().await.unwrap();
    let api = if kind == Kind::Kip848 { scene.heartbeat_api() } else { "JoinGroup" };
    let delay = scene.proxy.on(api).delay_reply(SOON * 3);
    let member = scene.join(scene.proxied("a")).await;
    delay.wait().await.unwrap();
    member.close().await.unwrap();
    farewell(&scene).await;
    assert_eq!(scene.journal.events("a"), []);
}

async fn closing_during_a_heartbeat_still_leaves(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let member = scene.join_alone(scene.proxied("a")).await;
    scene.proxy.on(scene.heartbeat_api()).delay_reply(SOON * 3).wait().await.unwrap();
    member.close().await.unwrap();
    farewell(&scene).await;
}

async fn a_leader_that_closes_during_a_round_still_commits(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    scene.write(5).await;
    let mut leader = scene.join(scene.proxied("leader")).await;
    process(&mut leader, 10).await;
    let hold = scene.proxy.on("JoinGroup").hold_reply();
    let heir = scene.join(scene.direct("heir")).await;
    hold.wait().await.unwrap();

    let (closed, ()) = tokio::join!(leader.close(), async {
        eventually("a commit is tried", async || !scene.commits().is_empty()).await;
        hold.release();
    });
    closed.unwrap();
    scene.shared_by(&[&heir]).await;
    assert_eq!([scene.committed(0).await, scene.committed(1).await], [Some(5); 2]);
}

async fn a_consumer_whose_runtime_is_gone_says_so(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let doomed =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let mut member =
        doomed.spawn(scene.direct("a").subscribe([scene.topic.clone()])).await.unwrap().unwrap();
    scene.shared_by(&[&member]).await;
    doomed.shutdown_background();

    let error = member.next().await.unwrap_err();
    assert_eq!((error.kind(), error.recovery()), (ErrorKind::Closed, Recovery::Rebuild));
    assert_eq!(member.close().await.unwrap_err().kind(), ErrorKind::Closed);
}
