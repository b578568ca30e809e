//! Hex as people paste it: a stream of digits, bytes with separators, or the output of `xxd` or
//! `hexdump -C`.

use std::io::BufRead;

use anyhow::{Context, bail, ensure};

use crate::failure::Result;
use crate::limits::{LONGEST_INPUT, read_line};
use crate::ui::safe;

/// The bytes up to the first fault, and that fault.
pub(super) fn parse(input: impl BufRead) -> (Vec<u8>, Result) {
    let mut parser = Parser::default();
    let outcome = parser.lines(input);
    (parser.bytes, outcome)
}

#[derive(Default)]
struct Parser {
    bytes: Vec<u8>,
    /// The first digit of a byte, and its line.
    half: Option<(u8, usize)>,
    in_hexdump: bool,
}

impl Parser {
    fn lines(&mut self, mut input: impl BufRead) -> Result {
        for number in 1.. {
            let line =
                read_line(&mut input, LONGEST_INPUT).with_context(|| format!("line {number}"))?;
            if line.is_empty() {
                break;
            }
            self.line(&String::from_utf8_lossy(&line), number)?;
            ensure!(self.bytes.len() <= LONGEST_INPUT, "its bytes are longer than 128 MiB");
        }
        let Some((_, line)) = self.half else { return Ok(()) };
        bail!("line {line}: the hex ends with half a byte")
    }

    fn line(&mut self, line: &str, number: usize) -> Result {
        let (start, digits) = self.digits(line.trim_end());
        let mut chars = digits.chars().enumerate().peekable();
        while let Some((column, c)) = chars.next() {
            let is_prefix =
                c == '0' && self.half.is_none() && chars.next_if(|c| c.1 == 'x').is_some();
            match c.to_digit(16) {
                _ if is_prefix || c.is_whitespace() || ",:".contains(c) => {}
                Some(digit) => match self.half.take() {
                    Some((high, _)) => self.bytes.push(high << 4 | digit as u8),
                    None => self.half = Some((digit as u8, number)),
                },
                None => {
                    let (column, c) = (start + column + 1, safe(&c.to_string()).into_owned());
                    let hint = match c.as_str() {
                        "*" => "; hexdump leaves out repeated lines unless it is given -v",
                        _ if self.bytes.len() < 4 => {
                            ", and the input is no recording, frame or segment"
                        }
                        _ => "",
                    };
                    bail!("line {number}, column {column}: '{c}' is not a hex digit{hint}");
                }
            }
        }
        Ok(())
    }

    /// The part of a line that holds bytes, and where it starts.
    fn digits<'a>(&mut self, line: &'a str) -> (usize, &'a str) {
        match line.split_at_checked(8) {
            Some((_, rest)) if rest.starts_with(": ") => (10, before(&rest[2..], "  ")),
            Some((_, rest)) if rest.starts_with("  ") && rest.ends_with('|') => {
                self.in_hexdump = true;
                (8, before(rest, "|"))
            }
            // Its last line is the length.
            Some((_, "")) if self.in_hexdump => (0, ""),
            _ => (0, before(line, "#")),
        }
    }
}

fn before<'a>(text: &'a str, end: &str) -> &'a str {
    text.split_once(end).map_or(text, |parts| parts.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_spelling_gives_the_same_bytes() {
        for text in [
            "00127c41",
            "00 12\r\n7C 41 # a comment\r\n",
            "0x00, 0x12, 0x7c, 0x41",
            "00:12:7c:41",
            "00000000: 0012 7c41                                ..|A\n",
            "00000000  00 12 7c 41                                       |..|A|\n00000004\n",
        ] {
            let (bytes, outcome) = parse(text.as_bytes());
            assert!(outcome.is_ok() && bytes == [0, 0x12, 0x7c, 0x41], "{text:?} gave {bytes:?}");
        }
    }
}
