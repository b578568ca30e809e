//! `klamm demo`

mod audit;
mod billing;

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use anyhow::{Context, bail, ensure};
use klamm::admin::NewTopic;
use klamm::{Client, Isolation, Record};
use klamm_fixtures::Sandbox;
use tokio::process::{Child, Command};

use crate::failure::Result;
use crate::globals::Globals;
use crate::interrupt::Interrupt;
use crate::local_kafka;
use crate::ui::{self, counted, thousands};
use audit::Audit;
use billing::{ORDERS, PARTITIONS};

const PER_TRANSACTION: &str = "1000";
/// Far enough into its partition that some transaction commits before it.
const FATAL_ORDER: u32 = 4_500;

const EXAMPLES: &str = "\
Examples:
  klamm demo                       On a sandbox broker, which is removed afterwards
  klamm demo -b localhost:9092     On your cluster, where its two topics stay to be looked at";

/// Kill an exactly-once pipeline mid-transaction, and count what comes out
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct DemoArgs {
    /// Be the pipeline's command, which turns orders into invoices
    #[arg(long, hide = true)]
    bill: bool,
    /// As that command, hang after this order
    #[arg(long, hide = true, requires = "bill")]
    hang_after: Option<u32>,
}

impl DemoArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        if self.bill {
            return billing::run(self.hang_after);
        }
        Interrupt::catch()?.unless(demonstrate(globals)).await.context("interrupted")?
    }
}

async fn demonstrate(globals: &Globals) -> Result {
    if globals.names_a_cluster() {
        let demo = Demo::new(globals, format!("klamm-demo-{:08x}-", fastrand::u32(..))).await?;
        demo.run().await?;
        let (orders, invoices) = (&demo.orders, &demo.invoices);
        ui::note(format_args!(
            "\nTo see the aborted records:\n  klamm log {invoices}\n\
             To clean up:\n  klamm topic delete {orders} {invoices}"
        ));
        return Ok(());
    }
    let kafka = local_kafka::start(Sandbox::builder()).await?;
    let (version, bootstrap) = (kafka.kafka().version(), kafka.bootstrap());
    ui::note(format_args!("Apache Kafka {version} is running at {bootstrap}.\n"));
    Demo::new(&globals.for_sandbox(bootstrap), String::new()).await?.run().await
}

struct Demo<'a> {
    globals: &'a Globals,
    client: Client,
    orders: String,
    invoices: String,
    /// Both the group and the transactional id.
    pipeline: String,
}

impl<'a> Demo<'a> {
    async fn new(globals: &'a Globals, prefix: String) -> Result<Self> {
        let [orders, invoices, pipeline] =
            ["orders", "invoices", "billing"].map(|name| format!("{prefix}{name}"));
        Ok(Self { globals, client: globals.connect().await?, orders, invoices, pipeline })
    }

    async fn run(&self) -> Result {
        self.write_orders().await?;
        ui::note(format_args!("1. Wrote {} to {}.", counted(ORDERS.into(), "order"), self.orders));

        let mut doomed = self.start_pipeline(Some(FATAL_ORDER))?;
        let pid = doomed.id().unwrap_or_default();
        ui::note(format_args!("2. Started the pipeline to {} as process {pid}.", self.invoices));
        tokio::select! {
            seen = self.wait_for_invoice(FATAL_ORDER) => seen?,
            status = doomed.wait() => bail!("the pipeline ended too early, with {}", status?),
        }
        doomed.start_kill()?;
        ensure!(doomed.wait().await?.signal().is_some(), "the pipeline ended before the kill");
        ui::note(format_args!(
            "3. Killed it with SIGKILL mid-transaction, with invoice {} written but not committed.",
            thousands(FATAL_ORDER.into())
        ));

        ui::note("4. Started it again, with the same transactional id.");
        let status = self.start_pipeline(None)?.wait().await?;
        ensure!(status.success(), "the second pipeline failed with {status}");

        ui::note(format_args!("5. Read {} both ways.\n", self.invoices));
        Audit::of(&self.client, &self.invoices).await?.report(self.globals.json)
    }

    async fn write_orders(&self) -> Result {
        for name in [&self.orders, &self.invoices] {
            self.client.admin().create_topic(NewTopic::new(name).partitions(PARTITIONS)).await?;
        }
        let producer = self.client.producer().build()?;
        for number in 0..ORDERS {
            let order = Record::to(&self.orders).key(number.to_string());
            producer.enqueue(order.value(billing::order(number))).await?;
        }
        Ok(producer.close().await?)
    }

    /// Runs `klamm pipe`, with this program again as its command.
    fn start_pipeline(&self, hang_after: Option<u32>) -> Result<Child> {
        let klamm = std::env::current_exe()?;
        let mut command = Command::new(&klamm);
        self.globals.pass_on(command.as_std_mut());
        command
            .args(["pipe", &self.orders, &self.invoices, "-e", "--quiet"])
            .args(["-g", &self.pipeline, "--transactional-id", &self.pipeline])
            .args(["--per-transaction", PER_TRANSACTION, "--"])
            .arg(&klamm)
            .args(["demo", "--bill"])
            .args(hang_after.map(|order| format!("--hang-after={order}")));
        command.stdin(Stdio::null()).kill_on_drop(true).spawn().context("cannot start the pipeline")
    }

    /// Returns once the broker has stored the order's invoice, committed or not.
    async fn wait_for_invoice(&self, order: u32) -> Result {
        let reader = audit::reader(&self.client, Isolation::ReadUncommitted);
        let mut consumer = reader.assign(audit::partitions(&self.invoices)).await?;
        while let Some(records) = consumer.next().await? {
            if records.iter().any(|record| billing::billed_order(&record) == Some(order)) {
                break;
            }
        }
        Ok(())
    }
}
