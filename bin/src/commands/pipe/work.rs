//! What one transaction reads and writes, on one cluster or between two.

use klamm::{ConsumedRecord, Record, Records, Step, Transaction};

pub(super) trait Work {
    fn records(&self) -> impl Iterator<Item = ConsumedRecord<'_>>;
    fn record_count(&self) -> usize;
    async fn enqueue(&self, record: Record<'_>) -> klamm::Result<()>;
}

impl Work for Step<'_> {
    fn records(&self) -> impl Iterator<Item = ConsumedRecord<'_>> {
        self.records()
    }

    fn record_count(&self) -> usize {
        self.record_count()
    }

    async fn enqueue(&self, record: Record<'_>) -> klamm::Result<()> {
        self.enqueue(record).await
    }
}

impl Work for (&[Records], &Transaction<'_>) {
    fn records(&self) -> impl Iterator<Item = ConsumedRecord<'_>> {
        self.0.iter().flatten()
    }

    fn record_count(&self) -> usize {
        self.0.iter().map(Records::len).sum()
    }

    async fn enqueue(&self, record: Record<'_>) -> klamm::Result<()> {
        self.1.enqueue(record).await.map(drop)
    }
}
