//! `klamm decode`

mod companion;
mod frames;
mod hex;
mod input;
mod picture;
mod segment;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use klamm::wire::Api;

use self::companion::Companion;
use self::input::{InputFaults, peek};
use crate::failure::{Exit, Result, usage};
use crate::globals::Globals;
use crate::traffic::{Detail, Printer, Sink, View, recording};
use crate::ui::{self, Stdout};
use crate::{limits, lookup};

const EXAMPLES: &str = "\
Examples:
  klamm decode bug.klamm                        A recording from klamm tap --record
  klamm decode bug.klamm --errors --bodies
  klamm decode bug.klamm --html bug.html        As a sequence diagram
  klamm decode orders-0/00000000000000000000.log
  klamm decode orders-0/00000000000000000000.index    Or any other file of that folder
  echo 0000000a 0012 0000 00000001 ffff | klamm decode --bytes
  klamm decode reply.bin --response Fetch

klamm recognises the input by its content, and the files beside a segment by their names. If a part
is damaged, it still prints the rest.";

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Read a recording, frames in hex or raw, or the files of a partition
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct DecodeArgs {
    /// The input [default: stdin]
    file: Option<PathBuf>,
    /// The frames are replies of this API, and come without their requests
    #[arg(long, value_name = "API", value_parser = lookup::api)]
    response: Option<&'static Api>,
    /// The version of those replies [default: the newest that fits]
    #[arg(long, value_name = "N", requires = "response")]
    api_version: Option<i16>,
    /// Draw it on a web page, in place of printing it
    #[arg(long, value_name = "FILE", conflicts_with_all = ["bodies", "bytes"])]
    html: Option<PathBuf>,
    #[command(flatten)]
    view: View,
}

impl DecodeArgs {
    pub(crate) fn run(self, globals: &Globals) -> Result {
        limits::adopt(globals.properties()?)?;
        let (name, input): (_, Box<dyn Read>) = match &self.file {
            Some(path) if path.as_os_str() != "-" => {
                let name = path.display().to_string();
                let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
                (name, Box::new(file))
            }
            _ => ("standard input".to_owned(), Box::new(io::stdin())),
        };
        let mut faults = InputFaults { name, any: false };
        let outcome = self.any_kind(BufReader::new(input), globals.json, &mut faults);
        match outcome {
            Err(error) if !error.is::<Exit>() => Err(error.context(faults.name)),
            Ok(()) if faults.any => Err(Exit::Reported.into()),
            outcome => outcome,
        }
    }

    fn any_kind(self, input: impl BufRead, json: bool, faults: &mut InputFaults) -> Result {
        if let Some(companion) = self.file.as_deref().and_then(Companion::of) {
            if self.view.filters()
                || self.view.bytes
                || self.html.is_some()
                || self.response.is_some()
            {
                return Err(usage(
                    "this file holds no frames or batches, so only -J applies to it",
                ));
            }
            return companion.print(input, json);
        }
        let (head, mut input) = peek(input)?;
        let mark = if head.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        input.consume(mark);
        if head[mark..].starts_with(recording::MAGIC.as_bytes()) {
            let detail = self.view.detail(json);
            return self.traffic(detail, faults, |printer, faults| replay(input, printer, faults));
        }
        // No frame is so large, and no offset so high, that it starts with a printable byte.
        if !head.get(mark).is_some_and(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
        {
            return self.binary(input, json, faults);
        }
        let (mut bytes, fault) = hex::parse(input);
        if bytes.is_empty() && fault.is_err() {
            return fault;
        }
        if frames::lacks_size(&bytes, self.replies()) {
            bytes.splice(..0, (bytes.len() as u32).to_be_bytes());
        }
        match (self.binary(&bytes[..], json, faults), fault) {
            // Bad hex cuts the bytes short, and is the cause of whatever is wrong with their end.
            (Err(error), Err(fault)) if !error.is::<Exit>() => Err(fault),
            (outcome, fault) => outcome.and(fault),
        }
    }

    fn binary(self, input: impl BufRead, json: bool, faults: &mut InputFaults) -> Result {
        let (head, input) = peek(input)?;
        if head.is_empty() {
            ensure!(self.html.is_none(), "it is empty, so there is nothing to draw");
            ui::note(format_args!("{} is empty", faults.name));
            return Ok(());
        }
        if self.response.is_none() && segment::begins_with(&head) {
            if self.view.filters() {
                return Err(usage("a log segment has no APIs, clients or replies to filter by"));
            }
            let partition = self.file.as_deref().and_then(segment::partition_of);
            return match &self.html {
                Some(path) => picture::of_segment(input, partition, faults, path),
                None => {
                    segment::Show { json, bytes: self.view.bytes, partition }.print(input, faults)
                }
            };
        }
        let replies = self.replies();
        let detail = Some(self.view.detail(json)).filter(|detail| *detail != Detail::Line);
        self.traffic(detail.unwrap_or(Detail::Bodies), faults, |printer, faults| {
            frames::decode(input, replies, printer, faults)
        })
    }

    /// Prints or draws the frames that `read` finds.
    fn traffic(
        self,
        detail: Detail,
        faults: &mut InputFaults,
        read: impl FnOnce(&mut Printer, &mut InputFaults) -> Result,
    ) -> Result {
        let mut printer = match self.html {
            Some(_) => Printer::drawing(self.view),
            None => Printer::new(self.view, detail, Sink::Stdout(Stdout::new())),
        };
        let outcome = read(&mut printer, faults);
        printer.finish()?;
        if let Some(path) = &self.html {
            picture::of_traffic(printer.take_diagram(), &faults.name, path)?;
        }
        outcome
    }

    fn replies(&self) -> Option<frames::Replies> {
        self.response.map(|api| frames::Replies { api, version: self.api_version })
    }
}

fn replay(mut input: impl BufRead, printer: &mut Printer, faults: &mut InputFaults) -> Result {
    // A line holds one frame in base64, and a little about it.
    let longest = (limits::frame_bytes() / 3).saturating_mul(4).saturating_add(1 << 16);
    for number in 1_u64.. {
        let line =
            limits::read_line(&mut input, longest).with_context(|| format!("line {number}"))?;
        if line.is_empty() {
            break;
        } else if number == 1 {
            recording::check_version(&line).context("line 1")?;
            continue;
        }
        let problem = match recording::parse(line.trim_ascii_end()) {
            _ if line.trim_ascii().is_empty() => None,
            Ok(None) => None,
            Ok(Some(event)) => printer.see(event).map(|()| printer.take_problem())?,
            Err(error) => Some(format!("{error:#}")),
        };
        if let Some(problem) = problem {
            printer.flush()?;
            faults.report(format_args!("line {number}"), problem);
        }
    }
    Ok(())
}
