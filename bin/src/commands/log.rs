//! `klamm log`

use std::ops::Range;

use anyhow::bail;
use console::style;
use klamm::admin::{Admin, Watermarks};
use klamm::{Isolation, Offset, TopicPartition};

use crate::ending::for_each;
use crate::failure::{Result, usage};
use crate::globals::Globals;
use crate::position::{Positions, Span};
use crate::stored::{BatchPrinter, Fates, Selection};
use crate::ui::{self, Stdout};

const EXAMPLES: &str = "\
Examples:
  klamm log orders                         Every batch, record and marker
  klamm log orders -p 3 -o -20             The last 20 offsets of one partition
  klamm log orders -p 3 -o 100:110         Markers past offset 109 are still looked up
  klamm log __transaction_state            What the transaction coordinators have stored
  klamm log orders -J | jq 'select(.state == \"aborted\")'";

/// Show a partition as the broker stores it, with each record's fate
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    positions: Positions,
}

impl Args {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let span = self.positions.span()?;
        if span.start == Some(Offset::Committed) {
            return Err(usage(
                "-o stored needs a group; see `klamm group describe` for its offsets",
            ));
        }
        let admin = globals.connect().await?.admin();
        let mut out = Stdout::new();
        for_each(self.selection.watermarks(&admin).await?, async |(name, marks)| {
            let offsets = offsets(&admin, &name, span, marks).await?;
            if !globals.json {
                let Watermarks { start, last_stable, high, .. } = marks;
                let heading = format!(
                    "{name}: log start {start}, last stable offset {last_stable}, high watermark {high}"
                );
                out.line(style(heading).bold())?;
            }
            let mut fates = Fates::new(&admin, &name, offsets.clone(), marks).await;
            let (partition, end) = (Some(name.partition()), offsets.end);
            let mut printer =
                BatchPrinter::new(&mut out, globals.json, name.topic(), partition, offsets);
            while let Some((batch, fate)) = fates.next().await? {
                printer.print(&batch, fate)?;
            }
            match printer.finish(end)? {
                0 => Ok(()),
                corrupt => bail!("{name}: {} of its batches cannot be read", ui::thousands(corrupt)),
            }
        })
        .await
    }
}

/// The part of the span that the partition has.
async fn offsets(
    admin: &Admin,
    name: &TopicPartition,
    span: Span,
    marks: Watermarks,
) -> Result<Range<i64>> {
    let locate = async |place: Option<Offset>, otherwise| -> Result<i64> {
        let Some(place) = place else { return Ok(otherwise) };
        let found = admin.list_offsets([name], place, Isolation::ReadUncommitted).await?;
        Ok(found.get(name).copied().unwrap_or(otherwise))
    };
    let (start, stop) =
        (locate(span.start, marks.start).await?, locate(span.stop, marks.high).await?);
    let offsets = start.max(marks.start).min(marks.high)..stop.min(marks.high);
    if offsets.start != start && matches!(span.start, Some(Offset::At(_))) {
        let Watermarks { start: first, high, .. } = marks;
        ui::warning(format_args!(
            "{name} has no offset {start}: it starts at {first} and ends at {high}"
        ));
    }
    Ok(offsets)
}
