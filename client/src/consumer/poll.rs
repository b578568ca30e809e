//! A poll: taking records from the partitions in turn, and waiting when there are none.

use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use tokio::time::{Instant, timeout_at};

use super::partition::{Lease, PollLimit, Polled, Stage, Undecoded};
use super::records::{Acknowledgment, Records, Run};
use super::state::{ConsumerState, Leases};
use crate::config::AckMode;
use crate::error::{Error, ErrorKind, Result};
use crate::task::{BoxFuture, TICK, earliest};

/// A partition's turn ends after this much. Only five batches of a partition can be in flight, so a
/// step's output needs fewer round trips if its input comes from several.
const TURN_BYTES: usize = 768 << 10;

/// What one look at the consumer found.
pub(super) enum Look<T> {
    Ready(Result<T>),
    /// Look again after a change, or at this time.
    Nothing(Option<Instant>),
}

/// The waiting that every kind of poll shares. The mutex is never locked: it only makes the future,
/// and so the consumer, `Sync`.
#[derive(Default)]
pub(super) struct PollWait(Mutex<Option<BoxFuture<'static, ()>>>);

impl PollWait {
    /// Repeats `look` until it finds something. It is given the leases, and whether they are stable.
    pub(super) fn poll<T>(
        &mut self,
        context: &mut Context<'_>,
        consumer: &ConsumerState,
        mut look: impl FnMut(Instant, Leases, bool) -> Look<T>,
    ) -> Poll<Result<T>> {
        let wait = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        // An application that is always given records must still let the consumer's tasks run.
        let turn = ready!(tokio::task::coop::poll_proceed(context));
        loop {
            // Listening starts before the look, or a change between the two would be missed.
            let changed = consumer.signals.changed.clone().notified_owned();
            let now = Instant::now();
            let found = note_poll(consumer, now).map(|(leases, stable)| look(now, leases, stable));
            let wake_at = match found.unwrap_or_else(|error| Look::Ready(Err(error))) {
                Look::Nothing(wake_at) => wake_at,
                Look::Ready(result) => {
                    turn.made_progress();
                    *wait = None;
                    return Poll::Ready(result);
                }
            };
            consumer.status().last_wait = Some(now);
            let sign_of_life = now + (consumer.config.max_poll_interval / 4).max(TICK);
            let deadline = wake_at.map_or(sign_of_life, |time| time.min(sign_of_life));
            let waiting = async move { drop(timeout_at(deadline, changed).await) };
            ready!(wait.insert(Box::pin(waiting)).as_mut().poll(context));
        }
    }
}

/// Shows that the application is alive, for `max.poll.interval.ms`.
fn note_poll(consumer: &ConsumerState, now: Instant) -> Result<(Leases, bool)> {
    let mut status = consumer.status();
    if now >= std::mem::replace(&mut status.last_poll, now) + consumer.config.max_poll_interval {
        consumer.polled_again.notify_one();
    }
    match status.ended.clone().or_else(|| status.notice.take()) {
        Some(error) => Err(error),
        None => Ok((status.leases.clone(), status.is_stable)),
    }
}

/// One reader of a consumer: of all its partitions, or of a single one.
pub(crate) struct Poller {
    pub(super) state: Arc<ConsumerState>,
    only: Option<Arc<Lease>>,
    wait: PollWait,
    rotation: Rotation,
    /// What the previous poll handed out, for [`AckMode::OnNext`].
    previous: Vec<Acknowledgment>,
}

impl Poller {
    pub(super) fn new(state: Arc<ConsumerState>, only: Option<Arc<Lease>>) -> Self {
        state.status().has_partition_streams |= only.is_some();
        let (wait, rotation, previous) = Default::default();
        Self { state, only, wait, rotation, previous }
    }

    pub(super) fn poll_records(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<Records>>> {
        let config = &self.state.config;
        let mut limit =
            PollLimit { records: config.max_poll_records, bytes: config.max_poll_bytes };
        let mut records = Records::empty();
        self.poll_into(context, &mut limit, &mut records).map_ok(|more| more.then_some(records))
    }

    /// Whether the last poll ended at a batch that another thread is decoding.
    pub(crate) fn is_decoding(&self) -> bool {
        self.rotation.is_decoding
    }

    /// Adds at least one record, or gives `false` at the end.
    pub(crate) fn poll_into(
        &mut self,
        context: &mut Context<'_>,
        limit: &mut PollLimit,
        records: &mut Records,
    ) -> Poll<Result<bool>> {
        let Self { state: consumer, only, wait, rotation, previous } = self;
        previous.drain(..).for_each(|acknowledgment| _ = acknowledgment.ack());
        let (before, runs_before) = (records.len(), records.runs().len());
        let result = ready!(wait.poll(context, consumer, |now, all, is_stable| {
            let leases = only.as_ref().map_or(&all[..], std::slice::from_ref);
            rotation.take(now, consumer, leases, limit, records);
            if records.len() > before {
                return Look::Ready(Ok(true));
            }
            match rotation.deferred.take() {
                Some(error) => Look::Ready(Err(error)),
                None => rotation.look_for_end(now, consumer, leases, only.is_some(), is_stable),
            }
        }));
        consumer.signals.meters.records_consumed.add(records.len() - before);
        for run in &records.runs()[runs_before..] {
            run.loan.lease.consumed.add(run.records.len());
        }
        if consumer.config.ack_mode == AckMode::OnNext {
            previous.extend(records.acknowledgments());
        }
        Poll::Ready(result)
    }
}

/// Going round the partitions.
#[derive(Default)]
struct Rotation {
    turn: usize,
    /// An error met after some records had been taken. It comes with the next poll.
    deferred: Option<Error>,
    is_decoding: bool,
    told_of_open_transaction: bool,
}

impl Rotation {
    /// A partition keeps its turn until its batch is finished, so only one is decompressed at a time.
    fn take(
        &mut self,
        now: Instant,
        consumer: &Arc<ConsumerState>,
        leases: &[Arc<Lease>],
        limit: &mut PollLimit,
        records: &mut Records,
    ) {
        self.is_decoding = false;
        let mut turns_left = leases.len();
        while turns_left > 0 && !limit.is_reached() && self.deferred.is_none() {
            turns_left -= 1;
            let lease = &leases[self.turn % leases.len()];
            match take_from(now, consumer, lease, limit, records) {
                Ok(TurnEnd::InsideBatch) => return self.is_decoding = !limit.is_reached(),
                Ok(TurnEnd::HasMore) => turns_left = leases.len(),
                Ok(TurnEnd::Drained) => {}
                Err(error) => self.deferred = Some(lease.name.blame(error)),
            }
            self.turn = self.turn.wrapping_add(1);
        }
    }

    /// A partition's own stream also ends when the partition is revoked.
    fn look_for_end(
        &mut self,
        now: Instant,
        consumer: &ConsumerState,
        leases: &[Arc<Lease>],
        is_own_stream: bool,
        is_stable: bool,
    ) -> Look<bool> {
        let has_stop = consumer.config.stop_at.is_some();
        let (mut ends, mut wake_at, mut blocked) =
            ((has_stop && is_stable) || is_own_stream, None, None);
        for lease in leases {
            let state = lease.lock();
            if state.has_stopped() || (is_own_stream && state.stage() >= Stage::Revoking) {
                continue;
            }
            let blocked_since = state.buffer.blocked_since().filter(|_| has_stop);
            let patience_ends =
                blocked_since.map(|it| it + consumer.config.open_transaction_timeout);
            if patience_ends.is_some_and(|time| time <= now) {
                blocked.get_or_insert((lease, state.buffer.end_offset().unwrap_or(-1)));
            } else {
                ends = false;
                wake_at = earliest([wake_at, patience_ends, state.delayed_until(now)]);
            }
        }
        match blocked {
            _ if !ends => Look::Nothing(wake_at),
            Some((lease, offset))
                if !std::mem::replace(&mut self.told_of_open_transaction, true) =>
            {
                let problem = "an open transaction keeps the reader from the end";
                let error = Error::new(ErrorKind::OpenTransaction, problem).with_offset(offset);
                Look::Ready(Err(lease.name.blame(error)))
            }
            _ => Look::Ready(Ok(false)),
        }
    }
}

enum TurnEnd {
    InsideBatch,
    HasMore,
    Drained,
}

/// Takes what one partition has, up to the limit and for one turn.
fn take_from(
    now: Instant,
    consumer: &Arc<ConsumerState>,
    lease: &Arc<Lease>,
    limit: &mut PollLimit,
    records: &mut Records,
) -> Result<TurnEnd> {
    let mut state = lease.lock();
    let (was_empty, room) = (state.buffer.is_empty(), limit.bytes);
    let result = loop {
        match state.buffer.is_inside_batch() {
            true if limit.is_reached() => break Ok(TurnEnd::InsideBatch),
            false if limit.is_reached() || room - limit.bytes >= TURN_BYTES => {
                break Ok(TurnEnd::HasMore);
            }
            _ => {}
        }
        match state.poll_records(now, limit) {
            Ok(Polled::Records(run)) => {
                records.push(Run { records: run, loan: lease.lend(state.offsets().round()) });
            }
            Ok(Polled::Batch(undecoded)) if is_slow_to_decode(&undecoded) => {
                decode_off_the_executor(consumer.clone(), lease.clone(), undecoded);
            }
            Ok(Polled::Batch(undecoded)) => {
                // The fetcher and other tasks' acknowledgments need not wait for this.
                drop(state);
                let decoded = consumer.reader.decode(&undecoded.batch);
                state = lease.lock();
                state.handle_decoded(now, &undecoded, decoded);
            }
            Ok(Polled::Decoding) => break Ok(TurnEnd::InsideBatch),
            Ok(Polled::Nothing) => break Ok(TurnEnd::Drained),
            Err(error) => break Err(error),
        }
    };
    let (budget, ran_dry) = (&consumer.signals.budget, !was_empty && state.buffer.is_empty());
    if state.poll_refill() || (ran_dry && budget.is_spent()) {
        budget.fetcher.notify_one();
    }
    result
}

/// Decompressing is several times as fast as compressing, and the batch as many times smaller than its
/// records, so the same bounds serve.
fn is_slow_to_decode(Undecoded { batch, .. }: &Undecoded) -> bool {
    batch.compression().is_ok_and(|codec| codec.is_slow_for(batch.bytes().len()))
}

/// The work goes on if the poll is dropped, and a later one finds the records.
fn decode_off_the_executor(consumer: Arc<ConsumerState>, lease: Arc<Lease>, undecoded: Undecoded) {
    tokio::task::spawn_blocking(move || {
        let decoded = consumer.reader.decode(&undecoded.batch);
        lease.lock().handle_decoded(Instant::now(), &undecoded, decoded);
        consumer.signals.changed.notify_waiters();
    });
}
