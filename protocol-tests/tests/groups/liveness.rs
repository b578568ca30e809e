//! Staying in the group, dropping out of it, and coming back.

use std::sync::{Arc, Mutex};

use klamm::{ConsumerBuilder, ErrorCode, ErrorKind};
use klamm_fixtures::proxy::{Exchange, Outage};
use protocol_tests::eventually;
use tokio::sync::oneshot;

use crate::journal::Event::{Assigned, Lost};
use crate::scene::{Kind, NEVER, SHORT, SOON, Scene, next_offset, owned, process};

under_both_protocols!(
    heartbeats_go_on_while_the_application_works,
    waiting_for_records_counts_as_asking,
);
in_groups!(
    a_silent_application_leaves_and_comes_back_with_its_next_call,
    a_member_that_is_cut_off_loses_its_partitions_and_comes_back,
    a_member_that_the_group_has_forgotten_joins_again,
    a_member_whose_group_was_deleted_starts_it_anew,
    members_that_come_and_go_process_each_record_once,
);
in_groups!([cooperative = Cooperative]: a_member_whose_join_is_lost_does_not_keep_its_partitions, a_member_that_missed_a_generation_takes_nothing_back);
in_groups!([cooperative = Cooperative]: partitions_that_are_lost_during_a_join_get_an_owner);
in_groups!([eager = Eager]: a_join_or_sync_that_goes_unanswered_is_sent_again, a_long_rebalance_is_no_error);
in_groups!([kip_848 = Kip848]: a_member_that_lost_track_of_its_session_leaves_before_it_joins_again, a_static_member_whose_join_goes_unanswered_does_not_lock_itself_out);

async fn heartbeats_go_on_while_the_application_works(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(1).await;
    let mut member = scene.join(scene.direct("a").session_timeout(SHORT)).await;
    let records = member.next().await.unwrap().unwrap();
    // The work outlasts the session under either protocol.
    std::thread::sleep(SHORT * 5 / 2);
    member.commit(&records).await.unwrap();
    assert_eq!(scene.journal.events("a"), [(Assigned, 1)]);
}

async fn waiting_for_records_counts_as_asking(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let mut member = scene.join(scene.direct("a").max_poll_interval(SHORT)).await;
    assert!(tokio::time::timeout(SHORT * 2, member.next()).await.is_err());
    assert_eq!(scene.journal.events("a"), [(Assigned, 1)]);
}

async fn a_silent_application_leaves_and_comes_back_with_its_next_call(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(1).await;
    let mut slow =
        scene.join(scene.direct("slow").max_poll_interval(SHORT).session_timeout(NEVER / 4)).await;
    let records = slow.next().await.unwrap().unwrap();
    scene.journal.expect("slow", &[(Assigned, 1), (Lost, 1)]).await;

    let mut heir = scene.join(scene.direct("heir")).await;
    assert_eq!(process(&mut heir, 1).await, [(0, 0)]);
    assert_eq!(slow.commit(&records).await.unwrap_err().kind(), ErrorKind::Rebalanced);
    heir.close().await.unwrap();

    scene.write(1).await;
    assert_eq!(next_offset(&mut slow).await, 1);
}

async fn a_member_that_is_cut_off_loses_its_partitions_and_comes_back(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    scene.write(5).await;
    let mut a = scene.join(scene.proxied("a").session_timeout(SHORT)).await;
    process(&mut a, 10).await;
    scene.proxy.outage(Outage::Silent);
    let commit = a.commit_in_background();
    assert_eq!(commit.await.unwrap_err().kind(), ErrorKind::Rebalanced);
    scene.journal.expect("a", &[(Assigned, 2), (Lost, 2)]).await;

    let b = scene.join_alone(scene.direct("b")).await;
    b.commit_offsets([(scene.partition(0), 1), (scene.partition(1), 1)]).await.unwrap();
    scene.proxy.heal();
    scene.shared_by(&[&a, &b]).await;
    assert_eq!(next_offset(&mut a).await, 1);
    scene.journal.assert_one_owner_at_a_time();
}

async fn a_member_that_the_group_has_forgotten_joins_again(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let _a = scene.join_alone(scene.proxied("a").session_timeout(SHORT)).await;
    let code = if kind == Kind::Kip848 {
        ErrorCode::GROUP_ID_NOT_FOUND
    } else {
        ErrorCode::UNKNOWN_MEMBER_ID
    };
    scene.proxy.on(scene.heartbeat_api()).refuse(code);
    scene.journal.expect("a", &[(Assigned, 1), (Lost, 1), (Assigned, 1)]).await;
}

/// A group that expires goes the same way. A KIP-848 member still believes in its session meanwhile.
async fn a_member_whose_group_was_deleted_starts_it_anew(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let session = if kind == Kind::Kip848 { NEVER } else { SHORT };
    let member = scene.proxied("a").instance_id("one").session_timeout(session);
    let mut member = scene.join_alone(member).await;
    scene.proxy.outage(Outage::Refuse);
    let admin = scene.kafka.client().await.admin();
    eventually("the group is gone", async || admin.delete_group(&scene.group).await.is_ok()).await;

    scene.proxy.heal();
    scene.journal.expect("a", &[(Assigned, 1), (Lost, 1), (Assigned, 1)]).await;
    scene.write(1).await;
    process(&mut member, 1).await;
    member.close().await.unwrap();
    assert_eq!(scene.committed(0).await, Some(1));
}

async fn a_member_whose_join_is_lost_does_not_keep_its_partitions(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    let _a = scene.join_alone(scene.proxied("a").session_timeout(SHORT)).await;
    let lost = scene.proxy.on("JoinGroup").drop_request();
    let b = scene.join(scene.direct("b")).await;
    lost.wait().await.unwrap();
    scene.proxy.outage(Outage::Silent);

    scene.journal.expect("a", &[(Assigned, 2), (Lost, 2)]).await;
    scene.shared_by(&[&b]).await;
}

/// The proxy has it claim, from the first generation, the partitions that the other member has now.
async fn a_member_that_missed_a_generation_takes_nothing_back(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    let a = scene.join_alone(scene.direct("a")).await;
    let b = scene.join(scene.direct("b")).await;
    scene.shared_by(&[&a, &b]).await;
    b.close().await.unwrap();
    scene.shared_by(&[&a]).await;

    let topic = [&(scene.topic.len() as i16).to_be_bytes()[..], scene.topic.as_bytes()].concat();
    let ints =
        |values: &[i32]| values.iter().flat_map(|value| value.to_be_bytes()).collect::<Vec<_>>();
    // Version 2: the topic, no user data, its partitions 0 and 1 as owned, and generation 1.
    let claim = [vec![0, 2], ints(&[1]), topic.clone(), ints(&[-1, 1]), topic, ints(&[2, 0, 1, 1])]
        .concat();
    let stale = scene.proxy.on("JoinGroup").times(2).rewrite_request(move |body| {
        *body.find_all_mut("Metadata")[0] = claim.clone().into();
    });
    let returning = scene.join(scene.proxied("returning")).await;
    scene.shared_by(&[&a, &returning]).await;
    assert_eq!(stale.fired(), 2);
    scene.journal.assert_one_owner_at_a_time();
}

/// The leader holds one back for the member to revoke, which by then has nothing to revoke.
async fn partitions_that_are_lost_during_a_join_get_an_owner(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    let a = scene.join_alone(scene.proxied("a").session_timeout(SHORT)).await;
    let join = scene.proxy.on("JoinGroup").hold_request();
    let b = scene.join(scene.direct("b")).await;
    join.wait().await.unwrap();
    let heartbeats = scene.proxy.on("Heartbeat").always();
    let unconfirmed = heartbeats.replace_error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    scene.journal.expect("a", &[(Assigned, 2), (Lost, 2)]).await;
    unconfirmed.remove();
    join.release();
    scene.shared_by(&[&a, &b]).await;
}

/// Heartbeats keep the member in the group meanwhile, so the others would wait for five minutes.
async fn a_join_or_sync_that_goes_unanswered_is_sent_again(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    let a = scene.member("a", scene.proxied_client().request_timeout(SHORT));
    let a = scene.join_alone(a).await;
    let lost = ["JoinGroup", "SyncGroup"].map(|api| scene.proxy.on(api).drop_request());
    let b = scene.join(scene.direct("b")).await;
    scene.shared_by(&[&a, &b]).await;
    assert!(lost.iter().all(|fault| fault.fired() == 1));
}

async fn a_long_rebalance_is_no_error(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    scene.write(1).await;
    let _slow = scene.join_alone(scene.proxied("slow")).await;
    let slow_join = scene.proxy.on("JoinGroup").client("slow").hold_request();
    let hasty = scene.proxied_client().request_timeout(SHORT / 3).operation_timeout(SHORT);
    let mut hasty = scene.join(scene.member("hasty", hasty)).await;
    // One join for its id, and then four for the group, each time twice as long.
    let is_hasty = |join: &&Exchange| join.request().client_id() == Some("hasty");
    let joins = || scene.proxy.exchanges_of("JoinGroup").iter().filter(is_hasty).count();
    eventually("it has asked again and again", async || joins() >= 5).await;
    slow_join.release();
    assert_eq!(process(&mut hasty, 1).await.len(), 1);
}

/// The epoch in each heartbeat that joins or leaves, and the errors in its answer.
fn joins_and_leaves(scene: &Scene<'_>) -> Vec<(i64, Vec<ErrorCode>)> {
    let heartbeats = scene.proxy.exchanges_of(scene.heartbeat_api());
    let told = heartbeats.iter().filter_map(|heartbeat| {
        let epoch = heartbeat.request().body()["MemberEpoch"].as_int()?;
        Some((epoch, heartbeat.answer()?.errors()))
    });
    told.filter(|(epoch, _)| *epoch <= 0).collect()
}

/// The coordinator hears every heartbeat, and so keeps the member that believes itself out.
async fn a_member_that_lost_track_of_its_session_leaves_before_it_joins_again(kind: Kind) {
    for (instance_id, leave) in [(Some("one"), -2), (None, -1)] {
        let scene = Scene::new(kind, 1).await;
        let member = scene.proxied("a").session_timeout(SHORT);
        let member = instance_id.into_iter().fold(member, ConsumerBuilder::instance_id);
        let _member = scene.join_alone(member).await;
        scene.proxy.clear();
        let heartbeats = scene.proxy.on(scene.heartbeat_api()).always();
        let unconfirmed = heartbeats
            .when(|request| request.body()["MemberEpoch"].as_int() > Some(0))
            .replace_error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        eventually("it gives up", async || scene.journal.events("a").len() > 1).await;
        unconfirmed.remove();
        scene.journal.expect("a", &[(Assigned, 1), (Lost, 1), (Assigned, 1)]).await;
        assert_eq!(joins_and_leaves(&scene), [(leave, vec![]), (0, vec![])]);
    }
}

async fn a_static_member_whose_join_goes_unanswered_does_not_lock_itself_out(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    // It has the coordinator ready, so that the join succeeds.
    scene.join_alone(scene.direct("earlier")).await.close().await.unwrap();
    scene.proxy.on(scene.heartbeat_api()).cut_reply();
    let _member = scene.join_alone(scene.proxied("a").instance_id("one")).await;
    assert_eq!(joins_and_leaves(&scene), [(0, vec![]), (-2, vec![]), (0, vec![])]);
}

async fn members_that_come_and_go_process_each_record_once(kind: Kind) {
    let scene = Scene::new(kind, 6).await;
    let (seen, mut workers) = (Arc::new(Mutex::new(Vec::new())), Vec::new());
    for name in ["a", "b", "c", "d", "e", "f"] {
        let mut member = scene.join(scene.direct(name).max_poll_records(7)).await;
        let (handle, seen, (stop, mut stopped)) =
            (member.handle(), seen.clone(), oneshot::channel::<()>());
        let work = tokio::spawn(async move {
            loop {
                let records = tokio::select! {
                    records = member.next() => records.unwrap().unwrap(),
                    _ = &mut stopped => return member.close().await.unwrap(),
                };
                seen.lock()
                    .unwrap()
                    .extend(records.iter().map(|record| (record.partition(), record.offset())));
                tokio::time::sleep(SOON / 10).await;
                records.ack();
            }
        });
        workers.push((stop, work));
        scene.write(100).await;
        eventually("the newcomer has a share", async || !owned(&handle).is_empty()).await;
        if workers.len() > 2 {
            let (stop, work) = workers.remove(0);
            drop(stop);
            work.await.unwrap();
        }
    }
    let all = Vec::from_iter(
        (0..6).flat_map(|partition| (0..600).map(move |offset| (partition, offset))),
    );
    eventually("all is processed", async || seen.lock().unwrap().len() >= all.len()).await;
    seen.lock().unwrap().sort();
    assert!(*seen.lock().unwrap() == all);
    scene.journal.assert_one_owner_at_a_time();
}
