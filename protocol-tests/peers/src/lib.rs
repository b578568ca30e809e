//! The job that every client's program is given, and how it measures itself.
//!
//! A job comes in environment variables. The program does `WARMUP` records, then `RECORDS` more with
//! the clock running, and prints one line: records, seconds, CPU seconds, peak KiB, p99 microseconds.

pub mod orders;

use std::ops::Range;
use std::str::FromStr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub const BATCH_BYTES: usize = 256 << 10;
pub const POLL_RECORDS: usize = 10_000;
/// The most records in a fetch of a share group.
pub const SHARE_RECORDS: usize = 500;
/// The latency job sends this many records every millisecond.
pub const RECORDS_PER_TICK: usize = 10;
/// The login of a job with TLS.
pub const USER: &str = "alice";
pub const PASSWORD: &str = "alice-secret";

pub struct Job {
    pub bootstrap: String,
    /// `produce`, `consume`, `transactions`, `pipeline`, `latency`, `share` or `share-batches`.
    /// For a ledger, `ledger` or `restore`.
    pub work: String,
    pub topic: String,
    /// The pipeline's output. It also names the group and the transactional id.
    pub output: String,
    pub partitions: usize,
    pub warmup: usize,
    pub records: usize,
    pub per_transaction: usize,
    pub codec: String,
    pub linger: Duration,
    pub buffer_bytes: usize,
    /// Whether to set batch size, buffer, linger time and fetch sizes, or to leave the client's defaults.
    pub is_tuned: bool,
    /// Whether records have a key, which chooses their partition, and two headers.
    pub has_keys: bool,
    /// The certificate to trust, for a job with TLS and SCRAM-SHA-256.
    pub authority: Option<String>,
    /// A producer's tasks, or a ledger's concurrency.
    pub tasks: usize,
    /// A ledger's store: `memory` or `disk`.
    pub store: String,
    pub store_folder: String,
    /// What a ledger waits for each record.
    pub wait: Duration,
    pub threads: usize,
    values: Vec<&'static [u8]>,
}

fn variable<T: FromStr>(name: &str) -> T {
    std::env::var(name)
        .ok()
        .and_then(|text| text.parse().ok())
        .unwrap_or_else(|| panic!("{name} is not set"))
}

impl Job {
    pub fn from_env() -> &'static Self {
        let values: &'static [u8] =
            std::fs::read(variable::<String>("VALUES")).expect("the file of values").leak();
        Box::leak(Box::new(Self {
            bootstrap: variable("BOOTSTRAP"),
            work: variable("WORK"),
            topic: variable("TOPIC"),
            output: variable("OUTPUT"),
            partitions: variable("PARTITIONS"),
            warmup: variable("WARMUP"),
            records: variable("RECORDS"),
            per_transaction: variable("PER_TRANSACTION"),
            codec: variable("CODEC"),
            linger: Duration::from_millis(variable("LINGER_MS")),
            buffer_bytes: variable("BUFFER_BYTES"),
            is_tuned: variable::<u8>("TUNED") == 1,
            has_keys: variable::<u8>("KEYS") == 1,
            authority: Some(variable("AUTHORITY")).filter(|path: &String| !path.is_empty()),
            tasks: variable("TASKS"),
            store: variable("STORE"),
            store_folder: variable("STORE_FOLDER"),
            wait: Duration::from_millis(variable("WAIT_MS")),
            threads: variable("THREADS"),
            values: values.chunks(variable("SIZE")).collect(),
        }))
    }

    /// Runs on one thread, or with that many workers.
    pub fn block_on(&self, work: impl Future<Output = Outcome>) -> Outcome {
        let mut runtime = match self.threads {
            ..2 => tokio::runtime::Builder::new_current_thread(),
            _ => tokio::runtime::Builder::new_multi_thread(),
        };
        runtime.enable_all().build()?.block_on(work)
    }

    /// The numbers of the warm-up's records, then those of the measured ones.
    pub fn phases(&self) -> [Range<usize>; 2] {
        [0..self.warmup, self.warmup..self.warmup + self.records]
    }

    pub fn transactions(&self) -> impl Iterator<Item = Range<usize>> {
        let size = self.per_transaction;
        (0..self.warmup + self.records).step_by(size).map(move |start| start..start + size)
    }

    /// The partition and the value of each record.
    pub fn items(&self, numbers: Range<usize>) -> impl Iterator<Item = (i32, &'static [u8])> {
        let partitions = (0..self.partitions as i32).cycle().skip(numbers.start % self.partitions);
        partitions
            .zip(self.values.iter().copied().cycle().skip(numbers.start % self.values.len()))
            .take(numbers.len())
    }

    /// The records of each tick of the latency job, and when they are due.
    pub fn ticks(&self) -> impl Iterator<Item = (Instant, Range<usize>)> {
        let (start, firsts) =
            (Instant::now(), (0..self.warmup + self.records).step_by(RECORDS_PER_TICK));
        firsts.zip(0..).map(move |(first, tick)| {
            (start + Duration::from_millis(tick), first..first + RECORDS_PER_TICK)
        })
    }
}

/// A key and two headers, from the 32 random digits with which a value's order starts.
pub fn key_and_headers(value: &[u8]) -> (&[u8], [(&'static str, &[u8]); 2]) {
    (&value[10..26], [("source", b"checkout"), ("request-id", &value[26..42])])
}

static LATENCIES: Mutex<Vec<Duration>> = Mutex::new(Vec::new());

/// Notes that a record that was sent at this time is acknowledged.
pub fn acknowledged(sent: Instant) {
    LATENCIES.lock().unwrap().push(sent.elapsed());
}

pub struct Meter {
    job: &'static Job,
    count: usize,
    start: Option<(usize, Instant, f64)>,
}

impl Meter {
    pub fn new(job: &'static Job) -> Self {
        Self { job, count: 0, start: None }
    }

    pub fn is_running(&self) -> bool {
        self.count < self.job.warmup + self.job.records
    }

    /// Counts finished records. It starts the clock after the warm-up, and prints after the last one.
    pub fn add(&mut self, records: usize) {
        self.count += records;
        match self.start {
            None if self.count >= self.job.warmup => {
                self.start = Some((self.count, Instant::now(), cpu_seconds()))
            }
            Some((first, time, cpu)) if !self.is_running() => {
                assert_eq!(self.count, self.job.warmup + self.job.records, "too many records");
                let (seconds, cpu) = (time.elapsed().as_secs_f64(), cpu_seconds() - cpu);
                println!(
                    "{} {seconds} {cpu} {} {}",
                    self.count - first,
                    peak_kib(),
                    self.p99_micros()
                );
            }
            _ => {}
        }
    }

    fn p99_micros(&self) -> u128 {
        let mut latencies = LATENCIES.lock().unwrap();
        let Some(measured) = latencies.get_mut(self.job.warmup..) else { return 0 };
        measured.sort_unstable();
        measured.get(measured.len() * 99 / 100).map_or(0, Duration::as_micros)
    }
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

fn peak_kib() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap().into()
}
