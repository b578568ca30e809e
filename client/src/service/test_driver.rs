//! Running a worker with no broker.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::builder::ServiceBuilder;
use super::input::Input;
use super::scheduler::{Moment, Scheduler, TaskId};
use super::settings::ServiceSettings;
use super::state::{MemoryTable, Table, TaskState};
use super::worker::Worker;
use crate::cluster::Cluster;
use crate::codec::outage::caller_retries;
use crate::config::{Configs, FOREVER};
use crate::error::Result;
use crate::net::Network;
use crate::record::{Record, TopicPartition};
use crate::share::AckType;

/// Kafka's default for a share group.
const DELIVERY_LIMIT: u16 = 5;

/// Runs a worker under a service's own rules for state, retries and dead letters, with no broker. Its
/// clock starts at the Unix epoch and moves only when it is told to. Workers run one at a time, with
/// no time limit, and the state is always in memory. In a share group a released record comes again at
/// once, up to five deliveries in all.
///
/// ```
/// use klamm::Record;
/// use klamm::service::{Context, Failure, Input, TestDriver, Worker};
///
/// struct Shout;
///
/// impl Worker for Shout {
///     async fn handle(&self, word: &Input, context: &mut Context) -> Result<(), Failure> {
///         let word = str::from_utf8(word.value().unwrap_or_default()).map_err(Failure::permanent)?;
///         context.send(Record::to("shouts").value(word.to_uppercase()));
///         Ok(())
///     }
/// }
///
/// # #[tokio::main] async fn main() -> klamm::Result<()> {
/// let mut driver = TestDriver::new(|service| service.dead_letter_topic("failed"), Shout)?;
/// driver.send(Record::to("words").value("tea")).await?;
/// driver.send(Record::to("words").value([0xff])).await?;
/// assert_eq!(driver.output("shouts")[0].value(), Some(&b"TEA"[..]));
/// assert_eq!(driver.output("failed").len(), 1);
/// # Ok(()) }
/// ```
pub struct TestDriver<W> {
    worker: W,
    settings: Arc<ServiceSettings>,
    scheduler: Scheduler,
    /// By partition number.
    tasks: BTreeMap<i32, (TaskId, Arc<MemoryTable>)>,
    topics: BTreeMap<String, Vec<Input>>,
    ends: BTreeMap<TopicPartition, i64>,
    start: Instant,
    now: Instant,
}

impl<W: Worker> TestDriver<W> {
    /// `configure` is given the builder of a service in the group `test`, so the function that sets up
    /// the real service can be used here too.
    pub fn new(
        configure: impl FnOnce(ServiceBuilder) -> ServiceBuilder,
        worker: W,
    ) -> Result<Self> {
        let mut defaults = Configs::default();
        defaults.client.bootstrap = "unused.invalid:9092".into();
        let cluster = Cluster::new(Network::new(defaults.client.clone(), None)?)?;
        let builder = ServiceBuilder::new(&cluster, &defaults, "test".into(), "test".into());
        let (settings, now) = (Arc::new(configure(builder).settings), Instant::now());
        settings.validate()?;
        let (scheduler, (tasks, topics, ends)) =
            (Scheduler::new(settings.clone(), i32::MAX as usize), Default::default());
        Ok(Self { worker, settings, scheduler, tasks, topics, ends, start: now, now })
    }

    /// Gives the service a record, in partition 0 unless it names one, and runs all that is due. It fails
    /// where the service would stop.
    pub async fn send(&mut self, record: Record<'_>) -> Result<()> {
        let input = self.append(&record);
        self.read(input)?;
        self.advance(Duration::ZERO).await
    }

    /// Moves the clock, and runs each retry at its time.
    pub async fn advance(&mut self, time: Duration) -> Result<()> {
        let end = self.now + time.min(FOREVER);
        loop {
            self.scheduler.handle_time(self.now);
            while let Some((id, input, mut context)) = self.scheduler.poll_run() {
                let result = caller_retries(self.worker.handle(&input, &mut context)).await;
                let handled = self.scheduler.handle_result(self.moment(), id, context, result);
                self.commit().and(handled)?;
            }
            let due = self.scheduler.wake_at().filter(|due| *due <= end);
            self.now = due.unwrap_or(end);
            if due.is_none() {
                return Ok(());
            }
        }
    }

    /// All that has been sent or committed to a topic so far. Records that name no partition are in 0.
    pub fn output(&self, topic: &str) -> &[Input] {
        self.topics.get(topic).map_or(&[], Vec::as_slice)
    }

    /// A key's committed value in the state of a partition.
    pub fn state(&self, partition: i32, key: impl AsRef<[u8]>) -> Option<Bytes> {
        self.tasks.get(&partition)?.1.get(&key.as_ref().into()).ok()?.map(Bytes::from)
    }

    fn moment(&self) -> Moment {
        Moment { instant: self.now, unix_millis: (self.now - self.start).as_millis() as i64 }
    }

    fn append(&mut self, record: &Record<'_>) -> Input {
        let name = TopicPartition::new(record.get_topic(), record.get_partition().unwrap_or(0));
        let time = record.get_timestamp().unwrap_or(self.moment().unix_millis);
        let end = self.ends.entry(name.clone()).or_default();
        let input = Input::new(
            (name, *end),
            time,
            [record.get_key(), record.get_value()],
            record.get_headers(),
        );
        *end += 1;
        self.topics.entry(record.get_topic().into()).or_default().push(input.clone());
        input
    }

    fn read(&mut self, input: Input) -> Result<()> {
        let now = self.moment();
        let (id, _) = self.tasks.entry(input.partition()).or_insert_with(|| {
            let (id, table) =
                (self.scheduler.handle_assigned().0, Arc::new(MemoryTable::default()));
            let state = self.settings.changelog().map(|it| TaskState::new(table.clone(), &it));
            self.scheduler.handle_restored(id, state);
            (id, table)
        });
        self.scheduler.handle_input(now, *id, input)
    }

    fn commit(&mut self) -> Result<()> {
        let step = self.scheduler.poll_step(usize::MAX);
        let released = step.iter().filter(|entry| entry.effects.ack == AckType::Release);
        let released =
            Vec::from_iter(released.filter_map(|entry| self.scheduler.input(entry.id).cloned()));
        for entry in &step {
            let table = self.tasks.values().filter(|(id, _)| *id == entry.id.task);
            table.for_each(|(_, table)| table.apply(entry.effects.state.changes.to_vec()));
        }
        self.scheduler.handle_committed(&step);
        for input in released.into_iter().filter(|input| input.delivery_count() < DELIVERY_LIMIT) {
            let count = input.delivery_count() + 1;
            self.read(input.delivered(count))?;
        }
        for record in step.iter().flat_map(|entry| entry.effects.output.iter()) {
            let written = self.append(&record);
            if self.settings.retry_topics().any(|topic| topic == written.topic()) {
                self.read(written)?;
            }
        }
        Ok(())
    }
}

impl<W> fmt::Debug for TestDriver<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestDriver").field("topics", &self.topics).finish_non_exhaustive()
    }
}
