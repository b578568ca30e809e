//! From a record to its text.

use std::str::FromStr;

use bytes::Bytes;
use klamm::Headers;

use crate::failure::{Result, usage};
use crate::parse;
use crate::records::{RecordFields, write_envelope};
use crate::ui::Stdout;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Layout {
    /// What to print for each record; see the tokens below
    #[arg(short, long, allow_hyphen_values = true)]
    format: Option<Format>,
    /// Print the key and SEP before each value
    #[arg(short = 'K', long, value_name = "SEP", value_parser = parse::bytes)]
    #[arg(allow_hyphen_values = true)]
    key_separator: Option<Bytes>,
    /// Print SEP after each value [default: \n]
    #[arg(short = 'D', long, value_name = "SEP", value_parser = parse::bytes)]
    #[arg(allow_hyphen_values = true)]
    delimiter: Option<Bytes>,
    /// Print null keys and values as NULL
    #[arg(short = 'Z', long)]
    null: bool,
}

impl Layout {
    pub(super) fn printer(&self, json: bool) -> Result<RecordPrinter> {
        if json {
            if self.format.is_some() {
                return Err(usage("-J and -f each say what to print; choose one"));
            }
            return Ok(RecordPrinter::Json(Vec::new()));
        }
        let format = self.format.clone().unwrap_or_else(|| {
            let key =
                self.key_separator.iter().flat_map(|it| [Token::Key, Token::Text(it.clone())]);
            let end = Token::Text(self.delimiter.clone().unwrap_or(Bytes::from_static(b"\n")));
            Format(key.chain([Token::Value, end]).collect())
        });
        Ok(RecordPrinter::Text { format, null: if self.null { b"NULL" } else { b"" } })
    }
}

pub(super) enum RecordPrinter {
    Json(Vec<u8>),
    Text { format: Format, null: &'static [u8] },
}

impl RecordPrinter {
    /// What stands for a null value.
    pub(super) fn null(&self) -> &'static [u8] {
        if let Self::Text { null, .. } = self { null } else { b"" }
    }

    #[inline]
    pub(super) fn print(&mut self, record: RecordFields<'_>, out: &mut Stdout) -> Result {
        match self {
            Self::Json(line) => {
                line.clear();
                write_envelope(line, record);
                out.json_text(line)
            }
            Self::Text { format, null } => {
                format.0.iter().try_for_each(|token| token.print(&record, null, out))
            }
        }
    }
}

/// A format string with kcat's tokens.
#[derive(Debug, Clone)]
pub(super) struct Format(Vec<Token>);

impl FromStr for Format {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        let literal = |text| parse::unescape(text).map(|bytes| Token::Text(bytes.into()));
        let mut tokens = Vec::new();
        while let Some((before, after)) = text.split_once('%') {
            if !before.is_empty() {
                tokens.push(literal(before)?);
            }
            let mut rest = after.chars();
            tokens.push(match rest.next() {
                Some('s') => Token::Value,
                Some('S') => Token::ValueLength,
                Some('R') => Token::BinaryValueLength,
                Some('k') => Token::Key,
                Some('K') => Token::KeyLength,
                Some('T') => Token::Timestamp,
                Some('h') => Token::Headers,
                Some('t') => Token::Topic,
                Some('p') => Token::Partition,
                Some('o') => Token::Offset,
                Some('%') => literal("%")?,
                _ => return Err("a % must be followed by one of s S R k K T h t p o %".to_owned()),
            });
            text = rest.as_str();
        }
        tokens.push(literal(text)?);
        Ok(Self(tokens))
    }
}

#[derive(Debug, Clone)]
enum Token {
    Text(Bytes),
    Value,
    ValueLength,
    BinaryValueLength,
    Key,
    KeyLength,
    Timestamp,
    Headers,
    Topic,
    Partition,
    Offset,
}

impl Token {
    #[inline]
    fn print(&self, record: &RecordFields<'_>, null: &[u8], out: &mut Stdout) -> Result {
        let length = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i32);
        let number = match self {
            Self::Text(text) => return out.raw(text),
            Self::Value => return out.data(record.value.unwrap_or(null)),
            Self::Key => return out.data(record.key.unwrap_or(null)),
            Self::Topic => return out.data(record.name.topic().as_bytes()),
            Self::Headers => return print_headers(record.headers, out),
            Self::BinaryValueLength => return out.data(&length(record.value).to_be_bytes()),
            Self::ValueLength => length(record.value).into(),
            Self::KeyLength => length(record.key).into(),
            Self::Timestamp => record.timestamp,
            Self::Partition => record.name.partition().into(),
            Self::Offset => record.offset,
        };
        out.raw(itoa::Buffer::new().format(number).as_bytes())
    }
}

fn print_headers(headers: Headers<'_>, out: &mut Stdout) -> Result {
    for (index, header) in headers.iter().enumerate() {
        out.raw(if index > 0 { b"," } else { b"" })?;
        out.data(header.name_bytes())?;
        out.raw(b"=")?;
        out.data(header.value().unwrap_or(b"NULL"))?;
    }
    Ok(())
}
