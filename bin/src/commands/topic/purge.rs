//! `klamm topic purge`

use anyhow::ensure;
use klamm::admin::Admin;
use klamm::{Isolation, Offset};
use serde_json::json;

use crate::change::{Consent, Plan};
use crate::ending::successes;
use crate::failure::Result;
use crate::globals::Globals;
use crate::stored::Selection;
use crate::{position, ui};

#[derive(clap::Args)]
pub(super) struct Purge {
    #[command(flatten)]
    selection: Selection,
    /// Keep the records from here on: an offset, -N (from the end), an RFC 3339 time,
    /// s@MILLISECONDS, or an age such as 2d [default: keep none]
    #[arg(long, value_name = "OFFSET|TIME", value_parser = place, allow_negative_numbers = true)]
    before: Option<Offset>,
    #[command(flatten)]
    consent: Consent,
}

impl Purge {
    pub(super) async fn run(self, admin: &Admin, globals: &Globals) -> Result {
        let (topic, place) = (&self.selection.topic, self.before.unwrap_or(Offset::End));
        let partitions = self.selection.partitions(admin).await?;
        let (watermarks, located) = successes(admin.watermarks_by_partition(partitions).await);
        if watermarks.is_empty() {
            return located;
        }
        // The offsets are fixed here, so what is written while the user reads the plan stays.
        let mut starts =
            admin.list_offsets(watermarks.keys(), place, Isolation::ReadUncommitted).await?;
        let (mut items, mut total) = (Vec::new(), 0);
        for ((name, start), marks) in starts.iter_mut().zip(watermarks.values()) {
            // A number that was meant as a time would otherwise delete everything.
            ensure!(
                !matches!(place, Offset::At(offset) if offset > marks.high),
                "{name} ends at offset {}, before {start}; choose a partition with -p, or write a \
                 time as s@MILLISECONDS",
                marks.high
            );
            *start = marks.start.max(*start);
            total += start.abs_diff(marks.start);
            items.push(json!({
                "topic": topic,
                "partition": name.partition(),
                "from": marks.start,
                "to": start,
                "offsets": *start - marks.start,
                "high_watermark": marks.high,
            }));
        }
        let offsets = ui::counted(total, "offset");
        let plan = Plan {
            columns: &[
                ("TOPIC", "topic"),
                ("PARTITION", "partition"),
                ("START", "from"),
                ("NEW START", "to"),
                ("END", "high_watermark"),
                ("DELETES", "offsets"),
            ],
            items,
            question: Some(format!("Delete the records at {offsets} of topic {topic}?")),
            words: ["partition", "purged"],
        };
        let work = async {
            let results = admin.delete_records_by_partition(starts).await;
            results.into_values().map(|result| result.map(drop)).collect()
        };
        located.and(self.consent.carry_out(globals, plan, work).await)
    }
}

fn place(text: &str) -> Result<Offset, String> {
    let place = position::place(text).or_else(|_| position::time_or_age(text).map(Offset::Time));
    place.ok().filter(|place| *place != Offset::Committed).ok_or_else(|| {
        "expected an offset, a time such as 2026-01-31T09:00:00Z, or an age such as 2d".to_owned()
    })
}
