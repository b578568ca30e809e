//! JSON that comes from outside, and bytes in JSON: null, a string, or `{"base64": "..."}` where they
//! are not UTF-8.

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use klamm_proxy::json::bytes_to_json;
use serde_json::Value;

use crate::failure::Result;
use crate::limits;

/// Refuses text with more values than the limit, before a parser builds them at up to a hundred times
/// their size.
#[inline]
pub(crate) fn check_size(text: &[u8]) -> Result {
    let most = limits::elements();
    if text.len() <= most {
        return Ok(());
    }
    let (mut values, mut in_string, mut bytes) = (0, false, text.iter());
    while values <= most
        && let Some(byte) = bytes.next()
    {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            // Each value but the first follows one of these.
            b'[' | b'{' | b',' | b':' if !in_string => values += 1,
            _ => {}
        }
    }
    ensure!(values <= most, "it holds more JSON values than klamm.max.elements, {most}");
    Ok(())
}

pub(crate) fn from_bytes(bytes: Option<&[u8]>) -> Value {
    bytes.map_or(Value::Null, bytes_to_json)
}

/// Appends what [`from_bytes`] gives, with no allocation for text.
pub(crate) fn write_bytes(json: &mut Vec<u8>, bytes: Option<&[u8]>) {
    let written = match bytes.map(str::from_utf8) {
        Some(Ok(text)) => serde_json::to_writer(json, text),
        _ => serde_json::to_writer(json, &from_bytes(bytes)),
    };
    written.expect("a vector takes any JSON");
}

pub(crate) fn to_bytes(value: Value) -> Result<Option<Vec<u8>>> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.into_bytes())),
        Value::Object(object) if object.len() == 1 && object.contains_key("base64") => {
            let text = object["base64"].as_str().context("base64 must be a string")?;
            Ok(Some(STANDARD.decode(text).context("this is not base64")?))
        }
        _ => bail!(r#"expected a string, null or {{"base64": "..."}}"#),
    }
}
