//! Printing as a member of a share group.

use klamm::share::{ShareConsumer, ShareRecord};

use super::session::Session;
use crate::failure::Result;
use crate::interrupt::Interrupt;
use crate::records::Decoded;

/// However the printing ends, what was printed is accepted and all else is released.
pub(super) async fn print_all(
    session: &mut Session,
    mut consumer: ShareConsumer,
    interrupt: &Interrupt,
) -> Result {
    let mut printed = Vec::new();
    let printing = interrupt.unless(print(session, &mut consumer, &mut printed)).await;
    let accepted = accept(session, &mut printed);
    printing.unwrap_or(Ok(())).and(accepted).and(consumer.close().await.map_err(Into::into))
}

async fn print(
    session: &mut Session,
    consumer: &mut ShareConsumer,
    printed: &mut Vec<ShareRecord>,
) -> Result {
    while session.left != Some(0) {
        // A record that is acquired and not printed would lose one of its deliveries.
        if let Some(left @ ..500) = session.left {
            consumer.set_max_poll_records(left as usize);
        }
        let record = tokio::select! {
            biased;
            record = consumer.next() => record?,
            () = async {}, if !printed.is_empty() => {
                accept(session, printed)?;
                continue;
            }
        };
        let (place, fields) =
            ((record.topic_partition(), record.offset()), (record.key(), record.value()));
        let decoded = match &mut session.decoding {
            Some(decoding) => decoding.decode(place, fields, record.headers()).await?,
            None => Decoded::default(),
        };
        session.printer.print(decoded.in_place_of((&record).into()), &mut session.out)?;
        session.left = session.left.map(|left| left - 1);
        printed.push(record);
    }
    Ok(())
}

/// Only what has left this process may be accepted.
fn accept(session: &mut Session, printed: &mut Vec<ShareRecord>) -> Result {
    let printed = std::mem::take(printed);
    session.out.flush()?;
    session.progress.advance(printed.len() as u64);
    printed.into_iter().for_each(|record| _ = record.accept());
    Ok(())
}
