//! One run, from making its topics to removing them.

use std::fs::File;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use klamm::admin::{Admin, NewTopic};
use klamm_fixtures::Sandbox;
use klamm_proxy::Proxy;
use tempfile::TempDir;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{Instant, timeout};

use super::check::{Acceptances, Recovery};
use super::crew::Crew;
use super::drain::Drain;
use super::faults::{self, Connections, Round};
use super::history::{Entry, Event, Group, RecoveryDeadline, RunHeader, Topic};
use super::job::{Job, PARTITIONS, SHARERS, Workload};
use super::journal::{HistoryWriter, Journal};
use super::patience::{PATIENCE, watch};
use crate::interrupt::Interrupt;
use crate::leftovers;
use crate::ui::Progress;

/// A group cannot be deleted until the sessions of its killed members have timed out.
const GROUP_PATIENCE: Duration = Duration::from_secs(90);

/// Long enough for offsets to expire, and for more faults after that.
const ROUND: Duration = Duration::from_secs(100);

/// How soon after a round every client must work again, in the sandbox. A member whose JoinGroup
/// the last fault swallowed waits 23 s for the reply. The rest is for the rebalance, for a record to
/// pass both stages, and for a busy machine.
const RECOVERY: Duration = Duration::from_secs(35);

/// So that a restore meets a changelog with gaps. Another cluster may not allow such segments.
const EAGER_COMPACTION: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("segment.ms", "15000"), ("min.cleanable.dirty.ratio", "0.01")];

pub(super) struct Verification {
    pub(super) header: RunHeader,
    pub(super) duration: Duration,
    pub(super) job: Job,
    pub(super) admin: Admin,
    pub(super) sandbox: Option<Arc<Sandbox>>,
    pub(super) brokers: Vec<i32>,
    pub(super) proxy: Proxy,
    pub(super) connections: Connections,
}

impl Verification {
    pub(super) async fn record(&self, file: File, interrupt: &Interrupt) -> Result<()> {
        let writer = HistoryWriter::start(file, &self.header)?;
        let ended = interrupt.unless(self.work(&writer)).await;
        let written = writer.finish().context("cannot write the history");
        let removed = if self.sandbox.is_some() { Ok(()) } else { self.remove_traces().await };
        let Some(ended) = ended else { bail!("interrupted, so nothing was checked") };
        ended.and(written).and(removed)
    }

    async fn work(&self, writer: &HistoryWriter) -> Result<()> {
        let (admin, prefix) = (&self.admin, &self.job.prefix);
        let replicas = self.header.brokers.min(3) as i16;
        for topic in Topic::ALL {
            let new =
                NewTopic::new(prefix.name(topic)).partitions(PARTITIONS.into()).replicas(replicas);
            let configs: &[_] = match (topic, &self.sandbox) {
                (Topic::Changelog, Some(_)) => &EAGER_COMPACTION,
                (Topic::Changelog, None) => &[("cleanup.policy", "compact")],
                _ => &[("cleanup.policy", "delete")],
            };
            let new = configs.iter().fold(new, |new, (key, value)| new.config(*key, *value));
            admin.create_topic(new).await?;
        }
        let describe = async || Ok(admin.describe_topic(&prefix.name(Topic::Payments)).await?.id);
        let payments_id = watch(describe, |_| true).await?.unwrap_or(0).to_be_bytes();
        let stores = TempDir::with_prefix(prefix.name("stores-"))
            .context("cannot make a folder for the stores")?;
        let job = Job { folder: stores.path().into(), payments_id, ..self.job.clone() };
        let journal = &Journal::new("verify", writer.pipe()?);
        let acceptances = follow_acceptances(writer);
        let crew = &Crew::start(job, journal.clone(), writer.pipe()?)?;

        let spinner = Progress::spinner("Running the workloads under faults");
        // The clock starts when records flow, however long a cold cluster takes to get there.
        let sink = prefix.partitions(Topic::Sink, PARTITIONS);
        let marks = async || Ok(admin.watermarks(&sink).await?);
        watch(marks, |marks| marks.values().any(|mark| mark.last_stable > 0)).await?;
        let Self { sandbox, proxy, connections, brokers, .. } = self;
        let (sandbox, mut rng) = (sandbox.as_ref(), Rng::with_seed(self.job.seed));
        let last_end = Instant::now() + self.duration;
        loop {
            let end = last_end.min(Instant::now() + ROUND);
            let round =
                Round { sandbox, proxy, connections, admin, brokers, crew, prefix, journal, end };
            faults::run(&round, &mut rng).await?;
            self.await_recovery(crew, journal, writer).await;
            connections.take_uses_of_dropped().into_iter().for_each(|event| journal.record(event));
            if Instant::now() >= last_end {
                break;
            }
        }
        drop(spinner);

        let _spinner = Progress::spinner("Waiting for the workloads to catch up");
        Drain { admin, crew, prefix, journal, acceptances }.run().await
    }

    /// It waits beyond the deadline, so that the history tells a slow client from one that is stuck.
    async fn await_recovery(&self, crew: &Crew, journal: &Journal, writer: &HistoryWriter) {
        // Another cluster has its own timers, such as the session of a KIP-848 member.
        let within = if self.sandbox.is_some() { RECOVERY } else { PATIENCE };
        let deadline = Some(RecoveryDeadline {
            members: crew
                .names(&[&Group::ALL.map(Workload::Member)[..], &[Workload::Sharer]].concat()),
            partitions: crew.orders().partitions,
            ledger_partitions: PARTITIONS,
            within_ms: within.as_millis() as u64,
        });
        let mut lines = writer.follow();
        journal.record(Event::Healed { writers: crew.names(&Workload::WRITERS), deadline });
        let recovered = async {
            let mut recovery: Option<Recovery> = None;
            while recovery.as_ref().and_then(Recovery::took_ms).is_none() {
                let line = lines.recv().await.unwrap_or_default();
                let Ok(entry) = serde_json::from_str::<Entry>(&line) else { continue };
                match &mut recovery {
                    Some(recovery) => recovery.handle_entry(&entry),
                    None => recovery = Recovery::begin(0, &entry),
                }
            }
        };
        let _ = timeout(within + RECOVERY, recovered).await;
    }

    async fn remove_traces(&self) -> Result<()> {
        let prefix = &self.job.prefix;
        let groups = Group::ALL.map(|group| prefix.name(group));
        let groups = groups.into_iter().chain([prefix.name(SHARERS)]);
        let topics = Topic::ALL.map(|topic| prefix.name(topic));
        leftovers::remove(&self.admin, groups, topics, GROUP_PATIENCE).await
    }
}

/// A share group has no offset that tells when all before it is done.
fn follow_acceptances(writer: &HistoryWriter) -> Arc<Mutex<Acceptances>> {
    let (mut lines, acceptances) = (writer.follow(), Arc::<Mutex<Acceptances>>::default());
    let shared = acceptances.clone();
    tokio::spawn(async move {
        while let line @ (Ok(_) | Err(RecvError::Lagged(_))) = lines.recv().await {
            let line = line.ok().filter(|line| line.contains(r#""event":"accept"#));
            if let (Some(entry), Ok(mut all)) =
                (line.and_then(|it| serde_json::from_str(&it).ok()), shared.lock())
            {
                all.handle_entry(&entry);
            }
        }
    });
    acceptances
}
