//! Parsers for the values of flags.

use std::ffi::OsStr;
use std::time::Duration;

use bytes::Bytes;
use clap::error::ErrorKind;

/// `KEY=VALUE`. Its error does not repeat the argument, which may be a secret.
#[derive(Clone)]
pub(crate) struct Setting;

impl clap::builder::TypedValueParser for Setting {
    type Value = (String, String);

    fn parse_ref(
        &self,
        command: &clap::Command,
        flag: Option<&clap::Arg>,
        text: &OsStr,
    ) -> Result<Self::Value, clap::Error> {
        match text.to_str().and_then(|text| text.split_once('=')) {
            Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
            None if text == "list" || text == "dump" => Err(command.clone().error(
                ErrorKind::ValueValidation,
                "for kcat's -X list and -X dump, type `klamm config`",
            )),
            _ => {
                let flag = flag.map(ToString::to_string).unwrap_or_default();
                let message = format!("the value of '{flag}' needs a key and an equals sign");
                Err(command.clone().error(ErrorKind::ValueValidation, message))
            }
        }
    }
}

/// Such as `500ms`, `10s` or `1h30m`.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let duration = text.parse::<jiff::SignedDuration>().ok().and_then(|it| it.try_into().ok());
    duration.ok_or_else(|| "expected a duration such as 500ms, 10s or 5m".to_owned())
}

/// A partition's number.
pub(crate) fn partition(text: &str) -> Result<i32, String> {
    let number = text.parse().ok().filter(|number| *number >= 0);
    number.ok_or_else(|| "partitions are numbered from 0".to_owned())
}

/// A partition's number, or kcat's -1 for no partition in particular.
pub(crate) fn partition_or_any(text: &str) -> Result<i32, String> {
    if text == "-1" { Ok(-1) } else { partition(text) }
}

/// Bytes, with the escapes of [`unescape`].
pub(crate) fn bytes(text: &str) -> Result<Bytes, String> {
    unescape(text).map(Bytes::from)
}

/// A separator, with the escapes of [`unescape`].
pub(crate) fn separator(text: &str) -> Result<Bytes, String> {
    let bytes = unescape(text)?;
    if bytes.is_empty() {
        Err("a separator cannot be empty; leave the flag out".to_owned())
    } else {
        Ok(bytes.into())
    }
}

/// Resolves kcat's escapes: `\n`, `\r`, `\t` and `\xNN`. Any other character stands for itself.
pub(crate) fn unescape(mut text: &str) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    while let Some((plain, escaped)) = text.split_once('\\') {
        bytes.extend(plain.as_bytes());
        let (byte, length) = match escaped.as_bytes() {
            [b'n', ..] => (b'\n', 1),
            [b'r', ..] => (b'\r', 1),
            [b't', ..] => (b'\t', 1),
            [b'x', digits @ ..] => {
                let count = digits.iter().take(2).take_while(|it| it.is_ascii_hexdigit()).count();
                let byte = u8::from_str_radix(&escaped[1..=count], 16);
                (byte.map_err(|_| r"\x needs hexadecimal digits, as in \x1f")?, 1 + count)
            }
            [] => (b'\\', 0),
            [b'\\', ..] => (b'\\', 1),
            _ => {
                text = escaped;
                continue;
            }
        };
        bytes.push(byte);
        text = &escaped[length..];
    }
    bytes.extend(text.as_bytes());
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_give_their_bytes() {
        assert_eq!(unescape(r"a\t\x1fb\x0\\n\é\").unwrap(), "a\t\x1fb\0\\né\\".as_bytes());
        assert_eq!(unescape(r"\xff\r\n").unwrap(), b"\xff\r\n");
        assert!(unescape(r"\xg").is_err());
    }
}
