"""Writes or checks orders with Confluent's own serializers.

Usage: confluent.py write|read avro|protobuf|json BROKERS REGISTRY TOPIC

A topic holds three records: an order, the same with its schema id in a header, and a tombstone.
"""

import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import order_pb2
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    avro,
    json_schema,
    protobuf,
)
from confluent_kafka.serialization import MessageField, SerializationContext

action, language, brokers, url, topic = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
PLACED = datetime(2026, 1, 31, 9, tzinfo=UTC)
ORDER = {
    "avro": {
        "id": UUID(int=7),
        "price": {"amount": Decimal("-1.29"), "currency": "USD"},
        "placed": PLACED,
        "due": date(2026, 2, 1),
        "counts": {"tea": 2},
    },
    "protobuf": order_pb2.Order.Line(item="tea", price={"cents": -129}, placed=PLACED),
    "json": {"item": "tea", "price": {"cents": 129}},
}[language]


def text(name):
    return (Path(__file__).parent / "schemas" / name).read_text()


def order_schema(kind, extension, name):
    subject = f"{topic}-money"
    registry.register_schema(subject, Schema(text(f"money.{extension}"), kind))
    return Schema(text(f"order.{extension}"), kind, [SchemaReference(name, subject, 1)])


def id_in_header(payload, context, schema_id):
    # Confluent's own function needs a GUID, which this registry does not have.
    context.headers.append(("__value_schema_id", schema_id.id_to_bytes()))
    return payload


def serializer(settings):
    if language == "avro":
        return avro.AvroSerializer(
            registry, order_schema("AVRO", "avsc", "shop.Money"), conf=settings
        )
    if language == "json":
        return json_schema.JSONSerializer(
            order_schema("JSON", "json", "money.json"), registry, conf=settings
        )
    return protobuf.ProtobufSerializer(order_pb2.Order.Line, registry, settings)


def deserializer():
    if language == "avro":
        return avro.AvroDeserializer(registry, conf=BY_TOPIC)
    if language == "json":
        return json_schema.JSONDeserializer(
            None, schema_registry_client=registry, conf=BY_TOPIC
        )
    return protobuf.ProtobufDeserializer(order_pb2.Order.Line, BY_TOPIC, registry)


def write():
    producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})
    for order, settings in [
        (ORDER, {}),
        (ORDER, {"schema.id.serializer": id_in_header}),
        (None, {}),
    ]:
        context = SerializationContext(topic, MessageField.VALUE, [])
        value = serializer(BY_TOPIC | settings)(order, context)
        producer.produce(topic, value, b"7", headers=context.headers)
    assert producer.flush(60) == 0


def read():
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": topic})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    decode = deserializer()
    orders = [
        decode(
            record.value(),
            SerializationContext(topic, MessageField.VALUE, record.headers()),
        )
        for record in consumer.consume(3, 60)
    ]
    assert orders == [ORDER, ORDER, None], orders


{"write": write, "read": read}[action]()
