//! W3C trace context, into the headers of records and out of them. It does nothing without the
//! feature `opentelemetry`.

#[cfg(feature = "opentelemetry")]
pub(crate) use present::{in_span, inject};

#[cfg(not(feature = "opentelemetry"))]
pub(crate) fn inject(_: &mut crate::Record<'_>) {}

#[cfg(not(feature = "opentelemetry"))]
pub(crate) fn in_span<F>(_: (&crate::TopicPartition, i64), _: crate::Headers<'_>, work: F) -> F {
    work
}

#[cfg(feature = "opentelemetry")]
mod present {
    use std::collections::HashMap;

    use opentelemetry::Context;
    use opentelemetry::propagation::TextMapPropagator;
    use opentelemetry::trace::TraceContextExt;
    use opentelemetry_sdk::propagation::TraceContextPropagator;
    use tracing::instrument::{Instrument, Instrumented};
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    use crate::record::{Header, Headers, Record, TopicPartition};

    const HEADERS: [&str; 2] = ["traceparent", "tracestate"];

    fn extract<'a>(headers: impl Iterator<Item = Header<'a>>) -> Context {
        let text = |header: Header<'_>| {
            let name = HEADERS.iter().find(|name| name.as_bytes() == header.name_bytes())?;
            Some((name.to_string(), str::from_utf8(header.value()?).ok()?.to_owned()))
        };
        let carrier: HashMap<_, _> = headers.filter_map(text).collect();
        TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier)
    }

    /// Makes the current span the record's parent, unless the record is in another trace already.
    pub(crate) fn inject(record: &mut Record<'_>) {
        if record.headers.is_traced {
            return;
        }
        let trace_id = |context: &Context| {
            Some(context.span().span_context()).filter(|it| it.is_valid()).map(|it| it.trace_id())
        };
        let current = tracing::Span::current().context();
        let Some(ours) = trace_id(&current) else { return };
        if trace_id(&extract(record.get_headers())).is_none_or(|theirs| theirs == ours) {
            let mut carrier = HashMap::new();
            TraceContextPropagator::new().inject_context(&current, &mut carrier);
            for name in HEADERS {
                let value = carrier.remove(name).filter(|value| !value.is_empty());
                record.headers.set(name, value.map(String::into_bytes));
            }
        }
    }

    /// A record with no context starts a trace of its own.
    pub(crate) fn in_span<F>(
        (name, offset): (&TopicPartition, i64),
        headers: Headers<'_>,
        work: F,
    ) -> Instrumented<F> {
        let span = tracing::info_span!(
            "process",
            otel.name = format_args!("process {}", name.topic()),
            otel.kind = "consumer",
            messaging.system = "kafka",
            messaging.operation.name = "process",
            "messaging.operation.type" = "process",
            messaging.destination.name = name.topic(),
            messaging.destination.partition.id = %name.partition(),
            messaging.kafka.offset = offset,
        );
        if !span.is_disabled() {
            // It fails only where no layer exports spans.
            let _ = span.set_parent(extract(headers.iter()));
        }
        work.instrument(span)
    }
}
