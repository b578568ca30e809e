use klamm::{Acks, ErrorKind, Record};
use protocol_tests::{Kafka, on_kafka, under_both_transaction_protocols};

under_both_transaction_protocols!(a_default_producer_is_tracked_by_the_broker);
on_kafka!(settings_that_break_idempotence_are_refused);

async fn a_default_producer_is_tracked_by_the_broker(kafka: &Kafka) {
    let (client, topic) = (kafka.client().await, kafka.topic(1).await);
    let producer = client.producer().build().unwrap();
    for offset in 0..3 {
        assert_eq!(
            producer.send(Record::to(&topic).value("x")).await.unwrap().offset(),
            Some(offset)
        );
    }
    let states = client.admin().describe_producers((&topic, 0)).await.unwrap();
    assert_eq!(
        states.iter().map(|state| (state.epoch, state.last_sequence)).collect::<Vec<_>>(),
        [(0, 2)]
    );
}

async fn settings_that_break_idempotence_are_refused(kafka: &Kafka) {
    let client = kafka.client().await;
    let refused = [
        (client.producer().max_in_flight(6), "max.in.flight.requests.per.connection"),
        (client.producer().retries(0), "retries"),
        (client.producer().acks(Acks::Leader), "acks"),
    ];
    for (builder, key) in refused {
        let error = builder.build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(
            error.to_string().contains(key) && error.to_string().contains("enable.idempotence"),
            "{error}"
        );
    }
    client.producer().max_in_flight(5).build().unwrap();
}
