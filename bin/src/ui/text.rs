//! Text for people.

use std::borrow::Cow;
use std::fmt::{Display, Write};

/// A name or a record's bytes on one line, with nothing that a terminal would act on.
pub(crate) fn safe(bytes: &(impl AsRef<[u8]> + ?Sized)) -> Cow<'_, str> {
    escape(bytes.as_ref(), acts_on_terminal)
}

/// Like [`safe`], but newlines and tabs stay.
pub(crate) fn safe_lines(bytes: &(impl AsRef<[u8]> + ?Sized)) -> Cow<'_, str> {
    escape(bytes.as_ref(), |c| acts_on_terminal(c) && !matches!(c, '\n' | '\t'))
}

/// The same JSON, with nothing that a terminal would act on.
pub(crate) fn safe_json(json: &str) -> String {
    json.chars().fold(String::new(), |mut text, c| {
        let _ = match c >= ' ' && acts_on_terminal(c) {
            true => write!(text, "\\u{:04x}", u32::from(c)),
            false => text.write_char(c),
        };
        text
    })
}

/// Control characters, and those that reverse the text after them.
fn acts_on_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(bytes: &[u8], unsafe_char: impl Fn(char) -> bool) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains(&unsafe_char)
    {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            let _ = match u8::try_from(c) {
                _ if !unsafe_char(c) => text.write_char(c),
                Ok(byte @ ..0x80) => write!(text, "{}", byte.escape_ascii()),
                _ => write!(text, "{}", c.escape_unicode()),
            };
        }
        let _ = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text.into()
}

/// `1,200`.
pub(crate) fn thousands(number: u64) -> impl Display {
    indicatif::HumanCount(number)
}

/// `1 record`, `1,200 records`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

/// `1,2,3`, or `-` for nothing.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "-".to_owned() } else { items.join(",") }
}

/// A Kafka timestamp in RFC 3339, or `-` for none.
pub(crate) fn time(unix_millis: i64) -> String {
    match jiff::Timestamp::from_millisecond(unix_millis) {
        _ if unix_millis < 0 => "-".to_owned(),
        Ok(time) => format!("{time:.3}"),
        Err(_) => unix_millis.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_reaches_a_terminal_that_it_would_act_on() {
        assert_eq!(safe("größe \"注文\""), "größe \"注文\"");
        assert_eq!(safe(b"\x1b]0;x\x07\r\n\xff\x9b"), r"\x1b]0;x\x07\r\n\xff\x9b");
        assert_eq!(safe("\u{9b}2J\u{202e}"), r"\u{9b}2J\u{202e}");
        assert_eq!(safe_lines("a\tb\n\x1b"), "a\tb\n\\x1b");
        assert_eq!(safe_json("\"é\u{9b}\x7f\"\n"), "\"é\\u009b\\u007f\"\n");
    }
}
