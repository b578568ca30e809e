//! Which partition a record goes to.

use tokio::time::Instant;

use super::{Accumulator, AppendError, TopicBatches, Wakeup};
use crate::config::Partitioner;
use crate::error::Error;
use crate::producer::batch::{OpenBatch, Slot};
use crate::record::Record;

impl Accumulator {
    #[inline]
    pub(super) fn choose(
        &mut self,
        topic: usize,
        record: &Record<'_>,
        size: usize,
    ) -> Result<usize, AppendError> {
        let limit = self.batch_limit;
        let topic = &mut self.topics[topic];
        let (metadata, count) = (&topic.metadata, topic.metadata.partitions.len());
        if count == 0 {
            return Err(AppendError::Unknown);
        }
        if let Some(partition) = record.partition {
            return usize::try_from(partition)
                .ok()
                .filter(|index| *index < count)
                .ok_or(AppendError::Unknown);
        }
        let partitioner = &self.config.partitioner;
        if let Some(partition) =
            partitioner.choose(&metadata.name, record.key.bytes(), count as i32)
        {
            return usize::try_from(partition).ok().filter(|index| *index < count).ok_or_else(
                || {
                    let problem =
                        format!("the partitioner chose {partition} among {count} partitions");
                    AppendError::Failed(
                        Error::invalid_input(problem).with_partition(&metadata.name, partition),
                    )
                },
            );
        }
        if let Partitioner::RoundRobin = partitioner {
            return Ok(topic.take_turn());
        }
        match topic.partitions[topic.sticky].batches.back_mut() {
            Some(open) if open.builder.size() + size <= limit => return Ok(topic.sticky),
            Some(open) if !open.is_full => (open.is_full, self.wakeup) = (true, Wakeup::Urgent),
            _ => {}
        }
        topic.switch_sticky();
        Ok(topic.sticky)
    }

    /// The partition could not send, so if its batch is done lingering, keyless records go elsewhere.
    pub(in crate::producer) fn leave_if_overdue(&mut self, now: Instant, (topic, partition): Slot) {
        let topic = &mut self.topics[topic];
        let is_overdue = |open: &OpenBatch| now >= open.claim.opened + self.config.linger;
        if topic.sticky == partition
            && topic.partitions[partition].batches.back().is_some_and(is_overdue)
        {
            topic.switch_sticky();
        }
    }
}

impl TopicBatches {
    /// Moves on to the next partition among those with the least backlog, so that a slow broker gets
    /// fewer records and not more (KIP-794).
    fn switch_sticky(&mut self) {
        let (count, mut best) = (self.metadata.partitions.len(), (usize::MAX, self.sticky));
        for index in (1..=count).map(|step| (self.sticky + step) % count) {
            let backlog = self.partitions[index].backlog;
            if backlog < best.0 && self.metadata.partitions[index].broker >= 0 {
                best = (backlog, index);
            }
            if best.0 == 0 {
                break;
            }
        }
        self.sticky = best.1;
    }

    fn take_turn(&mut self) -> usize {
        let (leaders, first) = (&self.metadata.partitions, self.next_in_turn);
        let mut order = (first..first + leaders.len()).map(|index| index % leaders.len());
        let index =
            order.find(|index| leaders[*index].broker >= 0).unwrap_or(first % leaders.len());
        self.next_in_turn = index + 1;
        index
    }
}
