//! Changing a cluster: say what will be done and where, ask if need be, and tell what came of each item.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::failure::{Exit, Result};
use crate::globals::Globals;
use crate::ui::{self, Columns, Rows};

/// How long a command waits for the brokers to show its change.
const SPREADING: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(crate) struct Consent {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Show what would be done, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
}

/// What a command is about to do.
pub(crate) struct Plan {
    pub(crate) columns: Columns,
    /// An object for each item.
    pub(crate) items: Vec<Value>,
    /// For a change that destroys data or changes access.
    pub(crate) question: Option<String>,
    /// What an item is, and what becomes of it, such as `ACL` and `created`.
    pub(crate) words: [&'static str; 2],
}

impl Consent {
    /// Names the cluster, and asks. It tells whether to go on, which a dry run does not.
    pub(crate) fn ask(&self, globals: &Globals, question: Option<String>) -> Result<bool> {
        if self.dry_run {
            let cluster = globals.cluster_name()?;
            ui::note(format_args!("this is a dry run, so nothing is changed on {cluster}"));
            return Ok(false);
        }
        match question.filter(|_| !self.yes) {
            Some(question) => ui::confirm(format!("On {}: {question}", globals.cluster_name()?))?,
            None => globals.name_the_cluster()?,
        }
        Ok(true)
    }

    /// `work` gives a result for each item of the plan, in their order.
    pub(crate) async fn carry_out(
        &self,
        globals: &Globals,
        plan: Plan,
        work: impl Future<Output = Vec<klamm::Result<()>>>,
    ) -> Result {
        let Plan { columns, mut items, question, words: [noun, done] } = plan;
        let table = Rows::new(columns, items.clone());
        if !globals.json {
            // That nobody reads the plan is no reason to leave it undone.
            table.print(false, "").or_else(|it| if it.is::<Exit>() { Ok(()) } else { Err(it) })?;
        } else if question.is_some() && !self.yes && !self.dry_run {
            table.print_on_stderr();
        }
        let mut results =
            if self.ask(globals, question)? { work.await } else { Vec::new() }.into_iter();
        let (mut made, mut outcome, mut said) = (0, Ok(()), None);
        for item in &mut items {
            item["dry_run"] = self.dry_run.into();
            item["result"] = match results.next() {
                None => "planned".into(),
                Some(Ok(())) => {
                    made += 1;
                    done.into()
                }
                Some(Err(error)) => {
                    // Items that share a request share its failure.
                    if said.replace(error.to_string()) != said {
                        ui::error(error);
                    }
                    outcome = Err(Exit::Reported.into());
                    "failed".into()
                }
            };
        }
        if globals.json {
            return outcome.and(Rows::new(columns, items).print(true, ""));
        }
        if made > 0 {
            ui::note(format_args!("{} {done}", ui::counted(made, noun)));
        }
        outcome
    }
}

/// The controller answers before the brokers have heard of a change. This waits a little for one of
/// them to show it, so that the next command does not find the old state. A user who may change
/// something and may not look at it gets an error from `is_shown`, and does not wait.
pub(crate) async fn await_news(is_shown: impl AsyncFn() -> klamm::Result<bool>) {
    let waiting = async {
        while is_shown().await.is_ok_and(|is_shown| !is_shown) {
            sleep(Duration::from_millis(20)).await;
        }
    };
    let _ = timeout(SPREADING, waiting).await;
}
