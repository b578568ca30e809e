//! Each format against Confluent's serializers, in both directions, and payloads that lie.

use std::collections::BTreeMap;
use std::fmt::Debug;

use klamm::codec::{Decoder, Encoder};
use klamm::schema::{Schema, SchemaCodec, SchemaFormat, SubjectStrategy};
use klamm::{ErrorKind, Record};
use protocol_tests::{Kafka, on_kafka, unique};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{REGISTRY, SOURCES, python, read, registry, run, send};

on_kafka!(
    avro_agrees_with_confluents,
    protobuf_agrees_with_confluents,
    json_schema_agrees_with_confluents,
    each_strategy_names_its_subject_and_registering_is_asked_for,
    a_payload_that_lies_fails_alone_with_its_place_and_its_bytes,
);

const PLACED: i64 = 1_769_850_000;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct AvroOrder {
    id: String,
    price: AvroMoney,
    placed: i64,
    due: Option<i32>,
    counts: BTreeMap<String, i32>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct AvroMoney {
    amount: String,
    currency: String,
}

fn avro_order() -> AvroOrder {
    AvroOrder {
        id: "00000000-0000-0000-0000-000000000007".into(),
        price: AvroMoney { amount: "-1.29".into(), currency: "USD".into() },
        placed: PLACED * 1_000,
        due: Some(20_485),
        counts: [("tea".into(), 2)].into(),
    }
}

#[derive(PartialEq, prost::Message)]
struct Line {
    #[prost(string, tag = 1)]
    item: String,
    #[prost(message, tag = 2)]
    price: Option<Money>,
    #[prost(message, tag = 3)]
    placed: Option<Timestamp>,
}

#[derive(PartialEq, prost::Message)]
struct Money {
    #[prost(sint64, tag = 1)]
    cents: i64,
}

#[derive(PartialEq, prost::Message)]
struct Timestamp {
    #[prost(int64, tag = 1)]
    seconds: i64,
}

impl prost::Name for Line {
    const NAME: &str = "Order.Line";
    const PACKAGE: &str = "shop";
}

impl prost::Name for Money {
    const NAME: &str = "Money";
    const PACKAGE: &str = "shop";
}

fn line() -> Line {
    let (price, placed) = (Money { cents: -129 }, Timestamp { seconds: PLACED });
    Line { item: "tea".into(), price: Some(price), placed: Some(placed) }
}

fn file(format: SchemaFormat, name: &str) -> Schema {
    Schema::new(format, std::fs::read_to_string(format!("{SOURCES}/schemas/{name}")).unwrap())
}

/// The schema in this file, with the one that it names registered.
async fn order_schema(name: &str) -> Schema {
    let (format, money, reference) = match name.rsplit('.').next() {
        Some("avsc") => (SchemaFormat::Avro, "money.avsc", "shop.Money"),
        Some("proto") => (SchemaFormat::Protobuf, "money.proto", "money.proto"),
        _ => (SchemaFormat::Json, "money.json", "money.json"),
    };
    let subject = unique("money");
    registry().register(&subject, &file(format, money)).await.unwrap();
    file(format, name).reference(reference, subject, 1)
}

fn confluent(kafka: &Kafka, action: &str, language: &str, topic: &str) {
    let script = format!("{SOURCES}/confluent.py");
    run(python().args([&script, action, language, kafka.bootstrap(), REGISTRY.url(), topic]));
}

async fn write_orders<F, T>(kafka: &Kafka, codec: SchemaCodec<F>, order: &T) -> String
where
    SchemaCodec<F>: Encoder<T>,
{
    let topic = kafka.topic(1).await;
    let record = || Record::to(&topic).key("7");
    let framed = record().encode(&codec, order).await.unwrap();
    let in_header = record().encode(&codec.id_in_header(true), order).await.unwrap();
    assert!(in_header.get_value().unwrap().len() + 5 <= framed.get_value().unwrap().len());
    send(kafka, [framed, in_header, record()]).await;
    topic
}

/// Both sides write, as types and as JSON, and the other reads. Gives the topic that Confluent's wrote.
async fn agree<F, T: Debug + PartialEq>(
    kafka: &Kafka,
    (language, schema): (&str, &str),
    codec: SchemaCodec<F>,
    (order, as_json): (T, Value),
) -> String
where
    SchemaCodec<F>: Encoder<T> + Decoder<T>,
{
    let theirs = kafka.topic(1).await;
    confluent(kafka, "write", language, &theirs);
    let (records, any) = (read(kafka, &theirs).await, registry().any_format());
    assert_eq!(records.len(), 3);
    assert!(records[1].headers().get("__value_schema_id").is_some());
    for (record, is_order) in records.iter().zip([true, true, false]) {
        assert_eq!(record.decode(&codec).await.unwrap().as_ref(), is_order.then_some(&order));
        assert_eq!(record.decode(&any).await.unwrap().as_ref(), is_order.then_some(&as_json));
    }

    let subject = SubjectStrategy::Fixed(format!("{theirs}-value"));
    let (own, any) = match language {
        // Python reads a Protobuf schema only as a descriptor, which this registry cannot make of text.
        "protobuf" => (codec.subject(subject.clone()), any.message("shop.Order.Line")),
        _ => (codec.schema(order_schema(schema).await).register(true), any),
    };
    confluent(kafka, "read", language, &write_orders(kafka, own, &order).await);
    let any = any.subject(subject);
    let topic = write_orders::<klamm::schema::AnyFormat, Value>(kafka, any, &as_json).await;
    confluent(kafka, "read", language, &topic);
    theirs
}

async fn avro_agrees_with_confluents(kafka: &Kafka) {
    let orders = (avro_order(), serde_json::to_value(avro_order()).unwrap());
    let topic = agree(kafka, ("avro", "order.avsc"), registry().avro(), orders).await;

    #[derive(Debug, PartialEq, Deserialize)]
    struct Evolved {
        note: String,
        items: BTreeMap<String, i64>,
        price: AvroMoney,
    }
    let newer = registry().avro().schema(order_schema("order-2.avsc").await);
    let (items, price) = ([("tea".into(), 2)].into(), avro_order().price);
    let evolved = read(kafka, &topic).await[0].decode(&newer).await.unwrap();
    assert_eq!(evolved, Some(Evolved { note: "none".into(), items, price }));
}

async fn protobuf_agrees_with_confluents(kafka: &Kafka) {
    let as_json =
        json!({"item": "tea", "price": {"cents": "-129"}, "placed": "2026-01-31T09:00:00Z"});
    let codec = registry().protobuf();
    let topic = agree(kafka, ("protobuf", "order.proto"), codec.clone(), (line(), as_json)).await;
    let record = &read(kafka, &topic).await[0];
    let error = record.decode::<Money>(&codec).await.unwrap_err();
    assert!(error.to_string().contains("it is a shop.Order.Line, and not a shop.Money"), "{error}");

    #[derive(PartialEq, prost::Message)]
    struct Evolved {
        #[prost(string, tag = 1)]
        name: String,
        #[prost(uint32, tag = 9)]
        count: u32,
    }
    impl prost::Name for Evolved {
        const NAME: &str = Line::NAME;
        const PACKAGE: &str = Line::PACKAGE;
    }
    assert_eq!(
        record.decode(&codec).await.unwrap(),
        Some(Evolved { name: "tea".into(), count: 0 })
    );
}

async fn json_schema_agrees_with_confluents(kafka: &Kafka) {
    let (order, codec) =
        (json!({"item": "tea", "price": {"cents": 129}}), registry().json_schema());
    let topic = agree(kafka, ("json", "order.json"), codec.clone(), (order.clone(), order)).await;
    let invalid = json!({"item": "tea", "price": {"cents": -1}});
    let error = Record::to(&topic).encode(&codec, &invalid).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::InvalidInput && error.to_string().contains("/price/cents"),
        "{error}"
    );

    #[derive(Debug, PartialEq, Deserialize)]
    struct Evolved {
        item: String,
        note: Option<String>,
    }
    let evolved = read(kafka, &topic).await[0].decode(&codec).await.unwrap();
    assert_eq!(evolved, Some(Evolved { item: "tea".into(), note: None }));
}

async fn each_strategy_names_its_subject_and_registering_is_asked_for(_: &Kafka) {
    let (topic, name) = (unique("topic"), unique("shop.Key").replace('-', "_"));
    let text = json!({"type": "record", "name": name, "fields": [{"name": "id", "type": "long"}]});
    let codec = registry().avro().schema(Schema::new(SchemaFormat::Avro, text.to_string()));
    for (strategy, subject) in [
        (SubjectStrategy::Topic, format!("{topic}-key")),
        (SubjectStrategy::Record, name.clone()),
        (SubjectStrategy::TopicRecord, format!("{topic}-{name}")),
    ] {
        let (codec, key) = (codec.clone().subject(strategy), json!({"id": 1}));
        let error = Record::to(&topic).encode_key(&codec, &key).await.unwrap_err();
        assert!(error.to_string().contains("register the schema"), "{error}");
        assert!(!registry().subjects().await.unwrap().contains(&subject));
        let record =
            Record::to(&topic).encode_key(&codec.clone().register(true), &key).await.unwrap();
        let id = registry().version(&subject, None).await.unwrap().id;
        assert_eq!(record.get_key().unwrap(), [&[0], &id.to_be_bytes()[..], &[2]].concat());
        let looked_up = Record::to(&topic).encode_key(&codec, &key).await.unwrap();
        assert_eq!(looked_up.get_key(), record.get_key());
    }
}

async fn a_payload_that_lies_fails_alone_with_its_place_and_its_bytes(kafka: &Kafka) {
    async fn check<F, T: Debug>(
        kafka: &Kafka,
        codec: SchemaCodec<F>,
        schema: &str,
        order: T,
        huge: &[u8],
    ) where
        SchemaCodec<F>: Encoder<T> + Decoder<T>,
    {
        let (topic, codec) =
            (kafka.topic(1).await, codec.schema(order_schema(schema).await).register(true));
        let good = Record::to(&topic).encode(&codec, &order).await.unwrap();
        let good = good.get_value().unwrap();
        let bad = [
            (good[..good.len() - 2].to_vec(), "cannot be decoded"),
            (good[..3].to_vec(), "ends within its schema id"),
            (b"plain text".to_vec(), "names no schema"),
            ([&[0, 0x7f, 0, 0, 0], &good[5..]].concat(), "its schema, 2130706432, is unknown"),
            ([&good[..5], huge].concat(), "cannot be decoded"),
        ];
        let values = bad.iter().map(|(bytes, _)| &bytes[..]).chain([good]);
        send(kafka, values.map(|value| Record::to(&topic).value(value))).await;
        let (records, any) = (read(kafka, &topic).await, registry().any_format());
        for (record, (bytes, words)) in records.iter().zip(&bad) {
            let typed = record.decode::<T>(&codec).await.unwrap_err();
            for error in [typed, record.decode::<Value>(&any).await.unwrap_err()] {
                assert!(
                    error.kind() == ErrorKind::Undecodable && error.to_string().contains(words),
                    "{error}"
                );
                assert_eq!(error.topic_partition(), Some((&*topic, 0)));
                assert_eq!(
                    (error.offset(), error.bytes()),
                    (Some(record.offset()), Some(&bytes[..]))
                );
            }
        }
        assert!(records[bad.len()].decode::<T>(&codec).await.unwrap().is_some());
    }
    let huge = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    check(kafka, registry().avro(), "order.avsc", avro_order(), &huge).await;
    check(
        kafka,
        registry().protobuf(),
        "order.proto",
        line(),
        &[&[4, 2, 2, 0x0a], &huge[..]].concat(),
    )
    .await;
    check(kafka, registry().protobuf(), "order.proto", line(), &huge).await;
    check(kafka, registry().json_schema(), "order.json", json!({"item": "tea"}), &[b'['; 100_000])
        .await;
}
