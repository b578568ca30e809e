//! `klamm txn`

use anyhow::bail;
use console::style;
use klamm::admin::{Admin, TransactionDescription};
use serde_json::{Value, json};

use crate::ending::for_each;
use crate::failure::Result;
use crate::globals::Globals;
use crate::stored::{Selection, TRANSACTION_STATES};
use crate::ui::{self, Rows, Stdout};

const EXAMPLES: &str = "\
Examples:
  klamm txn list --state Ongoing
  klamm txn describe billing-1
  klamm txn producers orders -p 3
  klamm txn fence billing-1               Abort its open transaction and stop its producer
  klamm txn abort orders -p 3 -o 1200     End a hanging transaction that starts at offset 1200

`klamm doctor` finds what holds readers back, and says which of the last two to use.";

/// Look at transactions and producers, and end those that hold readers back
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the transactional ids
    List {
        /// Only those in this state
        #[arg(long, ignore_case = true, value_parser = TRANSACTION_STATES)]
        state: Option<String>,
    },
    /// Show what the coordinator knows of transactional ids
    Describe {
        /// The transactional ids
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Show what each partition's leader knows of its producers
    Producers(Selection),
    /// Write abort markers for hanging transactions, which no coordinator will end
    Abort {
        #[command(flatten)]
        selection: Selection,
        /// Only the transaction that starts at this offset
        #[arg(short, long, alias = "start-offset", value_name = "N")]
        offset: Option<i64>,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
    /// Abort the open transactions of transactional ids, and stop their producers
    Fence {
        /// The transactional ids
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

impl Args {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let (admin, json) = (globals.connect().await?.admin(), globals.json);
        match self.action {
            Action::List { state } => list(&admin, state, json).await,
            Action::Describe { ids } => {
                for_each(&ids, async |id| describe(admin.describe_transaction(id).await?, json))
                    .await
            }
            Action::Producers(selection) => producers(&admin, &selection, json).await,
            Action::Abort { selection, offset, yes } => {
                abort(&admin, &selection, offset, yes, json).await
            }
            Action::Fence { ids, yes } => {
                let question =
                    format!("Abort the work of {} and stop its producer?", ids.join(", "));
                ui::confirm(question, yes)?;
                for_each(&ids, async |id| {
                    admin.fence_producer(id).await?;
                    let object = json!({ "transactional_id": id, "result": "fenced" });
                    ui::report(json, object, &format!("transactional id {id} fenced"))
                })
                .await
            }
        }
    }
}

async fn list(admin: &Admin, state: Option<String>, json: bool) -> Result {
    let mut listed = admin.list_transactions().await?;
    listed.retain(|it| state.as_ref().is_none_or(|state| state.eq_ignore_ascii_case(&it.state)));
    let rows = listed.iter().map(
        |it| json!({ "transactional_id": it.id, "producer_id": it.producer_id, "state": it.state }),
    );
    let columns = &[
        ("TRANSACTIONAL ID", "transactional_id"),
        ("PRODUCER", "producer_id"),
        ("STATE", "state"),
    ];
    Rows::new(columns, rows).print(json, "no transactional id was found")
}

fn describe(known: TransactionDescription, json: bool) -> Result {
    let mut out = Stdout::new();
    if json {
        let partitions = known.partitions.iter();
        let partitions =
            partitions.map(|it| json!({ "topic": it.topic(), "partition": it.partition() }));
        out.json(&json!({
            "transactional_id": known.id,
            "state": known.state,
            "producer_id": known.producer_id,
            "producer_epoch": known.epoch,
            "timeout_ms": known.timeout.as_millis(),
            "start_ts": known.start_timestamp,
            "partitions": Value::from_iter(partitions),
        }))?;
        return out.flush();
    }
    let started = |at| format!("{}, {} ago", ui::time(at), ui::duration(ui::age(at)));
    out.line(style(format_args!("transactional id {}", ui::safe(&known.id))).bold())?;
    for (label, text) in [
        ("state", known.state),
        ("producer", format!("{}, epoch {}", known.producer_id, known.epoch)),
        ("started", ui::list(known.start_timestamp.map(started))),
        ("timeout", ui::duration(known.timeout)),
        ("partitions", ui::list(&known.partitions)),
    ] {
        out.line(format_args!("  {label:<10}  {}", ui::safe(&text)))?;
    }
    out.flush()
}

async fn producers(admin: &Admin, selection: &Selection, json: bool) -> Result {
    let mut rows = Vec::new();
    for name in selection.partitions(admin).await? {
        let mut producers = admin.describe_producers(&name).await?;
        producers.sort_by_key(|producer| producer.producer_id);
        rows.extend(producers.iter().map(|producer| {
            json!({
                "topic": name.topic(),
                "partition": name.partition(),
                "producer_id": producer.producer_id,
                "producer_epoch": producer.epoch,
                "last_sequence": producer.last_sequence,
                "last_ts": producer.last_timestamp,
                "coordinator_epoch": producer.coordinator_epoch,
                "open_transaction_offset": producer.open_transaction_offset,
            })
        }));
    }
    let columns = &[
        ("PARTITION", "partition"),
        ("PRODUCER", "producer_id"),
        ("EPOCH", "producer_epoch"),
        ("SEQUENCE", "last_sequence"),
        ("LAST WRITE", "last_ts"),
        ("OPEN FROM", "open_transaction_offset"),
    ];
    Rows::new(columns, rows).print(json, "no idempotent or transactional producer is known there")
}

async fn abort(
    admin: &Admin,
    selection: &Selection,
    offset: Option<i64>,
    yes: bool,
    json: bool,
) -> Result {
    let mut found = Vec::new();
    for name in selection.partitions(admin).await? {
        let open = admin.open_transactions(&name).await?.into_iter();
        let wanted = open.filter(|open| offset.is_none_or(|offset| offset == open.first_offset));
        found.extend(wanted.map(|open| (name.clone(), open)));
    }
    let (hanging, running): (Vec<_>, _) = found.into_iter().partition(|(_, open)| open.hanging);
    if hanging.is_empty() {
        let Some(owner) = running.iter().find_map(|(_, open)| open.owner.as_ref()) else {
            bail!("no such transaction is open in {}", selection.topic);
        };
        bail!(
            "no transaction hangs there: that of {} may still commit; `klamm txn fence` aborts it on \
             all its partitions",
            owner.id
        );
    }
    let places =
        hanging.iter().map(|(name, open)| format!("{name} at offset {}", open.first_offset));
    let places = places.collect::<Vec<_>>().join(" and ");
    ui::confirm(format!("Abort the hanging transaction in {places}?"), yes)?;
    for_each(hanging, async |(name, open)| {
        let (offset, producer) = (open.first_offset, open.producer.producer_id);
        admin.abort_hanging_transaction(&name, offset).await?;
        let object = json!({
            "topic": name.topic(),
            "partition": name.partition(),
            "first_offset": offset,
            "producer_id": producer,
            "result": "aborted",
        });
        ui::report(json, object, &format!("transaction at offset {offset} of {name} aborted"))
    })
    .await
}
