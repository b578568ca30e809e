//! One run, from making its topics to removing them.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use klamm::admin::{Admin, NewTopic};
use klamm::{ErrorCode, ErrorKind};
use klamm_fixtures::{Proxy, Sandbox};
use tokio::time::{Instant, sleep};

use super::crew::Crew;
use super::drain::Drain;
use super::faults::Faults;
use super::history::{Group, Header, Topic};
use super::journal::{Journal, Recorder};
use super::patience::watch;
use super::workload::{Job, PARTITIONS};
use crate::ending::for_each;
use crate::interrupt::Interrupt;
use crate::ui::Progress;

/// A group cannot be deleted until the sessions of its killed members have timed out.
const GROUP_PATIENCE: Duration = Duration::from_secs(90);

pub(super) struct Run {
    pub(super) header: Header,
    pub(super) duration: Duration,
    pub(super) job: Job,
    pub(super) admin: Admin,
    pub(super) sandbox: Option<Arc<Sandbox>>,
    pub(super) proxy: Proxy,
}

impl Run {
    pub(super) async fn record(&self, file: File, interrupt: &Interrupt) -> Result<()> {
        let recorder = Recorder::start(file, &self.header)?;
        let ended = interrupt.unless(self.work(&recorder)).await;
        let written = recorder.finish().context("cannot write the history");
        let removed = if self.sandbox.is_some() { Ok(()) } else { self.remove_traces().await };
        let Some(ended) = ended else { bail!("interrupted, so nothing was checked") };
        ended.and(written).and(removed)
    }

    async fn work(&self, recorder: &Recorder) -> Result<()> {
        let (admin, prefix) = (&self.admin, &self.job.prefix);
        let replicas = self.header.brokers.min(3) as i16;
        for topic in Topic::ALL {
            let topic = NewTopic::new(prefix.name(topic)).partitions(PARTITIONS).replicas(replicas);
            admin.create_topic(topic.config("cleanup.policy", "delete")).await?;
        }
        let journal = &Journal::new("verify", recorder.pipe()?);
        let crew = &Crew::start(self.job.clone(), journal.clone(), recorder.pipe()?)?;

        let spinner = Progress::spinner("Running the workloads under faults");
        // The clock starts when records flow, however long a cold cluster takes to get there.
        let sink = prefix.partitions(Topic::Sink);
        let marks = async || Ok(admin.watermarks(&sink).await?);
        watch(marks, |marks| marks.values().any(|mark| mark.last_stable > 0)).await?;
        let (sandbox, proxy) = (self.sandbox.as_ref(), &self.proxy);
        let end = Instant::now() + self.duration;
        let faults = Faults { sandbox, proxy, admin, crew, prefix, journal, end };
        faults.run(&mut Rng::with_seed(self.job.seed)).await?;
        drop(spinner);

        let _spinner = Progress::spinner("Waiting for the workloads to catch up");
        Drain { admin, crew, prefix, journal }.run().await
    }

    async fn remove_traces(&self) -> Result<()> {
        let prefix = &self.job.prefix;
        let topics = for_each(Topic::ALL, async |topic| {
            match self.admin.delete_topic(&prefix.name(topic)).await {
                Err(error) if error.kind() != ErrorKind::UnknownTopic => Err(error.into()),
                _ => Ok(()),
            }
        });
        let topics = topics.await;
        let deadline = Instant::now() + GROUP_PATIENCE;
        let groups = for_each(Group::ALL, async |group| {
            loop {
                let Err(error) = self.admin.delete_group(&prefix.name(group)).await else { break };
                match error.code() {
                    Some(ErrorCode::GROUP_ID_NOT_FOUND) => break,
                    Some(ErrorCode::NON_EMPTY_GROUP) if Instant::now() < deadline => {}
                    _ => return Err(error.into()),
                }
                sleep(Duration::from_millis(200)).await;
            }
            Ok(())
        });
        topics.and(groups.await)
    }
}
