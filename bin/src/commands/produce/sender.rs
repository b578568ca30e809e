//! Moving lines into a producer, and keeping count of what became of them.

use std::collections::VecDeque;

use anyhow::{Context, anyhow};
use klamm::{Delivery, Record};
use tokio::io::AsyncRead;

use super::shape::Shaper;
use crate::failure::Result;
use crate::interrupt::Interrupt;
use crate::records::Lines;
use crate::ui::Progress;

/// Bounds the memory for deliveries where records are tiny.
const MOST_PENDING: usize = 200_000;

pub(super) type Input = Lines<Box<dyn AsyncRead + Unpin>>;

pub(super) struct LineSender {
    name: String,
    input: Input,
    shaper: Shaper,
    progress: Progress,
    interrupt: Interrupt,
    pub(super) tally: Tally,
}

impl LineSender {
    pub(super) fn new(
        name: String,
        input: Input,
        shaper: Shaper,
        progress: Progress,
        interrupt: Interrupt,
    ) -> Self {
        Self { name, input, shaper, progress, interrupt, tally: Tally::default() }
    }

    /// Enqueues records until there are `limit` or the input ends, and gives their number.
    pub(super) async fn enqueue_lines(
        &mut self,
        limit: u64,
        enqueue: impl AsyncFn(Record<'_>) -> klamm::Result<Delivery>,
    ) -> Result<u64> {
        let Self { name, input, shaper, progress, interrupt, tally } = self;
        let headers = shaper.headers();
        let enqueuing = async {
            let mut count = 0;
            loop {
                let before = count;
                while count < limit
                    && let Some((number, line)) = input.next()
                {
                    let place = || format!("line {number}");
                    let Some(mut record) = shaper.record(line).with_context(place)? else {
                        continue;
                    };
                    if let Some(encoding) = &shaper.encoding {
                        record = encoding.encode(record).await.with_context(place)?;
                    }
                    let delivery = enqueue(record.headers(&headers)).await.with_context(place)?;
                    tally.pending.push_back((number, delivery));
                    count += 1;
                }
                progress.advance(count - before);
                if count == limit {
                    return anyhow::Ok(count);
                }
                tally.settle_down_to(MOST_PENDING).await?;
                tokio::select! {
                    biased;
                    Err(error) = tally.settle_down_to(0) => return Err(error),
                    more = input.fill() => if !more? { return Ok(count) },
                }
            }
        };
        let enqueued = interrupt.unless(enqueuing).await.ok_or_else(|| anyhow!("interrupted"))?;
        enqueued.with_context(|| name.clone())
    }

    /// Waits for the outcome of every record, and gives the first failure.
    pub(super) async fn settle(&mut self) -> Result {
        let mut outcome = Ok(());
        while !self.tally.pending.is_empty() {
            outcome = outcome.and(self.tally.settle_down_to(0).await);
        }
        outcome.with_context(|| self.name.clone())
    }
}

#[derive(Default)]
pub(super) struct Tally {
    /// With their line numbers.
    pending: VecDeque<(u64, Delivery)>,
    pub(super) written: u64,
    pub(super) in_doubt: u64,
}

impl Tally {
    /// Stops at the first failure. Cancel-safe.
    async fn settle_down_to(&mut self, left: usize) -> Result {
        while self.pending.len() > left {
            let (number, delivery) = &mut self.pending[0];
            let (number, outcome) = (*number, delivery.await);
            self.pending.pop_front();
            if let Err(error) = outcome {
                self.in_doubt += u64::from(error.maybe_written());
                return Err(error).context(format!("line {number}"));
            }
            self.written += 1;
        }
        Ok(())
    }
}
