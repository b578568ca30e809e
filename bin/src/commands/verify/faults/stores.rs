//! Stores on disk that are lost or damaged while their process is dead.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use fastrand::Rng;

use super::round::Round;

pub(super) fn harm(round: &Round<'_>, folder: &Path, rng: &mut Rng) -> Result<()> {
    // There is none until a process has kept its state on disk.
    let Ok(files) = fs::read_dir(folder) else { return Ok(()) };
    for file in files {
        let path = file?.path();
        let harmed =
            harm_file(&path, rng).with_context(|| format!("harming {}", path.display()))?;
        if let Some((kind, how)) = harmed {
            round.record(kind, format_args!("{} {how}", path.display()));
        }
    }
    Ok(())
}

/// Half of the files are spared, so that a successor also goes on from what a killed process left.
fn harm_file(path: &Path, rng: &mut Rng) -> Result<Option<(&'static str, String)>> {
    let mut bytes = fs::read(path)?;
    // Most of a file is unused, and zero.
    let used = Vec::from_iter((0..bytes.len()).filter(|index| bytes[*index] != 0));
    let how = match (rng.u8(..8), rng.choice(&used)) {
        (0, _) => {
            fs::remove_file(path)?;
            return Ok(Some(("store_deleted", "is gone".into())));
        }
        (1, Some(end)) => {
            bytes.truncate(*end);
            format!("is cut to {end} bytes")
        }
        (2..4, Some(_)) => {
            let count = 1 << rng.u8(..8);
            let places = rng.choose_multiple(&used, count);
            places.iter().for_each(|index| bytes[**index] ^= 1 << rng.u8(..8));
            format!("has {} flipped bits", places.len())
        }
        _ => return Ok(None),
    };
    fs::write(path, bytes)?;
    Ok(Some(("store_damaged", how)))
}
