//! Metrics as Prometheus scrapes them, and as a broker receives them.

use std::collections::BTreeMap;
use std::fs;
use std::process::{Command, Stdio};

use klamm::Record;
use klamm_fixtures::Sandbox;
use protocol_tests::{Kafka, eventually, on_kafka};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{SOURCES, folder, python, run};

on_kafka!(
    the_example_serves_metrics_and_a_readiness_probe,
    #[cfg_attr(before_kafka_3_7, ignore = "needs Kafka 3.7")]
    a_broker_with_a_plug_in_receives_what_it_subscribes_to,
);

type Sample = (String, BTreeMap<String, String>, f64);

/// By the parser of Prometheus's own client.
fn parse(page: &str) -> Vec<Sample> {
    let script = "import json, sys\n\
        from prometheus_client.parser import text_string_to_metric_families as parse\n\
        print(json.dumps([it[:3] for family in parse(sys.argv[1]) for it in family.samples]))";
    serde_json::from_str(&run(python().args(["-c", script, page]))).unwrap()
}

async fn the_example_serves_metrics_and_a_readiness_probe(kafka: &Kafka) {
    let (input, output, proxy) = (kafka.topic(1).await, kafka.topic(1).await, kafka.proxy().await);
    kafka.write(&input, 0, 0..25).await;
    let joining = proxy.on("JoinGroup").hold_request();
    let mut example = tokio::process::Command::new(env!("CARGO_BIN_EXE_probes"));
    example.args([proxy.bootstrap(), "127.0.0.1:0", &input, &output]).stdout(Stdio::piped());
    let mut example = example.kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(example.stdout.take().unwrap()).lines();
    let url = lines.next_line().await.unwrap().unwrap();
    let get = |path| {
        ureq::get(format!("{url}/{path}"))
            .config()
            .proxy(None)
            .build()
            .call()?
            .into_body()
            .read_to_string()
    };

    eventually("it tries to join", async || joining.fired() > 0).await;
    assert!(matches!(get("ready"), Err(ureq::Error::StatusCode(503))));
    joining.release();
    eventually("it is ready", async || get("ready").is_ok()).await;
    eventually("all is copied", async || kafka.committed_values(&output).await.len() == 25).await;
    let has_commit =
        |line: &str| line.starts_with("klamm_transactions_committed") && !line.ends_with(" 0");
    eventually("it knows of its commit", async || get("metrics").unwrap().lines().any(has_commit))
        .await;

    let samples = parse(&get("metrics").unwrap());
    let value = |name: &str, label: (&str, &str)| {
        let fits = |it: &&Sample| {
            it.0.trim_end_matches("_total") == name
                && it.1.get(label.0).is_some_and(|it| it == label.1)
        };
        samples
            .iter()
            .find(fits)
            .unwrap_or_else(|| panic!("no {name} with {label:?} in {samples:?}"))
            .2
    };
    assert_eq!(
        value("messaging_client_consumed_messages", ("messaging_destination_name", &input)),
        25.0
    );
    assert_eq!(
        value("messaging_client_sent_messages", ("messaging_destination_name", &output)),
        25.0
    );
    for operation in ["send", "commit"] {
        assert!(
            value(
                "messaging_client_operation_duration_count",
                ("messaging_operation_name", operation)
            ) >= 1.0
        );
    }
    assert!(value("klamm_request_duration_sum", ("klamm_api", "EndTxn")) > 0.0);
    assert!(samples.iter().any(|it| it.0 == "klamm_request_duration_bucket"));
    assert_eq!(value("klamm_producer_buffer_bytes", ("messaging_system", "kafka")), 0.0);
}

async fn a_broker_with_a_plug_in_receives_what_it_subscribes_to(shared: &Kafka) {
    let (classes, mut javac) = (folder("plug-in"), Command::new("javac"));
    javac.args(["-proc:none", "-cp"]).arg(shared.sandbox.kafka().class_path());
    run(javac.arg("-d").arg(&classes).arg(format!("{SOURCES}/Receiver.java")));
    let file = classes.join("received");
    fs::write(&file, "").unwrap();
    let sandbox = Sandbox::builder().plug_in(classes).set("metric.reporters", "Receiver");
    let kafka = Kafka::start(sandbox.set("receiver.file", file.to_str().unwrap()));
    let subscribe = |prefix| {
        let words = format!(
            "--bootstrap-server {} --alter --name all --interval 200 --metrics {prefix}",
            kafka.bootstrap()
        );
        run(kafka
            .sandbox
            .tool("org.apache.kafka.tools.ClientMetricsCommand")
            .args(words.split(' ')));
    };
    subscribe("org.apache.kafka.producer.record.");

    let (topic, client) = (kafka.topic(1).await, kafka.client().await);
    let (producer, received) =
        (client.producer().build().unwrap(), || fs::read_to_string(&file).unwrap());
    let sent = || -> f64 {
        let line = "org.apache.kafka.producer.record.send.total AGGREGATION_TEMPORALITY_DELTA ";
        received().lines().filter_map(|it| it.strip_prefix(line)?.parse::<f64>().ok()).sum()
    };
    for total in [1.0, 2.0, 3.0] {
        producer.send(Record::to(&topic).value("tea")).await.unwrap();
        eventually("the record is counted once", async || sent() == total).await;
    }
    assert!(received().lines().all(|line| line.contains("producer.record.")), "{}", received());
    subscribe("org.apache.kafka.producer.node.");
    eventually("the new subscription counts", async || {
        received().contains("request.latency.avg GAUGE")
    })
    .await;
}
