//! Staying in the group, dropping out of it, and coming back.

use std::sync::{Arc, Mutex};

use klamm::{ErrorCode, ErrorKind};
use klamm_fixtures::proxy::Outage;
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
    members_that_come_and_go_process_each_record_once,
);
in_groups!([cooperative = Cooperative]: a_member_whose_join_is_lost_does_not_keep_its_partitions, a_member_that_missed_a_generation_takes_nothing_back);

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
