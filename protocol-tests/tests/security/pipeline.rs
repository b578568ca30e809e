//! The exactly-once processor over every protocol and mechanism.

use klamm::{Record, StepOutcome};
use klamm_fixtures::{Listener, Mechanism};
use protocol_tests::{unique, within};

use crate::support::{from_text, java_file, kafka};

macro_rules! over {
    ($($name:ident: $listener:ident, $mechanism:ident;)+) => {$(
        #[tokio::test]
        async fn $name() {
            within(records_are_copied_once(Listener::$listener, Mechanism::$mechanism)).await;
        }
    )+};
}

over! {
    ssl: Ssl, Plain;
    mutual_tls: MutualTls, Plain;
    sasl_plaintext_plain: SaslPlaintext, Plain;
    sasl_plaintext_scram_sha_256: SaslPlaintext, ScramSha256;
    sasl_plaintext_scram_sha_512: SaslPlaintext, ScramSha512;
    sasl_plaintext_oauthbearer: SaslPlaintext, OAuthBearer;
    sasl_ssl_plain: SaslSsl, Plain;
    sasl_ssl_scram_sha_256: SaslSsl, ScramSha256;
    sasl_ssl_scram_sha_512: SaslSsl, ScramSha512;
    sasl_ssl_oauthbearer: SaslSsl, OAuthBearer;
}

async fn records_are_copied_once(listener: Listener, mechanism: Mechanism) {
    let (kafka, group) = (kafka(), unique("group"));
    let (input, output) = (kafka.topic(1).await, kafka.topic(1).await);
    // A step's worth is larger than a TLS record, and than what rustls buffers.
    let values: Vec<_> = (0..30).map(|number| format!("{number:>10000}")).collect();
    kafka.write(&input, 0, &values).await;

    let client = from_text(&java_file(listener, mechanism)).connect().await.unwrap();
    let processor = client.processor(&group, unique("copier")).records_per_transaction(10);
    let mut processor = processor.subscribe([&input]).await.unwrap();
    let (mut copied, mut has_aborted) = (0, false);
    while copied < values.len() {
        let step = processor.next().await.unwrap().unwrap();
        for record in step.records() {
            step.enqueue(Record::to(&output).value(record.value())).await.unwrap();
        }
        let count = step.record_count();
        if !std::mem::replace(&mut has_aborted, true) {
            step.flush().await.unwrap();
            step.abort().await.unwrap();
        } else if step.commit().await.unwrap() == StepOutcome::Committed {
            copied += count;
        }
    }
    processor.close().await.unwrap();

    assert!(kafka.committed_values(&output).await == values);
    assert!(kafka.all_values(&output).await.len() > values.len());
    assert_eq!(kafka.committed_offset(&group, &input, 0).await, Some(30));
}
