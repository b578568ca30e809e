//! Orders in Avro, all of one size.

use serde::{Deserialize, Serialize};

pub const SIZE: usize = 139;
pub const SCHEMA: &str = r#"{"type": "record", "name": "Order", "fields": [
    {"name": "id", "type": "string"},
    {"name": "customer", "type": "long"},
    {"name": "items", "type": {"type": "array", "items": {"type": "record", "name": "Item", "fields": [
        {"name": "sku", "type": "string"},
        {"name": "name", "type": "string"},
        {"name": "quantity", "type": "int"},
        {"name": "cents", "type": "long"},
        {"name": "currency", "type": "string"}]}}}]}"#;

#[derive(Serialize, Deserialize)]
pub struct Order {
    id: String,
    customer: i64,
    items: Vec<Item>,
}

#[derive(Serialize, Deserialize)]
struct Item {
    sku: String,
    name: String,
    quantity: i32,
    cents: i64,
    currency: String,
}

/// Framed with the id 1, which an empty registry gives its first schema.
pub fn framed(random: &mut fastrand::Rng) -> Vec<u8> {
    let (id, customer) = (format!("{:032x}", random.u128(..)), random.i64(10_000..1_000_000));
    let item = |_| Item {
        sku: format!("SKU-{:05}", random.u32(..100_000)),
        name: "kettle".into(),
        quantity: random.i32(1..9),
        cents: random.i64(100..8_000),
        currency: "EUR".into(),
    };
    let (order, schema) =
        (Order { id, customer, items: (0..4).map(item).collect() }, SCHEMA.parse());
    let schema = schema.unwrap();
    let config = &mut serde_avro_fast::ser::SerializerConfig::new(&schema);
    let bytes = serde_avro_fast::to_datum(&order, vec![0, 0, 0, 0, 1], config).unwrap();
    assert_eq!(bytes.len(), SIZE);
    bytes
}
