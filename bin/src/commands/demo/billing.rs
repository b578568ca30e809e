//! The demo's business: orders in, invoices out.

use std::io;
use std::os::unix::process::parent_id;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use klamm::ConsumedRecord;

use crate::failure::{Exit, Result};
use crate::ui::Stdout;

pub(super) const ORDERS: u32 = 10_000;
pub(super) const PARTITIONS: i32 = 3;
const LONGEST_HANG: Duration = Duration::from_secs(120);

pub(super) fn order(number: u32) -> String {
    format!("order {number}")
}

fn invoice(number: u32) -> String {
    format!("invoice for order {number}")
}

/// The order that the record is the right invoice for.
pub(super) fn billed_order(record: &ConsumedRecord<'_>) -> Option<u32> {
    let number = str::from_utf8(record.key()?).ok()?.parse().ok()?;
    (record.value()? == invoice(number).as_bytes()).then_some(number)
}

/// Writes an invoice for each order on standard input.
pub(super) fn run(hang_after: Option<u32>) -> Result {
    let (pipeline, mut out) = (parent_id(), Stdout::new());
    for line in io::stdin().lines() {
        let line = line?;
        let number = line.strip_prefix("order ").and_then(|number| number.parse().ok());
        let number = number.with_context(|| format!("{line:?} is not an order"))?;
        out.line(invoice(number))?;
        if hang_after == Some(number) {
            out.flush()?;
            return hang(pipeline);
        }
    }
    out.flush()
}

/// Keeps the transaction open, so that the kill cannot miss it.
fn hang(pipeline: u32) -> Result {
    let started = Instant::now();
    while parent_id() == pipeline {
        if started.elapsed() > LONGEST_HANG {
            bail!("nobody killed the pipeline");
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Err(Exit::OutputClosed.into())
}
