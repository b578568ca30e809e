//! The flags that choose records by their time, key, headers and value.

use klamm::Headers;
use regex::bytes::Regex;

use super::RecordFields;
use crate::failure::{Result, usage};
use crate::position;

/// A record must pass every filter that is given.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Search")]
pub(crate) struct Search {
    /// Only records from this time on: RFC 3339, Unix milliseconds, or an age such as 15m or 2d
    #[arg(long, value_name = "TIME", value_parser = position::time_or_age)]
    pub(crate) since: Option<i64>,
    /// Only records from before this time. It stops at the end of the topic
    #[arg(long, value_name = "TIME", value_parser = position::time_or_age)]
    pub(crate) until: Option<i64>,
    /// Only records with exactly this key
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
    /// Only records with this header, whatever its value if there is no equals sign; repeatable
    #[arg(long = "header", value_name = "NAME=VALUE")]
    headers: Vec<String>,
    /// Only records whose value has a match of this regular expression; (?i) ignores case
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true, value_parser = Regex::new)]
    grep: Option<Regex>,
}

impl Search {
    pub(crate) fn check(&self) -> Result {
        match self.since.zip(self.until) {
            Some((since, until)) if until < since => Err(usage("--until is before --since")),
            _ => Ok(()),
        }
    }

    /// `null` stands for a null value.
    #[inline]
    pub(crate) fn matches(&self, record: RecordFields<'_>, null: &[u8]) -> bool {
        // Producers choose timestamps, so a partition need not be in their order.
        self.since.is_none_or(|since| record.timestamp >= since)
            && self.until.is_none_or(|until| record.timestamp < until)
            && self.key.as_ref().is_none_or(|key| record.key == Some(key.as_bytes()))
            && self.headers.iter().all(|wanted| has_header(record.headers, wanted))
            && self
                .grep
                .as_ref()
                .is_none_or(|pattern| pattern.is_match(record.value.unwrap_or(null)))
    }
}

fn has_header(headers: Headers<'_>, wanted: &str) -> bool {
    let (name, value) = wanted.split_once('=').map_or((wanted, None), |it| (it.0, Some(it.1)));
    headers.iter().any(|header| {
        header.name_bytes() == name.as_bytes()
            && value.is_none_or(|value| header.value() == Some(value.as_bytes()))
    })
}
