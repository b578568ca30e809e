//! Printing what a consumer reads.

use std::time::Duration;

use klamm::admin::Admin;
use klamm::{Consumer, ErrorKind, Isolation, Offset, Records, TopicPartition};

use super::format::RecordPrinter;
use super::waiting::{self, Goal};
use crate::failure::Result;
use crate::interrupt::Interrupt;
use crate::records::{Decoded, Decoding, Search};
use crate::ui::{self, Progress, Stdout};

/// How long it waits in silence.
const SILENCE: Duration = Duration::from_secs(2);

pub(super) struct Session {
    pub(super) admin: Admin,
    pub(super) out: Stdout,
    pub(super) printer: RecordPrinter,
    pub(super) progress: Progress,
    pub(super) search: Search,
    pub(super) decoding: Option<Decoding>,
    /// How many more records may be printed.
    pub(super) left: Option<u64>,
    /// The offset before which `-o` stops.
    pub(super) stop: Option<i64>,
    pub(super) explains_waiting: bool,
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
            let mut said = None;
            while self.left != Some(0)
                && let Some(next) = interrupt.unless(self.next(&mut consumer, &mut said)).await
            {
                match next {
                    Ok(Some(records)) => self.print(&records, interrupt).await?,
                    Ok(None) => break,
                    Err(error) => self.recover(&consumer, error).await?,
                }
            }
            anyhow::Ok(())
        };
        let printed = printed.await;
        printed.and(consumer.close().await.map_err(Into::into))
    }

    /// `said` is the last reason that it gave for waiting, which is not repeated.
    async fn next(
        &self,
        consumer: &mut Consumer,
        said: &mut Option<String>,
    ) -> klamm::Result<Option<Records>> {
        let (handle, goal) = (consumer.handle(), Goal { stop: self.stop, records: self.left });
        let explain = async {
            tokio::time::sleep(SILENCE).await;
            let reason = waiting::reason(&self.admin, &handle, goal).await;
            if let Some(reason) = reason.filter(|reason| said.as_ref() != Some(reason)) {
                ui::note(said.insert(reason));
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            next = consumer.next() => next,
            never = explain, if self.explains_waiting => never,
        }
    }

    async fn print(&mut self, records: &Records, interrupt: &Interrupt) -> Result {
        let (null, mut seen, mut decoded) = (self.printer.null(), 0, Decoded::default());
        let mut outcome = Ok(());
        for record in records {
            if self.left == Some(0) {
                break;
            }
            if let Some(decoding) = &mut self.decoding {
                let place = (record.topic_partition(), record.offset());
                let decoding =
                    decoding.decode(place, (record.key(), record.value()), record.headers());
                match interrupt.unless(decoding).await.transpose() {
                    Ok(Some(json)) => decoded = json,
                    stopped => {
                        outcome = stopped.map(drop);
                        break;
                    }
                }
            }
            seen += 1;
            let record = decoded.in_place_of((&record).into());
            if self.search.matches(record, null) {
                self.printer.print(record, &mut self.out)?;
                self.left = self.left.map(|left| left - 1);
            }
        }
        // Only what has left this process may be committed.
        self.out.flush()?;
        if seen == records.len() {
            records.ack();
        } else {
            records.iter().take(seen).for_each(|record| _ = record.ack());
        }
        self.progress.advance(seen as u64);
        outcome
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
