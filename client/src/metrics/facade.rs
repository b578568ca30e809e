//! The meters again, for the recorder of the crate `metrics`. Handles are kept, so that a change costs
//! no look-up by name.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use metrics::{Histogram, Label, Unit, counter, gauge, histogram};
use tokio::time::Instant;

use crate::error::Error;
use crate::task::lock;
use crate::wire::layout::api_name;

/// A client's further topics share one label, so that topics which come and go cannot fill a recorder.
const MOST_TOPICS: usize = 100;
const OTHER: &str = "_OTHER";
const API_KEYS: usize = 128;

const SENT: &str = "messaging.client.sent.messages";
const CONSUMED: &str = "messaging.client.consumed.messages";
const OPERATION: &str = "messaging.client.operation.duration";
const REQUEST: &str = "klamm.request.duration";

/// A counter, a gauge or a histogram.
#[derive(Debug, Clone, Default)]
pub(crate) enum Series {
    #[default]
    None,
    Counter(metrics::Counter),
    Gauge(metrics::Gauge),
    Histogram(Histogram),
}

impl Series {
    #[inline]
    pub(crate) fn add(&self, amount: usize) {
        match self {
            Self::Counter(counter) => counter.increment(amount as u64),
            // A level falls by an amount that wraps.
            Self::Gauge(gauge) => gauge.increment(amount as isize as f64),
            _ => {}
        }
    }

    pub(super) fn record(&self, elapsed: Duration) {
        if let Self::Histogram(histogram) = self {
            histogram.record(elapsed);
        }
    }
}

#[derive(Debug, Default)]
struct TopicSeries {
    sent: OnceLock<(metrics::Counter, Histogram)>,
    consumed: OnceLock<Series>,
}

#[derive(Debug)]
pub(crate) struct Facade {
    client_id: Arc<str>,
    topics: Mutex<HashMap<Arc<str>, TopicSeries>>,
    requests: [OnceLock<Histogram>; API_KEYS],
}

impl Facade {
    pub(super) fn new(client_id: &str) -> Self {
        metrics::describe_counter!(SENT, "Records whose delivery has succeeded or failed.");
        metrics::describe_counter!(CONSUMED, "Records handed to the application.");
        metrics::describe_histogram!(
            OPERATION,
            Unit::Seconds,
            "Deliveries of batches, and commits."
        );
        metrics::describe_histogram!(REQUEST, Unit::Seconds, "From a request to its reply.");
        let requests = [const { OnceLock::new() }; API_KEYS];
        Self { client_id: client_id.into(), topics: Mutex::default(), requests }
    }

    fn labels(&self, more: &[(&'static str, &str)]) -> Vec<Label> {
        let all = [("messaging.system", "kafka"), ("messaging.client.id", &*self.client_id)];
        all.iter().chain(more).map(|(name, value)| Label::new(*name, value.to_string())).collect()
    }

    fn operation(&self, (name, kind): (&str, &str), more: &[(&'static str, &str)]) -> Vec<Label> {
        let operation = [("messaging.operation.name", name), ("messaging.operation.type", kind)];
        self.labels(&[&operation, more].concat())
    }

    pub(super) fn counter(&self, name: &'static str, about: &'static str) -> Series {
        metrics::describe_counter!(name, about);
        Series::Counter(counter!(name, self.labels(&[])))
    }

    pub(super) fn gauge(&self, name: &'static str, about: &'static str) -> Series {
        metrics::describe_gauge!(name, about);
        Series::Gauge(gauge!(name, self.labels(&[])))
    }

    pub(super) fn histogram(&self, name: &'static str, about: &'static str) -> Series {
        metrics::describe_histogram!(name, Unit::Seconds, about);
        Series::Histogram(histogram!(name, self.labels(&[])))
    }

    pub(super) fn operation_time(&self, name: &'static str, _: &'static str) -> Series {
        Series::Histogram(histogram!(OPERATION, self.operation((name, "settle"), &[])))
    }

    /// `with` is given the topic's label too.
    fn of_topic<T>(
        &self,
        topic: &str,
        with: impl FnOnce(&TopicSeries, (&'static str, &str)) -> T,
    ) -> T {
        let mut topics = lock(&self.topics);
        if let Some(known) = topics.get(topic) {
            return with(known, ("messaging.destination.name", topic));
        }
        let topic = if topics.len() < MOST_TOPICS { topic } else { OTHER };
        with(topics.entry(topic.into()).or_default(), ("messaging.destination.name", topic))
    }

    pub(crate) fn consumed(&self, topic: &str) -> Series {
        self.of_topic(topic, |series, topic| {
            let new = || counter!(CONSUMED, self.operation(("poll", "receive"), &[topic]));
            series.consumed.get_or_init(|| Series::Counter(new())).clone()
        })
    }

    pub(crate) fn delivered(
        &self,
        topic: &str,
        count: usize,
        since: Instant,
        error: Option<&Error>,
    ) {
        let new = |more: &[(&'static str, &str)]| {
            let labels = self.operation(("send", "send"), more);
            (counter!(SENT, labels.clone()), histogram!(OPERATION, labels))
        };
        let record = |(sent, time): &(metrics::Counter, Histogram)| {
            sent.increment(count as u64);
            time.record(since.elapsed());
        };
        self.of_topic(topic, |series, topic| match error {
            None => record(series.sent.get_or_init(|| new(&[topic]))),
            Some(error) => record(&new(&[topic, ("error.type", &format!("{:?}", error.kind()))])),
        });
    }

    pub(crate) fn answered(&self, api_key: i16, elapsed: Duration) {
        let new = || histogram!(REQUEST, self.labels(&[("klamm.api", api_name(api_key))]));
        if let Some(series) = self.requests.get(api_key as usize) {
            series.get_or_init(new).record(elapsed);
        }
    }
}
