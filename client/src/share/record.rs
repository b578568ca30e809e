//! A record of a share group, and the outcome of its acknowledgment.

use std::fmt;
use std::sync::Arc;

use super::locks::{Receipt, lock_lost};
use super::messages::AckType;
use super::state::{Origin, SharedState};
use crate::error::Result;
use crate::record::{Destination, Headers, Record, TopicPartition};
use crate::task::lock;
use crate::wire::{BatchRecords, RecordView};

/// A record that is locked for this member. It borrows nothing, so it can move to another task.
///
/// Its lock is renewed for as long as it lives, up to [`renew_for`](super::ShareConsumerBuilder::renew_for).
/// If it is dropped, it is released.
#[must_use = "a record that is dropped is released, and comes again"]
pub struct ShareRecord {
    pub(super) origin: Arc<Origin>,
    pub(super) record: BatchRecords,
    /// Until it is acknowledged.
    pub(super) shared: Option<Arc<SharedState>>,
}

impl ShareRecord {
    crate::consumer::record_accessors!('a, 'a);

    /// Its topic and partition.
    #[inline]
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.origin.name
    }

    /// How often the group has been given it, this time included. After the group's
    /// `share.delivery.count.limit`, which is 5 by default, the broker gives up on it.
    pub fn delivery_count(&self) -> u16 {
        self.origin.delivery_count
    }

    /// It is done, and no member gets it again.
    #[doc(alias = "acknowledge")]
    pub fn accept(mut self) -> Confirmation {
        self.acknowledge(AckType::Accept)
    }

    /// It comes again at once, to this member or another.
    pub fn release(mut self) -> Confirmation {
        self.acknowledge(AckType::Release)
    }

    /// It can never be handled, and no member gets it again.
    pub fn reject(mut self) -> Confirmation {
        self.acknowledge(AckType::Reject)
    }

    pub(crate) fn acknowledge(&mut self, kind: AckType) -> Confirmation {
        Confirmation(self.shared.take().and_then(|shared| {
            let offset = self.record.last_offset();
            let (receipt, is_new) = lock(&shared.state).handle_ack(&self.origin, offset, kind)?;
            if is_new {
                shared.wakes_task.notify_one();
            }
            Some((shared, receipt))
        }))
    }

    #[inline]
    fn view(&self) -> RecordView<'_> {
        self.record.iter().next().unwrap_or_default()
    }
}

impl Drop for ShareRecord {
    fn drop(&mut self) {
        self.acknowledge(AckType::Release);
    }
}

impl fmt::Debug for ShareRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(f)
    }
}

/// The way to learn whether the broker took an acknowledgment. It is sent whether this is kept or not.
#[doc(alias = "AcknowledgementCommitCallback")]
pub struct Confirmation(Option<(Arc<SharedState>, Receipt)>);

impl Confirmation {
    /// Sends the acknowledgment without delay, and waits until the broker has stored it. Dropping the
    /// future has no effect.
    ///
    /// An acknowledgment that fails is not repeated, and its record comes again, unless the error is
    /// [`maybe_written`](crate::Error::maybe_written). If the lock was gone, the kind is
    /// [`Rebalanced`](crate::ErrorKind::Rebalanced).
    pub async fn confirmed(self) -> Result<()> {
        let (shared, receipt) = self.0.ok_or_else(lock_lost)?;
        if !receipt.initialized() {
            lock(&shared.state).is_urgent = true;
            shared.wakes_task.notify_one();
        }
        receipt.wait().await.clone()
    }
}

impl fmt::Debug for Confirmation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Confirmation").finish_non_exhaustive()
    }
}
