//! The file that `--record` writes: a line of JSON with the format's version, then one for each
//! event.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use klamm::wire::Frame;
use serde_json::{Value as Json, json};

use super::{Passage, TrafficEvent};
use crate::json::check_size;

/// How every recording begins.
pub(crate) const MAGIC: &str = "{\"klamm_recording\":";
const VERSION: u64 = 1;

pub(crate) struct RecordingWriter(File);

impl RecordingWriter {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        // It holds the records' keys and values.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.write(true).create(true).truncate(true).open(path)?;
        writeln!(file, "{MAGIC}{VERSION}}}")?;
        Ok(Self(file))
    }

    /// Nothing is buffered, so a tap that is killed leaves all that it has seen.
    pub(crate) fn write(&mut self, event: &TrafficEvent) -> io::Result<()> {
        let line = match event {
            TrafficEvent::Frame(passage) => {
                let frame = &passage.frame;
                let mut about = json!({
                    "event": passage.direction(),
                    "time_us": passage.time_us,
                    "connection": passage.connection,
                    "broker": passage.broker,
                    "address": passage.address,
                    "api_key": frame.api_key(),
                    "version": frame.version(),
                });
                if passage.is_lost {
                    about["lost"] = true.into();
                }
                // Base64 needs no escaping, which spares a pass over nearly all of the line.
                let mut line = about.to_string();
                line.pop();
                line.push_str(",\"frame\":\"");
                STANDARD.encode_string(frame.encode(), &mut line);
                line + "\"}\n"
            }
            TrafficEvent::Closed { time_us, connection } => {
                json!({"event": "close", "time_us": time_us, "connection": connection}).to_string()
                    + "\n"
            }
        };
        self.0.write_all(line.as_bytes())
    }

    /// Adds an event of some other kind, which [`parse`] passes over.
    pub(crate) fn write_other(&mut self, event: &Json) -> io::Result<()> {
        self.0.write_all(format!("{event}\n").as_bytes())
    }
}

/// Fails on the first line of a recording that this release cannot read.
pub(crate) fn check_version(line: &[u8]) -> Result<()> {
    check_size(line)?;
    let version: u64 = number(&serde_json::from_slice(line)?, "klamm_recording")?;
    ensure!(
        version == VERSION,
        "the recording has format {version}, and this klamm reads format {VERSION}"
    );
    Ok(())
}

/// The event on any later line. Unknown kinds and keys are passed over, so a release may add some.
pub(crate) fn parse(line: &[u8]) -> Result<Option<TrafficEvent>> {
    check_size(line)?;
    let json: Json = match serde_json::from_slice(line) {
        Ok(json) => json,
        Err(error) if error.is_eof() => bail!("it is cut off"),
        Err(error) => bail!("it is not JSON, from column {}", error.column()),
    };
    let kind = json["event"].as_str().context("it has no \"event\"")?;
    if !["request", "response", "close"].contains(&kind) {
        return Ok(None);
    }
    let (time_us, connection) = (number(&json, "time_us")?, number(&json, "connection")?);
    if kind == "close" {
        return Ok(Some(TrafficEvent::Closed { time_us, connection }));
    }
    let text = json["frame"].as_str().context("it has no \"frame\"")?;
    let mut bytes = bytes::Bytes::from(STANDARD.decode(text).context("its frame is not base64")?);
    let stated = bytes.first_chunk().map(|size| u32::from_be_bytes(*size) as usize);
    ensure!(stated == bytes.len().checked_sub(4) && stated.is_some(), "its frame has a wrong size");
    let frame = if kind == "request" {
        Frame::parse_request(bytes.split_off(4))?
    } else {
        let (api_key, version) = (number(&json, "api_key")?, number(&json, "version")?);
        Frame::parse_response(bytes.split_off(4), api_key, version)?
    };
    let (address, broker) = (json["address"].as_str().unwrap_or(""), number(&json, "broker").ok());
    let passage = Passage::new(frame).at(time_us).on(connection, address, broker);
    Ok(Some(TrafficEvent::Frame(passage.lost(json["lost"] == true))))
}

fn number<T: TryFrom<i64>>(json: &Json, key: &str) -> Result<T> {
    let number = json[key].as_i64().and_then(|number| number.try_into().ok());
    number.with_context(|| format!("its {key:?} is missing, or not a number in range"))
}
