use serde_json::{Value, json};

use super::AvroSchema;

fn schema(json: Value) -> AvroSchema {
    AvroSchema::new(&json.to_string(), Vec::new()).unwrap()
}

fn record(fields: Value) -> Value {
    json!({"type": "record", "name": "shop.Order", "fields": fields})
}

fn encode(schema: &AvroSchema, value: &Value) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    schema.write_json(value, &mut bytes).map(|()| bytes).map_err(|error| error.to_string())
}

fn resolve(writer: Value, reader: Value, value: Value) -> Result<Value, String> {
    let (writer, reader) = (schema(writer), schema(reader));
    let payload = encode(&writer, &value).unwrap();
    let resolved = reader.resolve(&writer, &payload).map_err(|error| error.to_string())?;
    Ok(reader.read_json(&resolved).unwrap())
}

fn decimal(scale: u32) -> Value {
    json!({"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": scale})
}

#[test]
fn fields_are_renamed_reordered_dropped_promoted_and_filled_in() {
    let size = |symbols: Value| json!({"type": "enum", "name": "Size", "symbols": symbols, "default": "S"});
    let writer = record(json!([
        {"name": "gone", "type": {"type": "map", "values": ["null", "string"]}},
        {"name": "count", "type": "int"},
        {"name": "title", "type": "string"},
        {"name": "sizes", "type": {"type": "array", "items": size(json!(["XL", "M", "S"]))}},
    ]));
    let reader = record(json!([
        {"name": "item", "aliases": ["title"], "type": ["null", "string"]},
        {"name": "price", "type": decimal(2), "default": "\u{1}\u{0}"},
        {"name": "sizes", "type": {"type": "array", "items": size(json!(["S", "M"]))}},
        {"name": "count", "type": "double"},
    ]));
    let old =
        json!({"gone": {"a": "b", "c": null}, "count": 3, "title": "tea", "sizes": ["M", "XL"]});
    let new = json!({"item": "tea", "price": "2.56", "sizes": ["M", "S"], "count": 3.0});
    assert_eq!(resolve(writer, reader, old), Ok(new));
}

#[test]
fn what_cannot_be_resolved_names_its_field() {
    let time = |unit: &str| json!({"type": "long", "logicalType": format!("timestamp-{unit}")});
    for (old, new, value, problem) in [
        (json!("long"), json!("int"), json!(1), "a: long cannot be read as int"),
        (decimal(2), decimal(3), json!("1"), "a: decimal(6, 2) cannot be read as decimal(6, 3)"),
        (
            time("millis"),
            time("micros"),
            json!(1),
            "a: timestamp-millis cannot be read as timestamp-micros",
        ),
        (json!(["null", "int"]), json!("int"), json!(null), "a: null cannot be read as int"),
    ] {
        let [old, new] = [old, new].map(|it| record(json!([{"name": "a", "type": it}])));
        assert_eq!(resolve(old, new, json!({"a": value})), Err(problem.into()));
    }
    let needs_b = record(json!([{"name": "b", "type": "int"}]));
    let error = resolve(record(json!([])), needs_b, json!({})).unwrap_err();
    assert_eq!(error, "b is missing, and has no default");
}

#[test]
fn a_decimal_keeps_its_sign_and_loses_no_digit() {
    let schema = schema(decimal(2));
    for (text, bytes) in [
        ("0.00", &[2, 0][..]),
        ("1.27", &[2, 127]),
        ("1.28", &[4, 0, 128]),
        ("-1.28", &[2, 128]),
        ("-0.01", &[2, 255]),
        ("-1.29", &[4, 255, 127]),
    ] {
        assert_eq!(encode(&schema, &json!(text)).unwrap(), bytes, "{text}");
        assert_eq!(schema.read_json(bytes).unwrap(), text);
    }
    for bad in
        [json!("1.234"), json!("12345.6"), json!("tea"), json!(""), json!("1.-2"), json!(1e30)]
    {
        assert!(encode(&schema, &bad).unwrap_err().contains("decimal(6, 2)"), "{bad}");
    }
}

#[test]
fn json_that_would_lose_something_is_refused() {
    let schema = schema(record(json!([{"name": "a", "type": ["null", "int"], "default": null}])));
    assert_eq!(encode(&schema, &json!({})).unwrap(), [0]);
    assert_eq!(encode(&schema, &json!({"b": 1})).unwrap_err(), r#"Order has no field "b""#);
    let error = encode(&schema, &json!({"a": 1_u64 << 31})).unwrap_err();
    assert_eq!(error, "a: 2147483648 does not fit the type int");
}

#[test]
fn no_payload_makes_a_reader_panic_or_grow() {
    let fields = json!([
        {"name": "nulls", "type": {"type": "array", "items": "null"}},
        {"name": "price", "type": decimal(2)},
        {"name": "tags", "type": {"type": "map", "values": "string"}},
        {"name": "next", "type": ["null", "shop.Order"]},
    ]);
    let (writer, reader) = (schema(record(fields)), schema(record(json!([]))));
    let huge = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    let mut payloads =
        vec![huge.to_vec(), [&[0], &huge[..]].concat(), [0, 2, 0, 0, 2].repeat(100_000)];
    for (payload, problem) in
        payloads.iter().zip(["items", "bytes where 0 are left", "levels deep"])
    {
        assert!(writer.read_json(payload).unwrap_err().to_string().contains(problem));
        assert!(reader.resolve(&writer, payload).unwrap_err().to_string().contains(problem));
        assert!(writer.deserialize::<Value>(payload).is_err());
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut byte = || [0, 0, 1, 2, 2, 4, 0xff, random.u8(..)][random.usize(..8)];
    payloads.extend((0..5_000).map(|length| (0..length % 24).map(|_| byte()).collect()));
    let readable = payloads.iter().filter(|payload| {
        let (_, json) = (writer.deserialize::<Value>(payload), writer.read_json(payload));
        assert!(json.is_err() || reader.resolve(&writer, payload).is_ok());
        json.is_ok()
    });
    assert!(readable.count() > 10);
}
