//! `klamm txn`

use anyhow::{anyhow, bail};
use console::style;
use klamm::admin::{Admin, OpenTransaction, TransactionDescription};
use serde_json::{Value, json};

use crate::change::Consent;
use crate::ending::{for_each, successes};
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
pub(crate) struct TxnArgs {
    #[command(subcommand)]
    action: TxnAction,
}

#[derive(clap::Subcommand)]
enum TxnAction {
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
    Abort(Abort),
    /// Abort the open transactions of transactional ids, and stop their producers
    Fence {
        /// The transactional ids
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(clap::Args)]
struct Abort {
    #[command(flatten)]
    selection: Selection,
    /// Only the transaction that starts at this offset
    #[arg(short, long, alias = "start-offset", value_name = "N")]
    offset: Option<i64>,
    /// Abort it even if its id may be hidden from this user. If it then commits, its records here are lost
    #[arg(long, requires_all = ["partition", "offset"])]
    force: bool,
    #[command(flatten)]
    consent: Consent,
}

impl TxnArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let (admin, json) = (globals.connect().await?.admin(), globals.json);
        match self.action {
            TxnAction::List { state } => list(&admin, state, json).await,
            TxnAction::Describe { ids } => {
                for_each(&ids, async |id| describe(admin.describe_transaction(id).await?, json))
                    .await
            }
            TxnAction::Producers(selection) => producers(&admin, &selection, json).await,
            TxnAction::Abort(abort) => abort.run(&admin, globals).await,
            TxnAction::Fence { ids, consent } => {
                let question =
                    format!("Abort the work of {} and stop its producer?", ids.join(", "));
                let goes_on = consent.ask(globals, Some(question))?;
                for_each(&ids, async |id| {
                    if !goes_on {
                        let state = admin.describe_transaction(id).await?.state;
                        let object = json!({ "transactional_id": id, "result": "planned" });
                        let words = format!("transactional id {id} ({state}) would be fenced");
                        return ui::report(json, object, &words);
                    }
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
    let partitions = selection.partitions(admin).await?;
    let (producers, outcome) = successes(admin.producers_by_partition(partitions).await);
    if producers.is_empty() {
        return outcome;
    }
    for (name, producers) in producers {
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
    let if_none = "no idempotent or transactional producer is known there";
    outcome.and(Rows::new(columns, rows).print(json, if_none))
}

impl Abort {
    async fn run(self, admin: &Admin, globals: &Globals) -> Result {
        let partitions = self.selection.partitions(admin).await?;
        let (open, outcome) = successes(admin.open_transactions_by_partition(partitions).await);
        let mut found = Vec::new();
        for (name, open) in &open {
            let is_wanted =
                |it: &&OpenTransaction| self.offset.is_none_or(|at| at == it.first_offset);
            found.extend(open.iter().filter(is_wanted).map(|open| (name, open)));
        }
        let may_abort = |open: &OpenTransaction| open.hanging || self.force && open.owner.is_none();
        let (hanging, running): (Vec<_>, _) = found.into_iter().partition(|it| may_abort(it.1));
        if hanging.is_empty() {
            match running.iter().min_by_key(|(_, open)| open.owner.is_some()) {
                None => {
                    return outcome.and(Err(anyhow!(
                        "no such transaction is open in {}",
                        self.selection.topic
                    )));
                }
                Some((_, OpenTransaction { owner: Some(owner), .. })) => bail!(
                    "no transaction hangs there: that of {} may still commit; `klamm txn fence` aborts \
                     it on all its partitions",
                    owner.id
                ),
                Some((name, open)) => bail!(
                    "the transaction in {name} at offset {} may still commit, as its id may be hidden \
                     from this user; ask as one who may describe every transactional id, the cluster and \
                     the topic __transaction_state, or add --force if you know that it hangs",
                    open.first_offset
                ),
            }
        }
        let places =
            hanging.iter().map(|(name, open)| format!("{name} at offset {}", open.first_offset));
        let places = places.collect::<Vec<_>>().join(" and ");
        let question = format!("Abort the hanging transaction in {places}?");
        let (goes_on, json) = (self.consent.ask(globals, Some(question))?, globals.json);
        let aborted = for_each(hanging, async |(name, open)| {
            let (offset, producer) = (open.first_offset, open.producer.producer_id);
            match self.force {
                _ if !goes_on => {}
                true => admin.force_abort_transaction(name, offset).await?,
                false => admin.abort_hanging_transaction(name, offset).await?,
            }
            let object = json!({
                "topic": name.topic(),
                "partition": name.partition(),
                "first_offset": offset,
                "producer_id": producer,
                "result": if goes_on { "aborted" } else { "planned" },
            });
            let result = if goes_on { "aborted" } else { "would be aborted" };
            ui::report(json, object, &format!("transaction at offset {offset} of {name} {result}"))
        });
        aborted.await.and(outcome)
    }
}
