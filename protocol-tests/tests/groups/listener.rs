//! When the listener runs, and what it may do.

use std::sync::Arc;

use klamm::{ErrorKind, Offset, Recovery};
use protocol_tests::eventually;
use tokio::sync::{Semaphore, mpsc};

use crate::journal::{Event, hook};
use crate::scene::{Kind, Scene, next_offset, owned, process};

in_groups!(
    revoked_runs_while_the_member_owns_and_can_commit,
    no_partition_moves_while_assigned_still_runs,
);
under_both_protocols!(
    assigned_can_seek_before_the_first_record,
    a_failure_in_assigned_stops_the_consumer_and_frees_its_partitions,
    a_panic_in_revoked_is_reported_and_the_commit_still_lands,
);

async fn assigned_can_seek_before_the_first_record(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(10).await;
    let seeker = hook(|event, consumer, partitions| async move {
        if event == Event::Assigned {
            // By now the records from the old position are on their way.
            assert_eq!(consumer.position(&partitions[0]).await?, 0);
            consumer.committed(&partitions[0]).await?;
            consumer.seek(&partitions[0], Offset::At(7))?;
        }
        Ok(())
    });
    assert_eq!(next_offset(&mut scene.join(scene.direct("a").listener(seeker)).await).await, 7);
}

async fn revoked_runs_while_the_member_owns_and_can_commit(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    scene.write(10).await;
    let committer = hook(|event, consumer, partitions| async move {
        if event == Event::Revoked {
            assert!(partitions.iter().all(|name| consumer.assignment().contains(name)));
            consumer.commit_offsets(partitions.iter().map(|name| (name, 3))).await?;
        }
        Ok(())
    });
    let mut a = scene.join(scene.direct("a").listener(committer)).await;
    process(&mut a, 20).await;
    assert_eq!(next_offset(&mut scene.join(scene.direct("b")).await).await, 3);
    a.close().await.unwrap();
}

async fn no_partition_moves_while_assigned_still_runs(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    let (gate, (tell, mut told)) = (Arc::new(Semaphore::new(0)), mpsc::unbounded_channel());
    let slow = hook({
        let gate = gate.clone();
        move |event, _, _| {
            let (gate, _) = (gate.clone(), tell.send(event));
            async move { gate.acquire().await.map(drop).map_err(Into::into) }
        }
    });
    let a = scene.join(scene.proxied("a").listener(slow)).await;
    assert_eq!(told.recv().await, Some(Event::Assigned));

    let b = scene.join(scene.direct("b")).await;
    eventually("the other member is there", async || {
        kind != Kind::Kip848 || b.group_identity().is_some()
    })
    .await;
    scene.heartbeats(8).await;
    assert_eq!((owned(&a), owned(&b)), (vec![0, 1], vec![]));
    gate.add_permits(1);
    scene.shared_by(&[&a, &b]).await;
}

async fn a_failure_in_assigned_stops_the_consumer_and_frees_its_partitions(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(1).await;
    let failing = hook(|_, _, _| async { Err("no database".into()) });
    let mut a = scene.join(scene.direct("a").listener(failing)).await;
    let error = a.next().await.unwrap_err();
    assert_eq!((error.kind(), error.recovery()), (ErrorKind::Application, Recovery::Rebuild));
    assert_eq!(error.application_error().unwrap().to_string(), "no database");
    assert_eq!(next_offset(&mut scene.join(scene.direct("b")).await).await, 0);
}

async fn a_panic_in_revoked_is_reported_and_the_commit_still_lands(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(5).await;
    let panicking = hook(|event, _, _| async move {
        assert!(event == Event::Assigned, "out of ink");
        Ok(())
    });
    let mut a = scene.join(scene.direct("a").listener(panicking)).await;
    process(&mut a, 5).await;
    let error = a.close().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Application);
    assert!(error.to_string().contains("out of ink"), "{error}");
    assert_eq!(scene.committed(0).await, Some(5));
}
