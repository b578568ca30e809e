//! A whole record as one JSON object, in kcat's form.

use anyhow::{Context, anyhow, bail, ensure};
use klamm::Record;
use serde_json::Value;

use super::fields::RecordFields;
use super::schemas::Encoding;
use super::target::Target;
use crate::failure::Result;
use crate::json::{check_size, to_bytes, write_bytes};

/// Appends the record's object and a newline.
pub(crate) fn write_envelope(json: &mut Vec<u8>, record: RecordFields<'_>) {
    json.extend(br#"{"topic":"#);
    write_bytes(json, Some(record.name.topic().as_bytes()));
    for (name, number) in [
        (r#","partition":"#, record.name.partition().into()),
        (r#","offset":"#, record.offset),
        (r#","ts":"#, record.timestamp),
    ] {
        json.extend(name.as_bytes());
        json.extend(itoa::Buffer::new().format(number).as_bytes());
    }
    if let Some(count) = record.deliveries {
        json.extend(format!(r#","delivery_count":{count}"#).as_bytes());
    }
    json.extend(br#","headers":["#);
    for (index, header) in record.headers.iter().enumerate() {
        json.extend((index > 0).then_some(b','));
        write_bytes(json, Some(header.name_bytes()));
        json.push(b',');
        write_bytes(json, header.value());
    }
    let fields = [(r#"],"key":"#, record.key), (r#","payload":"#, record.value)];
    for ((name, bytes), is_json) in fields.into_iter().zip(record.is_json) {
        json.extend(name.as_bytes());
        match bytes.filter(|_| is_json) {
            Some(text) => json.extend(text),
            None => write_bytes(json, bytes),
        }
    }
    json.extend(b"}\n");
}

type OwnedHeader = (Vec<u8>, Option<Vec<u8>>);

/// A record that was read from JSON.
#[derive(Debug, Default)]
pub(crate) struct Envelope {
    pub(crate) key: Option<Vec<u8>>,
    payload: Option<Vec<u8>>,
    headers: Vec<OwnedHeader>,
    timestamp: Option<i64>,
    partition: Option<i32>,
    /// Beside an offset, the partition says where the record was and not where it should go.
    has_offset: bool,
}

impl Envelope {
    /// `None` for a blank line.
    pub(crate) fn parse(line: &[u8]) -> Result<Option<Self>> {
        Self::parse_for(line, None)
    }

    /// A key or a payload that is to be encoded may be any JSON, and is kept as its text.
    pub(crate) fn parse_for(line: &[u8], encoding: Option<&Encoding>) -> Result<Option<Self>> {
        if line.trim_ascii().is_empty() {
            return Ok(None);
        }
        check_size(line)?;
        ensure!(
            !line.trim_ascii().starts_with(b"["),
            "expected an object on each line, and this is an array; `jq -c '.[]'` makes those"
        );
        let Value::Object(object) =
            serde_json::from_slice(line).map_err(|it| not_json("this", it))?
        else {
            bail!(r#"expected an object such as {{"key": "7", "payload": "tea"}}"#);
        };
        let has_payload = object.contains_key("payload");
        let mut envelope = Self::default();
        for (name, value) in object {
            let codec = encoding.and_then(|it| match name.as_str() {
                "key" => it.key.as_ref(),
                "payload" => it.value.as_ref(),
                _ => None,
            });
            let value =
                if codec.is_some() && !value.is_null() { value.to_string().into() } else { value };
            envelope.set(&name, value).with_context(|| format!("field {name:?}"))?;
        }
        // A forgotten payload would otherwise delete its key from a compacted topic.
        ensure!(has_payload, r#"the field "payload" is missing; for a tombstone, set it to null"#);
        Ok(Some(envelope))
    }

    fn set(&mut self, name: &str, value: Value) -> Result {
        match name {
            "key" => self.key = to_bytes(value)?,
            "payload" => self.payload = to_bytes(value)?,
            "headers" => self.headers = headers(value)?,
            "ts" => self.timestamp = number(&value, -1, "Unix milliseconds")?,
            "partition" => self.partition = number(&value, 0, "a whole number, 0 or more")?,
            "offset" => self.has_offset = true,
            "topic" | "delivery_count" | "tstype" | "broker" => {}
            _ => bail!("a record has only key, payload, headers, ts and partition"),
        }
        Ok(())
    }

    /// The partition that the record was read from.
    pub(crate) fn origin(&self) -> Option<i32> {
        self.partition.filter(|_| self.has_offset)
    }

    pub(crate) fn into_record(self, target: &Target) -> Record<'_> {
        let keyed = self.key.is_some();
        let mut record = Record::to(target.topic()).key(self.key).value(self.payload);
        for (name, value) in self.headers {
            record = record.header(name, value);
        }
        if let Some(timestamp) = self.timestamp {
            record = record.timestamp(timestamp);
        }
        match self.partition {
            Some(origin) if self.has_offset => target.place(record, keyed, origin),
            Some(partition) => record.partition(partition),
            None => record,
        }
    }
}

/// The parser has seen one line, so its line number would mislead.
pub(super) fn not_json(subject: &str, error: serde_json::Error) -> anyhow::Error {
    let cause = error.to_string().replace("at line 1 column", "at column");
    let hint = "; a record must be on one line, as `jq -c .` writes it";
    anyhow!("{subject} is not JSON: {cause}{}", if error.is_eof() { hint } else { "" })
}

/// Null, or a whole number from `least` on. Spreadsheets and shells write 7 as `7.0` or `"7"`.
fn number<T: TryFrom<i64>>(value: &Value, least: i64, expected: &str) -> Result<Option<T>> {
    let exactly = |it: f64| (it.fract() == 0.0 && it.abs() < 2e15).then_some(it as i64);
    let whole = match value {
        Value::Null => return Ok(None),
        Value::String(text) => text.trim().parse().ok().and_then(exactly),
        _ => value.as_i64().or_else(|| exactly(value.as_f64()?)),
    };
    let number = whole.filter(|number| *number >= least).and_then(|it| it.try_into().ok());
    number.map(Some).with_context(|| {
        format!("expected {expected}, and found {value:.40}", value = value.to_string())
    })
}

fn headers(value: Value) -> Result<Vec<OwnedHeader>> {
    let header = |name, value| Ok((to_bytes(name)?.context("a name is null")?, to_bytes(value)?));
    match value {
        Value::Null => Ok(Vec::new()),
        Value::Object(map) => map.into_iter().map(|(name, it)| header(name.into(), it)).collect(),
        Value::Array(mut flat) if flat.len() % 2 == 0 => {
            flat.chunks_mut(2).map(|pair| header(pair[0].take(), pair[1].take())).collect()
        }
        _ => bail!(r#"expected names and values in turn, as in ["source", "web"]"#),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_record_names_its_fault() {
        for (line, fault) in [
            (r#"{"payload": "a"#, "not JSON: EOF while parsing a string at column 14"),
            (r#"["a"]"#, "expected an object"),
            (r#"{"key": "a"}"#, r#""payload" is missing"#),
            (r#"{"value": "a"}"#, r#"field "value""#),
            (r#"{"payload": 7}"#, r#"field "payload": expected a string"#),
            (r#"{"payload": {"base64": "!"}}"#, "not base64"),
            (r#"{"payload": "", "headers": ["a"]}"#, "names and values in turn"),
            (r#"{"payload": "", "headers": [null, "a"]}"#, "a name is null"),
            ("[", "this is an array"),
            ("{", "`jq -c .`"),
            (r#"{"payload": "", "ts": 1.5}"#, "Unix milliseconds, and found 1.5"),
            (r#"{"payload": "", "partition": 4294967296}"#, r#"field "partition""#),
        ] {
            let error = format!("{:#}", Envelope::parse(line.as_bytes()).unwrap_err());
            assert!(error.contains(fault), "{line}: {error}");
        }
    }
}
