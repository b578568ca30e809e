//! A processor's loop, and the count of what it has committed.

use std::time::Instant;

use anyhow::anyhow;
use klamm::{ErrorKind, Processor, StepOutcome};

use super::work::Work;
use crate::failure::{Result, message};
use crate::interrupt::Interrupt;
use crate::ui::{self, Progress, counted};

/// What is written for the records that are read.
pub(super) trait Transform {
    /// Gives the number of output records.
    async fn fill(&self, work: &impl Work) -> Result<u64>;
}

pub(super) struct Tally {
    progress: Progress,
    started: Instant,
    read: u64,
    written: u64,
    transactions: u64,
}

impl Tally {
    pub(super) fn new(label: String) -> Self {
        let (progress, started) = (Progress::new(label, None), Instant::now());
        Self { progress, started, read: 0, written: 0, transactions: 0 }
    }

    /// Counts a committed transaction.
    pub(super) fn add(&mut self, read: usize, written: u64) {
        self.read += read as u64;
        self.written += written;
        self.transactions += 1;
        self.progress.advance(read as u64);
    }

    pub(super) fn report(self) {
        drop(self.progress);
        let took = self.started.elapsed();
        ui::note(format_args!(
            "{} read, {} committed in {} ({took:.1?}, {} records/s)",
            counted(self.read, "record"),
            ui::thousands(self.written),
            counted(self.transactions, "transaction"),
            ui::thousands((self.read as f64 / took.as_secs_f64()) as u64),
        ));
    }
}

/// Runs the processor and closes it. Tells whether it reached the end, as opposed to being interrupted.
pub(super) async fn run(
    processor: impl Future<Output = klamm::Result<Processor>>,
    transform: &impl Transform,
    mut tally: Tally,
    interrupt: &Interrupt,
) -> Result<bool> {
    let Some(processor) = interrupt.unless(processor).await else { return Ok(false) };
    let mut processor = processor?;
    let outcome = take_steps(&mut processor, transform, &mut tally, interrupt).await;
    let closed = processor.close().await;
    tally.report();
    let reached_end = outcome?;
    closed?;
    Ok(reached_end)
}

async fn take_steps(
    processor: &mut Processor,
    transform: &impl Transform,
    tally: &mut Tally,
    interrupt: &Interrupt,
) -> Result<bool> {
    let mut held_back = None;
    loop {
        let step = match interrupt.unless(processor.next()).await {
            None => return Ok(false),
            Some(Ok(Some(step))) => step,
            Some(Ok(None)) => return held_back.map_or(Ok(true), Err),
            // What lies before the open transaction is still copied.
            Some(Err(error)) if error.kind() == ErrorKind::OpenTransaction => {
                held_back = Some(error.into());
                continue;
            }
            Some(Err(error)) => return Err(error.into()),
        };
        match interrupt.unless(transform.fill(&step)).await {
            Some(Ok(written)) => {
                let read = step.record_count();
                if step.commit().await? == StepOutcome::Committed {
                    tally.add(read, written);
                }
            }
            Some(Err(error)) => {
                // Nothing of it counts even if the abort fails, and the cause matters more.
                let _ = step.abort().await;
                return Err(anyhow!("{}; the open transaction was aborted", message(&error)));
            }
            None => return Ok(step.abort().await.map(|()| false)?),
        }
    }
}
