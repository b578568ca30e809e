//! From a line to a record.

use bytes::Bytes;
use klamm::Record;
use memchr::memmem::Finder;

use crate::failure::{Result, usage};
use crate::parse;
use crate::records::{Encoding, Envelope, KeyWatch, Target};

#[derive(clap::Args)]
pub(super) struct Shape {
    /// The partition for every record [default: by key]
    #[arg(short, long, value_name = "N", value_parser = parse::partition_or_any)]
    #[arg(allow_negative_numbers = true)]
    partition: Option<i32>,
    /// The key of every record that has none of its own
    #[arg(short, long, allow_hyphen_values = true)]
    key: Option<String>,
    /// Split each line into key and value at the first SEP, if it has one; \t and \xNN are understood
    #[arg(short = 'K', long, value_name = "SEP", value_parser = parse::separator)]
    #[arg(allow_hyphen_values = true)]
    key_separator: Option<Bytes>,
    /// A header for every record, null without an equals sign; repeatable
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE")]
    headers: Vec<String>,
    /// Write empty keys and values as null
    #[arg(short = 'Z', long)]
    null: bool,
}

impl Shape {
    pub(super) fn partition(&self) -> Option<i32> {
        self.partition.filter(|partition| *partition >= 0)
    }

    pub(super) fn check(&self, json: bool) -> Result {
        if json && (self.key_separator.is_some() || self.null) {
            return Err(usage(
                "with -J each line gives its key and nulls, so -K and -Z do not apply",
            ));
        }
        Ok(())
    }

    pub(super) fn into_shaper(
        self,
        target: Target,
        keys: KeyWatch,
        encoding: Option<Encoding>,
        json: bool,
    ) -> Shaper {
        let separator = self.key_separator.as_ref().map(|it| Finder::new(it).into_owned());
        Shaper { shape: self, separator, target, keys, encoding, json }
    }
}

pub(super) struct Shaper {
    shape: Shape,
    separator: Option<Finder<'static>>,
    target: Target,
    keys: KeyWatch,
    pub(super) encoding: Option<Encoding>,
    json: bool,
}

impl Shaper {
    pub(super) fn headers(&self) -> Vec<klamm::Header<'_>> {
        let headers = self.shape.headers.iter().map(|header| match header.split_once('=') {
            Some((name, value)) => klamm::Header::new(name, value),
            None => klamm::Header::null(header),
        });
        headers.collect()
    }

    /// The line's record without the [`headers`](Self::headers), if it has one.
    #[inline]
    pub(super) fn record<'a>(&'a self, line: &'a [u8]) -> Result<Option<Record<'a>>> {
        let fixed_key = self.shape.key.as_ref().map(String::as_bytes);
        let record = if self.json {
            let Some(mut envelope) = Envelope::parse_for(line, self.encoding.as_ref())? else {
                return Ok(None);
            };
            let has_own_key = self.encoding.as_ref().is_none_or(|it| it.key.is_none());
            if let (Some(origin), None, true) =
                (envelope.origin(), self.shape.partition(), has_own_key)
            {
                self.keys.see(envelope.key.as_deref(), origin);
            }
            envelope.key = envelope.key.or_else(|| fixed_key.map(Vec::from));
            envelope.into_record(&self.target)
        } else if self.encoding.is_some() && line.trim_ascii().is_empty() && !self.shape.null {
            return Ok(None);
        } else {
            let (key, value) = self.split(line);
            let kept = |bytes: &&[u8]| !(self.shape.null && bytes.is_empty());
            let key = key.filter(kept).or(fixed_key);
            Record::to(self.target.topic()).key(key).value(Some(value).filter(kept))
        };
        Ok(Some(match self.shape.partition() {
            Some(partition) => record.partition(partition),
            None => record,
        }))
    }

    fn split<'a>(&self, line: &'a [u8]) -> (Option<&'a [u8]>, &'a [u8]) {
        let found =
            self.separator.as_ref().and_then(|it| Some((it.find(line)?, it.needle().len())));
        found.map_or((None, line), |(at, width)| (Some(&line[..at]), &line[at + width..]))
    }
}
