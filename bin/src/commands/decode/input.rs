//! Reading input that may be damaged.

use std::io::{self, BufRead, Cursor, Read};

use crate::ui;

/// Enough to tell the kinds of input apart.
const HEAD_BYTES: u64 = 32;

/// The faults that leave the rest of the input readable. They fail the command at its end.
pub(super) struct InputFaults {
    pub(super) name: String,
    pub(super) any: bool,
}

impl InputFaults {
    pub(super) fn report(&mut self, place: impl std::fmt::Display, cause: impl std::fmt::Display) {
        self.any = true;
        ui::error(format_args!("{}: {place}: {cause:#}", self.name));
    }
}

/// The first bytes, and the whole input again.
pub(super) fn peek(mut input: impl BufRead) -> io::Result<(Vec<u8>, impl BufRead)> {
    let head = read_up_to(&mut input, HEAD_BYTES)?;
    Ok((head.clone(), Cursor::new(head).chain(input)))
}

/// It reserves nothing for a length that the input only claims.
pub(super) fn read_up_to(input: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(length).read_to_end(&mut bytes).map(|_| bytes)
}
