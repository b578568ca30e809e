//! Drawing records from the partitions in turn, and waiting when there are none.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::Acknowledgment;
use super::lease::Lease;
use super::progress::Stage;
use super::reader::Appetite;
use super::records::{Records, Run};
use super::shared::{Leases, Shared};
use crate::config::AckMode;
use crate::error::{Error, ErrorKind, Result};
use crate::task::{BoxFuture, earliest};

/// What one look at the consumer found.
pub(super) enum Found<T> {
    Ready(Result<T>),
    /// Look again after a change, or at this time.
    Nothing(Option<Instant>),
}

/// The waiting that every way of asking a consumer for something shares.
#[derive(Default)]
pub(super) struct Waiter(std::sync::Mutex<Option<BoxFuture<'static, ()>>>);

impl Waiter {
    /// Repeats `look` until it finds something. Each look also shows that the application is alive.
    pub(super) fn poll<T>(
        &mut self,
        context: &mut Context<'_>,
        shared: &Shared,
        mut look: impl FnMut(Instant, Leases, bool) -> Found<T>,
    ) -> Poll<Result<T>> {
        // The mutex is never locked. It only makes the future, and so the consumer, `Sync`.
        let wait = self.0.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner);
        // An application that is always given records must still let the consumer's tasks run.
        let turn = ready!(tokio::task::coop::poll_proceed(context));
        loop {
            // Listening starts before the look, or a change between the two would be missed.
            let changed = shared.signals.changed.clone().notified_owned();
            let now = Instant::now();
            let found = ask(shared, now).map(|(leases, settled)| look(now, leases, settled));
            let wake_at = match found.unwrap_or_else(|error| Found::Ready(Err(error))) {
                Found::Nothing(wake_at) => wake_at,
                Found::Ready(result) => {
                    turn.made_progress();
                    *wait = None;
                    return Poll::Ready(result);
                }
            };
            let sign_of_life =
                now + (shared.config.max_poll_interval / 4).max(Duration::from_millis(1));
            let deadline = wake_at.map_or(sign_of_life, |time| time.min(sign_of_life));
            let waiting =
                wait.insert(Box::pin(async move { drop(timeout_at(deadline, changed).await) }));
            ready!(waiting.as_mut().poll(context));
        }
    }
}

fn ask(shared: &Shared, now: Instant) -> Result<(Leases, bool)> {
    let mut state = shared.state();
    let was_silent =
        now >= std::mem::replace(&mut state.last_asked, now) + shared.config.max_poll_interval;
    if was_silent {
        shared.asked_again.notify_one();
    }
    match state.ended.clone().or_else(|| state.notice.take()) {
        Some(error) => Err(error),
        None => Ok((state.leases.clone(), state.settled)),
    }
}

/// One reader of a consumer: of all its partitions, or of a single one.
pub(crate) struct Tap {
    pub(super) shared: Arc<Shared>,
    waiter: Waiter,
    source: Source,
    /// What the previous call handed out, for [`AckMode::OnNext`].
    previous: Vec<Acknowledgment>,
}

struct Source {
    only: Option<Arc<Lease>>,
    turn: usize,
    /// An error met after some records had been drawn. It comes with the next call.
    deferred: Option<Error>,
    told_of_block: bool,
}

impl Tap {
    pub(super) fn new(shared: Arc<Shared>, only: Option<Arc<Lease>>) -> Self {
        let source = Source { only, turn: 0, deferred: None, told_of_block: false };
        Self { shared, waiter: Waiter::default(), source, previous: Vec::new() }
    }

    pub(super) fn poll_records(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<Records>>> {
        let config = &self.shared.config;
        let mut appetite =
            Appetite { records: config.max_poll_records, bytes: config.max_poll_bytes };
        let mut records = Records::empty();
        self.poll_into(context, &mut appetite, &mut records).map_ok(|more| more.then_some(records))
    }

    /// Adds at least one record, or gives `false` at the end.
    pub(crate) fn poll_into(
        &mut self,
        context: &mut Context<'_>,
        appetite: &mut Appetite,
        records: &mut Records,
    ) -> Poll<Result<bool>> {
        for acknowledgment in self.previous.drain(..) {
            acknowledgment.ack();
        }
        let (shared, source, before) = (&*self.shared, &mut self.source, records.len());
        let result = ready!(self.waiter.poll(context, shared, |now, all, settled| {
            let only = source.only.clone();
            let leases = only.as_ref().map_or(&all[..], std::slice::from_ref);
            source.draw(now, leases, appetite, records);
            if records.len() > before {
                return Found::Ready(Ok(true));
            }
            match source.deferred.take() {
                Some(error) => Found::Ready(Err(error)),
                None => source.look_for_end(now, shared, leases, settled),
            }
        }));
        shared.signals.meters.records_consumed.add(records.len() - before);
        if shared.config.ack_mode == AckMode::OnNext {
            self.previous.extend(records.runs().iter().map(Run::acknowledgment));
        }
        Poll::Ready(result)
    }
}

impl Source {
    /// A partition keeps its turn until its batch is finished, so only one is decompressed at a time.
    fn draw(
        &mut self,
        now: Instant,
        leases: &[Arc<Lease>],
        appetite: &mut Appetite,
        records: &mut Records,
    ) {
        for _ in 0..leases.len() {
            if appetite.is_sated() || self.deferred.is_some() {
                return;
            }
            let lease = &leases[self.turn % leases.len()];
            let mut progress = lease.progress();
            let was_empty = progress.reader.is_empty();
            while !appetite.is_sated() {
                match progress.take(now, appetite) {
                    Ok(Some(run)) => {
                        records.push(Run { records: run, loan: lease.lend(progress.round) })
                    }
                    Ok(None) => break,
                    Err(error) => {
                        self.deferred = Some(lease.name.blame(error));
                        break;
                    }
                }
            }
            if !(appetite.is_sated() && progress.reader.is_inside_batch()) {
                self.turn = self.turn.wrapping_add(1);
            }
            let ran_dry = !was_empty && progress.reader.is_empty();
            if progress.take_nudge() || (ran_dry && lease.signals.budget.is_spent()) {
                lease.signals.budget.fetcher.notify_one();
            }
        }
    }

    fn look_for_end(
        &mut self,
        now: Instant,
        shared: &Shared,
        leases: &[Arc<Lease>],
        settled: bool,
    ) -> Found<bool> {
        let mut ends = (shared.config.stop_at.is_some() && settled) || self.only.is_some();
        let (mut wake_at, mut blocked) = (None, None);
        for lease in leases {
            let progress = lease.progress();
            if progress.has_stopped() || (self.only.is_some() && progress.stage >= Stage::Draining)
            {
                continue;
            }
            let patience_ends =
                progress.blocked_since().filter(|_| shared.config.stop_at.is_some());
            let patience_ends =
                patience_ends.map(|since| since + shared.config.open_transaction_timeout);
            if patience_ends.is_some_and(|time| time <= now) {
                blocked.get_or_insert((lease, progress.last_stable()));
            } else {
                ends = false;
                wake_at = earliest([wake_at, patience_ends, progress.delayed_until(now)]);
            }
        }
        match blocked {
            _ if !ends => Found::Nothing(wake_at),
            Some((lease, offset)) if !std::mem::replace(&mut self.told_of_block, true) => {
                let error = Error::new(
                    ErrorKind::OpenTransaction,
                    "an open transaction keeps the reader from the end",
                );
                Found::Ready(Err(lease.name.blame(error).with_offset(offset.unwrap_or(-1))))
            }
            _ => Found::Ready(Ok(false)),
        }
    }
}
