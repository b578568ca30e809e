//! Parsers for the values of flags.

use std::ffi::OsStr;
use std::time::Duration;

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
