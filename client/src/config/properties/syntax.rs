//! From a file's bytes to its keys and values.
//!
//! Java's client reads a backslash as an escape, and librdkafka's tools take it as it stands. A key
//! that only one of them knows is read by that one's rule, and the rest as the file's other keys suggest.

use std::borrow::Cow;

/// How the keys begin that show whose file this is.
const JAVA_KEYS: &str = "sasl.jaas. sasl.login. ssl.truststore. ssl.keystore.type ssl.keystore.key \
    ssl.keystore.certificate. sasl.oauthbearer.client.credentials. key.serializer key.deserializer";
const LIBRDKAFKA_KEYS: &str = "sasl.username sasl.password sasl.mechanisms ssl.ca. ssl.certificate. \
    ssl.key.location ssl.key.pem sasl.oauthbearer.client.id sasl.oauthbearer.client.secret \
    sasl.oauthbearer.config sasl.oauthbearer.method https.ca. metadata.broker.list enable.ssl. \
    sasl.oauthbearer.extensions queue.buffering. queued. compression.codec fetch.wait.max.ms";

pub(super) struct Pair {
    /// Where it starts, counted from 1.
    pub(super) line: usize,
    pub(super) key: String,
    pub(super) value: String,
}

/// A line's number, and what is wrong with it.
pub(super) type SyntaxError = (usize, &'static str);

pub(super) fn parse(bytes: &[u8]) -> Result<Vec<Pair>, SyntaxError> {
    parse_as(bytes, LIBRDKAFKA_KEYS)
}

/// For a file that only Java would read, whatever its keys are.
pub(super) fn parse_java(bytes: &[u8]) -> Result<Vec<Pair>, SyntaxError> {
    parse_as(bytes, "")
}

fn parse_as(bytes: &[u8], librdkafka_keys: &str) -> Result<Vec<Pair>, SyntaxError> {
    let text = decode(bytes).replace("\r\n", "\n");
    let lines: Vec<&str> = text.split(['\n', '\r']).map(trim).collect();
    let mentions = |keys| lines.iter().any(|line| is_among(keys, line));
    let is_for_librdkafka = mentions(librdkafka_keys) && !mentions(JAVA_KEYS);

    let mut pairs = Vec::new();
    let mut lines = (1..).zip(lines.iter().copied());
    while let Some((line, first)) = lines.next() {
        if first.contains('\0') {
            return Err((line, "this is not a text file"));
        }
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let (key, value) = split(first);
        let is_literal = is_for_librdkafka || is_among(librdkafka_keys, key);
        // PEM has no backslash of its own, and needs some way to span lines.
        let (key, value) = if is_literal && !key.ends_with(".pem") || is_windows_path(key, value) {
            (key.to_owned(), value.to_owned())
        } else {
            let mut whole = first.to_owned();
            while continues(&whole) {
                whole.pop();
                whole += lines.next().map_or("", |(_, next)| next);
            }
            let (key, value) = split(&whole);
            let read = |text| unescape(text).ok_or((line, r"\u needs four hexadecimal digits"));
            (read(key)?, read(value)?)
        };
        pairs.push(Pair { line, key, value });
    }
    Ok(pairs)
}

/// UTF-8, UTF-16 as Windows writes it, or else Java's Latin-1.
pub(super) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units).into()
    };
    match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(u16::from_be_bytes),
        _ => str::from_utf8(bytes)
            .map_or_else(|_| bytes.iter().copied().map(char::from).collect(), Cow::from),
    }
}

/// Byte-order marks also turn up where files were joined, and Ctrl-Z where DOS ended one.
pub(super) fn trim(line: &str) -> &str {
    line.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\x1a'))
}

fn is_among(beginnings: &str, key: &str) -> bool {
    beginnings.split_whitespace().any(|beginning| key.starts_with(beginning))
}

/// Java would garble `C:\certs\trust.jks`, and nobody means that.
fn is_windows_path(key: &str, value: &str) -> bool {
    key.ends_with(".location")
        && matches!(value.as_bytes(), [_, b':', b'\\', next, ..] if *next != b'\\')
}

fn continues(line: &str) -> bool {
    line.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
}

/// The key ends at `=`, `:` or a space.
fn split(line: &str) -> (&str, &str) {
    let end = line.find(|c: char| c == '=' || c == ':' || c.is_whitespace());
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start();
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start())
}

fn unescape(text: &str) -> Option<String> {
    // A character beyond 16 bits is written as two `\u` escapes.
    let (mut input, mut output) = (text.encode_utf16(), Vec::new());
    while let Some(unit) = input.next() {
        if unit != u16::from(b'\\') {
            output.push(unit);
            continue;
        }
        let Some(escaped) = input.next() else { break };
        output.push(match u8::try_from(escaped) {
            Ok(b't') => 0x09,
            Ok(b'n') => 0x0a,
            Ok(b'f') => 0x0c,
            Ok(b'r') => 0x0d,
            Ok(b'u') => (0..4).try_fold(0, |unit, _| {
                Some(unit << 4 | char::from_u32(input.next()?.into())?.to_digit(16)? as u16)
            })?,
            _ => escaped,
        });
    }
    Some(String::from_utf16_lossy(&output))
}
