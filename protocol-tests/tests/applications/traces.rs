//! One trace, from a producer through a processor and a service, to its retries and dead letters.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use klamm::service::{Context, Failure, Input, Worker};
use klamm::{Offset, Record, handler_fn};
use opentelemetry::trace::{SpanKind, TracerProvider};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use protocol_tests::{Kafka, eventually, on_kafka, unique, value_text};
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

use crate::support::read;

on_kafka!(each_record_keeps_its_trace_through_processors_retries_and_dead_letters);

#[derive(Debug, Clone, Default)]
struct Spans(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Spans {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

/// Holds the output topic.
struct Picky(String);

impl Worker for Picky {
    async fn handle(&self, record: &Input, context: &mut Context) -> Result<(), Failure> {
        context.send(Record::to(&self.0).value(record.value()));
        if record.value() == Some(b"bad") { Err(Failure::passing("it is bad")) } else { Ok(()) }
    }
}

async fn each_record_keeps_its_trace_through_processors_retries_and_dead_letters(kafka: &Kafka) {
    let spans = Spans::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(spans.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));
    let (client, group) = (kafka.client().await, unique("group"));
    let [first, second, output, failed] =
        [kafka.topic(1).await, kafka.topic(1).await, kafka.topic(1).await, kafka.topic(1).await];
    let producer = client.producer().build().unwrap();
    for (value, span) in
        [("good", tracing::info_span!("good")), ("bad", tracing::info_span!("bad"))]
    {
        producer.send(Record::to(&first).value(value)).instrument(span).await.unwrap();
    }

    let processor =
        client.processor(unique("group"), unique("id")).consumer(|it| it.stop_at(Offset::End));
    let topic = second.clone();
    let copy = handler_fn(move |record, output| {
        output.push(Record::to(&topic).value(record.value()));
        Ok(())
    });
    processor.subscribe([&first]).await.unwrap().run(copy).await.unwrap();
    let service =
        client.service(&group, &group).retry_after([Duration::ZERO]).dead_letter_topic(&failed);
    let running =
        tokio::spawn(service.subscribe([&second]).await.unwrap().run(Picky(output.clone())));
    eventually("the dead letter is there", async || !read(kafka, &failed).await.is_empty()).await;
    running.abort();

    for (root, end, attempts) in [("good", &output, 1), ("bad", &failed, 2)] {
        let record = read(kafka, end).await.remove(0);
        record.traced(async {}).await;
        let all = spans.0.lock().unwrap().clone();
        let root = all.iter().find(|span| span.name == root).unwrap();
        let trace = root.span_context.trace_id();
        assert!(
            value_text(record.headers().get("traceparent")).starts_with(&format!("00-{trace}-"))
        );
        let steps = all
            .iter()
            .filter(|it| it.span_context.trace_id() == trace && it.span_kind == SpanKind::Consumer);
        let steps = Vec::from_iter(steps);
        assert_eq!(steps.len(), 1 + attempts + 1, "{steps:?}");
        assert_eq!(
            [&*steps[0].name, &*steps[1].name],
            [&first, &second].map(|it| format!("process {it}"))
        );
        assert_eq!(steps[0].parent_span_id, root.span_context.span_id());
        assert_eq!(steps[1].parent_span_id, steps[0].span_context.span_id());
    }
}
