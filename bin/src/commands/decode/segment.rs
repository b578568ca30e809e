//! A broker's `.log` file: batches, one after the other.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use console::style;
use klamm::TopicPartition;
use klamm::wire::{Batch, Batches, Frame};
use serde_json::json;

use super::input::{InputFaults, read_up_to};
use crate::failure::Result;
use crate::limits;
use crate::stored::{BatchFate, BatchPrinter};
use crate::traffic::bytes::{self, Labels};
use crate::ui::Stdout;

/// A batch's base offset and its length.
const PREFIX_BYTES: usize = 12;
const MAGIC_AT: usize = 16;

pub(super) struct Show {
    pub(super) json: bool,
    pub(super) bytes: bool,
    pub(super) partition: Option<TopicPartition>,
}

/// A segment starts with an offset, whose upper half is zero or small. A frame starts with a size.
pub(super) fn begins_with(head: &[u8]) -> bool {
    head.starts_with(&[0; 4])
        || head.starts_with(&[0; 2])
            && head.get(MAGIC_AT) == Some(&2)
            && Frame::parse_request(head[4..].to_vec()).is_err()
}

/// The partition that the file's folder is named for, as in `orders-0`.
pub(super) fn partition_of(file: &Path) -> Option<TopicPartition> {
    let file = file.canonicalize().ok()?;
    let (topic, number) = file.parent()?.file_name()?.to_str()?.rsplit_once('-')?;
    Some(TopicPartition::new(topic, number.parse().ok()?))
}

/// Gives each batch, with its position, to `show`, which answers with its fault if it has one.
pub(super) fn decode(
    mut input: impl Read,
    faults: &mut InputFaults,
    mut show: impl FnMut(&Batch, u64) -> Result<Option<String>>,
) -> Result {
    let mut position = 0;
    while let Some(batch) =
        next(&mut input).with_context(|| format!("the batch at byte {position}"))?
    {
        if let Some(problem) = show(&batch, position)? {
            faults.report(format_args!("the batch at byte {position}"), problem);
        }
        position += batch.bytes().len() as u64;
    }
    Ok(())
}

fn next(input: &mut impl Read) -> Result<Option<Batch>> {
    let mut bytes = read_up_to(input, MAGIC_AT as u64 + 1)?;
    if bytes.is_empty() {
        return Ok(None);
    }
    ensure!(bytes.len() > MAGIC_AT, "the input ends within its header");
    ensure!(
        bytes.iter().any(|byte| *byte != 0),
        "it is all zeros, as in a preallocated file or an index"
    );
    // This refuses a wrong magic byte before the length is believed.
    Batches::new(bytes.clone().into()).next().transpose()?;
    let size = PREFIX_BYTES + u32::from_be_bytes(bytes[8..PREFIX_BYTES].try_into()?) as usize;
    let most = limits::frame_bytes();
    input.take((size - bytes.len()).min(most) as u64).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= most, "it claims {size} bytes, more than receive.message.max.bytes");
    ensure!(bytes.len() == size, "it claims {size} bytes, but only {} are left", bytes.len());
    Ok(Batches::new(bytes.into()).next().transpose()?)
}

impl Show {
    pub(super) fn print(&self, input: impl Read, faults: &mut InputFaults) -> Result {
        let (mut out, mut next_offset) = (Stdout::new(), i64::MAX);
        let outcome = decode(input, faults, |batch, position| {
            let fault = self.batch(batch, position, next_offset, &mut out)?;
            next_offset = batch.last_offset() + 1;
            if fault.is_some() {
                out.flush()?;
            }
            Ok(fault)
        });
        out.flush().and(outcome)
    }

    /// Gives the batch's fault, if it has one. `next` is the offset after the batch before it.
    fn batch(
        &self,
        batch: &Batch,
        position: u64,
        next: i64,
        out: &mut Stdout,
    ) -> Result<Option<String>> {
        if self.bytes {
            let Labels { runs, fault } = Labels::of_batch(batch, position);
            if self.json {
                out.json(&json!({ "position": position, "labels": runs }))?;
            } else {
                out.line(style(format!("batch at byte {position}")).bold())?;
                bytes::rows(&runs).iter().try_for_each(|line| out.line(line))?;
            }
            return Ok(fault);
        }
        if let Err(error) = batch.verify_crc() {
            return Ok(Some(error.to_string()));
        }
        // One for each batch, as batches that no broker has stored yet all start at offset 0.
        let offsets = next.min(batch.base_offset())..batch.last_offset() + 1;
        let (topic, partition) =
            self.partition.as_ref().map(|it| (it.topic(), it.partition())).unzip();
        let mut printer =
            BatchPrinter::new(out, self.json, topic.unwrap_or(""), partition, offsets);
        printer.print(batch, BatchFate::Unknown)?;
        Ok((printer.finish(0)? > 0).then(|| "its records were passed over".to_owned()))
    }
}
