//! `klamm log`

use std::collections::{BTreeMap, VecDeque};

use anyhow::bail;
use console::style;
use klamm::admin::{Admin, Watermarks};
use klamm::{Isolation, Offset, TopicPartition};

use crate::ending::{for_each, successes};
use crate::failure::{Result, usage};
use crate::globals::Globals;
use crate::position::{Positions, Span};
use crate::records::DecodingFlags;
use crate::stored::{BatchPrinter, Fates, Scan, Selection, fetch_ahead};
use crate::ui::{self, Stdout};

const EXAMPLES: &str = "\
Examples:
  klamm log orders                         Every batch, record and marker
  klamm log orders -p 3 -o -20             The last 20 offsets of one partition
  klamm log orders -p 3 -o 100:110         Markers past offset 109 are still looked up
  klamm log __transaction_state            What the transaction coordinators have stored
  klamm log orders -J | jq 'select(.state == \"aborted\")'";

/// Show a partition as the broker stores it, with the state of each record's transaction
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct LogArgs {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    positions: Positions,
    #[command(flatten)]
    schemas: DecodingFlags,
}

impl LogArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let span = self.positions.span()?;
        if span.start == Some(Offset::Committed) {
            return Err(usage(
                "-o stored needs a group; see `klamm group describe` for its offsets",
            ));
        }
        let mut decoding = self.schemas.decoding(globals)?;
        let admin = globals.connect().await?.admin();
        let partitions = self.selection.partitions(&admin).await?;
        let (partitions, located) = successes(admin.watermarks_by_partition(partitions).await);
        let mut scans = scans(&admin, &partitions, span).await?;
        let open = partitions.iter().filter(|(_, marks)| marks.last_stable < marks.high);
        let producers = admin.producers_by_partition(open.map(|(name, _)| name)).await;
        let mut out = Stdout::new();
        let shown = for_each(partitions, async |(name, marks)| {
            fetch_ahead(scans.make_contiguous()).await;
            let scan = scans.pop_front().expect("each partition has a scan");
            let offsets = scan.unread();
            if !globals.json {
                let Watermarks { start, last_stable, high, .. } = marks;
                let heading = format!(
                    "{name}: log start {start}, last stable offset {last_stable}, high watermark {high}"
                );
                out.line(style(heading).bold())?;
            }
            let producers = producers.get(&name).and_then(|producers| producers.as_deref().ok());
            let mut fates = Fates::new(scan, marks.high, producers.unwrap_or_default());
            let (partition, end) = (Some(name.partition()), offsets.end);
            let mut printer =
                BatchPrinter::new(&mut out, globals.json, name.topic(), partition, offsets);
            while let Some((batch, fate)) = fates.next().await? {
                if let Some(decoding) = &mut decoding {
                    printer.decode(&name, &batch, decoding).await?;
                }
                printer.print(&batch, fate)?;
            }
            match printer.finish(end)? {
                0 => Ok(()),
                corrupt => bail!("{name}: {} of its batches cannot be read", ui::thousands(corrupt)),
            }
        })
        .await;
        located.and(shown).and(decoding.map_or(Ok(()), |decoding| decoding.finish()))
    }
}

/// For each partition, the part of the span that it has.
async fn scans(
    admin: &Admin,
    partitions: &BTreeMap<TopicPartition, Watermarks>,
    span: Span,
) -> Result<VecDeque<Scan>> {
    let locate = async |place: Option<Offset>| match place {
        Some(place) => {
            admin.list_offsets(partitions.keys(), place, Isolation::ReadUncommitted).await
        }
        None => Ok(BTreeMap::new()),
    };
    let (starts, stops) = (locate(span.start).await?, locate(span.stop).await?);
    let scan = |(name, marks): (&TopicPartition, &Watermarks)| {
        let Watermarks { start: first, high, .. } = *marks;
        let start = starts.get(name).copied().unwrap_or(first);
        let offsets = start.max(first).min(high)..stops.get(name).map_or(high, |it| high.min(*it));
        if offsets.start != start && matches!(span.start, Some(Offset::At(_))) {
            ui::warning(format_args!(
                "{name} has no offset {start}: it starts at {first} and ends at {high}"
            ));
        }
        Scan::new(admin, name, offsets)
    };
    Ok(partitions.iter().map(scan).collect())
}
