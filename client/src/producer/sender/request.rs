//! One Produce request and its reply.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use crate::cluster::{Cluster, Lane};
use crate::config::{Acks, millis};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::net::Connection;
use crate::producer::batch::Slot;
use crate::producer::delivery::Ack;
use crate::producer::sequence::Ticket;
use crate::record::TopicPartition;
use crate::wire::batch::{SealedBatch, Stamp};
use crate::wire::call::decode_checked;
use crate::wire::produce::Produce;

/// What became of one batch of a request.
pub(super) struct BatchReply {
    pub(super) slot: Slot,
    pub(super) ticket: Ticket,
    pub(super) outcome: Result<Ack>,
}

#[derive(Default)]
pub(super) struct ProduceExchange {
    tickets: Vec<(Slot, Ticket)>,
    batches: Vec<(TopicPartition, SealedBatch, Option<Stamp>)>,
}

impl ProduceExchange {
    pub(super) fn add(
        &mut self,
        slot: Slot,
        ticket: Ticket,
        batch: (TopicPartition, SealedBatch, Option<Stamp>),
    ) {
        self.tickets.push((slot, ticket));
        self.batches.push(batch);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tickets.is_empty()
    }

    /// Submits the request at once, so that requests keep their order. The future gives an outcome
    /// for every batch.
    pub(super) fn send(
        self,
        lane: &Lane,
        connection: &Connection,
        versions: RangeInclusive<i16>,
        transactional_id: Option<&str>,
        acks: Acks,
    ) -> impl Future<Output = Vec<BatchReply>> + use<> {
        let produce = Produce {
            transactional_id,
            acks: match acks {
                Acks::All => -1,
                Acks::Leader => 1,
                Acks::None => 0,
            },
            // Shorter than our own wait, so that slow replicas cost an answer and not the connection.
            timeout_ms: millis(lane.timeout.mul_f64(0.9)),
            batches: &self.batches,
        };
        let offered = connection
            .versions()
            .ok_or_else(|| Error::new(ErrorKind::Connection, "the connection is closed"));
        let version = offered.and_then(|offered| offered.choose::<ProduceRequest>(versions));
        let submitted = version
            .map(|version| (version, connection.submit(produce.call(version), lane.timeout)));
        let names: Vec<_> = self.batches.into_iter().map(|(name, ..)| name).collect();
        let (cluster, address) = (lane.cluster.clone(), connection.address().clone());

        async move {
            let outcomes = async {
                let (version, body) = submitted?;
                let body = body.await?;
                if acks == Acks::None {
                    return Ok(vec![Ok(Ack::default()); names.len()]);
                }
                let reply = decode_checked(body, version)
                    .map_err(|error| error.with_maybe_written(true))?;
                Ok(read(&cluster, &names, &reply))
            };
            let outcomes =
                outcomes.await.unwrap_or_else(|error: Error| vec![Err(error); names.len()]);
            let blame = |error: Error| error.with_api("Produce").with_broker(&address);
            let outcomes = outcomes.into_iter().map(|outcome| outcome.map_err(blame));
            let paired = self.tickets.into_iter().zip(outcomes);
            paired.map(|((slot, ticket), outcome)| BatchReply { slot, ticket, outcome }).collect()
        }
    }
}

fn read(cluster: &Cluster, names: &[TopicPartition], reply: &ProduceResponse) -> Vec<Result<Ack>> {
    let mut answers = HashMap::with_capacity(names.len());
    for topic in &reply.responses {
        answers.extend(
            topic
                .partition_responses
                .iter()
                .map(|answer| ((topic.name.as_str(), answer.index), answer)),
        );
    }
    for broker in &reply.node_endpoints {
        cluster.metadata().learn_broker(broker.node_id.0, &broker.host, broker.port);
    }
    let outcome = |name: &TopicPartition| {
        let omitted =
            || Error::protocol("the reply leaves out a partition").with_maybe_written(true);
        let answer = answers.get(&(name.topic(), name.partition)).ok_or_else(omitted)?;
        let hint = &answer.current_leader;
        if hint.leader_id.0 >= 0 {
            cluster.metadata().learn_leader(name, hint.leader_id.0, hint.leader_epoch);
        }
        acknowledgment(answer)
    };
    names.iter().map(outcome).collect()
}

fn acknowledgment(answer: &PartitionProduceResponse) -> Result<Ack> {
    // The broker has the batch, but no longer knows where.
    if ErrorCode::new(answer.error_code) == ErrorCode::DUPLICATE_SEQUENCE_NUMBER {
        return Ok(Ack::default());
    }
    let of_record =
        answer.record_errors.iter().find_map(|error| error.batch_index_error_message.as_deref());
    Error::check_explained(answer.error_code, of_record.or(answer.error_message.as_deref()))?;
    let known = |value: i64| Some(value).filter(|value| *value >= 0);
    Ok(Ack {
        base_offset: known(answer.base_offset),
        log_append_time: known(answer.log_append_time_ms),
    })
}
