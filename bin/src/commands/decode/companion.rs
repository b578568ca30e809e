//! The files beside the segments in a partition's folder. Most have no magic bytes, so their names tell
//! them apart.

use std::io::BufRead;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use bytes::Buf;
use serde_json::{Value, json};

use super::input::read_up_to;
use crate::failure::Result;
use crate::limits::LONGEST_INPUT;
use crate::text_file;
use crate::ui::{Columns, Rows};

/// What a broker appends to a name while it compacts or deletes a segment.
const PASSING: [&str; 4] = [".deleted", ".cleaned", ".swap", ".tmp"];

#[derive(Clone, Copy)]
pub(super) enum Companion {
    /// With the first offset of its segment, which is in its name.
    Index(i64),
    TimeIndex(i64),
    TransactionIndex,
    ProducerSnapshot,
    LeaderEpochs,
    PartitionMetadata,
    QuorumState,
}

impl Companion {
    pub(super) fn of(path: &Path) -> Option<Self> {
        let name =
            PASSING.iter().fold(path.file_name()?.to_str()?, |name, it| name.trim_end_matches(it));
        let base = name.split('.').next()?.parse().unwrap_or(0);
        Some(match name.rsplit('.').next()? {
            "index" => Self::Index(base),
            "timeindex" => Self::TimeIndex(base),
            "txnindex" => Self::TransactionIndex,
            "snapshot" => Self::ProducerSnapshot,
            "leader-epoch-checkpoint" => Self::LeaderEpochs,
            "quorum-state" => Self::QuorumState,
            _ if name == "partition.metadata" => Self::PartitionMetadata,
            _ => return None,
        })
    }

    /// What is sound is printed, even if the rest is not.
    pub(super) fn print(self, mut input: impl BufRead, json: bool) -> Result {
        let bytes = read_up_to(&mut input, LONGEST_INPUT as u64 + 1)?;
        ensure!(bytes.len() <= LONGEST_INPUT, "it is longer than 128 MiB");
        let mut rows = Vec::new();
        let outcome = self.read(&bytes, &mut rows);
        if outcome.is_ok() || !rows.is_empty() {
            Rows::new(self.columns(), rows).print(json, "it has no entries")?;
        }
        outcome
    }

    fn columns(self) -> Columns {
        match self {
            Self::Index(_) => &[("OFFSET", "offset"), ("BYTE", "position")],
            Self::TimeIndex(_) => &[("LATEST TIME", "max_ts"), ("OFFSET", "offset")],
            Self::TransactionIndex => &[
                ("PRODUCER", "producer_id"),
                ("ABORTED FROM", "first_offset"),
                ("MARKER", "last_offset"),
                ("STABLE", "last_stable_offset"),
            ],
            Self::ProducerSnapshot => &[
                ("PRODUCER", "producer_id"),
                ("EPOCH", "producer_epoch"),
                ("SEQUENCE", "last_sequence"),
                ("LAST OFFSET", "last_offset"),
                ("LAST WRITE", "last_ts"),
                ("OPEN FROM", "open_transaction_offset"),
            ],
            Self::LeaderEpochs => {
                &[("LEADER EPOCH", "leader_epoch"), ("FIRST OFFSET", "first_offset")]
            }
            Self::PartitionMetadata | Self::QuorumState => &[("NAME", "name"), ("VALUE", "value")],
        }
    }

    fn read(self, bytes: &[u8], rows: &mut Vec<Value>) -> Result {
        match self {
            Self::Index(base) => index(bytes, 8, rows, |mut entry| {
                let (offset, position) = (entry.get_i32(), entry.get_i32());
                let object =
                    json!({ "offset": base.saturating_add(offset.into()), "position": position });
                ([offset.into(), position.into()], object)
            }),
            Self::TimeIndex(base) => index(bytes, 12, rows, |mut entry| {
                let (time, offset) = (entry.get_i64(), entry.get_i32());
                (
                    [time, offset.into()],
                    json!({ "max_ts": time, "offset": base.saturating_add(offset.into()) }),
                )
            }),
            Self::TransactionIndex => entries(bytes, 34, |mut entry| {
                let version = entry.get_i16();
                ensure!(version == 0, "it has version {version}, and only 0 is known");
                rows.push(json!({
                    "producer_id": entry.get_i64(),
                    "first_offset": entry.get_i64(),
                    "last_offset": entry.get_i64(),
                    "last_stable_offset": entry.get_i64(),
                }));
                Ok(())
            }),
            Self::ProducerSnapshot => producers(bytes, rows),
            Self::LeaderEpochs => leader_epochs(&text_file::decode(bytes.to_vec())?, rows),
            Self::PartitionMetadata => {
                for (number, line) in (1..).zip(text_file::decode(bytes.to_vec())?.trim().lines()) {
                    let pair = line
                        .split_once(':')
                        .with_context(|| format!("line {number} has no colon"))?;
                    rows.push(json!({ "name": pair.0.trim(), "value": pair.1.trim() }));
                }
                Ok(())
            }
            Self::QuorumState => {
                crate::json::check_size(bytes)?;
                let state: serde_json::Map<_, _> =
                    serde_json::from_str(&text_file::decode(bytes.to_vec())?)?;
                rows.extend(
                    state.iter().map(|(name, value)| json!({ "name": name, "value": value })),
                );
                Ok(())
            }
        }
    }
}

fn entries(bytes: &[u8], size: usize, mut each: impl FnMut(&[u8]) -> Result) -> Result {
    for (index, entry) in bytes.chunks(size).enumerate() {
        let place = || format!("entry {}", index + 1);
        ensure!(entry.len() == size, "{}: the file ends within it", place());
        ensure!(index < crate::limits::elements(), "it has more entries than klamm.max.elements");
        each(entry).with_context(place)?;
    }
    Ok(())
}

/// The index of the newest segment is made at its full size, so zeros follow its entries.
fn index(
    bytes: &[u8],
    size: usize,
    rows: &mut Vec<Value>,
    read: impl Fn(&[u8]) -> ([i64; 2], Value),
) -> Result {
    let used = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| (last / size + 1) * size);
    let mut last = [-1, 0];
    entries(&bytes[..used.min(bytes.len())], size, |entry| {
        let (numbers, object) = read(entry);
        ensure!(
            numbers[0] >= last[0] && numbers[1] >= last[1],
            "it is out of order, so this is not a valid index"
        );
        last = numbers;
        rows.push(object);
        Ok(())
    })
}

fn producers(mut bytes: &[u8], rows: &mut Vec<Value>) -> Result {
    ensure!(bytes.len() >= 10, "it is too short for a producer snapshot");
    let (version, checksum) = (bytes.get_i16(), bytes.get_u32());
    ensure!(version == 1, "it has version {version}, and a producer snapshot has 1");
    ensure!(checksum == crc32c::crc32c(bytes), "its checksum is wrong");
    entries(&bytes[4..], 46, |mut entry| {
        rows.push(json!({
            "producer_id": entry.get_i64(),
            "producer_epoch": entry.get_i16(),
            "last_sequence": entry.get_i32(),
            "last_offset": entry.get_i64(),
            "offset_delta": entry.get_i32(),
            "last_ts": entry.get_i64(),
            "coordinator_epoch": entry.get_i32(),
            "open_transaction_offset": Some(entry.get_i64()).filter(|offset| *offset >= 0),
        }));
        Ok(())
    })
}

/// A version, a count, and that many pairs of numbers.
fn leader_epochs(text: &str, rows: &mut Vec<Value>) -> Result {
    let numbers: Result<Vec<i64>, _> = text.split_whitespace().map(str::parse).collect();
    let (count, pairs) = match &numbers.context("it holds something other than numbers")?[..] {
        [] => return Ok(()),
        [0, count, pairs @ ..] => (*count, pairs.to_vec()),
        _ => bail!("it does not start with version 0 and a count"),
    };
    let (pairs, rest) = pairs.as_chunks();
    rows.extend(
        pairs
            .iter()
            .map(|[epoch, offset]| json!({ "leader_epoch": epoch, "first_offset": offset })),
    );
    ensure!(pairs.len() as i64 == count && rest.is_empty(), "it should have {count} entries");
    Ok(())
}
