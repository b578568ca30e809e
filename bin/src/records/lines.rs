//! Splitting a stream into lines, with no copy and no allocation for each.

use anyhow::{bail, ensure};
use memchr::memmem::Finder;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::failure::Result;
use crate::limits::LONGEST_INPUT;

const CHUNK: usize = 256 << 10;

/// Take lines with [`next`](Self::next) until there is none, then [`fill`](Self::fill).
pub(crate) struct Lines<R> {
    source: R,
    delimiter: Finder<'static>,
    /// Whether a byte-order mark and the CR of CRLF are dropped.
    text: bool,
    buffer: Vec<u8>,
    /// Where the next line starts, and how far it is known to hold no delimiter.
    start: usize,
    searched: usize,
    ended: bool,
    count: u64,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    /// Lines as any system's editor saves them.
    pub(crate) fn text(source: R) -> Self {
        Self { text: true, ..Self::exact(source, b"\n") }
    }

    /// The bytes between delimiters, as they are. An empty delimiter leaves the input whole.
    pub(crate) fn exact(source: R, delimiter: &[u8]) -> Self {
        Self {
            source,
            delimiter: Finder::new(delimiter).into_owned(),
            text: false,
            buffer: Vec::new(),
            start: 0,
            searched: 0,
            ended: false,
            count: 0,
        }
    }

    /// The next line that has arrived whole, and its number.
    pub(crate) fn next(&mut self) -> Option<(u64, &[u8])> {
        let (filled, width) = (self.buffer.len(), self.delimiter.needle().len());
        let (end, next) =
            match self.delimiter.find(&self.buffer[self.searched..]).filter(|_| width > 0) {
                Some(at) => (self.searched + at, self.searched + at + width),
                None if self.ended && self.start < filled => (filled, filled),
                None => {
                    self.searched = filled.saturating_sub(width.saturating_sub(1)).max(self.start);
                    return None;
                }
            };
        let mut line = &self.buffer[self.start..end];
        (self.start, self.searched) = (next, next);
        if self.text {
            // Not only on the first line: `cat` joins files that each have a mark.
            line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            if line.is_empty() && end == next {
                return None;
            }
            line = line.strip_suffix(b"\r").unwrap_or(line);
        }
        self.count += 1;
        Some((self.count, line))
    }

    /// Waits for more bytes, and gives `false` when all lines have been taken. Cancel-safe.
    pub(crate) async fn fill(&mut self) -> Result<bool> {
        if self.ended {
            return Ok(false);
        }
        self.buffer.drain(..self.start);
        (self.start, self.searched) = (0, self.searched - self.start);
        ensure!(
            self.buffer.len() <= LONGEST_INPUT,
            "line {} is longer than 128 MiB",
            self.count + 1
        );
        self.buffer.reserve(CHUNK);
        self.ended = self.source.read_buf(&mut self.buffer).await? == 0;
        if self.text && self.count == 0 {
            self.refuse_other_forms_of_text()?;
        }
        Ok(true)
    }

    /// They would be split in the wrong places, with no sign of it.
    fn refuse_other_forms_of_text(&self) -> Result {
        match &self.buffer[..] {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                bail!(r"this is UTF-16; convert it with iconv, or keep its bytes with -D '\n'")
            }
            all @ [start @ .., _]
                if self.ended && start.contains(&b'\r') && !all.contains(&b'\n') =>
            {
                bail!(r"its lines end in CR alone; split them with -D '\r'")
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncWriteExt, DuplexStream, duplex};

    use super::*;

    /// Checks the lines for every size of the pieces in which the input arrives.
    async fn check(
        input: &str,
        reader: impl Fn(DuplexStream) -> Lines<DuplexStream>,
        all: &[&str],
    ) {
        for piece in 1..=input.len().max(1) {
            let (mut writer, source) = duplex(piece);
            let bytes = input.as_bytes().to_vec();
            tokio::spawn(async move { writer.write_all(&bytes).await });
            let (mut lines, mut found) = (reader(source), Vec::new());
            while lines.fill().await.unwrap() {
                while let Some((_, line)) = lines.next() {
                    found.push(String::from_utf8(line.to_vec()).unwrap());
                }
            }
            assert_eq!(found, all, "{input:?} in pieces of {piece}");
        }
    }

    #[tokio::test]
    async fn text_reads_the_same_however_it_was_saved() {
        for input in ["a\n\nb c\n", "a\n\nb c", "\u{feff}a\r\n\r\nb c\r\n", "a\r\n\n\u{feff}b c\r"]
        {
            check(input, Lines::text, &["a", "", "b c"]).await;
        }
        check("", Lines::text, &[]).await;
        check("\u{feff}", Lines::text, &[]).await;
    }

    #[tokio::test]
    async fn a_delimiter_of_several_bytes_leaves_all_else_alone() {
        let reader = |source| Lines::exact(source, b"<->");
        check("\u{feff}a\r<-><-><-b\n<<->c", reader, &["\u{feff}a\r", "", "<-b\n<", "c"]).await;
    }
}
