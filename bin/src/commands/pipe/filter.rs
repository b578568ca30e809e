//! One transaction's records through a command.

use std::ffi::OsString;
use std::io;
use std::process::Stdio;

use anyhow::{Context, bail, ensure};
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout, Command};

use super::work::Work;
use crate::failure::Result;
use crate::records::{Envelope, Lines, Target, write_envelope};
use crate::ui::counted;

const CHUNK: usize = 64 << 10;

pub(super) struct Filter<'a> {
    program: &'a OsString,
    arguments: &'a [OsString],
    json: bool,
}

impl<'a> Filter<'a> {
    pub(super) fn new(command: &'a [OsString], json: bool) -> Option<Self> {
        command.split_first().map(|(program, arguments)| Self { program, arguments, json })
    }

    /// Enqueues the command's output as it comes, and gives the number of records in it.
    pub(super) async fn run(&self, work: &impl Work, target: &Target) -> Result<u64> {
        let name = self.program.display();
        let mut child = Command::new(self.program)
            .args(self.arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let collect = async {
            let collected = self.collect(stdout, work, target).await;
            collected.with_context(|| format!("the output of {name}"))
        };
        let ((), lines) = tokio::try_join!(self.supply(stdin, work), collect)?;
        let status = child.wait().await?;
        ensure!(status.success(), "{name} failed with {status}");
        let values = work.record_count() as u64;
        ensure!(
            self.json || lines == values,
            "{name} wrote {} for {}, and only with -J may their number differ",
            counted(lines, "line"),
            counted(values, "value"),
        );
        Ok(lines)
    }

    async fn supply(&self, mut stdin: ChildStdin, work: &impl Work) -> Result {
        let mut chunk = Vec::new();
        let mut records = work.records().peekable();
        while let Some(record) = records.next() {
            if self.json {
                write_envelope(&mut chunk, (&record).into());
            } else {
                let value = record.value().unwrap_or_default();
                if memchr::memchr(b'\n', value).is_some() {
                    bail!("the value of record {} holds a newline, which needs -J", record.id());
                }
                chunk.extend_from_slice(value);
                chunk.push(b'\n');
            }
            if chunk.len() >= CHUNK || records.peek().is_none() {
                match stdin.write_all(&chunk).await {
                    // Its exit status and its output say whether it was right to stop reading.
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
                    written => written?,
                }
                chunk.clear();
            }
        }
        Ok(())
    }

    async fn collect(&self, stdout: ChildStdout, work: &impl Work, target: &Target) -> Result<u64> {
        let (mut lines, mut inputs) = (Lines::exact(stdout, b"\n"), work.records());
        let mut count = 0;
        while lines.fill().await? {
            while let Some((number, line)) = lines.next() {
                let place = || format!("line {number}");
                let record = if self.json {
                    let Some(envelope) = Envelope::parse(line).with_context(place)? else {
                        continue;
                    };
                    envelope.into_record(target)
                } else {
                    let Some(input) = inputs.next() else {
                        let values = counted(count, "value");
                        bail!(
                            "more lines than the {values}, and only with -J may their number differ"
                        );
                    };
                    let is_tombstone = input.value().is_none() && line.is_empty();
                    target.copy(&input).value((!is_tombstone).then_some(line))
                };
                work.enqueue(record).await.with_context(place)?;
                count += 1;
            }
        }
        Ok(count)
    }
}
