//! Batches cross between klamm, the Java client and librdkafka, under every codec.
//!
//! With `KLAMM_CAPTURE=FOLDER` the batches that the other clients wrote are also saved there.

mod settings;

use std::io::Write;
use std::process::{Command, Stdio};

use klamm::wire::Batches;
use klamm::{Compression, Isolation, Record};
use protocol_tests::{Kafka, on_kafka, value_text};

on_kafka!(
    klamm_reads_what_the_java_client_wrote,
    klamm_reads_what_librdkafka_wrote,
    the_java_client_and_librdkafka_read_what_klamm_wrote,
    keys_go_to_the_same_partitions_as_with_the_other_clients,
);

const CODECS: [Compression; 5] = [
    Compression::None,
    Compression::Gzip,
    Compression::Snappy,
    Compression::Lz4,
    Compression::Zstd,
];

/// Enough for several blocks in each codec's framing.
const COUNT: usize = 300;

/// Keys and values, each record with the headers `step=one` and `step=two`.
fn samples(codec: Compression) -> impl Iterator<Item = (String, String)> {
    let count = if codec == Compression::None { 3 } else { COUNT };
    (0..count).map(|index| (format!("key-{index}"), format!("value-{index} ").repeat(30)))
}

async fn run(mut command: Command, input: String) -> String {
    let work = move || {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child =
            command.spawn().unwrap_or_else(|error| panic!("{command:?} is needed: {error}"));
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    tokio::task::spawn_blocking(work).await.unwrap()
}

fn kcat(kafka: &Kafka, topic: &str, arguments: &[&str]) -> Command {
    let mut command = klamm_fixtures::kcat().unwrap();
    command.args(["-b", kafka.bootstrap(), "-t", topic]).args(arguments);
    command
}

fn console(kafka: &Kafka, class: &str, topic: &str) -> Command {
    let mut command = kafka.sandbox.tool(&format!("org.apache.kafka.tools.{class}"));
    command.args(["--bootstrap-server", kafka.bootstrap(), "--topic", topic]);
    command
}

fn console_producer(kafka: &Kafka, topic: &str) -> Command {
    let mut command = console(kafka, "ConsoleProducer", topic);
    command.args(["--property", "parse.key=true"]);
    command
}

/// The partition's log, after a check that the codec was really used.
fn stored(kafka: &Kafka, topic: &str, codec: Compression) -> Vec<u8> {
    let segment = kafka.sandbox.brokers()[0].log_dir().join(format!("{topic}-0/{:020}.log", 0));
    let bytes = std::fs::read(segment).unwrap();
    let mut batches = Batches::new(bytes.clone().into());
    assert!(
        batches.any(|batch| batch.unwrap().compression().unwrap() == codec),
        "no batch is {codec}"
    );
    bytes
}

async fn check_written_by(kafka: &Kafka, client: &str, topic: &str, codec: Compression) {
    let records = kafka.read(topic, Isolation::ReadCommitted).await;
    let read = records.iter().map(|record| (value_text(record.key()), value_text(record.value())));
    assert!(read.eq(samples(codec)), "{client} with {codec}");
    for record in &records {
        let headers: Vec<_> = record
            .headers()
            .iter()
            .map(|header| format!("{}={}", header.name(), value_text(header.value())))
            .collect();
        assert_eq!(headers, ["step=one", "step=two"]);
    }
    let bytes = stored(kafka, topic, codec);
    if let Some(folder) = std::env::var_os("KLAMM_CAPTURE") {
        std::fs::write(std::path::Path::new(&folder).join(format!("{client}-{codec}.log")), bytes)
            .unwrap();
    }
}

async fn klamm_reads_what_the_java_client_wrote(kafka: &Kafka) {
    for codec in CODECS {
        let topic = kafka.topic(1).await;
        let mut command = console_producer(kafka, &topic);
        command.args([
            "--property",
            "parse.headers=true",
            "--compression-codec",
            &codec.to_string(),
            "--batch-size",
            "500000",
        ]);
        run(
            command,
            samples(codec)
                .map(|(key, value)| format!("step:one,step:two\t{key}\t{value}\n"))
                .collect(),
        )
        .await;
        check_written_by(kafka, "java", &topic, codec).await;
    }
}

async fn klamm_reads_what_librdkafka_wrote(kafka: &Kafka) {
    for codec in CODECS {
        let topic = kafka.topic(1).await;
        let setting = format!("compression.codec={codec}");
        let arguments = [
            "-P",
            "-K",
            ":",
            "-H",
            "step=one",
            "-H",
            "step=two",
            "-X",
            &setting,
            "-X",
            "linger.ms=200",
        ];
        run(
            kcat(kafka, &topic, &arguments),
            samples(codec).map(|(key, value)| format!("{key}:{value}\n")).collect(),
        )
        .await;
        check_written_by(kafka, "librdkafka", &topic, codec).await;
    }
}

async fn the_java_client_and_librdkafka_read_what_klamm_wrote(kafka: &Kafka) {
    let (client, topic) = (kafka.client().await, kafka.topic(1).await);
    for codec in CODECS {
        let producer = client
            .producer()
            .compression(codec)
            .linger(protocol_tests::PATIENCE / 2)
            .build()
            .unwrap();
        for (key, value) in samples(codec) {
            let record = Record::to(&topic)
                .key(key)
                .value(value)
                .header("step", "one")
                .header("step", "two");
            producer.enqueue(record).await.unwrap();
        }
        producer.close().await.unwrap();
        stored(kafka, &topic, codec);
    }
    let lines = |headers: &str| -> String {
        CODECS
            .into_iter()
            .flat_map(samples)
            .map(|(key, value)| format!("{headers}\t{key}\t{value}\n"))
            .collect()
    };

    let read = run(
        kcat(kafka, &topic, &["-C", "-e", "-X", "check.crcs=true", "-f", "%h\t%k\t%s\n"]),
        String::new(),
    )
    .await;
    assert!(read == lines("step=one,step=two"), "librdkafka read {read:.200}");

    let expected = lines("step:one,step:two");
    let mut command = console(kafka, "consumer.ConsoleConsumer", &topic);
    command.args([
        "--partition",
        "0",
        "--offset",
        "0",
        "--max-messages",
        &expected.lines().count().to_string(),
    ]);
    command.args(["--property", "print.headers=true", "--property", "print.key=true"]);
    let read = run(command, String::new()).await;
    // Newer releases first say that `--property` has a new name, which older ones lack.
    assert!(read.ends_with(&expected), "the Java client read {read:.200}");
}

async fn keys_go_to_the_same_partitions_as_with_the_other_clients(kafka: &Kafka) {
    let keys = || (0..200).map(|index| format!("{}{index}", "ü".repeat(index % 7)));
    let input: String = keys().map(|key| format!("{key}\tx\n")).collect();
    for partitioner in [klamm::Partitioner::Murmur2, klamm::Partitioner::Crc32] {
        let topic = kafka.topic(12).await;
        let command = match partitioner {
            klamm::Partitioner::Murmur2 => console_producer(kafka, &topic),
            _ => kcat(kafka, &topic, &["-P", "-K", "\t"]),
        };
        run(command, input.clone()).await;
        let records = kafka.read(&topic, Isolation::ReadCommitted).await;
        assert_eq!(records.len(), 200);
        for record in records {
            assert_eq!(
                partitioner.partition(&topic, record.key().unwrap(), 12),
                Some(record.partition()),
                "{record:?}"
            );
        }
    }
}
