//! A snapshot as OpenTelemetry's `MetricsData`, under the names that the Java client pushes.

use prost::Message;

use super::{Latency, Metrics};
use crate::task::unix_millis;

#[derive(Clone, Copy)]
enum Reading {
    Count(fn(&Metrics) -> u64),
    Level(fn(&Metrics) -> u64),
    /// In milliseconds, since the last push.
    Mean(fn(&Metrics) -> Latency),
}

use Reading::{Count, Level, Mean};

/// A client's connections serve all that is built from it, so these go under each role that it has had.
const SHARED: [(&str, Reading); 4] = [
    ("connection.creation.total", Count(|it| it.connections)),
    ("outgoing.byte.total", Count(|it| it.bytes_sent)),
    ("incoming.byte.total", Count(|it| it.bytes_received)),
    ("node.request.latency.avg", Mean(|it| it.request_latency)),
];
const PRODUCER: [(&str, Reading); 3] = [
    ("record.send.total", Count(|it| it.records_produced)),
    ("record.error.total", Count(|it| it.records_failed)),
    ("produce.throttle.time.avg", Mean(|it| it.throttling)),
];
const CONSUMER: [(&str, Reading); 4] = [
    ("fetch.manager.records.consumed.total", Count(|it| it.records_consumed)),
    ("fetch.manager.records.lag", Level(|it| it.lag)),
    ("coordinator.commit.latency.avg", Mean(|it| it.commit_latency)),
    ("coordinator.rebalance.total", Count(|it| it.assignment_changes)),
];

pub(crate) struct Report {
    started: u64,
    /// What the broker has had, and when.
    pushed: (Metrics, u64),
}

fn unix_nanos() -> u64 {
    unix_millis().unsigned_abs().saturating_mul(1_000_000)
}

impl Report {
    pub(crate) fn new() -> Self {
        let started = unix_nanos();
        Self { started, pushed: (Metrics::default(), started) }
    }

    pub(crate) fn handle_pushed(&mut self, metrics: Metrics) {
        self.pushed = (metrics, unix_nanos());
    }

    /// The metrics whose names start with one of the prefixes.
    pub(crate) fn encode(&self, now: &Metrics, prefixes: &[String], as_deltas: bool) -> Vec<u8> {
        let roles = [
            ("producer", &PRODUCER[..], now.records_produced + now.records_failed > 0),
            ("consumer", &CONSUMER[..], now.records_consumed + now.assignment_changes > 0),
        ];
        let named =
            roles.into_iter().filter(|(.., has_had)| *has_had).flat_map(|(role, own, _)| {
                own.iter()
                    .chain(&SHARED)
                    .map(move |(name, it)| (format!("org.apache.kafka.{role}.{name}"), *it))
            });
        let wanted = named.filter(|(name, _)| prefixes.iter().any(|it| name.starts_with(it)));
        let metrics =
            wanted.filter_map(|(name, it)| self.metric(name, it, now, as_deltas)).collect();
        let scopes = vec![ScopeMetrics { metrics }];
        MetricsData { resources: vec![ResourceMetrics { scopes }] }.encode_to_vec()
    }

    fn metric(
        &self,
        name: String,
        reading: Reading,
        now: &Metrics,
        as_deltas: bool,
    ) -> Option<Metric> {
        let (before, since) = &self.pushed;
        let points = |start, value| vec![Point { start, time: unix_nanos(), value: Some(value) }];
        let gauge = |value| (Some(Points { points: points(0, value), ..Points::default() }), None);
        let sum = |start, value: u64, temporality| {
            (
                None,
                Some(Points {
                    points: points(start, value as f64),
                    temporality,
                    is_monotonic: true,
                }),
            )
        };
        let (gauge, sum) = match reading {
            Count(read) if as_deltas => sum(*since, read(now) - read(before), DELTA),
            Count(read) => sum(self.started, read(now), CUMULATIVE),
            Level(read) => gauge(read(now) as f64),
            Mean(read) => {
                let (now, before) = (read(now), read(before));
                let count = u32::try_from(now.count - before.count).ok()?;
                gauge((now.total - before.total).checked_div(count)?.as_secs_f64() * 1e3)
            }
        };
        Some(Metric { name, gauge, sum })
    }
}

const DELTA: i32 = 1;
const CUMULATIVE: i32 = 2;

#[derive(Message)]
struct MetricsData {
    #[prost(message, repeated, tag = 1)]
    resources: Vec<ResourceMetrics>,
}

#[derive(Message)]
struct ResourceMetrics {
    #[prost(message, repeated, tag = 2)]
    scopes: Vec<ScopeMetrics>,
}

#[derive(Message)]
struct ScopeMetrics {
    #[prost(message, repeated, tag = 2)]
    metrics: Vec<Metric>,
}

#[derive(Message)]
struct Metric {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(message, optional, tag = 5)]
    gauge: Option<Points>,
    #[prost(message, optional, tag = 7)]
    sum: Option<Points>,
}

/// A `Sum`, or with its first field alone a `Gauge`.
#[derive(Message)]
struct Points {
    #[prost(message, repeated, tag = 1)]
    points: Vec<Point>,
    #[prost(int32, tag = 2)]
    temporality: i32,
    #[prost(bool, tag = 3)]
    is_monotonic: bool,
}

#[derive(Message)]
struct Point {
    #[prost(fixed64, tag = 2)]
    start: u64,
    #[prost(fixed64, tag = 3)]
    time: u64,
    #[prost(double, optional, tag = 4)]
    value: Option<f64>,
}
