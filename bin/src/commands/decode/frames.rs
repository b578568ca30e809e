//! Frames one after the other, each after its size. Nothing marks a reply as one, so a frame is a
//! reply if a request with its correlation id came before, and it fits that request's API.

use std::io::Read;

use anyhow::{bail, ensure};
use bytes::Bytes;
use klamm::wire::{Api, Frame};

use super::input::{InputFaults, read_up_to};
use crate::failure::{Exit, Result};
use crate::limits;
use crate::traffic::{Passage, Printer, TrafficEvent};

/// What the user has said that the frames are.
#[derive(Clone, Copy)]
pub(super) struct Replies {
    pub(super) api: &'static Api,
    pub(super) version: Option<i16>,
}

/// After this many faults in a row, the sizes have led astray, or the input never held frames.
const MOST_FAULTS_IN_A_ROW: usize = 10;

/// A run of faults is reported once a sound frame ends it. One that lasts to the end is one error.
pub(super) fn decode(
    input: impl Read,
    replies: Option<Replies>,
    printer: &mut Printer,
    faults: &mut InputFaults,
) -> Result {
    let mut run = Vec::new();
    let outcome = read_frames(input, replies, printer, faults, &mut run);
    match (&run[..], outcome) {
        (_, Err(error)) if error.is::<Exit>() => Err(error),
        ([], outcome) => outcome,
        ([(place, problem)], Ok(())) => bail!("{place}: {problem}"),
        ([(place, problem), ..], _) => {
            bail!("{place}: {problem}; no valid frame follows, so this may be no Kafka traffic")
        }
    }
}

fn read_frames(
    mut input: impl Read,
    replies: Option<Replies>,
    printer: &mut Printer,
    faults: &mut InputFaults,
    run: &mut Vec<(String, String)>,
) -> Result {
    let mut position = 0;
    for number in 1_u64.. {
        let place = format!("frame {number}, at byte {position}");
        let size = read_up_to(&mut input, 4)?;
        let size = match <[u8; 4]>::try_from(size) {
            Ok(size) => u64::from(u32::from_be_bytes(size)),
            Err(rest) if rest.is_empty() => break,
            Err(_) => bail!("{place}: the input ends within its size"),
        };
        // As a size, the first bytes of most other files would have all of them read into memory.
        ensure!(size < 1 << 28, "{place}: it claims {size} bytes, so this is no Kafka frame");
        let bytes = Bytes::from(read_up_to(&mut input, size)?);
        let whole = bytes.len() as u64 == size;
        let cut_off = format!("{place}: it claims {size} bytes, but only {} follow", bytes.len());
        let problem = match interpret(&bytes, replies, printer) {
            Ok(frame) => printer
                .see(TrafficEvent::Frame(Passage::new(frame)))
                .map(|()| printer.take_problem())?,
            Err(error) => Some(error.to_string()),
        };
        ensure!(whole, cut_off);
        if let Some(problem) = problem {
            let hint = "; a reply without its request needs --response API";
            let hint = if number == 1 && replies.is_none() { hint } else { "" };
            run.push((place, problem + hint));
            if run.len() == MOST_FAULTS_IN_A_ROW {
                break;
            }
        } else if !run.is_empty() {
            printer.flush()?;
            run.drain(..).for_each(|(place, problem)| faults.report(place, problem));
        }
        position += 4 + size;
    }
    Ok(())
}

/// Whether these bytes are one frame without the size in front.
pub(super) fn lacks_size(bytes: &[u8], replies: Option<Replies>) -> bool {
    let fits =
        |bytes: &[u8]| readings(&Bytes::copy_from_slice(bytes), replies, None).iter().any(is_sound);
    fits(bytes) && !bytes.get(4..).is_some_and(fits)
}

/// The first reading under which the bytes decode, or else the likeliest.
fn interpret(bytes: &Bytes, replies: Option<Replies>, printer: &Printer) -> klamm::Result<Frame> {
    let asked = bytes.first_chunk().and_then(|id| printer.awaited(i32::from_be_bytes(*id)));
    let mut readings = readings(bytes, replies, asked);
    readings.swap_remove(readings.iter().position(is_sound).unwrap_or(0))
}

/// Never empty.
fn readings(
    bytes: &Bytes,
    replies: Option<Replies>,
    asked: Option<&Frame>,
) -> Vec<klamm::Result<Frame>> {
    let reply = |api_key, version| Frame::parse_response(bytes.clone(), api_key, version);
    match replies {
        Some(Replies { api, version }) => {
            let versions = version.map_or(api.versions(), |version| version..=version);
            versions.rev().map(|version| reply(api.key(), version)).collect()
        }
        None => {
            let as_reply = asked.map(|request| reply(request.api_key(), request.version()));
            as_reply.into_iter().chain([Frame::parse_request(bytes.clone())]).collect()
        }
    }
}

fn is_sound(reading: &klamm::Result<Frame>) -> bool {
    reading.as_ref().is_ok_and(|frame| frame.decode(&limits::get()).is_ok())
}
