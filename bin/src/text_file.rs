//! Small text files, however an editor or a shell has saved them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, ensure};

use crate::failure::Result;
use crate::limits::LONGEST_INPUT;

/// The file's text, or that of standard input for `-`.
pub(crate) fn read(path: &Path) -> Result<String> {
    let is_stdin = path.as_os_str() == "-";
    let read = || {
        let input: Box<dyn Read> =
            if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        input.take(LONGEST_INPUT as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= LONGEST_INPUT, "it is longer than 128 MiB");
        decode(bytes)
    };
    read().with_context(|| match is_stdin {
        true => "cannot read standard input".to_owned(),
        false => format!("cannot read {}", path.display()),
    })
}

/// UTF-8, or UTF-16 as PowerShell writes it, without the byte-order mark.
pub(crate) fn decode(bytes: Vec<u8>) -> Result<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&Vec::from_iter(bytes.as_chunks().0.iter().copied().map(unit))).ok()
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    Ok(text.context("it is not text in UTF-8")?.trim_start_matches('\u{feff}').to_owned())
}
