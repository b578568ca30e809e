//! The limits of the settings, for all that the command decodes and waits for by itself.

use std::io::{BufRead, Read};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::ensure;
use klamm::wire::Limits;
use klamm::{Properties, Setting};

use crate::failure::{Result, usage};

/// The longest line or request body. It is above the largest request that a broker takes by default.
pub(crate) const LONGEST_INPUT: usize = 128 << 20;

const KEYS: [&str; 4] = [
    "receive.message.max.bytes",
    "klamm.max.elements",
    "klamm.max.decompressed.bytes",
    "default.api.timeout.ms",
];

/// In the order of the keys.
static NUMBERS: OnceLock<[usize; 4]> = OnceLock::new();

/// Makes these settings the ones that count from now on.
pub(crate) fn adopt(properties: &Properties) -> Result {
    let numbers = read(properties)?;
    NUMBERS.get_or_init(|| numbers);
    Ok(())
}

fn read(properties: &Properties) -> Result<[usize; 4]> {
    let mut numbers = [0; 4];
    for (key, number) in KEYS.into_iter().zip(&mut numbers) {
        let text = properties.get(key).or_else(|| Setting::find(key)?.default_value());
        let text = text.unwrap_or_default();
        *number =
            text.parse().map_err(|_| usage(format!("{key} cannot be {text:?}; use a number")))?;
    }
    Ok(numbers)
}

fn numbers() -> [usize; 4] {
    let defaults = || read(&Properties::new()).expect("the defaults are numbers");
    NUMBERS.get().copied().unwrap_or_else(defaults)
}

/// The bounds on decoding frames and batches.
pub(crate) fn get() -> Limits {
    let [frame, elements, decompressed, _] = numbers();
    Limits::default()
        .max_frame_bytes(frame)
        .max_elements(elements)
        .max_decompressed_bytes(decompressed)
}

pub(crate) fn frame_bytes() -> usize {
    numbers()[0]
}

pub(crate) fn elements() -> usize {
    numbers()[1]
}

pub(crate) fn operation_timeout() -> Duration {
    Duration::from_millis(numbers()[3] as u64)
}

/// The next line with its end, which is empty at the end of the input.
pub(crate) fn read_line(input: &mut impl BufRead, longest: usize) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    input.take((longest as u64).saturating_add(1)).read_until(b'\n', &mut line)?;
    ensure!(line.len() <= longest, "it is longer than {} MiB", longest >> 20);
    Ok(line)
}
