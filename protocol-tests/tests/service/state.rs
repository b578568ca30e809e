//! State that follows its partition, in memory and on disk.

use std::path::{Path, PathBuf};

use klamm::admin::{ConfigResource, NewTopic};
use klamm::service::{ServiceBuilder, Store};
use klamm::{Assignor, Client, ErrorCode, ErrorKind, GroupProtocol, Isolation, Record};
use klamm_fixtures::Proxy;
use protocol_tests::{
    Kafka, eventually, on_kafka, under_both_group_protocols, under_both_transaction_protocols,
    unique,
};

use crate::rig::{HOUR, Rig};

under_both_transaction_protocols!(
    counts_outlast_a_restart_and_failed_commits,
    a_new_owner_waits_out_the_open_transaction_while_other_partitions_flow,
);
under_both_group_protocols!(counts_follow_their_partitions_and_their_retries);
on_kafka!(
    a_store_on_disk_reads_only_what_it_lacks,
    a_store_on_disk_is_rebuilt_if_it_cannot_be_trusted,
    two_instances_cannot_share_a_folder,
    what_cannot_be_exact_is_refused_at_the_start,
    partitions_that_are_added_under_the_state_stop_the_service,
    a_changelog_of_another_format_is_refused,
);

fn counting(rig: &Rig<'_>, client: &Client, instance: &str) -> ServiceBuilder {
    rig.builder(client, instance).state(Store::in_memory("counts"))
}

async fn counts_outlast_a_restart_and_failed_commits(kafka: &Kafka) {
    let (rig, proxy) = (Rig::new(kafka, 1).await, kafka.proxy().await);
    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    for keys in [["a", "b", "a", "b:forget"], ["b", "c", "a", "a"]] {
        rig.write(keys).await;
        let faults = [
            proxy.on("TxnOffsetCommit").refuse(ErrorCode::ILLEGAL_GENERATION),
            proxy.on("EndTxn").with("Committed", true).cut_reply(),
        ];
        rig.run_to_end(counting(&rig, &client, "1")).await.unwrap();
        assert!(faults.iter().all(|fault| fault.fired() == 1));
    }
    assert_eq!(rig.visible().await, ["a=1", "b=1", "a=2", "b=2", "b=1", "c=1", "a=3", "a=4"]);
    assert_eq!(rig.runs_of("a"), 4, "a step that is sent again runs no worker again");
    let changelog = kafka.read(&rig.changelog(), Isolation::ReadCommitted).await;
    assert!(changelog.iter().all(|change| change.headers().get("klamm.state") == Some(b"1")));
}

async fn a_new_owner_waits_out_the_open_transaction_while_other_partitions_flow(kafka: &Kafka) {
    let (rig, client) = (Rig::new(kafka, 2).await, kafka.client().await);
    rig.run_to_end(counting(&rig, &client, "1")).await.unwrap();
    let last_owner = client.producer().transaction_timeout(protocol_tests::PATIENCE);
    let mut last_owner = last_owner.transactional(unique("tx")).await.unwrap();
    let open = last_owner.begin().await.unwrap();
    let change = Record::to(rig.changelog()).partition(0).key("a").value("41");
    open.send(change.header("klamm.state", "1")).await.unwrap();

    rig.write(["a", "b"]).await;
    let service = rig.spawn(counting(&rig, &client, "2")).await;
    assert_eq!(rig.await_output(1).await, ["b=1"]);
    eventually("it tells that it restores", async || service.health.report().restoring == 1).await;
    assert!(!service.health.report().is_ready && rig.runs_of("a") == 0);
    open.commit().await.unwrap();
    assert_eq!(rig.await_output(2).await, ["b=1", "a=42"]);
    service.stop().await.unwrap();
}

async fn counts_follow_their_partitions_and_their_retries(kafka: &Kafka, protocol: GroupProtocol) {
    let (rig, client) = (Rig::new(kafka, 4).await, kafka.client().await);
    let builder = |instance| {
        let builder = counting(&rig, &client, instance).concurrency(8).retry_after([HOUR]);
        builder.consumer(|consumer| consumer.group_protocol(protocol))
    };
    let round = || rig.write(["a:slow", "b:slow", "c:slow", "d:slow"].repeat(25));
    let first = rig.spawn(builder("1")).await;
    first.await_partitions(8).await;
    let (second, ()) = tokio::join!(rig.spawn(builder("2")), round());
    second.await_partitions(4).await;
    let (stopped, ()) = tokio::join!(first.stop(), round());
    stopped.unwrap();
    round().await;

    let output = rig.await_output(300).await;
    second.stop().await.unwrap();
    for key in ["a", "b", "c", "d"] {
        let counts = output.iter().filter(|count| count.starts_with(key)).cloned();
        assert_eq!(Vec::from_iter(counts), Vec::from_iter((1..=75).map(|n| format!("{key}={n}"))));
    }
}

struct Folder(PathBuf);

impl Folder {
    fn new() -> Self {
        let name = unique(&format!("store-{}", std::process::id()));
        Self(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name))
    }

    fn store(&self) -> Store {
        Store::on_disk("counts", &self.0, 1 << 20)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

/// Counts `a` once more, and tells the offset from which the changelog was read, if it was.
async fn restart(rig: &Rig<'_>, store: Store, count: usize) -> Option<i64> {
    let proxy: Proxy = rig.kafka.proxy().await;
    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    rig.write(["a"]).await;
    rig.run_to_end(rig.builder(&client, "1").state(store)).await.unwrap();
    assert_eq!(rig.visible().await.last(), Some(&format!("a={count}")));

    let id = client.admin().describe_topic(&rig.changelog()).await.unwrap().id.unwrap();
    let fetches = proxy.exchanges_of("Fetch");
    let fetch = fetches.iter().find(|it| {
        let body = it.request().body();
        body.contains("TopicId", klamm::wire::Value::Uuid(id.to_be_bytes()))
            || body.contains("Topic", rig.changelog())
    })?;
    fetch.request().body().find_all("FetchOffset")[0].as_int()
}

async fn a_store_on_disk_reads_only_what_it_lacks(kafka: &Kafka) {
    let (rig, folder) = (Rig::new(kafka, 1).await, Folder::new());
    assert_eq!(restart(&rig, folder.store(), 1).await, None);
    assert_eq!(restart(&rig, Store::in_memory("counts"), 2).await, Some(0));
    assert_eq!(restart(&rig, folder.store(), 3).await, Some(1));
}

async fn a_store_on_disk_is_rebuilt_if_it_cannot_be_trusted(kafka: &Kafka) {
    let (rig, folder) = (Rig::new(kafka, 1).await, Folder::new());
    let file = folder.0.join(format!("{}-0.redb", rig.changelog()));
    restart(&rig, folder.store(), 1).await;
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes[4_096..].fill(0x55),
        // Only a checksum gives this away: the count of `a` is 3.
        |bytes| {
            let places =
                Vec::from_iter((0..bytes.len() - 1).filter(|at| bytes[*at..].starts_with(b"a3")));
            assert!(!places.is_empty());
            places.into_iter().for_each(|at| bytes[at + 1] = b'9');
        },
    ];
    for (damage, count) in damages.into_iter().zip(2..) {
        let mut bytes = std::fs::read(&file).unwrap();
        damage(&mut bytes);
        std::fs::write(&file, bytes).unwrap();
        // The file may still hold an older commit that is sound.
        assert!(
            restart(&rig, folder.store(), count)
                .await
                .is_some_and(|from| from < 2 * count as i64 - 3)
        );
    }
    std::fs::remove_file(&file).unwrap();
    assert_eq!(restart(&rig, folder.store(), 5).await, Some(0));

    // It is so old that it may have missed a tombstone.
    let (admin, changelog) = (kafka.client().await.admin(), ConfigResource::Topic(rig.changelog()));
    admin.alter_configs(changelog.clone(), [("delete.retention.ms", Some("2"))]).await.unwrap();
    let is_set = async || {
        admin.describe_configs(changelog.clone()).await.unwrap()["delete.retention.ms"].value
            == Some("2".into())
    };
    eventually("tombstones go at once", is_set).await;
    restart(&rig, Store::in_memory("counts"), 6).await;
    assert_eq!(restart(&rig, folder.store(), 7).await, Some(0));

    // It is of another topic.
    admin.delete_topic(&rig.changelog()).await.unwrap();
    eventually("the changelog is gone", async || {
        admin.describe_topic(&rig.changelog()).await.is_err()
    })
    .await;
    restart(&rig, folder.store(), 1).await;
}

async fn two_instances_cannot_share_a_folder(kafka: &Kafka) {
    let (rig, folder, client) = (Rig::new(kafka, 1).await, Folder::new(), kafka.client().await);
    std::fs::create_dir_all(&folder.0).unwrap();
    let _held =
        redb::Database::create(folder.0.join(format!("{}-0.redb", rig.changelog()))).unwrap();
    rig.write(["a"]).await;
    let error = rig.run_to_end(rig.builder(&client, "1").state(folder.store())).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Storage && error.to_string().contains("of its own"),
        "{error}"
    );
}

async fn what_cannot_be_exact_is_refused_at_the_start(kafka: &Kafka) {
    let client = kafka.client().await;
    let refusal = async |builder: ServiceBuilder, inputs: &[&String], named: &str| {
        let error = builder.subscribe(inputs).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(named), "{error}");
    };
    let rig = Rig::new(kafka, 2).await;
    refusal(counting(&rig, &client, "1"), &[&rig.input, &rig.output], "partitioned alike").await;
    refusal(counting(&rig, &client, "1").exactly_once(false), &[&rig.input], "exactly_once").await;
    refusal(counting(&rig, &client, "1").dead_letter_topic(&rig.input), &[&rig.input], "an input")
        .await;
    let sticky = counting(&rig, &client, "1").retry_after([HOUR]);
    let sticky = sticky.consumer(|consumer| consumer.assignors([Assignor::CooperativeSticky]));
    refusal(sticky, &[&rig.input], "range assignor").await;
    let latest = rig
        .builder(&client, "1")
        .retry_after([HOUR])
        .consumer(|it| it.offset_reset(klamm::OffsetReset::Latest));
    refusal(latest, &[&rig.input], "skip retries").await;

    for (partitions, policy, named) in
        [(1, "compact", "partitions cannot be added"), (2, "compact,delete", "cleanup.policy")]
    {
        let rig = Rig::new(kafka, 2).await;
        let changelog = NewTopic::new(rig.changelog()).partitions(partitions);
        client.admin().create_topic(changelog.config("cleanup.policy", policy)).await.unwrap();
        refusal(counting(&rig, &client, "1"), &[&rig.input], named).await;
    }
}

async fn partitions_that_are_added_under_the_state_stop_the_service(kafka: &Kafka) {
    let client = Client::builder().bootstrap(kafka.bootstrap());
    let client = client.metadata_max_age(std::time::Duration::from_millis(200)).build().unwrap();
    let rig = Rig::new(kafka, 1).await;
    let service = rig.spawn(counting(&rig, &client, "1")).await;
    service.await_partitions(1).await;
    client.admin().create_partitions(&rig.input, 2).await.unwrap();
    let error = service.task.await.unwrap().unwrap_err();
    assert!(error.to_string().contains("has grown"), "{error}");
}

async fn a_changelog_of_another_format_is_refused(kafka: &Kafka) {
    let (rig, client) = (Rig::new(kafka, 1).await, kafka.client().await);
    rig.run_to_end(counting(&rig, &client, "1")).await.unwrap();
    let newer = Record::to(rig.changelog()).key("a").value("1").header("klamm.state", "2");
    client.producer().build().unwrap().send(newer).await.unwrap();
    rig.write(["a"]).await;
    let error = rig.run_to_end(counting(&rig, &client, "1")).await.unwrap_err();
    assert!(error.to_string().contains("klamm.state=1") && rig.runs_of("a") == 0, "{error}");
}
