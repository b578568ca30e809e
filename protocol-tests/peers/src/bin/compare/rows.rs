//! The work that is compared.

use peers::orders;

#[derive(Clone, Copy, PartialEq)]
pub struct Cluster {
    pub protocol: u8,
    /// Each has a replica of every partition.
    pub brokers: usize,
    /// TLS with SCRAM.
    pub is_secure: bool,
}

const ONE_BROKER: Cluster = Cluster { protocol: 2, brokers: 1, is_secure: false };

#[derive(Clone, Copy)]
pub struct Row {
    pub name: &'static str,
    pub work: &'static str,
    pub cluster: Cluster,
    /// The delay of each reply.
    pub round_trip_ms: u64,
    /// Whether the clients have equal settings, or their defaults.
    pub is_tuned: bool,
    pub has_keys: bool,
    pub partitions: usize,
    pub warmup: usize,
    pub records: usize,
    pub size: usize,
    pub per_transaction: usize,
    pub codec: &'static str,
    pub linger_ms: usize,
    pub buffer_bytes: usize,
    pub tasks: usize,
    /// Of every ten transactions in the input, how many are aborted.
    pub aborted_tenths: usize,
    /// A ledger's store, or none for other work.
    pub store: &'static str,
    pub accounts: usize,
    /// The share of payments that cannot be read.
    pub bad_percent: usize,
    pub wait_ms: usize,
    pub is_avro: bool,
    /// Whether it shows how klamm scales, and has no rivals.
    pub alone: bool,
    /// Work that mostly waits for the broker needs more to rank the clients.
    pub rounds: usize,
}

const PRODUCE: Row = Row {
    name: "",
    work: "produce",
    cluster: ONE_BROKER,
    round_trip_ms: 0,
    is_tuned: true,
    has_keys: false,
    partitions: 12,
    warmup: 400_000,
    records: 1_000_000,
    size: 256,
    per_transaction: 10_000,
    codec: "none",
    linger_ms: 5,
    buffer_bytes: 32 << 20,
    tasks: 1,
    aborted_tenths: 0,
    store: "",
    accounts: 0,
    bad_percent: 0,
    wait_ms: 0,
    is_avro: false,
    alone: false,
    rounds: 3,
};
const CONSUME: Row = Row { work: "consume", ..PRODUCE };
const SHARE: Row = Row { work: "share", warmup: 200_000, records: 400_000, ..PRODUCE };
const JSON: Row = Row { size: 1_024, warmup: 60_000, records: 120_000, ..PRODUCE };
const PIPELINE: Row = Row { work: "pipeline", warmup: 200_000, records: 600_000, ..PRODUCE };
const KEYS: Row = Row { has_keys: true, ..PRODUCE };
const TLS: Row =
    Row { cluster: Cluster { is_secure: true, ..ONE_BROKER }, records: 600_000, ..KEYS };
const REPLICATED: Row = Row {
    cluster: Cluster { brokers: 3, ..ONE_BROKER },
    warmup: 200_000,
    records: 400_000,
    ..PRODUCE
};
const NEAR: Row = Row { round_trip_ms: 2, warmup: 200_000, records: 400_000, ..PRODUCE };
const FAR: Row = Row { round_trip_ms: 70, warmup: 100_000, records: 300_000, ..PRODUCE };
const FAR_PIPELINE: Row = Row { work: "pipeline", warmup: 20_000, records: 60_000, ..FAR };
const FAR_ONE: Row = Row { partitions: 1, is_tuned: false, warmup: 10_000, records: 40_000, ..FAR };
const ALONE: Row = Row { alone: true, ..PRODUCE };

const LEDGER: Row =
    Row { work: "ledger", store: "memory", accounts: 100_000, warmup: 600_000, ..PRODUCE };
const SLOW: Row = Row { partitions: 1, accounts: 1_000, wait_ms: 20, alone: true, ..LEDGER };
const RESTORE: Row =
    Row { work: "restore", partitions: 1, accounts: 1_000_000, warmup: 0, ..LEDGER };

const fn transactions(name: &'static str, protocol: u8, size: usize, count: usize) -> Row {
    let (warmup, records) = (size * count / 3, size * count);
    Row {
        name,
        work: "transactions",
        cluster: Cluster { protocol, ..ONE_BROKER },
        partitions: 1,
        per_transaction: size,
        warmup,
        records,
        linger_ms: 0,
        rounds: if size <= 100 { 5 } else { 3 },
        ..PRODUCE
    }
}

pub const ROWS: &[Row] = &[
    Row { name: "produce, 1 partition", partitions: 1, ..PRODUCE },
    Row { name: "produce, 12 partitions", ..PRODUCE },
    Row { name: "produce, buffer of 8 MiB", buffer_bytes: 8 << 20, ..PRODUCE },
    Row { name: "consume, 1 partition", partitions: 1, ..CONSUME },
    Row { name: "consume, 12 partitions", ..CONSUME },
    Row { name: "consume, 30% aborted", aborted_tenths: 3, ..CONSUME },
    Row { name: "pipeline, 12 partitions", ..PIPELINE },
    Row { name: "keys and headers, produce", ..KEYS },
    Row { name: "keys and headers, consume", work: "consume", ..KEYS },
    Row { name: "TLS, keys and headers, produce", ..TLS },
    Row { name: "TLS, keys and headers, consume", work: "consume", ..TLS },
    Row { name: "3 replicas, produce", ..REPLICATED },
    Row { name: "3 replicas, consume", work: "consume", ..REPLICATED },
    Row {
        name: "3 replicas, pipeline",
        work: "pipeline",
        warmup: 100_000,
        records: 200_000,
        ..REPLICATED
    },
    Row { name: "2 ms, produce", ..NEAR },
    Row { name: "2 ms, consume", work: "consume", ..NEAR },
    Row { name: "2 ms, pipeline", work: "pipeline", warmup: 100_000, records: 200_000, ..NEAR },
    Row { name: "70 ms, produce", ..FAR },
    Row { name: "70 ms, consume", work: "consume", ..FAR },
    Row { name: "70 ms, pipeline", ..FAR_PIPELINE },
    Row { name: "70 ms, defaults, produce", is_tuned: false, ..FAR },
    Row { name: "70 ms, defaults, consume", is_tuned: false, work: "consume", ..FAR },
    Row { name: "70 ms, defaults, pipeline", is_tuned: false, ..FAR_PIPELINE },
    Row { name: "70 ms, defaults, 1 partition, pipeline", work: "pipeline", ..FAR_ONE },
    Row { name: "share group, 500 records a fetch", ..SHARE },
    Row { name: "share group, whole batches", work: "share-batches", ..SHARE },
    Row { name: "lz4 produce", codec: "lz4", ..JSON },
    Row { name: "lz4 consume", codec: "lz4", work: "consume", ..JSON },
    Row { name: "zstd produce", codec: "zstd", ..JSON },
    Row { name: "zstd consume", codec: "zstd", work: "consume", ..JSON },
    Row { name: "Avro consume", is_avro: true, size: orders::SIZE, alone: true, ..CONSUME },
    Row {
        name: "latency at 10,000 records/s",
        work: "latency",
        partitions: 1,
        warmup: 10_000,
        records: 20_000,
        linger_ms: 0,
        rounds: 11,
        ..PRODUCE
    },
    Row { name: "ledger in memory", ..LEDGER },
    Row { name: "ledger in memory, 1% bad records", bad_percent: 1, alone: true, ..LEDGER },
    Row { name: "ledger on disk", store: "disk", ..LEDGER },
    Row { name: "ledger that waits 20 ms, concurrency 1", warmup: 20, records: 100, ..SLOW },
    Row {
        name: "ledger that waits 20 ms, concurrency 64",
        warmup: 1_000,
        records: 6_000,
        tasks: 64,
        ..SLOW
    },
    Row { name: "ledger's restore in memory", ..RESTORE },
    Row { name: "ledger's restore on disk", store: "disk", ..RESTORE },
    transactions("transactions of 1, protocol 2", 2, 1, 60),
    transactions("transactions of 10, protocol 2", 2, 10, 60),
    transactions("transactions of 100, protocol 2", 2, 100, 60),
    transactions("transactions of 1,000, protocol 2", 2, 1_000, 60),
    transactions("transactions of 10,000, protocol 2", 2, 10_000, 30),
    transactions("transactions of 1, protocol 1", 1, 1, 60),
    transactions("transactions of 10, protocol 1", 1, 10, 60),
    transactions("transactions of 100, protocol 1", 1, 100, 60),
    transactions("transactions of 1,000, protocol 1", 1, 1_000, 60),
    transactions("transactions of 10,000, protocol 1", 1, 10_000, 30),
    Row { name: "growth: produce, 10 times the records", records: 10_000_000, ..ALONE },
    Row { name: "growth: produce, 1,000 partitions", partitions: 1_000, ..ALONE },
    Row { name: "growth: produce, 8 tasks", tasks: 8, ..ALONE },
    Row {
        name: "growth: consume, 10 times the records",
        work: "consume",
        records: 10_000_000,
        ..ALONE
    },
    Row {
        name: "growth: consume, 1,000 partitions",
        work: "consume",
        partitions: 1_000,
        per_transaction: 200_000,
        ..ALONE
    },
];

impl Row {
    pub fn total(&self) -> usize {
        self.warmup + self.records
    }

    /// Whether nothing stands between a client and its one broker.
    pub fn is_direct(&self) -> bool {
        self.cluster == ONE_BROKER && self.round_trip_ms == 0
    }

    pub fn is_ledger(&self) -> bool {
        !self.store.is_empty()
    }

    /// klamm's program for it, unless that is the usual one.
    pub fn program(&self) -> Option<&'static str> {
        self.is_ledger().then_some("ledger").or(self.is_avro.then_some("avro"))
    }

    pub fn reads(&self) -> bool {
        self.only_reads() || self.work == "pipeline"
    }

    pub fn only_reads(&self) -> bool {
        self.is_shared() || self.work == "consume"
    }

    pub fn is_shared(&self) -> bool {
        self.work.starts_with("share")
    }

    /// Orders in JSON, each cut to the row's size, and too many for one batch to hold one twice.
    pub fn values(&self) -> Vec<u8> {
        const WORDS: [&str; 8] =
            ["kettle", "lantern", "saddle", "compass", "anvil", "ladder", "bellows", "chisel"];
        let (mut random, mut values) = (fastrand::Rng::with_seed(1), Vec::new());
        if self.is_avro {
            return (0..1_021).flat_map(|_| orders::framed(&mut random)).collect();
        }
        for _ in 0..1_021 {
            let mut order = format!(
                r#"{{"order":"{:032x}","customer":{},"items":["#,
                random.u128(..),
                random.u32(..1_000_000)
            );
            while order.len() < self.size {
                let (sku, name, count, cents) = (
                    random.u32(..100_000),
                    WORDS[random.usize(..8)],
                    random.u8(1..9),
                    random.u32(..20_000),
                );
                order += &format!(
                    r#"{{"sku":"SKU-{sku:05}","name":"{name}","quantity":{count},"price_cents":{cents},"currency":"EUR"}},"#
                );
            }
            values.extend(&order.as_bytes()[..self.size]);
        }
        values
    }
}
