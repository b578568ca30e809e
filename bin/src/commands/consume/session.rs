//! Printing what a consumer reads.

use klamm::admin::Admin;
use klamm::{Consumer, ErrorKind, Isolation, Offset, Records, TopicPartition};

use super::format::RecordPrinter;
use crate::failure::Result;
use crate::interrupt::Interrupt;
use crate::ui::{self, Progress, Stdout};

pub(super) struct Session {
    pub(super) admin: Admin,
    pub(super) out: Stdout,
    pub(super) printer: RecordPrinter,
    pub(super) progress: Progress,
    /// How many more records may be printed.
    pub(super) left: u64,
    /// The offset that `-o` gave. A partition that lacks it is read from its nearer end.
    pub(super) start: Option<i64>,
}

impl Session {
    /// However the printing ends, what was printed is committed and the group is left.
    pub(super) async fn print_all(
        &mut self,
        mut consumer: Consumer,
        interrupt: &Interrupt,
    ) -> Result {
        let printed = async {
            while self.left > 0
                && let Some(next) = interrupt.unless(consumer.next()).await
            {
                match next {
                    Ok(Some(records)) => self.print(&records)?,
                    Ok(None) => break,
                    Err(error) => self.recover(&consumer, error).await?,
                }
            }
            anyhow::Ok(())
        };
        let printed = printed.await;
        printed.and(consumer.close().await.map_err(Into::into))
    }

    fn print(&mut self, records: &Records) -> Result {
        let count = records.len().min(usize::try_from(self.left).unwrap_or(usize::MAX));
        for record in records.iter().take(count) {
            self.printer.print(&record, &mut self.out)?;
        }
        // Only what has left this process may be committed.
        self.out.flush()?;
        if count == records.len() {
            records.ack();
        } else {
            records.iter().take(count).for_each(|record| _ = record.ack());
        }
        self.left -= count as u64;
        self.progress.advance(count as u64);
        Ok(())
    }

    async fn recover(&self, consumer: &Consumer, error: klamm::Error) -> Result {
        match (error.kind(), error.topic_partition(), self.start) {
            (ErrorKind::OpenTransaction, Some((topic, _)), _) => {
                ui::warning(format_args!("{error}; `klamm doctor {topic}` says whose it is"));
            }
            (ErrorKind::LogTruncated | ErrorKind::TopicRecreated, ..) => ui::warning(&error),
            (ErrorKind::OffsetOutOfRange, Some(partition), Some(offset)) => {
                let partition = TopicPartition::from(partition);
                let firsts =
                    self.admin.list_offsets([&partition], Offset::Beginning, Isolation::default());
                let (place, name) = match firsts.await?.get(&partition) {
                    Some(first) if offset < *first => (Offset::Beginning, "beginning"),
                    _ => (Offset::End, "end"),
                };
                ui::warning(format_args!(
                    "{partition} has no offset {offset}; going to its {name}"
                ));
                consumer.seek(partition, place)?;
            }
            _ => return Err(error.into()),
        }
        Ok(())
    }
}
